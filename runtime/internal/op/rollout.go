package op

import (
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// rollout takes the running hosts' updates through the cluster.
type rollout struct {
	installer
	updates map[*cluster.Host]updates
	// shared has the sums of the cluster's components, which each new host is held against.
	shared render.Sums
}

// newRollout comes after the repairs are planned, and leaves to them what they bring.
func newRollout(in installer, drain Drain) rollout {
	r := rollout{in, map[*cluster.Host]updates{}, in.c.Files.SharedSums()}
	for _, h := range lists.Filter(in.c.Wanted, (*cluster.Host).InUse) {
		r.updates[h] = updater{in, drain}.find(h)
	}
	return r
}

// changes says whether the host has any update.
func (r rollout) changes(h *cluster.Host) bool {
	return r.updates[h].onControlPlane() || r.updates[h].onNode()
}

// admit lets a master restart only beside masters that can be checked, and an upgrade start only from health.
func (r rollout) admit() {
	c := r.c
	// The masters that cannot be seen have the record's settings at best.
	differs := func(component render.Component) bool {
		return !c.Partial && c.Live.HostSums(true)[component] != c.Files.HostSums(true)[component]
	}
	if c.Upgrading() || differs(render.EtcdComponent) || differs(render.ControlPlaneComponent) ||
		slices.ContainsFunc(c.Wanted, func(h *cluster.Host) bool { return r.updates[h].onControlPlane() }) {
		requireAllMasters(c, r.b)
	}
	if c.Upgrading() && !c.Ignores(string(refusal.Health)) {
		requireAllWorkers(c, r.b)
	}
}

// holdsBack keeps a new host until the rollout is over, so that it starts with settings that are known to work.
func (r rollout) holdsBack(h *cluster.Host) bool {
	if !h.Wanted() || h.Rolls() {
		return false
	}
	if _, inEtcd := r.c.Snap.Etcd.At(h.IP()); h.Master && inEtcd {
		return false
	}
	return r.b.Earlier != nil || r.clusterLags()
}

// clusterLags says that what a joining host gets from the cluster is missing, or not as the settings have it.
func (r rollout) clusterLags() bool {
	return r.outdated(render.StoredComponent) ||
		slices.Concat(r.missing(render.StoredComponent), r.missing(render.ProxyComponent), r.missing(render.FlannelComponent)) != nil
}

// stage follows the order that the version skew policy demands.
func (r rollout) stage(maxUnavailable int) {
	saveShared, savePools := saveSettings(r.c, r.b)
	r.masters()
	// Workers take kubelet's settings from the cluster, which stores them only once the masters work with them.
	r.cluster(saveShared)
	r.nodes(r.c.Workers(), maxUnavailable)
	r.b.Stage("Remember the pools", plan.ClusterLane(savePools...))
}

func (r rollout) masters() {
	// One that is down already goes first: it costs nothing, and the others must wait for it anyway.
	masters := lists.FirstThose(r.c.Masters(), func(h *cluster.Host) bool { return !h.Serves() })
	masters = lists.FirstThose(masters, func(h *cluster.Host) bool { return !h.Votes() })
	r.markLast(masters)
	plan.OneByOne(r.b, "Patch etcd on", masters, func(h *cluster.Host) []plan.Step {
		u := r.updates[h]
		return r.onMaster(h, u.etcdPatch, len(u.controlPlane) == 0 && !u.onNode())
	})
	plan.OneByOne(r.b, "Update the control plane on", masters, func(h *cluster.Host) []plan.Step {
		return r.onMaster(h, r.updates[h].controlPlane, !r.updates[h].onNode())
	})
	r.nodes(masters, 1)
}

func (r rollout) markLast(masters []*cluster.Host) {
	for _, h := range slices.Backward(masters) {
		if steps := r.updates[h].controlPlane; h.Rolls() && h.Disk().Outdated(render.ControlPlaneComponent) {
			step.ChangeOf(steps[len(steps)-1]).Last = true
			return
		}
	}
}

func (r rollout) onMaster(h *cluster.Host, steps []plan.Step, last bool) []plan.Step {
	steps = r.guard.around(h, steps)
	if len(steps) == 0 || !last {
		return steps
	}
	return append(steps, r.finish(h, nil, false)...)
}

func cordoned(h *cluster.Host) bool { node, _ := h.KubeNode(); return node.Draining }

func (r rollout) nodes(hosts []*cluster.Host, size int) {
	// A node that an earlier run left cordoned goes first, so that no more are unavailable than were allowed.
	hosts = lists.FirstThose(lists.Filter(hosts, func(h *cluster.Host) bool { return r.updates[h].onNode() }), cordoned)
	plan.Rolling(r.b, "Update", hosts, size, func(batch []*cluster.Host) (lanes []plan.Lane) {
		spread, drains := plan.OnCluster(step.SpreadDNS{}), false
		for _, h := range batch {
			steps, rest := slices.Clone(r.updates[h].node), r.finish(h, nil, false)
			if plan.Has[step.Drain](steps) {
				steps[0], drains = steps[0].Needing(spread.Ref()), true
				rest = append(plan.When(!plan.Has[step.MarkNode](rest), markNode(h, wantedMarks(r.c, h))), rest...)
			}
			lanes = append(lanes, h.Lane(r.guard.around(h, slices.Concat(steps, rest, r.updates[h].lastHooks))...))
		}
		return slices.Insert(lanes, 0, plan.ClusterLane(plan.When(drains && !slices.ContainsFunc(batch, cordoned), spread)...))
	})
}

// cluster stores the settings that joining hosts and workers' kubelets get, and updates the system's own pods.
func (r rollout) cluster(save []plan.Step) {
	if len(r.b.Via) == 0 {
		return
	}
	update := func(component render.Component, disrupts string) []plan.Step {
		s := r.b.Via[0].Step(step.UpdateCluster{Component: component}).Disrupting(disrupts)
		s.Drift = r.missing(component)
		return plan.When(r.outdated(component) || s.Drift != nil, s)
	}
	const rolling = "restarts its pods, a few at a time"
	r.b.Stage("Update the cluster", plan.ClusterLane(slices.Concat(
		update(render.StoredComponent, ""),
		save,
		update(render.ProxyComponent, rolling),
		update(render.FlannelComponent, rolling),
		update(render.DNSComponent, rolling),
	)...))
}

// outdated says whether the cluster has this component, made from other settings.
func (r rollout) outdated(component render.Component) bool {
	sum := r.shared[component]
	return sum != "" && sum != r.b.Record.Applied[string(component)]
}

// missing describes the objects of one of the cluster's components that were deleted.
func (r rollout) missing(component render.Component) []string {
	if !r.c.Created() || r.shared[component] == "" {
		return nil
	}
	return lists.Map(r.c.Snap.API.Missing[string(component)], func(object string) string { return object + " is missing" })
}
