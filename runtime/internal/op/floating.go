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

// setFloatingAddress comes after these masters have the pod's image, and certificates that name the address.
func setFloatingAddress(c *cluster.View, b *plan.Builder, masters []*cluster.Host) {
	claim, address := claimOf(c), c.Settings.Spec.API.FloatingAddress
	var ends string
	if claim.Address.IsValid() && claim.Address != address {
		ends = fmt.Sprintf("kubeconfigs that point at %s stop working", claim.Address)
	}
	if !address.IsValid() {
		withdraw := plan.When(setsShared(c) && len(claim.Has) > 0, plan.OnCluster(step.WithdrawAddress{}).Disrupting(ends))
		b.Stage("Give up the floating address", append(lists.Map(masters, stopFloating), plan.ClusterLane(withdraw...))...)
		return
	}

	offer := plan.OnCluster(step.OfferAddress{Address: address}).Disrupting(ends)
	if len(claim.Has) > 0 || slices.ContainsFunc(masters, floats) {
		offer.Drift = lists.Map(claim.Lacks, func(object string) string { return object + " is missing" })
	}
	offered := claim.Address == address && len(claim.Lacks) == 0
	lanes := []plan.Lane{plan.ClusterLane(plan.When(setsShared(c) && !offered || c.Rebuilds, offer)...)}
	var replaced []*cluster.Host
	for _, h := range masters {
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

// addFloaters is for the masters that come after setFloatingAddress.
func addFloaters(c *cluster.View, b *plan.Builder, masters []*cluster.Host) {
	plan.Together(b, "Let the new masters hold the floating address", masters, func(h *cluster.Host) []plan.Step {
		if !c.Settings.Spec.API.FloatingAddress.IsValid() {
			return stopFloating(h).Steps
		}
		return startFloating(b, h, false)
	})
}

// setsShared says that the plan brings what all hosts share to the file.
func setsShared(c *cluster.View) bool { return c.Converges && !c.Partial }

func claimOf(c *cluster.View) (claim snapshot.Claim) {
	if c.Snap.API != nil {
		claim = c.Snap.API.Floating
	}
	return claim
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
	return plan.When(claimOf(c).Address.IsValid() && h.Serves() && floats(h) && slices.ContainsFunc(c.Hosts, canTake), h.Step(step.MoveAddress{}))
}
