package op

import (
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

const cannotEnforce = "its kernel cannot enforce NetworkPolicy, since it lacks nftables' queue (the modules nft_queue and nfnetlink_queue)"

// lacksEnforcer says that the cluster enforces policies, and that this host is known to be unable to.
func lacksEnforcer(c *cluster.View, h *cluster.Host) bool {
	return c.Files.Spec.Network.EnforcesPolicy() && h.Facts != nil && h.Facts.LacksQueue
}

// takesPods is true of every worker, and of a master that no taint will keep ordinary pods off.
func takesPods(c *cluster.View, h *cluster.Host) bool {
	if h.Master && c.Creating() && len(c.File.Spec.Nodes) > 0 {
		return false // A cluster is created with all its workers or not at all, so one that is silent counts too.
	}
	repels := func(t clusterfile.Taint) bool { return t.Effect != "PreferNoSchedule" }
	return !h.Master || !slices.ContainsFunc(wantedMarks(c, h).Taints, repels)
}

// admitKernels refuses the hosts on which a policy would be accepted and ignored: those that the plan is about, and the masters
// that it frees of their taint.
func admitKernels(c *cluster.View, b *plan.Builder) {
	if c.EnforcerUnbundled && c.Converges {
		b.Warn("NetworkPolicy is not enforced, since the bundle lacks %s; make one that has it with installer bundle build, or set network.policy: none", artifacts.Enforcer())
	}
	losesWorker := slices.ContainsFunc(c.Leaving, (*cluster.Host).IsWorker)
	for _, h := range lists.Filter(c.Hosts, func(h *cluster.Host) bool { return lacksEnforcer(c, h) }) {
		node, _ := h.KubeNode()
		switch freed := h.Master && h.Stays() && h.Active() && losesWorker; {
		case takesPods(c, h) && (h.Wanted() || freed):
			b.Refuse(kernelRefusal(c, h))
		case h.Wanted() && !node.GoesWithoutEnforcer():
			b.Warn("%s: %s; no policy applies to the pods that tolerate its taint and run there", h.Label(), cannotEnforce)
		}
	}
}

func kernelRefusal(c *cluster.View, h *cluster.Host) refusal.Reason {
	reason := refusal.NetworkPolicy.On(h.Label(), cannotEnforce)
	if h.Master {
		reason.Message += ", and with no workers it takes pods"
	}
	const remedy = "give it a kernel that has them, or do without policies: set network.policy: none"
	if c.Converges {
		return reason.Fix(remedy)
	}
	return reason.Fix(remedy + " and run installer apply first")
}

// warnOfKernels stands in for admitKernels in a restore, whose settings are the backup's and cannot be changed beforehand.
func warnOfKernels(c *cluster.View, b *plan.Builder) {
	for _, h := range c.Wanted {
		if lacksEnforcer(c, h) && takesPods(c, h) {
			b.Warn("%s: %s; afterwards give it another kernel or set network.policy: none, and run: installer apply", h.Label(), cannotEnforce)
		}
	}
}

// startsBehindEnforcer says whether a node's first pod must wait for the enforcer. It cannot wait for one that the cluster has yet to get.
func startsBehindEnforcer(c *cluster.View, b *plan.Builder, h *cluster.Host) bool {
	if !c.Files.Spec.Network.EnforcesPolicy() || h.Facts.LacksQueue || h.Facts.Stamps.Networked() {
		return false
	}
	if api := c.Snap.API; api != nil && !c.Rebuilds {
		return !slices.ContainsFunc(snapshot.EnforcerObjects(), func(o snapshot.PolicyObject) bool { return !api.Policies.Has(o) })
	}
	return b.Record.Applied[string(render.PolicyComponent)] == render.NetworkPolicyOf(c.Files).Sum()
}

// withLivePolicy gives the settings that the record may take before setNetworkPolicy. join, delete and restore expect what it says.
func withLivePolicy(c *cluster.View) *clusterfile.Cluster {
	live := c.Live.Spec.Network
	if live.EnforcesPolicy() == c.Settings.Spec.Network.EnforcesPolicy() {
		return c.Settings
	}
	settings := *c.Settings
	settings.Spec.Network.Policy = live.Policy
	return &settings
}

// setNetworkPolicy comes after the hosts' stages, which bring the enforcer's image and label the nodes that go without.
func setNetworkPolicy(c *cluster.View, b *plan.Builder) {
	policy, seen := render.NetworkPolicyOf(c.Files), c.Snap.API.Policies
	if policy.Objects == nil {
		return
	}
	enforce, runs := c.Files.Spec.Network.EnforcesPolicy(), seen.Has(snapshot.EnforcerDaemonSet)
	applied := b.Record.Applied[string(render.PolicyComponent)] == policy.Sum()
	missing := lists.Filter(policy.Objects, func(o snapshot.PolicyObject) bool { return !seen.Has(o) })

	set := plan.OnCluster(step.SetNetworkPolicy{Enforce: enforce})
	switch {
	case enforce && !runs && len(seen.Names) > 0:
		set.Disrupts = "these policies start to apply, and block what they do not allow: " + lists.Join(seen.Names)
	case enforce && runs && !applied:
		set.Disrupts = "may restart the enforcer's pods, a few at a time"
	case !enforce && runs && len(seen.Names) > 0:
		set.Disrupts = "removes the enforcer, so that these policies block nothing any more: " + lists.Join(seen.Names)
	case !enforce && runs:
		set.Disrupts = "removes the enforcer"
	}
	if applied && c.Created() {
		set.Drift = lists.Map(missing, func(o snapshot.PolicyObject) string { return o.String() + " is missing" })
	}
	lanes := []plan.Lane{plan.ClusterLane(slices.Concat(
		plan.When(!applied || len(missing) > 0 || slices.ContainsFunc(policy.Unwanted, seen.Has), set),
		plan.When(withLivePolicy(c) != c.Settings, plan.OnCluster(step.SaveRecord{Settings: c.Settings, Versions: c.NextVersions})),
	)...)}
	for _, h := range c.Wanted {
		lanes = append(lanes, h.Lane(plan.When(!enforce && h.Started(), clearPolicyRules(h, runs, set.Ref())...)...))
	}
	b.Stage("Set up NetworkPolicy", lanes...)
}

// clearPolicyRules also finds the rules that an earlier run left, having been interrupted or unable to reach the host.
func clearPolicyRules(h *cluster.Host, enforcerRuns bool, removed plan.Ref) []plan.Step {
	s := h.Step(step.ClearPolicyRules{}).Needing(removed)
	if !enforcerRuns {
		s.Disrupts, s.Drift = "unblocks the pods that a policy selected", []string{"the enforcer that made them is gone"}
	}
	return plan.When(h.Facts.EnforcerRan || enforcerRuns && !h.Facts.LacksQueue, s)
}
