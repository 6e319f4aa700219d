package op

import (
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// awaitsMaintenance says that the file marks a host whose node has yet to be drained for that, or has been uncordoned since.
func awaitsMaintenance(snap *snapshot.Snapshot, h *snapshot.Host) bool {
	if !snap.InMaintenance(h) || snap.API == nil {
		return false
	}
	member, _ := snap.Member(h.ID())
	node, registered := snap.API.Nodes[member.Name]
	return registered && (!node.Maintenance || !node.Cordoned || node.Draining)
}

// refuseMarkedStrangers keeps the mark from silently leaving a host out of an install.
func refuseMarkedStrangers(c *cluster.View, b *plan.Builder) {
	for _, h := range c.Snap.Hosts {
		if h.Spec.Maintenance && !c.Snap.InMaintenance(h) && (h.Facts != nil || c.Snap.Record != nil) {
			b.Refuse(refusal.Settings.On(c.Snap.Label(h), "it has maintenance: true, but is not yet a member of a working cluster").
				Fix("take that mark off, or take the host out of the file"))
		}
	}
}

// stageMaintenance follows the marks of the chosen hosts. Those that return come first, to take the pods of those that go.
func stageMaintenance(c *cluster.View, b *plan.Builder, drain Drain, chosen cluster.Pick) {
	away := lists.Filter(c.Hosts, func(h *cluster.Host) bool { return h.InMaintenance() && chosen(h.Seen) })
	if len(away) > 0 && len(b.Diff) > 0 {
		b.Warn("in maintenance, and so to get these settings later: %s", few(lists.Map(away, (*cluster.Host).NodeName)))
	}
	returning := lists.Filter(c.Wanted, func(h *cluster.Host) bool { node, _ := h.KubeNode(); return node.Maintenance && chosen(h.Seen) })
	plan.Together(b, "End maintenance", returning, func(h *cluster.Host) []plan.Step {
		// An older copy of the file lacks the mark too.
		return append(awaitNode(h), h.Step(step.EndMaintenance{}).Disrupting("lets pods run there again"))
	})

	t := newTurns(c, b)
	t.well = append(t.besides(c.Masters()), c.Masters()...)
	going := lists.Filter(away, func(h *cluster.Host) bool { return awaitsMaintenance(c.Snap, h.Seen) })
	plan.Together(b, "Begin maintenance", going, func(h *cluster.Host) []plan.Step {
		var handOff []plan.Step
		// One that is down already takes nothing away.
		if h.Master && h.Votes() {
			check, needed := t.spare(h, "cannot go into maintenance")
			handOff = slices.Concat(plan.When(needed, h.Step(check)), t.stepDown(h))
		}
		if t.pausesAPI(h) {
			b.Warn("the API pauses for as long as %s is away", h.Label())
		}
		return slices.Concat(drain.toVacate(t.planning, h, going), handOff, []plan.Step{h.Step(step.BeginMaintenance{})})
	})
}
