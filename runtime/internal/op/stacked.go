package op

import (
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/step"
)

// stacked is the membership of masters that run etcd. It changes one at a time, and never at the cost of quorum.
type stacked planning

func (stacked) admit()                                 {}
func (stacked) admitRecovery()                         {}
func (stacked) admitDefrag()                           {}
func (stacked) renewClient()                           {}
func (stacked) warnOfAbandoned()                       {}
func (stacked) warnOfReset()                           {}
func (stacked) beforeCreate(*cluster.Host) []plan.Step { return nil }
func (stacked) beforeAdopt(*cluster.Host) []plan.Step  { return nil }
func (stacked) describeReset() string                  { return "erases its pods, etcd's data and the cluster's keys" }

func (stacked) seal(h *cluster.Host, needs ...plan.Ref) []plan.Step {
	return []plan.Step{h.Step(step.SealEtcd{}).Needing(needs...)}
}

func (stacked) start(h *cluster.Host) plan.Step { return h.Step(step.StartMaster{JoinsEtcd: true}) }

func (stacked) holdsVote(h *cluster.Host) bool { return h.Master && h.Votes() }

func (e stacked) wasExpelled(h *cluster.Host) bool {
	_, inEtcd := e.c.Etcd.At(h.IP())
	return h.Master && h.MayHaveRun() && !inEtcd
}

func (stacked) mayWork(h *cluster.Host) bool { member, _ := h.EtcdMember(); return member.Healthy }

func (stacked) wipe(h *cluster.Host, mayBeMember bool) step.Wipe {
	return step.Wipe{Confirm: h.Master && mayBeMember}
}

func (e stacked) lacksQuorum() bool { return e.c.Snap.Etcd == nil }

func (e stacked) pausesAPI() bool { return len(e.c.Etcd.Voters()) == 1 || len(e.c.Etcd.Voters()) == 2 }

func (e stacked) add(h *cluster.Host) []plan.Step {
	_, learner := e.c.Etcd.At(h.IP())
	if err := e.c.Etcd.CanAdd(h.IP()); err != nil {
		e.b.Refuse(refusal.Quorum.On(h.Label(), "cannot join as a master: %v", err).
			Fix("bring that master back, or remove it with: installer delete --force --masters NAME"))
	}
	e.c.Etcd = e.c.Etcd.WithVoter(h.Name, h.IP())
	return append(plan.When(!learner, h.Step(step.AddLearner{})),
		e.start(h),
		h.Step(step.Promote{}),
		h.Step(step.SealEtcd{}),
		h.Step(step.AwaitMaster{}),
		publishFrom(e.c, h),
	)
}

func (e stacked) remove(h *cluster.Host, drain []plan.Step) []plan.Step {
	rest := e.c.Etcd.Without(h.IP())
	if err := e.c.Etcd.CanRemove(h.IP()); err != nil {
		remedy := "bring the others back, or first remove a dead one with --force, which never overrides quorum"
		if len(rest.Voters()) == 0 {
			remedy = lastMasterRemedy
		} else if e.c.Etcd.CheckLinks() != nil {
			remedy = "open TCP 2379-2380 between the masters, and see that SSH reaches them"
		}
		e.b.Refuse(refusal.Quorum.On(h.Label(), "cannot be removed: %v", err).Fix("%s", remedy))
	}
	e.c.Etcd = rest
	return slices.Concat(
		[]plan.Step{h.Step(step.KeepQuorum{}), h.Step(step.SnapshotEtcd{})},
		drain,
		[]plan.Step{publishFrom(e.c, h), h.Step(step.MoveLeader{}), h.Step(step.RemoveMember{}).Disrupting("removes its etcd member")},
	)
}

const lastMasterRemedy = "join another master first, or destroy the cluster with: installer reset"

func (e stacked) removeStale(h *cluster.Host) []plan.Step {
	known := h.AtFormerAddress()
	member, inEtcd := e.c.Etcd.At(known.IP())
	if !inEtcd {
		return nil
	}
	if !h.Master || member.Healthy {
		e.b.Refuse(refusal.Quorum.On(h.Label(), "a working etcd member has its address %s, yet the host does not hold that member's data", member.IP).
			Fix("check that SSH leads to the right machine"))
	} else if err := e.c.Etcd.CanRemove(member.IP); err != nil {
		e.b.Refuse(refusal.Quorum.On(h.Label(), "cannot replace its stale etcd member: %v", err))
	}
	e.c.Etcd = e.c.Etcd.Without(member.IP)
	what := "removes an etcd member whose data is gone"
	if h.Former != nil {
		what = "removes its etcd member at " + member.IP.String()
	}
	return []plan.Step{known.Step(step.SnapshotEtcd{}), known.Step(step.RemoveMember{}).Disrupting(what)}
}

// backUpFirst goes by the record's release, since an earlier try may have brought the new kubeadm.
func (e stacked) backUpFirst() { e.b.Stage("Back up", plan.ClusterLane(plan.OnCluster(step.BackUp{}))) }

func (e stacked) warnOfSize() {
	if voters := len(e.c.Etcd.Voters()); voters%2 == 0 && voters != len(e.c.Snap.Etcd.Voters()) {
		e.b.Warn("the cluster will have %d masters: an even number survives no more failures than one fewer", voters)
	}
}

func (stacked) checkSecrets(plan.Node) plan.Step { return plan.OnCluster(step.CheckSecrets{}) }
