package runtime

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// Status reports on a cluster, however degraded. It changes nothing there, and repoints the kubeconfig at a live master.
func Status(ctx context.Context, file *clusterfile.Cluster, o Options) (*Report, error) {
	ctx, s, err := open(ctx, file, o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	// Without what the file refers to, the rest of the report still stands.
	site, uncompared := s.readSite(ctx, plan.Status)
	if err := s.look(ctx, plan.Listed(file), notRemoved); err != nil {
		return nil, err
	}
	var expiries map[string]time.Time
	var reading sync.WaitGroup
	ours := slices.DeleteFunc(slices.Clone(s.snap.Hosts), func(h *snapshot.Host) bool { return !s.snap.Ours(h, s.observer.Identity()) })
	reading.Go(func() { expiries = s.expiries(ctx, ours) })
	err = s.observer.Cluster(ctx, 0)
	s.tryExternalEtcd(ctx, &plan.Intent{})
	if uncompared == nil {
		uncompared = s.compareAddons(ctx)
	}
	verdict := s.checkHealth(ctx)
	if reading.Wait(); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	intent := plan.Intent{Verb: plan.Apply, Site: site}
	if own, err := inputs.EtcdCredentials(file.Spec.Etcd.External); file.Spec.Etcd.External.Enabled() && err == nil {
		intent.EtcdClient = own.Sums()
	}
	report := newReport(file, s.snap, intent, verdict, expiries)
	if uncompared != nil {
		report.Drift = append(report.Drift, "add-ons, hooks or registries were not compared: "+uncompared.Error())
	}
	report.addExternalEtcd(s.snap, s.external)
	if err != nil {
		report.problem("%v", err)
	}
	if s.snap.API != nil {
		if _, err := s.refreshKubeconfig(s.snap.Live, s.observer.Secrets, s.observer.Gateway); err != nil {
			s.warn("cannot refresh the kubeconfig: " + err.Error())
		}
	}
	return report, nil
}

// expiries gives, by host ID, when the first certificate expires. A host that does not tell has no entry.
func (s *session) expiries(ctx context.Context, hosts []*snapshot.Host) map[string]time.Time {
	var mu sync.Mutex
	first := map[string]time.Time{}
	wait.Each(ctx, s.Concurrency, hosts, func(ctx context.Context, h *snapshot.Host) {
		ctx, cancel := context.WithTimeout(ctx, probeLimit)
		defer cancel()
		out, _ := s.fleet.Host(h.ID()).Read(ctx, "certificates")
		certs, _ := parseCertificates(string(out), nil, time.Now(), 0)
		if len(certs) == 0 {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		first[h.ID()] = slices.MinFunc(certs, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) }).Expires
	})
	return first
}
