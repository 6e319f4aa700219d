package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Stamp names the host's note that the hook has run.
func (k Hook) Stamp() string { return render.HookStamp(k.Hook) }

// Targets lists the files that the hook places.
func (k Hook) Targets() (targets []string) {
	for _, f := range k.Files {
		targets = append(targets, f.Target)
	}
	return targets
}

// altered lists the files of a hook that has run which are no longer as the hooks left them. Their source says nothing,
// since a script or a later hook may have changed or removed them.
func (k Hook) altered(h *host) []string { return filter(k.Targets(), h.facts.Edited) }

func (p *planner) hooksOf(h *host) []Hook {
	if p.intent.Site == nil || h.facts == nil {
		return nil
	}
	hooks := filter(p.intent.Site.Hooks, func(hook Hook) bool { return h.Takes(hook.Role) })
	// What has drifted stays so until its own hook has run again.
	var intact []string
	for _, hook := range hooks {
		intact = append(intact, filter(hook.Targets(), func(path string) bool { return !h.facts.Edited(path) })...)
	}
	for i, hook := range hooks {
		if hook.When == clusterfile.BeforeInstall || hook.When == clusterfile.AfterInstall {
			hooks[i].Noted = union(intact, hook.Targets())
		}
	}
	return hooks
}

func (p *planner) doneHooks(h *host) []Hook {
	return filter(p.hooksOf(h), func(hook Hook) bool { return h.facts.Stamps[hook.Stamp()] == hook.Digest })
}

// dueHooks gives those of the host's hooks that have not run there as they now are, or whose files have changed since.
func (p *planner) dueHooks(h *host, when clusterfile.HookTime) []Hook {
	return filter(p.hooksOf(h), func(hook Hook) bool {
		drifted := p.intent.Verb == Apply && (when == clusterfile.BeforeInstall || when == clusterfile.AfterInstall) && p.inUse(h) && len(hook.altered(h)) > 0
		inRepair := slices.ContainsFunc(h.repair.Hooks, func(other Hook) bool { return other.Name == hook.Name })
		return hook.When == when && !inRepair && (h.facts.Stamps[hook.Stamp()] != hook.Digest || drifted)
	})
}

// inUse says whether a hook could take something down on the host.
func (p *planner) inUse(h *host) bool { return p.rolls(h) || p.running(h) && p.intent.Verb == Apply }

// again says whether the hook changes a host that is in use. An after-install hook with no stamp is what a failed install left to do.
func (k Hook) again(h *host) bool {
	return h.facts.Stamped(snapshot.Started) && (k.When == clusterfile.BeforeInstall || k.When == clusterfile.AfterInstall && h.facts.Stamped(k.Stamp()))
}

func (p *planner) hookStep(h *host, hook Hook) Step {
	for _, target := range hook.Targets() {
		if p.files != nil && p.files.Writes(target) {
			p.refuse("%s: the hook %s places %s, which is the installer's own\n  choose another target", h.Label(), hook.Name, target)
		}
	}
	p.own(h, hook.Targets())
	step := h.step(RunHook)
	if step.Hook = hook; hook.again(h) {
		step.Disrupts = "it is new or changed, and the host is in use"
	}
	return step
}

// hooks gives the due hooks of a host that is joining or leaving. Those of a host in use are its rollout's, which only apply has.
func (p *planner) hooks(h *host, when clusterfile.HookTime) (steps []Step) {
	install := when == clusterfile.BeforeInstall || when == clusterfile.AfterInstall
	if install && p.inUse(h) {
		return nil
	}
	for _, hook := range p.dueHooks(h, when) {
		if _, registered := p.node(h); p.intent.Verb != Join || !registered || !hook.again(h) {
			steps = append(steps, p.hookStep(h, hook))
		}
	}
	return steps
}

// updateHooks gives a step for each hook on a host in use. Each is an update: the old files are kept, and the host must work afterwards.
func (p *planner) updateHooks(h *host, hooks []Hook) (steps []Step) {
	for _, hook := range hooks {
		step := p.hookStep(h, hook)
		p.addHooks(h, &step, []Hook{hook})
		node, _ := p.node(h)
		step.NoWait, step.Disrupts = !node.Ready, cmp.Or(p.describeRestarts(step), step.Disrupts)
		steps = append(steps, step)
	}
	return steps
}

// addHooks makes hooks part of an update, which then restarts whatever reads their files.
func (p *planner) addHooks(h *host, step *Step, hooks []Hook) {
	for _, hook := range hooks {
		p.hookStep(h, hook)
		if step.Hooks = append(step.Hooks, hook); h.facts.Stamps[hook.Stamp()] == hook.Digest {
			step.Drift = append(step.Drift, h.describeDamage(hook.altered(h))...)
		}
		reloads, watches := p.readersOf(h, hook)
		step.Reloads = union(step.Reloads, reloads)
		step.Watches = append(step.Watches, filter(watches, func(w Watch) bool { return !slices.Contains(step.Watches, w) })...)
	}
}

// readersOf gives the programs that read a file which the hook places, and those that read one which its script may write.
func (p *planner) readersOf(h *host, hook Hook) (reloads []render.Program, watches []Watch) {
	if !h.Master {
		return nil, nil
	}
	for _, target := range hook.Targets() {
		reloads = union(reloads, p.files.Readers(target))
	}
	for _, program := range []render.Program{render.APIServer, render.ControllerManager, render.Scheduler} {
		for _, path := range p.files.FlagFiles(program) {
			if hook.Script != "" && !p.files.Writes(path) && !slices.Contains(hook.Targets(), path) {
				watches = append(watches, Watch{program, path})
			}
		}
	}
	return reloads, watches
}

// reachControlPlane says whether any of the hooks may change what the control plane reads.
func (p *planner) reachControlPlane(h *host, hooks []Hook) bool {
	return slices.ContainsFunc(hooks, func(hook Hook) bool {
		reloads, watches := p.readersOf(h, hook)
		return len(reloads)+len(watches) > 0
	})
}

// rearmHooks lets the before-remove hooks run again some day, on a host whose removal was given up.
func (p *planner) rearmHooks(h *host) []Step {
	for name := range h.facts.Stamps {
		if strings.HasPrefix(name, "hook-"+string(clusterfile.BeforeRemove)+"-") {
			return []Step{h.step(RearmHooks)}
		}
	}
	return nil
}

func (p *planner) beforeRemoval(h *host) []Step {
	if !h.ours() || h.facts.Stamped(snapshot.Wiping) {
		return nil
	}
	return p.hooks(h, clusterfile.BeforeRemove)
}

// wipeThenHooks keeps the host's record until the after-remove hooks have run, so that a rerun finds what is left.
func (p *planner) wipeThenHooks(h *host, wipe Step) []Step {
	hooks := p.hooks(h, clusterfile.AfterRemove)
	wipe.KeepRecord = len(hooks) > 0
	return append(append([]Step{wipe}, hooks...), when(wipe.KeepRecord, h.step(Unclaim))...)
}
