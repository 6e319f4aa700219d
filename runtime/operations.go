package runtime

import (
	"context"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// ApplyOptions are the options of Apply.
type ApplyOptions struct {
	Options
	Removal
	// Prune removes the members that the file no longer lists.
	Prune bool
	// MaxUnavailable is how many workers are upgraded or restarted at once. The default is one.
	MaxUnavailable int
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
	intent := plan.Intent{Verb: plan.Apply, Prune: o.Prune, MaxUnavailable: o.MaxUnavailable}
	return change(ctx, file, o.Options, o.Removal, intent, func(ctx context.Context, s *session) ([]string, error) {
		return nil, s.look(ctx, plan.Listed(file), func(m record.Member) bool { return o.Prune && m.State == record.Active })
	})
}

// RenewCertificates gives every member new certificates and kubeconfigs with the file's lifetime, under the same CAs.
// The API keeps serving, and a cluster whose certificates have expired comes back.
func RenewCertificates(ctx context.Context, file *clusterfile.Cluster, o Options) (*Result, error) {
	return change(ctx, file, o, Removal{}, plan.Intent{Verb: plan.Renew}, func(ctx context.Context, s *session) ([]string, error) {
		return nil, s.look(ctx, plan.Listed(file), active)
	})
}

// Join adds hosts at the cluster's live version and settings. The file must list them already; see clusterfile.AddHosts.
func Join(ctx context.Context, file *clusterfile.Cluster, hosts Hosts, o Options) (*Result, error) {
	return change(ctx, file, o, Removal{}, plan.Intent{Verb: plan.Join}, func(ctx context.Context, s *session) ([]string, error) {
		targets, ids, err := s.find(hosts)
		if err != nil {
			return nil, err
		}
		workers := slices.DeleteFunc(targets, func(h *snapshot.Host) bool { return h.Role == record.Master })
		return ids, s.look(ctx, append(s.listedMasters(), workers...), noOthers)
	})
}

// Delete drains hosts, takes them out of etcd and the cluster, and wipes them. It leaves the file to the caller.
func Delete(ctx context.Context, file *clusterfile.Cluster, hosts Hosts, o DeleteOptions) (*Result, error) {
	return change(ctx, file, o.Options, o.Removal, plan.Intent{Verb: plan.Delete}, func(ctx context.Context, s *session) ([]string, error) {
		// Only the masters' record can say which host a node name means.
		if err := s.look(ctx, s.listedMasters(), noOthers); err != nil || s.snap.Record == nil {
			return nil, err
		}
		targets, ids, err := s.find(hosts)
		if err != nil {
			return nil, err
		}
		return ids, s.look(ctx, targets, noOthers)
	})
}

// Reset destroys the cluster: it wipes every listed host and every member.
func Reset(ctx context.Context, file *clusterfile.Cluster, o ResetOptions) (*Result, error) {
	return change(ctx, file, o.Options, Removal{Force: o.Force}, plan.Intent{Verb: plan.Reset}, func(ctx context.Context, s *session) ([]string, error) {
		return nil, s.look(ctx, plan.Listed(file), notRemoved)
	})
}
