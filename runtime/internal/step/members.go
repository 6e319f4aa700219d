package step

import (
	"context"
	"net/netip"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// onMember retries a call about the host's etcd member. Each try judges quorum from a fresh list.
func (t *Target) onMember(ctx context.Context, request func(context.Context, netip.Addr) error) error {
	return call(ctx, func(ctx context.Context) error { return request(ctx, t.Node.IP()) })
}

// AddLearner adds a member that does not vote yet.
type AddLearner struct{ seeStatus }

func (AddLearner) Kind() plan.Kind                         { return plan.Kind{Name: "add-learner"} }
func (AddLearner) Describe(plan.Node) string               { return "add to etcd as a learner" }
func (AddLearner) Do(ctx context.Context, t *Target) error { return t.onMember(ctx, t.Etcd.AddLearner) }

// Promote makes a learner a voter, once it has caught up.
type Promote struct{}

func (Promote) Kind() plan.Kind           { return plan.Kind{Name: "promote"} }
func (Promote) Describe(plan.Node) string { return "promote to an etcd voter" }

func (Promote) Remedy(plan.Node) string {
	return "see its logs under /var/log/pods, and that TCP 2379-2380 is open between masters" + again
}

func (Promote) Do(ctx context.Context, t *Target) error {
	return t.await(ctx, func(ctx context.Context) error { return t.Etcd.Promote(ctx, t.Node.IP()) }, render.Etcd)
}

// SealEtcd follows the start of a member that had no data.
type SealEtcd struct{}

func (SealEtcd) Kind() plan.Kind           { return plan.Kind{Name: "seal-etcd", Bounded: true} }
func (SealEtcd) Describe(plan.Node) string { return "keep etcd from starting without its data" }

func (SealEtcd) Do(ctx context.Context, t *Target) error {
	return t.Host.Change(ctx, "seal-etcd", nil, t.Node.Name, render.PeerURL(t.Node.IP()))
}

// sealedEtcd describes etcd for a member that has its data, as seal-etcd.sh leaves it. etcd reads the list of members only
// when it has no data, and then finds nobody to join, and exits.
func (t *Target) sealedEtcd(tag string) render.Local {
	return render.Local{Peers: []record.Peer{{Name: t.Node.Name, IP: t.Node.IP()}}, Token: t.Records.Cluster().Cluster.ID, EtcdTag: tag}
}

// KeepQuorum judges again what the plan judged of a removal, since the operator may have been slow to answer.
type KeepQuorum struct{ seeStatus }

func (KeepQuorum) Kind() plan.Kind           { return plan.Kind{Name: "keep-quorum", ReadOnly: true} }
func (KeepQuorum) Describe(plan.Node) string { return "check that etcd keeps quorum" }

func (KeepQuorum) Do(ctx context.Context, t *Target) error {
	return wait.For(ctx, callLimit/2, func(ctx context.Context) error {
		members, err := t.Etcd.Members(ctx)
		if err != nil {
			return err
		}
		return members.CanRemove(t.Node.IP())
	})
}

// MoveLeader spares the cluster an election.
type MoveLeader struct{}

func (MoveLeader) Kind() plan.Kind           { return plan.Kind{Name: "move-leader"} }
func (MoveLeader) Describe(plan.Node) string { return "move etcd's leader away" }
func (MoveLeader) Do(ctx context.Context, t *Target) error {
	return t.onMember(ctx, t.Etcd.MoveLeaderOff)
}

// RemoveMember takes the host's member out of etcd, if quorum allows.
type RemoveMember struct{ seeStatus }

func (RemoveMember) Kind() plan.Kind                         { return plan.Kind{Name: "remove-member"} }
func (RemoveMember) Describe(n plan.Node) string             { return "remove the etcd member of " + n.Name }
func (RemoveMember) Do(ctx context.Context, t *Target) error { return t.onMember(ctx, t.Etcd.Remove) }
