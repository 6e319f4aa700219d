package observe

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// Cluster adds etcd and the API to the snapshot, allowing them patience to get over an election.
// If they stay silent, the snapshot says why.
func (o *Observer) Cluster(ctx context.Context, patience time.Duration) error {
	s := &o.Snapshot
	if s.Record == nil {
		return nil
	}
	masters := o.masters()
	if err := o.readKeys(ctx, masters); err != nil || !s.HasPKI {
		s.Outage = "no master that answers holds the cluster's keys"
		if s.Keys.Expired {
			s.Outage = "a CA has expired"
		}
		return err
	}
	masters = o.current(o.masters())
	if len(masters) == 0 {
		s.Outage = errSuperseded.Error()
		return nil
	}
	if len(s.Record.Founders) > 0 {
		patience = 0
	}
	if err := wait.For(ctx, patience, func(ctx context.Context) error { return o.ask(ctx, masters) }); err != nil && ctx.Err() != nil {
		return err
	}
	// etcd may have started on a master since it was probed, and that must not look like data that is lost.
	if err := o.probe(ctx, slices.DeleteFunc(masters, func(h *snapshot.Host) bool {
		member, _ := s.Etcd.At(h.Facts.Record.NodeIP[0])
		return h.Facts.EtcdData || !member.Started
	})); err != nil {
		return err
	}
	o.checkServing()
	return nil
}

// masters lists the hosts that are masters of this cluster and have not been struck from it.
func (o *Observer) masters() []*snapshot.Host {
	identity := o.Identity()
	return slices.DeleteFunc(slices.Clone(o.Snapshot.Hosts), func(h *snapshot.Host) bool {
		member, known := o.Snapshot.Member(h.ID())
		return !o.Snapshot.Ours(h, identity) || h.Facts.Record.Role != record.Master || known && member.State != record.Active
	})
}

func (o *Observer) master(h *snapshot.Host) Master {
	return Master{h.ID(), h.Facts.Record.NodeIP[0]}
}

func (o *Observer) ask(ctx context.Context, masters []*snapshot.Host) (err error) {
	s := &o.Snapshot
	defer func() {
		s.Outage = ""
		if err != nil {
			s.Outage = err.Error()
		}
	}()
	for _, h := range masters {
		o.cluster.Add(o.master(h))
	}
	var asking sync.WaitGroup
	if !o.settings().Spec.Etcd.External.Enabled() {
		asking.Go(func() { s.Etcd, o.etcdErr = o.cluster.Members(ctx) })
	}
	wait.Each(ctx, len(masters), masters, func(ctx context.Context, h *snapshot.Host) {
		h.APIReady = o.cluster.IsReady(ctx, o.master(h))
	})
	asking.Wait()

	var ready []Master
	for _, h := range masters {
		if h.APIReady {
			ready = append(ready, o.master(h))
		}
	}
	s.API = nil
	failed, apiErr := o.cluster.Read(ctx, ready, o.readAPI)
	for _, h := range masters {
		if slices.Contains(failed, o.master(h).IP) {
			// One failed request does not make a master unready, so it is asked.
			h.APIReady = o.cluster.IsReady(ctx, o.master(h))
		}
	}
	return cmp.Or(o.etcdErr, apiErr)
}

func (o *Observer) readAPI(ctx context.Context) error {
	api := &snapshot.API{Losses: map[string][]snapshot.Loss{}}
	var nodesErr, listErr, addonsErr, missingErr, policiesErr, claimErr error
	var asking sync.WaitGroup
	asking.Go(func() { api.Addons, addonsErr = o.cluster.Addons(ctx) })
	asking.Go(func() { api.Nodes, nodesErr = o.cluster.Nodes(ctx) })
	asking.Go(func() { api.Missing, missingErr = o.cluster.Missing(ctx) })
	asking.Go(func() { api.Policies, policiesErr = o.cluster.NetworkPolicies(ctx) })
	asking.Go(func() { api.Floating, claimErr = o.cluster.Claim(ctx) })
	api.Published, listErr = o.cluster.Published(ctx)
	asking.Wait()
	// No one object that was deleted by mistake may pass for the loss of all.
	api.Empty = len(api.Published) == 0 && slices.Contains(api.Missing[string(render.StoredComponent)], kube.KubeadmConfig) && api.Missing[string(render.DNSComponent)] != nil
	err := cmp.Or(nodesErr, listErr, addonsErr, missingErr, policiesErr, claimErr)
	if err == nil {
		o.Snapshot.API = api
	}
	return err
}

// Losses adds what would go with each of the named nodes.
func (o *Observer) Losses(ctx context.Context, names []string) (err error) {
	if o.Snapshot.API == nil {
		return nil
	}
	for _, name := range names {
		o.Snapshot.API.Losses[name], err = wait.Value(ctx, 15*time.Second, func(ctx context.Context) ([]snapshot.Loss, error) {
			return o.cluster.Losses(ctx, name, o.PodSelector)
		})
		if err != nil {
			return fmt.Errorf("listing the pods on %s: %w", name, err)
		}
	}
	return nil
}

// checkServing notes when each kubelet's serving certificate expires, if the cluster's CA vouches for it.
func (o *Observer) checkServing() {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(o.Secrets.CACert())
	for _, h := range o.Snapshot.Hosts {
		if h.Facts == nil {
			continue
		}
		if block, _ := pem.Decode(h.Facts.Serving); block != nil {
			if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
				if _, err := cert.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: cert.NotAfter}); err == nil {
					h.Facts.ServingExpiry = cert.NotAfter
				}
			}
		}
	}
}

// Admins adds the admin kubeconfigs, if the API answers.
func (o *Observer) Admins(ctx context.Context) (err error) {
	if api := o.Snapshot.API; api != nil {
		if api.Admins, err = wait.Value(ctx, 15*time.Second, o.cluster.Admins); err != nil {
			return fmt.Errorf("listing the admin kubeconfigs: %w", err)
		}
	}
	return nil
}

// KeyUsers adds who depends on the cluster's keys, if the API answers.
func (o *Observer) KeyUsers(ctx context.Context) (err error) {
	if api := o.Snapshot.API; api != nil {
		// A large cluster's pods take longer than the single try of a wait may.
		listing, cancel := context.WithTimeout(ctx, 5*time.Minute)
		defer cancel()
		api.KeyUsers, err = wait.Value(ctx, 15*time.Second, func(context.Context) (snapshot.KeyUsers, error) { return o.cluster.KeyUsers(listing) })
		if err != nil {
			return fmt.Errorf("listing the pods and tokens that depend on the keys: %w", err)
		}
	}
	return nil
}
