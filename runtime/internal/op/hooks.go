package op

import (
	"cmp"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

func installHooks() []clusterfile.HookTime {
	return []clusterfile.HookTime{clusterfile.BeforeInstall, clusterfile.AfterInstall}
}

func removeHooks() []clusterfile.HookTime {
	return []clusterfile.HookTime{clusterfile.BeforeRemove, clusterfile.AfterRemove}
}

// hooks plans the file's hooks.
type hooks struct {
	planning
	// once leaves a registered host's changed hooks to apply.
	once bool
}

func (k hooks) of(h *cluster.Host) []step.Hook {
	if k.c.Inputs == nil || h.Facts == nil {
		return nil
	}
	all := lists.Filter(k.c.Inputs.Hooks, func(hook step.Hook) bool { return h.Takes(hook.Hook) })
	// What has drifted stays so until its own hook has run again.
	var intact []string
	for _, hook := range all {
		intact = append(intact, lists.Filter(hook.Targets(), func(path string) bool { return !h.Facts.Edited(path) })...)
	}
	for i, hook := range all {
		if slices.Contains(installHooks(), hook.When) {
			all[i].Noted = lists.Union(intact, hook.Targets())
		}
	}
	return all
}

// hasRun says whether the hook has run on the host as it now is.
func hasRun(h *cluster.Host, hook step.Hook) bool {
	return h.Facts.Stamps.HookDigest(hook.Hook) == hook.Digest
}

// editedSince lists the files of a hook that has run which are no longer as the hooks left them. Their source says nothing,
// since a script or a later hook may have changed or removed them.
func editedSince(h *cluster.Host, hook step.Hook) []string {
	return lists.Filter(hook.Targets(), h.Facts.Edited)
}

// reruns says whether the hook changes a host that is in use. An after-install hook that never ran is what a failed install left to do.
func reruns(h *cluster.Host, hook step.Hook) bool {
	return h.Started() && (hook.When == clusterfile.BeforeInstall || hook.When == clusterfile.AfterInstall && h.Facts.Stamps.HookDigest(hook.Hook) != "")
}

// due gives those of the host's hooks that have not run there as they now are, or whose files have changed since.
func (k hooks) due(h *cluster.Host, when clusterfile.HookTime) []step.Hook {
	return lists.Filter(k.of(h), func(hook step.Hook) bool {
		drifted := slices.Contains(installHooks(), when) && h.InUse() && len(editedSince(h, hook)) > 0
		return hook.When == when && !slices.Contains(h.Planned.Hooks, hook.Name) && (!hasRun(h, hook) || drifted)
	})
}

// own puts the hook's files in the host's record.
func (k hooks) own(h *cluster.Host, hook step.Hook) {
	for _, target := range hook.Targets() {
		if k.c.Files != nil && k.c.Files.Paths().Writes(target) {
			k.b.Refuse(refusal.Files.On(h.Label(), "the hook %s places %s, which is the installer's own", hook.Name, target).Fix("choose another target"))
		}
	}
	k.b.Refuse(h.Disk().Own(hook.Targets())...)
}

func describeRerun(h *cluster.Host, hook step.Hook) string {
	if reruns(h, hook) {
		return "it is new or changed, and the host is in use"
	}
	return ""
}

func (k hooks) run(h *cluster.Host, due []step.Hook) []plan.Step {
	return lists.Map(due, func(hook step.Hook) plan.Step {
		k.own(h, hook)
		return h.Step(step.RunHook{Hook: hook}).Disrupting(describeRerun(h, hook))
	})
}

// onInstall gives the due hooks of a host that is joining. Those of a host in use are its rollout's.
func (k hooks) onInstall(h *cluster.Host, when clusterfile.HookTime) []plan.Step {
	if h.InUse() {
		return nil
	}
	return k.run(h, lists.Filter(k.due(h, when), func(hook step.Hook) bool { return !k.once || !h.Registered() || !reruns(h, hook) }))
}

func (k hooks) beforeRemoval(h *cluster.Host) []plan.Step {
	if !h.Kept() {
		return nil
	}
	return k.run(h, k.due(h, clusterfile.BeforeRemove))
}

// afterWipe gives the wipe and the after-remove hooks. The host keeps its record until they have run, so that a rerun finds what is left.
func (k hooks) afterWipe(h *cluster.Host, wipe step.Wipe, erased string) []plan.Step {
	before := h.Node
	after := k.run(h, k.due(h, clusterfile.AfterRemove))
	wipe.KeepRecord = len(after) > 0
	return slices.Concat([]plan.Step{before.Step(wipe).Disrupting(erased)}, after, plan.When(wipe.KeepRecord, h.Step(step.Unclaim{})))
}

// asUpdates gives a step for each hook on a host in use. Each is an update: the old files are kept, and the host must work afterwards.
func (k hooks) asUpdates(h *cluster.Host, due []step.Hook, g guard) []plan.Step {
	return lists.Map(due, func(hook step.Hook) plan.Step {
		update := new(step.UpdateByHook)
		update.NotReady = !h.Ready()
		drift := k.addTo(&update.Change, h, hook)
		s := h.Step(update).Disrupting(cmp.Or(g.describe(&update.Change), describeRerun(h, hook)))
		s.Drift = drift
		return s
	})
}

// addTo makes hooks part of a change, which then restarts whatever reads their files. It describes those that have drifted.
func (k hooks) addTo(change *step.Change, h *cluster.Host, due ...step.Hook) (drift []string) {
	for _, hook := range due {
		k.own(h, hook)
		if hasRun(h, hook) {
			drift = append(drift, h.Disk().Describe(editedSince(h, hook))...)
		}
		reloads, watches := readersOf(h, hook)
		change.Hooks, change.Reloads = append(change.Hooks, hook), lists.Union(change.Reloads, reloads)
		change.Watches = append(change.Watches, lists.Filter(watches, func(w step.Watch) bool { return !slices.Contains(change.Watches, w) })...)
	}
	return drift
}

// readersOf gives the programs that read a file which the hook places, and those that read one which its script may write.
func readersOf(h *cluster.Host, hook step.Hook) (reloads []render.Program, watches []step.Watch) {
	if !h.Master {
		return nil, nil
	}
	files := h.Disk().Files
	for _, target := range hook.Targets() {
		reloads = lists.Union(reloads, files.Programs().Readers(target))
	}
	for _, program := range []render.Program{render.APIServer, render.ControllerManager, render.Scheduler} {
		for _, path := range files.Programs().FlagFiles(program) {
			if hook.Script != "" && !files.Paths().Writes(path) && !slices.Contains(hook.Targets(), path) {
				watches = append(watches, step.Watch{Program: program, Path: path})
			}
		}
	}
	return reloads, watches
}

// reachControlPlane says whether any of the hooks may change what the control plane reads.
func reachControlPlane(h *cluster.Host, due []step.Hook) bool {
	return slices.ContainsFunc(due, func(hook step.Hook) bool {
		reloads, watches := readersOf(h, hook)
		return len(reloads)+len(watches) > 0
	})
}
