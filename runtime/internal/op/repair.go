package op

import (
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// planRepair finds what a running master needs in order to work. One update brings all of it, since the host is judged
// as a whole. For the same reason, a master that is down or damaged takes the file's changed settings in that update too.
func planRepair(in installer, h *cluster.Host) []plan.Step {
	disk, update := h.Disk(), &step.Update{Change: step.Change{Repairs: true, Down: !h.Serves(), NotReady: !h.Ready()}}
	change := &update.Change
	damage := findDamage(h, change)
	deleted := !h.Registered() && in.c.Snap.API != nil && in.c.Created()
	drift := disk.Describe(damage)
	if kind := disk.OldKeys(); kind != "" {
		change.Rekeys, change.Reloads, drift = kind, disk.Files.Programs().KeyRestarts(kind), append(drift, missedRotation(kind))
	}
	if in.c.Converges && (change.Down || deleted || len(damage) > 0) {
		drift = append(drift, addPending(in, h, change)...)
	}
	drift = append(drift, inheritControlPlane(h, change)...)
	idle := len(damage)+len(change.Components)+len(change.Groups)+len(change.Hooks) == 0 && change.Rekeys == ""
	if idle && !deleted {
		return nil
	}
	for _, path := range damage {
		change.Reloads = lists.Union(change.Reloads, disk.Files.Programs().Readers(path))
	}
	if change.Makes(render.EtcdComponent) {
		change.EtcdTag = disk.RepairedEtcdTag()
	}
	h.Planned.Components, h.Planned.Groups, h.Planned.EtcdTag = change.Components, change.Groups, change.EtcdTag
	h.Planned.Hooks = lists.Map(change.Hooks, func(hook step.Hook) string { return hook.Name })

	s := h.Step(update).Disrupting(in.guard.describe(change))
	s.Drift = drift
	if change.EtcdTag != "" {
		noteVersion(in.b, &s, artifacts.EtcdName, h.Facts.EtcdTag, change.EtcdTag)
	}
	if deleted && h.Facts.Stamps.Networked() {
		s.Drift, s.Disrupts = append(s.Drift, "its Node was deleted"), s.Disrupts+oldNodesPods
	} else if idle {
		s.Disrupts = "" // An interrupted join goes on.
	}
	return append(checkRoom(h, change.Groups), s)
}

// repairable lists the components that a repair may make again. One of another release is the upgrade's.
func repairable(h *cluster.Host) []render.Component {
	return lists.Filter([]render.Component{render.EtcdComponent, render.ControlPlaneComponent, render.KubeletComponent}, h.Disk().AtRelease)
}

// findDamage lists a master's damaged files, and adds to the change what puts them back.
func findDamage(h *cluster.Host, change *step.Change) []string {
	change.Keys = h.Disk().BadKeys()
	damage := slices.Clone(change.Keys)
	for _, component := range repairable(h) {
		if paths := h.Disk().Damaged(component); len(paths) > 0 {
			change.Components, damage = append(change.Components, component), append(damage, paths...)
		}
	}
	if h.Disk().Differs(render.AuditPolicy()) && !h.Disk().Inherits(render.ControlPlaneComponent) {
		change.Groups, damage = []render.GroupName{render.Audit}, append(damage, render.AuditPolicyPath)
	}
	for _, f := range h.Disk().Files.Documents.Files() {
		// One that a master with other settings lacks comes with its update.
		if h.Disk().Differs(f) && (h.Facts.Has(f.Path) || !h.Disk().Outdated(render.ControlPlaneComponent)) {
			change.Documents = append(change.Documents, f.Path)
		}
	}
	return append(damage, change.Documents...)
}

// addPending adds the file's changes to a repair, but for a restart of an etcd that works, which waits for its turn.
func addPending(in installer, h *cluster.Host, change *step.Change) (drift []string) {
	for _, component := range repairable(h) {
		isEtcd := component == render.EtcdComponent
		outdated := h.Disk().Outdated(component) || isEtcd && h.Disk().RepairedEtcdTag() != h.Facts.EtcdTag
		if outdated && !change.Makes(component) && (!isEtcd || !h.Votes()) {
			change.Components = append(change.Components, component)
		}
	}
	if h.Disk().AtRelease(render.KubeletComponent) {
		_, groups := in.changedGroups(h)
		change.Groups = append(change.Groups, groups...)
	}
	for _, when := range installHooks() {
		if due := in.hooks.due(h, when); when == clusterfile.BeforeInstall || reachControlPlane(h, due) {
			drift = append(drift, in.hooks.addTo(change, h, due...)...)
		}
	}
	return drift
}
