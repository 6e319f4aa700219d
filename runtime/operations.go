package runtime

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/run"
	"github.com/installer/installer/runtime/internal/session"
)

// ApplyOptions are the options of Apply.
type ApplyOptions struct {
	Options
	Removal
	// Prune removes the members that the file no longer lists.
	Prune bool
	// MaxUnavailable is how many workers are upgraded or restarted at once. The default is one.
	MaxUnavailable int
	// Only, unless it is the zero value, are the hosts to change. The others and what all share stay as they are. It excludes Prune.
	Only Selection
}

// DeleteOptions are the options of Delete.
type DeleteOptions struct {
	Options
	Removal
}

// ResetOptions are the options of Reset.
type ResetOptions struct {
	Options
	// Force goes on without the hosts that cannot be reached.
	Force bool
}

// Hosts names hosts by role, each by address or, for Delete, by node name.
type Hosts struct {
	Masters, Nodes []clusterfile.Host
}

// Apply makes the cluster match the file: it creates it, adds and repairs hosts, rolls out changed settings and a new
// version, and verifies it.
func Apply(ctx context.Context, file *clusterfile.Cluster, o ApplyOptions) (*Result, error) {
	apply := &op.Apply{Prune: o.Prune, MaxUnavailable: o.MaxUnavailable, Drain: o.allowed(), Only: cluster.Selection(o.Only)}
	return perform(ctx, file, o.Options, run.Request{Operation: apply, Drain: o.drain()})
}

// RenewCertificates gives every member new certificates and kubeconfigs with the file's lifetime, under the same CAs.
// The API keeps serving, and a cluster whose certificates have expired comes back.
func RenewCertificates(ctx context.Context, file *clusterfile.Cluster, o Options) (*Result, error) {
	return perform(ctx, file, o, run.Request{Operation: op.Renew{}})
}

// Join adds hosts at the cluster's live version and settings. The file must list them already; see clusterfile.AddHosts.
func Join(ctx context.Context, file *clusterfile.Cluster, hosts Hosts, o Options) (*Result, error) {
	return perform(ctx, file, o, run.Request{Operation: &op.Join{Hosts: cluster.Targets(hosts)}})
}

// Delete drains hosts, takes them out of etcd and the cluster, and wipes them. It leaves the file to the caller.
func Delete(ctx context.Context, file *clusterfile.Cluster, hosts Hosts, o DeleteOptions) (*Result, error) {
	return perform(ctx, file, o.Options, run.Request{Operation: &op.Delete{Hosts: cluster.Targets(hosts), Drain: o.allowed()}, Drain: o.drain()})
}

// Reset destroys the cluster: it wipes every listed host and every member.
func Reset(ctx context.Context, file *clusterfile.Cluster, o ResetOptions) (*Result, error) {
	return perform(ctx, file, o.Options, run.Request{Operation: &op.Reset{Force: o.Force}})
}

// perform takes a request through the pipeline.
func perform(ctx context.Context, file *clusterfile.Cluster, o Options, request run.Request) (*Result, error) {
	return within(ctx, file, o, func(ctx context.Context, s *session.Session) (*Result, error) {
		return performIn(ctx, s, o, request)
	})
}

func performIn(ctx context.Context, s *session.Session, o Options, request run.Request) (*Result, error) {
	request.Approve = func(p *plan.Plan) error {
		described := describe(p)
		s.Log.WithField("plan", described.String()).Debug("planned")
		if o.Approve != nil {
			return o.Approve(described)
		} else if described.Disrupts {
			return session.Refused(errors.New("the plan removes or restarts something, and Options.Approve is not set"))
		}
		return nil
	}
	done, err := run.Do(ctx, s, request)
	if done == nil {
		return nil, err
	}
	return &Result{Plan: describe(done.Plan), Kubeconfig: done.Kubeconfig, Removed: done.Removed, Backup: done.Backup}, err
}

func (r Removal) allowed() op.Drain {
	return op.Drain{Force: r.Force, DeleteEmptyDir: r.DeleteEmptyDirData}
}

func (r Removal) drain() kube.DrainOptions {
	options := kube.DrainOptions{
		Force: r.Force, DeleteEmptyDirData: r.DeleteEmptyDirData, DisableEviction: r.DisableEviction, PodSelector: r.PodSelector,
		Timeout: cmp.Or(r.Timeout, 5*time.Minute), GracePeriod: -1, SkipWaitForDeleteTimeout: int(r.SkipWaitForDeleteTimeout.Seconds()),
	}
	if r.GracePeriod != nil {
		options.GracePeriod = int(r.GracePeriod.Seconds())
	}
	return options
}
