package op

import (
	"cmp"
	"context"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// Defrag gives back the space of etcd's deleted and overwritten keys, and lets a full etcd take writes again.
type Defrag struct{}

// Needs is nothing.
func (Defrag) Needs() Needs { return Needs{Name: "defrag"} }

// Observe needs etcd, but not the API.
func (Defrag) Observe(ctx context.Context, w Observer, in Input) error {
	if err := w.Hosts(ctx, cluster.ListedMasters(in.File), cluster.NoOthers); err != nil {
		return err
	}
	return w.Quorum(ctx, true)
}

// Plan takes the members one by one, the leader last.
func (o Defrag) Plan(c *cluster.View, b *plan.Builder) {
	inPhases(c, b, admitBystanders, requireCluster, o.admit, useLiveSettings, o.choose, o.defragment)
}

func (Defrag) admit(c *cluster.View, b *plan.Builder) {
	loss, lost := cluster.DataLoss(c.Snap)
	membershipOf(c, b).admitDefrag()
	switch {
	case b.Refused():
	case lost:
		b.Refuse(notNow(c, "defragmented", loss))
	case c.Snap.Etcd == nil:
		b.Refuse(notNow(c, "defragmented", unanswered(c, cmp.Or(c.Snap.Outage, "etcd does not answer"))))
	case c.Snap.Etcd.Raised(quorum.Corrupt):
		b.Refuse(refusal.EtcdData.Because("defragmenting does not repair etcd's data"))
	}
}

// choose wants the masters whose members answer. Each other member is left undone, and makes the run fail at its end.
func (Defrag) choose(c *cluster.View, b *plan.Builder) {
	c.List()
	for _, m := range c.Snap.Etcd {
		i := slices.IndexFunc(c.Hosts, func(h *cluster.Host) bool {
			return h.Master && h.Kept() && !c.Snap.Superseded(h.Seen) && h.IP() == m.IP
		})
		if i >= 0 && m.Readable() {
			c.Include(c.Hosts[i])
		} else {
			b.Problems = append(b.Problems, refusal.Health.Because("etcd's member %s is not defragmented, since it is no healthy voter or its host does not answer", m))
		}
	}
	if len(c.Wanted) == 0 {
		b.Refuse(notNow(c, "defragmented", unanswered(c, "no master that answers has a healthy etcd")))
	}
	b.Record, b.Via = *c.Snap.Record, cluster.Nodes(lists.FirstThose(c.Wanted, func(h *cluster.Host) bool { return h.Seen.APIReady }))
}

func (Defrag) defragment(c *cluster.View, b *plan.Builder) {
	members := c.Snap.Etcd
	follows := func(h *cluster.Host) bool { m, _ := members.At(h.IP()); return !m.Leader }
	disrupts := "drops the history of all keys, and this master answers nothing meanwhile"
	if readable := lists.Filter(dependable(c, nil), quorum.Member.Readable); (len(readable)-1)*2 <= len(members.Voters()) {
		disrupts = "drops the history of all keys, and the API may pause meanwhile"
	}
	plan.OneByOne(b, "Defragment", lists.FirstThose(c.Wanted, follows), func(h *cluster.Host) []plan.Step {
		if err := dependable(c, h).CanDefragment(h.IP()); err != nil {
			b.Refuse(refusal.Quorum.On(h.Label(), "cannot be defragmented: %v", err).
				Fix("bring the other masters back, or remove a dead one with: installer delete --force"))
		}
		return append(plan.When(!follows(h) && len(c.Wanted) > 1, h.Step(step.MoveLeader{})), h.Step(step.Defragment{}).Disrupting(disrupts))
	})
	clearAlarm := plan.OnCluster(step.ClearNoSpace{Quota: render.EtcdQuota(c.Snap.Live)})
	b.Stage("Clear the alarm", plan.ClusterLane(plan.When(members.Raised(quorum.NoSpace), clearAlarm)...))
	// The steps have proved etcd. An API that was down before is not theirs to answer for.
	serving := lists.Filter(c.Wanted, func(h *cluster.Host) bool { return h.Seen.APIReady && h.Ready() })
	b.Stage("Verify", plan.ClusterLane(plan.When(len(serving) > 0, plan.OnCluster(step.Verify{Nodes: cluster.Nodes(serving)}))...))
}

// dependable is etcd without the votes of masters in maintenance, but for the one whose turn it is.
func dependable(c *cluster.View, turn *cluster.Host) quorum.Members {
	members := c.Snap.Etcd
	for _, h := range c.Hosts {
		if h.Master && h.MayBeAway() && h != turn {
			members = members.InMaintenance(h.IP())
		}
	}
	return members
}
