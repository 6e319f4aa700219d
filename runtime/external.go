package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/preflight"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

const (
	// etcdCheck names the connection test in findings and in spec.preflight.ignore.
	etcdCheck = "etcd"
	// kubeadmsOldestEtcd is what kubeadm 1.34.3 demands. Its other releases differ, so an older etcd is only warned of.
	kubeadmsOldestEtcd = "3.5.24"
)

// externalEtcd is what a session has learnt of an etcd that the masters do not run.
type externalEtcd struct {
	credentials *etcd.Credentials
	// failure is why there are no credentials.
	failure error
	trials  []*etcdTrial
}

// etcdTrial is one master's request to one endpoint.
type etcdTrial struct {
	master   *snapshot.Host
	endpoint etcd.Endpoint
	answer   etcd.Answer
	err      error
}

// tryExternalEtcd asks every endpoint from every master, and gives the snapshot and the intent what the planner needs.
// Only apply goes by the file's settings and files.
func (s *session) tryExternalEtcd(ctx context.Context, intent *plan.Intent) {
	settings, live := s.snap.Live, cmp.Or(s.snap.Live, s.file)
	if intent.Verb == plan.Apply {
		settings = s.file
	}
	if settings == nil || !settings.Spec.Etcd.External.Enabled() || !live.Spec.Etcd.External.Enabled() || intent.Verb == plan.Delete {
		return
	}
	x := &s.external
	files, err := render.New(settings)
	var prefix string
	if err == nil {
		prefix, err = files.EtcdPrefix()
	}
	if err == nil {
		x.credentials, err = s.etcdCredentials(ctx, files, intent)
	}
	if x.failure = err; err != nil {
		return
	}
	for _, h := range s.snap.Hosts {
		if h.Listed && h.Role == record.Master && h.Facts != nil && s.snap.Foreign(h, s.observer.Identity()) == "" {
			for _, url := range settings.Spec.Etcd.External.Endpoints {
				endpoint := etcd.Endpoint{URL: url, Prefix: prefix, Credentials: x.credentials, Dial: s.fleet.Host(h.ID()).DialContext}
				x.trials = append(x.trials, &etcdTrial{master: h, endpoint: endpoint})
			}
		}
	}
	wait.Each(ctx, s.Concurrency, x.trials, func(ctx context.Context, t *etcdTrial) { t.answer, t.err = t.endpoint.Ask(ctx) })
	var first *etcdTrial
	for _, t := range x.trials {
		switch {
		case t.err != nil:
		case first == nil:
			first, s.snap.EtcdContent = t, &t.answer.Content
		case t.answer.ClusterID != first.answer.ClusterID:
			t.err = fmt.Errorf("it is not the same etcd as %s is to %s", first.endpoint.URL, s.snap.Label(first.master))
		}
	}
}

// etcdFindings judges the trials. One that failed stops the run only where stops says so, and is otherwise a warning.
func (s *session) etcdFindings(stops func(*snapshot.Host) bool) (findings []Finding) {
	if failure := s.external.failure; failure != nil {
		return []Finding{{Host: "cluster", Check: "inputs", Severity: string(preflight.Fail), Message: failure.Error()}}
	}
	if slices.Contains(s.file.Spec.Preflight.Ignore, etcdCheck) {
		return nil
	}
	old := map[string]bool{}
	for _, t := range s.external.trials {
		f := Finding{Host: s.snap.Label(t.master), Check: etcdCheck, Severity: string(preflight.Warn)}
		release, _ := version.ParseGeneric(t.answer.Version) // None was told.
		switch {
		case t.err != nil:
			if f.Message, f.Remedy = t.problem(s.snap.Now), t.remedy(); stops(t.master) {
				f.Severity = string(preflight.Fail)
			}
		case release != nil && release.LessThan(version.MustParseGeneric(kubeadmsOldestEtcd)) && stops(t.master) && !old[t.endpoint.URL]:
			old[t.endpoint.URL] = true
			f.Message = fmt.Sprintf("etcd at %s is %s, and kubeadm may demand %s", t.endpoint.URL, release, kubeadmsOldestEtcd)
			f.Remedy = "upgrade it, or add ExternalEtcdVersion to spec.preflight.ignore"
		default:
			continue
		}
		findings = append(findings, f)
	}
	return findings
}

func (t *etcdTrial) problem(now time.Time) string {
	text := fmt.Sprintf("cannot use etcd at %s: %v", t.endpoint.URL, t.err)
	if end := t.endpoint.Credentials.Expiry(); end.Before(now) {
		text += "; the client certificate expired on " + end.Format(time.DateOnly)
	}
	return remote.Clean(text)
}

func (t *etcdTrial) remedy() string {
	if errors.Is(t.err, etcd.ErrTLS) {
		return "correct the caFile, certFile, keyFile or endpoint in spec.etcd.external, then run the same command again"
	}
	return "see that this member is healthy and open to this master, or correct spec.etcd.external.endpoints, then run the same command again"
}

// preflightExternalEtcd stops a run for a master that is to make a new connection. One member that is down for a while
// should not keep a worker from joining.
func (s *session) preflightExternalEtcd(intent plan.Intent) (failures error) {
	moves := intent.Verb == plan.Apply && plan.MovesEtcd(s.snap.Live, s.file)
	for _, finding := range s.etcdFindings(func(h *snapshot.Host) bool {
		wanted := intent.Verb == plan.Apply || slices.Contains(intent.Targets, h.ID())
		return wanted && (moves || !h.Facts.Stamped(snapshot.Started) || h.Facts.Lacks(intent.EtcdClient))
	}) {
		failures = errors.Join(failures, s.heed(finding))
	}
	return failures
}
