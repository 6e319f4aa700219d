package op

import (
	"fmt"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// admitFloating refuses the masters that could not announce the floating address.
func admitFloating(c *cluster.View, b *plan.Builder) {
	address := c.Settings.Spec.API.FloatingAddress
	for _, h := range c.Masters() {
		if _, near := h.Facts.Beside(address); address.IsValid() && !near {
			networks := lists.Union(lists.Map(h.Facts.Addresses, func(a snapshot.Address) string { return a.Subnet.String() }))
			b.Refuse(refusal.Floating.On(h.Label(), "the floating address %s is on none of its networks, which are %s", address, lists.Join(networks)).
				Fix("choose a free address of a network that all masters are on, or use a load balancer with api.publicAddress"))
		}
	}
}

// setFloatingAddress comes after the masters' stages, which bring the pod's image, and certificates that name the address.
func setFloatingAddress(c *cluster.View, b *plan.Builder) {
	var claim snapshot.Claim
	if c.Snap.API != nil {
		claim = c.Snap.API.Floating
	}
	address := c.Settings.Spec.API.FloatingAddress
	var ends string
	if claim.Address.IsValid() && claim.Address != address {
		ends = fmt.Sprintf("kubeconfigs that point at %s stop working", claim.Address)
	}
	if !address.IsValid() {
		// What a backup's data has is unknown, but it has no claim unless its settings have the address.
		withdraw := plan.When(len(claim.Has) > 0, plan.OnCluster(step.WithdrawAddress{}).Disrupting(ends))
		b.Stage("Give up the floating address", append(lists.Map(c.Masters(), stopFloating), plan.ClusterLane(withdraw...))...)
		return
	}

	offer := plan.OnCluster(step.OfferAddress{Address: address}).Disrupting(ends)
	if len(claim.Has) > 0 || slices.ContainsFunc(c.Masters(), floats) {
		offer.Drift = lists.Map(claim.Lacks, func(object string) string { return object + " is missing" })
	}
	offered := claim.Address == address && len(claim.Lacks) == 0
	lanes := []plan.Lane{plan.ClusterLane(plan.When(!offered || c.Rebuilds, offer)...)}
	var replaced []*cluster.Host
	for _, h := range c.Masters() {
		// One at a time only where the address works meanwhile.
		if offered && floats(h) {
			replaced = append(replaced, h)
		} else {
			lanes = append(lanes, h.Lane(startFloating(b, h, false)...))
		}
	}
	b.Stage("Set up the floating address", lanes...)
	plan.OneByOne(b, "Update the floating address's pod on", replaced, func(h *cluster.Host) []plan.Step { return startFloating(b, h, true) })
}

// floats says whether the master has the pod.
func floats(h *cluster.Host) bool { return h.Facts != nil && h.Facts.Has(render.FloatingManifest) }

func startFloating(b *plan.Builder, h *cluster.Host, replaces bool) []plan.Step {
	files, _ := render.FloatingOf(h.Disk().Files).Pod(h.Node.Node)
	listed := slices.Contains(h.Record.Files, render.FloatingManifest)
	if listed && !slices.ContainsFunc(files, h.Disk().Differs) {
		return nil
	}
	b.Refuse(h.Disk().Own([]string{render.FloatingManifest})...)
	s := h.Step(step.StartFloating{Replaces: replaces})
	if replaces {
		s.Disrupts = "restarts it, and the address may move"
	}
	return []plan.Step{s}
}

func stopFloating(h *cluster.Host) plan.Lane {
	if !slices.Contains(h.Record.Files, render.FloatingManifest) {
		return plan.Lane{}
	}
	h.Record.Files = lists.Filter(h.Record.Files, func(path string) bool { return path != render.FloatingManifest })
	return h.Lane(h.Step(step.StopFloating{}).Disrupting("api.floatingAddress is not set"))
}

// moveAddress comes before a step that takes a working API server away.
func moveAddress(c *cluster.View, h *cluster.Host) []plan.Step {
	canTake := func(other *cluster.Host) bool { return other != h && other.Master && other.Serves() && floats(other) }
	offered := c.Snap.API != nil && c.Snap.API.Floating.Address.IsValid()
	return plan.When(offered && h.Serves() && floats(h) && slices.ContainsFunc(c.Hosts, canTake), h.Step(step.MoveAddress{}))
}
