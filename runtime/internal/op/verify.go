package op

import (
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/step"
)

// verify checks the hosts that the run is about, and that it harmed no master.
func verify(c *cluster.View, b *plan.Builder) {
	movesPods := func(s plan.Step) bool { return startsNode(s) || plan.Is[step.DeleteNode](s) || plan.Is[step.Drain](s) }
	checked := lists.Filter(c.Hosts, func(h *cluster.Host) bool {
		return h.Wanted() || h.Stays() && h.Serves() && h.Ready() && !h.InMaintenance()
	})
	stageVerify(c, b, !c.Created() || b.Any(movesPods), checked)
}

// stageVerify ends a plan with a real pod on each node that has started anew, then the health checks, then the last steps.
func stageVerify(c *cluster.View, b *plan.Builder, spreadDNS bool, checked []*cluster.Host, last ...plan.Step) {
	started := map[string]bool{}
	for s := range b.All() {
		if startsNode(s) {
			started[s.Node.ID] = true
		}
	}
	var lanes []plan.Lane
	check := plan.OnCluster(step.Verify{Nodes: cluster.Nodes(checked), SetsAddress: setsShared(c) || c.Rebuilds})
	for _, h := range checked {
		if c.Files.ChecksPods() && h.Wanted() && (started[h.ID] || h.Facts.Stamps.Untried()) {
			lanes, check.Needs = append(lanes, h.Lane(h.Step(step.TryPod{}))), append(check.Needs, h.Ref(step.TryPod{}))
		}
	}
	steps := slices.Concat(plan.When(spreadDNS, plan.OnCluster(step.SpreadDNS{})), []plan.Step{check}, last)
	b.Stage("Verify", slices.Insert(lanes, 0, plan.ClusterLane(steps...))...)
}
