package op

import (
	"cmp"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// updates are a running host's way to the file's settings, in the order in which the cluster takes their sections.
type updates struct{ etcdPatch, controlPlane, node, lastHooks []plan.Step }

func (u updates) onControlPlane() bool { return len(u.etcdPatch)+len(u.controlPlane) > 0 }
func (u updates) onNode() bool         { return len(u.node)+len(u.lastHooks) > 0 }

// updater finds them.
type updater struct {
	installer
	drain Drain
}

const etcdRestart = "etcd, the API server and the scheduler"

func (u updater) find(h *cluster.Host) updates {
	first := u.hooks.due(h, clusterfile.BeforeInstall)
	found := updates{etcdPatch: u.patchEtcd(h), controlPlane: slices.Concat(u.etcdUpdate(h), u.controlPlane(h))}
	found.node = u.node(h)
	switch {
	case !h.Master:
		found.node = append(u.hooks.asUpdates(h, first, u.guard), found.node...)
	case len(found.controlPlane) > 0 && reachControlPlane(h, first):
		// A new file may suit only the new flags.
		s := &found.controlPlane[0]
		s.Drift = u.hooks.addTo(step.ChangeOf(*s), h, first...)
		s.Disrupts = u.guard.describe(step.ChangeOf(*s))
	default:
		found.controlPlane = append(u.hooks.asUpdates(h, first, u.guard), found.controlPlane...)
	}
	found.lastHooks = u.hooks.asUpdates(h, u.hooks.due(h, clusterfile.AfterInstall), u.guard)
	return found
}

// update gives the step for a change, which restarts what is named.
func (u updater) update(h *cluster.Host, change step.Change, restarted string) []plan.Step {
	return []plan.Step{h.Step(&step.Update{Change: change}).Disrupting(u.guard.restarts(restarted, &change))}
}

// belowEtcdFloor says that the master's etcd is to take its next minor, which etcd does not allow from this patch.
func belowEtcdFloor(c *cluster.View, h *cluster.Host) bool {
	floor, exists := c.Files.Release.EtcdFloor()
	return exists && h.Disk().Outdated(render.EtcdComponent) && artifacts.Older(h.Facts.EtcdTag, floor.Minimum) && !c.Ignores(EtcdVersionCheck)
}

// patchEtcd brings a member to a patch from which it does.
func (u updater) patchEtcd(h *cluster.Host) []plan.Step {
	if !belowEtcdFloor(u.c, h) {
		return nil
	}
	floor, _ := u.c.Files.Release.EtcdFloor()
	h.Planned.Images = []string{artifacts.Etcd(floor.Tag)}
	return u.update(h, step.Change{EtcdTag: floor.Tag}, etcdRestart)
}

func (u updater) etcdUpdate(h *cluster.Host) []plan.Step {
	if !h.Disk().Outdated(render.EtcdComponent) && !h.Disk().OtherEtcd() {
		return nil
	}
	change := step.Change{Components: []render.Component{render.EtcdComponent}, EtcdTag: h.Disk().EtcdTag()}
	has := cmp.Or(h.Planned.EtcdTag, h.Facts.EtcdTag)
	change.OneWay = artifacts.Minor(change.EtcdTag) != artifacts.Minor(has)
	steps := u.update(h, change, etcdRestart)
	noteVersion(u.b, &steps[0], artifacts.EtcdName, has, change.EtcdTag)
	return steps
}

func (u updater) controlPlane(h *cluster.Host) []plan.Step {
	if !h.Disk().Outdated(render.ControlPlaneComponent) {
		return nil
	}
	change := step.Change{Components: []render.Component{render.ControlPlaneComponent}, Renews: h.Disk().Behind(render.ControlPlaneComponent)}
	drift := inheritControlPlane(h, &change)
	restarted := "those of its pods that change"
	if slices.Contains(change.Restarts(), render.Scheduler) {
		restarted = "the scheduler, and " + restarted
	}
	steps := u.update(h, change, restarted)
	steps[0].Drift = drift
	return steps
}

// node changes kubelet, containerd, runc and the VIP's pod. Only a new kubelet needs the node drained.
func (u updater) node(h *cluster.Host) []plan.Step {
	disk, update := h.Disk(), &step.Update{Change: step.Change{NotReady: !h.Ready(), Canary: u.c.Partial}}
	if disk.Behind(render.KubeletComponent) && len(mastersBehind(u.c)) > 0 {
		return nil
	}
	s := h.Step(update)
	_, update.Groups = u.changedGroups(h)
	s.Drift = disk.EditedIn(update.Groups)
	warnOfDropIns(u.b, h)
	update.Packages = disk.OtherRuntime()
	if slices.Contains(update.Packages, artifacts.Containerd) && !slices.Contains(update.Groups, render.Containerd) {
		update.Groups = append(update.Groups, render.Containerd)
	}
	var damage []string
	if !h.Master {
		damage = disk.Damaged(render.KubeletComponent) // A master's is in its repair.
	}
	if len(damage) > 0 || disk.Outdated(render.KubeletComponent) {
		update.Components, s.Drift = []render.Component{render.KubeletComponent}, append(s.Drift, disk.Describe(damage)...)
	}
	restarted := slices.Clone(update.Groups)
	if update.RestartsKubelet() {
		restarted = lists.Union(restarted, []render.GroupName{render.Kubelet})
	}
	upgrades := disk.Behind(render.KubeletComponent)
	if upgrades {
		upgradeNode(u.c, h, &update.Change)
	}
	switch {
	case update.RestartsPods && h.Master:
		s.Disrupts = u.guard.restarts("kubelet, and with it the whole control plane", &update.Change)
	case len(restarted) > 0:
		s.Disrupts = "restarts " + lists.Join(restarted)
	case len(update.Packages) > 0:
		s.Disrupts = "replaces " + lists.Join(update.Packages) + ", while its pods run on"
	default:
		return nil
	}
	for _, pkg := range disk.OtherRuntime() {
		noteVersion(u.b, &s, string(pkg), h.Facts.Stamps.PackageVersion(string(pkg)), disk.Files.Release.VersionOf(pkg))
	}
	if !upgrades {
		return append(checkRoom(h, update.Groups), s)
	}
	return append(u.drain.toUpgrade(u.planning, h), s)
}

// upgradeNode adds the programs of the new release to a node's change, and lets go of the old images.
func upgradeNode(c *cluster.View, h *cluster.Host, change *step.Change) {
	disk := h.Disk()
	change.Renews = true
	change.Packages = lists.Filter(disk.Packages(), func(pkg artifacts.Package) bool { return !isTool(pkg) && disk.OtherVersion(pkg) })
	change.RestartsPods = artifacts.Minor(h.Facts.Stamps.Release(string(render.KubeletComponent))) != artifacts.Minor(disk.Files.Release.Kubernetes)
	current := disk.Images()
	if c.Partial {
		// These run until a plain apply, which may be days away.
		current = lists.Union(current, []string{c.Live.Release.CoreDNS(), c.Live.Release.Proxy()})
	}
	change.Unpin = lists.Union(h.Planned.Images, lists.Filter(h.Facts.Images, func(ref string) bool {
		return artifacts.System(ref) && !slices.Contains(current, ref) && ref != h.Facts.Sandbox
	}))
}
