package plan

import (
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Stamp names the host's note that the hook has run.
func (k Hook) Stamp() string { return "hook-" + string(k.When) + "-" + k.Name }

// hooks gives those of the host's hooks that have not run there as they now are.
func (p *planner) hooks(h *host, when clusterfile.HookTime) (steps []Step) {
	if p.intent.Site == nil || h.facts == nil {
		return nil
	}
	for _, hook := range p.intent.Site.Hooks {
		if hook.When != when || !h.Takes(hook.Role) || h.facts.Stamps[hook.Stamp()] == hook.Digest {
			continue
		}
		var targets []string
		for _, f := range hook.Files {
			if targets = append(targets, f.Target); p.files != nil && p.files.Writes(f.Target) {
				p.refuse("%s: the hook %s places %s, which is the installer's own\n  choose another target", h.Label(), hook.Name, f.Target)
			}
		}
		p.own(h, targets)
		step := h.step(RunHook)
		step.Hook = hook
		// An after-install hook with no stamp is what a failed install left to do.
		again := when == clusterfile.BeforeInstall || when == clusterfile.AfterInstall && h.facts.Stamped(hook.Stamp())
		if again && h.facts.Stamped(snapshot.Started) {
			step.Disrupts = "it is new or changed, and the host is in use"
		}
		steps = append(steps, step)
	}
	return steps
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
