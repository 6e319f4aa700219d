package op

import (
	"cmp"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/step"
)

// growth adds hosts to a live cluster, and repairs those that it has.
type growth struct {
	installer
	// repairs has the one update that a running master needs first, if it needs any.
	repairs map[*cluster.Host][]plan.Step
}

func newGrowth(c *cluster.View, b *plan.Builder) growth {
	return growth{newInstaller(c, b), map[*cluster.Host][]plan.Step{}}
}

// prepare comes first in every change to a live cluster. What first plans precedes all work on the hosts that run.
func (g growth) prepare(first ...func()) {
	chooseGateways(g.c, g.b)
	g.firewalls.open()
	followRestore(g.c, g.b)
	prepareCluster(g.c, g.b)
	for _, stages := range first {
		stages()
	}
	protect(g.installer)
	for _, h := range lists.Filter(g.c.Wanted, (*cluster.Host).Running) {
		g.repairs[h] = planRepair(g.installer, h)
	}
}

// stage prepares the due hosts side by side, and lets masters into etcd one at a time. A host with a rollout ahead is
// finished at the end of that.
func (g growth) stage(due, rollsLater func(*cluster.Host) bool) {
	lane := func(h *cluster.Host, steps []plan.Step) plan.Lane {
		if !rollsLater(h) {
			steps = append(steps, g.finish(h, steps, slices.ContainsFunc(steps, startsNode))...)
		}
		return h.Lane(steps...)
	}
	var lanes []plan.Lane
	var previous []plan.Ref
	masters := g.inTurn(lists.Filter(g.c.Masters(), due))
	for _, h := range masters {
		steps, first := g.master(h, slices.ContainsFunc(masters, g.repairsKeys))
		// Two masters never restart, or join, at the same time.
		if first < len(steps) {
			steps[first] = steps[first].Needing(previous...)
			previous = []plan.Ref{steps[len(steps)-1].Ref()}
		}
		lanes = append(lanes, lane(h, steps))
	}
	for _, h := range lists.Filter(g.c.Hosts, due) {
		lanes = append(lanes, h.Lane(remarkMaster(g.c, h)...))
	}
	for _, h := range lists.Filter(g.c.Workers(), due) {
		lanes = append(lanes, lane(h, append(g.prepareHost(h), g.joinWorker(h, g.c.Etcd.Voters())...)))
	}
	title := "Install hosts"
	if slices.ContainsFunc(lists.Filter(g.c.Wanted, due), rollsLater) {
		title = "Prepare hosts"
	}
	g.b.Stage(title, lanes...)
}

func startsNode(s plan.Step) bool { return plan.Is[step.StartMaster](s) || plan.Is[step.JoinWorker](s) }

// master gives a master's steps up to a working API server, and the index of the first that must wait for its turn.
func (g growth) master(h *cluster.Host, keysAreRepaired bool) (steps []plan.Step, first int) {
	steps, entry := g.prepareHost(h), g.enter(h)
	first = slices.IndexFunc(steps, func(s plan.Step) bool {
		set, _ := s.Action.(step.SetRegistries)
		return s.Disrupts != "" && (plan.Is[step.Configure](s) || set.Serve)
	})
	if first < 0 {
		first = len(steps)
	} else if len(entry) == 0 {
		entry = []plan.Step{h.Step(step.AwaitMaster{})}
	}
	// A master that is to be wiped may hold the last good copy of a key, until the others have theirs.
	if h.Wipe != "" && keysAreRepaired && len(entry) > 0 {
		first = 0
	}
	return append(steps, entry...), first
}

// repairsKeys says whether the host is to get a key that the masters share.
func (g growth) repairsKeys(h *cluster.Host) bool {
	return slices.ContainsFunc(g.repairs[h], func(s plan.Step) bool { return slices.ContainsFunc(step.ChangeOf(s).Keys, isSharedKey) })
}

// inTurn orders the masters so that each makes the cluster sounder for the next: those that are down, those that lack a key,
// those that are joining, and last those that serve and so cost something to restart. etcd takes no new member until
// those that it counts on are in.
func (g growth) inTurn(masters []*cluster.Host) []*cluster.Host {
	turn := func(h *cluster.Host) int {
		switch member, inEtcd := g.c.Etcd.At(h.IP()); {
		case !inEtcd:
			return 4
		case member.Learner:
			return 3
		case !member.Healthy:
			return 0
		case len(g.repairs[h]) == 0 || !h.Serves():
			return 1
		case g.repairsKeys(h):
			return 2
		}
		return 5
	}
	return slices.SortedStableFunc(slices.Values(masters), func(a, b *cluster.Host) int { return cmp.Compare(turn(a), turn(b)) })
}

// enter makes a master a voter that serves, from wherever it stands.
func (g growth) enter(h *cluster.Host) []plan.Step {
	switch member, inEtcd := g.c.Etcd.At(h.IP()); {
	case !inEtcd || member.Learner:
		return g.etcd.add(h)
	case h.Running():
		return g.repair(h, member)
	case !h.MustStart():
		return plan.When(!h.Facts.EtcdSealed && h.Facts.EtcdData, g.etcd.seal(h)...)
	}
	// Its start was interrupted. If it works all the same, starting it again may take it away for a moment.
	steps := []plan.Step{g.etcd.start(h)}
	if h.Facts.Stamps.Networked() && !g.c.Rebuilds {
		steps[0].Disrupts = "restarts kubelet, and those of its pods that change"
	}
	if g.etcd.holdsVote(h) {
		steps = g.guard.around(h, steps)
	}
	g.c.Etcd = g.c.Etcd.WithVoter(h.Name, h.IP())
	return slices.Concat(steps, []plan.Step{h.Step(step.AwaitMaster{})}, g.etcd.seal(h))
}

// repair gives a running master's repair, if it has one, behind the check of the others.
func (g growth) repair(h *cluster.Host, member quorum.Member) []plan.Step {
	steps := append(plan.When(mustSeal(h) && !h.Facts.Runs("containerd"), g.etcd.seal(h)...), g.guard.around(h, g.repairs[h])...)
	if len(g.repairs[h]) > 0 && !member.Healthy {
		g.c.Etcd = g.c.Etcd.WithVoter(h.Name, h.IP())
	}
	return steps
}
