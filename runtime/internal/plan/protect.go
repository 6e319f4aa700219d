package plan

import (
	"slices"

	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// protect comes before any other work on hosts that are in use. It restarts nothing.
func (p *planner) protect() {
	var lanes []Lane
	for _, h := range p.wanted {
		if len(h.facts.Unsure) > 0 && h.facts.Stamped(snapshot.Started) {
			p.warn("%s: systemd does not say that %s runs, nor that it is stopped, so it is left as it is", h.Label(), list(h.facts.Unsure))
		}
		steps := p.noteFiles(h)
		// Sealing asks containerd, so a master whose containerd must be started first is sealed after that.
		if p.mustSeal(h) && h.facts.Runs("containerd") {
			steps = slices.Insert(steps, 0, h.step(SealEtcd))
		}
		lanes = append(lanes, Lane{h.Label(), steps})
	}
	p.stage("Protect the hosts' data", lanes...)
}

// mustSeal leaves out a damaged manifest, which is sealed as it is made again.
func (p *planner) mustSeal(h *host) bool {
	return p.running(h) && !p.external() && !h.facts.EtcdSealed && len(h.damaged(render.EtcdPart.Paths(), render.EtcdPart.Required())) == 0
}

// noteFiles has a host remember the files that it made before it kept such notes, and the keys that all masters now share.
func (p *planner) noteFiles(h *host) []Step {
	if !h.ours() || !h.facts.Stamped(snapshot.Started) {
		return nil
	}
	step := h.step(NoteFiles)
	paths := p.files.Made(h.Master)
	for _, hook := range p.doneHooks(h) {
		paths = append(paths, hook.Targets()...)
	}
	step.Files = filter(paths, func(path string) bool {
		sum, noted := h.facts.Sums[path], h.facts.Made[path]
		agreed := slices.Contains(render.SharedSecrets(), path) && !slices.Contains(h.seen.BadKeys, path)
		return sum != "" && (noted == "" && !slices.Contains(h.seen.BadKeys, path) || agreed && noted != sum)
	})
	return when(len(step.Files) > 0, step)
}
