package op

import (
	"context"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

const applyToAll = "run installer apply without choosing hosts"

// lookAtChosen observes the masters, the chosen hosts, and the other members of their pools, which tell whether a pool is done.
func (o *Apply) lookAtChosen(ctx context.Context, w Observer, in Input) error {
	if err := w.Hosts(ctx, cluster.ListedMasters(in.File), cluster.NoOthers); err != nil {
		return err
	}
	chosen, err := o.Only.Find(in.File, in.Snap.Record)
	if err != nil {
		return err
	}
	if len(chosen) == 0 {
		return cluster.NoSuchHost("the file has no workers")
	}
	pools := map[string]bool{}
	for _, h := range chosen {
		if !h.Listed {
			return cluster.NoSuchHost(h.ID() + " is in the cluster but not in the file; list it, or remove it with: installer delete")
		}
		pools[h.Spec.Pool] = h.Spec.Pool != ""
	}
	o.named = lists.Set(cluster.IDs(chosen))
	return w.Hosts(ctx, lists.Filter(cluster.Listed(in.File), func(h *snapshot.Host) bool {
		member, _ := in.Snap.Member(h.ID())
		return o.chosen(h) || pools[h.Spec.Pool] && cluster.Active(member)
	}), cluster.NoOthers)
}

// useCanarySettings gives the chosen hosts the file's settings, but for those that only work on all hosts together.
// The record keeps its own.
func useCanarySettings(c *cluster.View, b *plan.Builder) {
	if !c.Created() {
		b.Refuse(refusal.Settings.Because("cluster %s is not installed yet, or none of its masters answers; the first install takes all hosts", c.File.Metadata.Name).
			Showing(cluster.SilentMasters(c.Snap)...).Fix(applyToAll))
		return
	}
	c.Partial = true
	settings, live := c.FileSettings(), c.Snap.Live.Spec
	if was, now := live.Registry.Local, settings.Spec.Registry.Local; was.Enabled != now.Enabled || was.Username != now.Username {
		b.Refuse(refusal.Settings.Because("spec.registry.local has changed, and all hosts must take that together").Fix("put it back for now, or " + applyToAll))
	}
	settings.Spec.Network, settings.Spec.API.PublicAddress, settings.Spec.API.FloatingAddress = live.Network, live.API.PublicAddress, live.API.FloatingAddress
	convergeOn(c, b, settings)
	b.Earlier = c.LiveSettings()
}

// canary brings the chosen hosts to the file. It leaves alone the others, and what all share: the settings that joining hosts
// get, the system's pods, the add-ons and the registry's images.
type canary struct {
	growth
	roll rollout
}

func (o *Apply) changeChosen(c *cluster.View, b *plan.Builder) {
	refuseOpenRestore(c, b)
	grow := newGrowth(c, b)
	grow.prepare()
	k := canary{grow, newRollout(grow.installer, o.Drain)}
	k.roll.admit()
	k.admitVersions()
	k.admitNewcomers()
	k.admitPassword()
	if c.UpgradeAhead() || patchesEtcd(c) {
		grow.etcd.backUpFirst()
	}
	catchUpWorkers(c, b, max(o.MaxUnavailable, 1))
	grow.stage(func(h *cluster.Host) bool { return h.Wanted() && !k.roll.holdsBack(h) }, k.roll.changes)
	catchUpPods(c, b, max(o.MaxUnavailable, 1))
	renewOutdated(c, b)
	k.roll.masters()
	k.roll.nodes(c.Workers(), max(o.MaxUnavailable, 1))
	grow.stage(k.roll.holdsBack, k.roll.changes)
	scheduleSnapshots(c, b)
	setFloatingAddress(c, b, c.Masters())
	stageMaintenance(c, b, o.Drain, o.chosen)
	grow.firewalls.narrow()
	k.savePools()
	verify(c, b)
	warnOfRotation(c, b)
	if slices.ContainsFunc(c.Masters(), func(h *cluster.Host) bool { return k.roll.updates[h].onControlPlane() }) {
		warnOfHardening(c, b)
	}
}

// heldMasters are the members that answer, and that the operator did not choose.
func heldMasters(c *cluster.View) []*cluster.Host {
	return lists.Filter(c.AllMasters(), func(h *cluster.Host) bool {
		return c.Partial && !h.Wanted() && !h.InMaintenance() && h.Facts != nil && h.Member.State == record.Active
	})
}

// mastersBehind are those of them whose API server stays older than the file's version. No kubelet may be newer than any.
func mastersBehind(c *cluster.View) []*cluster.Host {
	return lists.Filter(heldMasters(c), func(h *cluster.Host) bool { return c.Upgrading() && h.Disk().Behind(render.ControlPlaneComponent) })
}

func namesOf(hosts []*cluster.Host) string { return few(lists.Map(hosts, (*cluster.Host).NodeName)) }

// admitVersions holds the choice against Kubernetes' version skew policy, and etcd's.
func (k canary) admitVersions() {
	const mastersFirst = "upgrade the masters first: installer apply --masters-only"
	behind, target := mastersBehind(k.c), k.c.Files.Release.Kubernetes
	switch {
	case len(behind) == 0:
	case len(k.c.Workers()) > 0:
		k.b.Refuse(refusal.Version.Because("kubelet %s on %s would be newer than the API server on %s", target, namesOf(k.c.Workers()), namesOf(behind)).Fix(mastersFirst))
	case slices.ContainsFunc(behind, func(h *cluster.Host) bool { return belowEtcdFloor(k.c, h) }):
		k.b.Refuse(refusal.Version.Because("every member of etcd needs a later patch before any takes the next minor").Fix(mastersFirst))
	default:
		k.b.Warn("kubelet and containerd stay as they are on %s until the API server on %s has %s too", namesOf(k.c.Masters()), namesOf(behind), target)
	}
}

// admitNewcomers refuses to start a host for which the cluster or the other hosts would have to change.
func (k canary) admitNewcomers() {
	for _, h := range k.c.Wanted {
		join := "installer join --" + string(h.Seen.Role) + "s " + h.ID
		switch {
		case !h.InUse() && k.roll.clusterLags():
			k.b.Refuse(refusal.Settings.On(h.Label(), "it has to join, and the settings that the cluster gives to joining hosts are not the file's yet").
				Fix("add it with the cluster's present settings: %s", join).Fix("or " + applyToAll))
		case k.firewalls.managed() && (h.Member.State != record.Active || h.Former != nil):
			k.b.Refuse(refusal.Settings.On(h.Label(), "the firewalls of the other hosts would have to let it in").Fix("add it with: %s", join).Fix("or " + applyToAll))
		}
	}
}

// admitPassword refuses a new password for the local registry, which would part the chosen hosts from the others.
func (k canary) admitPassword() {
	if k.c.Inputs == nil || k.c.Inputs.Logins == nil || k.c.Settings.Spec.Registry.Local.Username == "" {
		return
	}
	own := []string{k.c.Files.Registry().OwnHosts(), render.DefaultHosts}
	hasIt := func(h *cluster.Host) bool {
		_, sums := registries(k.planning).wanted(h)
		return slices.ContainsFunc(own, func(file string) bool { return sums[file] != "" && h.Facts.Sums[file] == sums[file] })
	}
	if !slices.ContainsFunc(lists.Filter(k.c.Hosts, isActiveMaster), hasIt) {
		k.b.Refuse(refusal.Settings.Because("no master has the file's login for the local registry, and all hosts must take a new one together").
			Fix("put the old password back for now, or " + applyToAll))
	}
}

// savePools has the record take the chosen hosts' moves, and each pool that all its hosts now have.
func (k canary) savePools() {
	if len(mastersBehind(k.c)) > 0 {
		return // The chosen masters have yet to get theirs.
	}
	// A pool that was tried over new shared settings may not work over the stored ones.
	sameBase := k.c.Files.HostSums(false)[render.KubeletComponent] == k.c.Live.HostSums(false)[render.KubeletComponent] &&
		k.c.Settings.Spec.Containerd.Config == k.b.Earlier.Spec.Containerd.Config
	done := map[string]bool{}
	for _, h := range k.c.Hosts {
		node, _ := h.KubeNode()
		done[h.ID] = h.Wanted() || h.Seen.Listed && h.Disk().HasPool() && node.Bears(wantedMarks(k.c, h))
	}
	tried := *k.b.Earlier
	tried.Spec.Masters, tried.Spec.Nodes = k.c.Settings.Spec.Masters, k.c.Settings.Spec.Nodes
	next := cluster.WithTriedPools(k.c, &tried, func(id string) bool { return done[id] })
	for i, pool := range next.Spec.Pools {
		if stored, known := k.b.Earlier.Spec.Pool(pool.Name); known && !sameBase {
			next.Spec.Pools[i] = stored
		}
	}
	save := plan.OnCluster(step.SaveRecord{Settings: next, Versions: k.b.Record.Versions})
	k.b.Stage("Remember the pools", plan.ClusterLane(plan.When(!cluster.SameDescription(next, k.b.Earlier), save)...))
}

// refuseUnchosen has the last word on a plan, whichever part made its steps.
func (o *Apply) refuseUnchosen(c *cluster.View, b *plan.Builder) {
	for s := range b.All() {
		if c.Partial && s.Changes() && s.Node.ID != "" && !o.named(s.Node.ID) {
			b.Refuse(refusal.Settings.On(s.Node.Label(), "it was not chosen, and the plan would have to %s", s).Fix("choose it too, or " + applyToAll))
			return
		}
	}
}
