package plan

import (
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// running says whether the host is a master that was started and has its data. Whatever else it lacks, it is never started
// afresh: it is repaired by an update, which keeps its old files.
func (p *planner) running(h *host) bool {
	if !h.Master || !h.ours() || !h.facts.Stamped(snapshot.Started) || !h.facts.EtcdData && !p.external() || p.intent.Verb == Restore || p.founding() {
		return false
	}
	if p.snap.Etcd == nil {
		return h.member.State == record.Active && !h.facts.Stamped(snapshot.Wiping) && !p.snap.Superseded(h.seen)
	}
	member, inEtcd := p.snap.Etcd.At(h.IP())
	return inEtcd && !member.Learner
}

// atRelease says whether the host's part was made for the file's release. If not, it is the upgrade's to make again.
func (p *planner) atRelease(h *host, part render.Part) bool {
	want, has := p.sums[h.Master][part]
	return has && strings.HasPrefix(h.facts.Stamps[string(part)], want[:strings.LastIndex(want, " ")+1])
}

// surveyRepair finds what a running master needs in order to work. One update brings all of it, since the host is judged
// as a whole. For the same reason, a master that is down or damaged takes the file's changed settings in that update too.
func (p *planner) surveyRepair(h *host) {
	step := h.step(Update)
	step.Files = h.badKeys()
	damage := slices.Clone(step.Files)
	parts := filter([]render.Part{render.EtcdPart, render.ControlPlanePart, render.KubeletPart}, func(part render.Part) bool { return p.atRelease(h, part) })
	for _, part := range parts {
		if paths := h.damaged(part.Paths(), part.Required()); len(paths) > 0 {
			step.Parts, damage = append(step.Parts, part), append(damage, paths...)
		}
	}
	if p.auditAltered(h) {
		step.Groups, damage = []render.GroupName{render.Audit}, append(damage, render.AuditPolicyPath)
	}
	_, registered := p.node(h)
	deleted := !registered && p.snap.API != nil && len(p.Record.Founders) == 0
	step.Down = !p.serves(h)
	if p.intent.Verb == Apply && (step.Down || deleted || len(damage) > 0) {
		p.addPending(h, &step, parts)
	}
	if len(damage)+len(step.Parts)+len(step.Groups)+len(step.Hooks) == 0 && !deleted {
		return
	}
	step.Repairs, step.Drift = true, append(h.describeDamage(damage), step.Drift...)
	for _, path := range damage {
		step.Reloads = union(step.Reloads, p.files.Readers(path))
	}
	if slices.Contains(step.Parts, render.EtcdPart) {
		p.chooseEtcdTag(h, &step)
	}
	node, _ := p.node(h)
	step.NoWait, step.Disrupts = !node.Ready, p.describeRestarts(step)
	if deleted && finished(h) {
		step.Drift, step.Disrupts = append(step.Drift, "its Node was deleted"), step.Disrupts+oldNodesPods
	} else if deleted && len(damage)+len(step.Parts)+len(step.Groups)+len(step.Hooks) == 0 {
		step.Disrupts = "" // An interrupted join goes on.
	}
	// Its hooks may have added to the host's record.
	step.Node = h.Node
	h.repair = step
}

// addPending adds the file's changes to a repair, but for a restart of an etcd that works, which waits for its turn.
func (p *planner) addPending(h *host, step *Step, parts []render.Part) {
	for _, part := range parts {
		if p.outdated(h, part) && !slices.Contains(step.Parts, part) && (part != render.EtcdPart || !p.votes(h)) {
			step.Parts = append(step.Parts, part)
		}
	}
	if p.atRelease(h, render.KubeletPart) {
		_, groups := p.changedGroups(h)
		step.Groups = append(step.Groups, groups...)
	}
	for _, when := range []clusterfile.HookTime{clusterfile.BeforeInstall, clusterfile.AfterInstall} {
		if hooks := p.dueHooks(h, when); when == clusterfile.BeforeInstall || p.reachControlPlane(h, hooks) {
			p.addHooks(h, step, hooks)
		}
	}
}

func (p *planner) chooseEtcdTag(h *host, step *Step) {
	if step.EtcdTag = p.files.Release.EtcdTag; artifacts.Older(step.EtcdTag, h.facts.EtcdTag) {
		step.EtcdTag = h.facts.EtcdTag
	}
}

// describeRestarts names all that an update restarts.
func (p *planner) describeRestarts(s Step) string {
	programs := slices.Clone(s.Reloads)
	if s.EtcdTag != "" || slices.Contains(programs, render.Etcd) {
		programs = append(programs, render.Etcd, render.APIServer)
	}
	if s.RestartsKubelet() {
		programs = append(programs, render.KubeletProgram)
	}
	if slices.Contains(s.Groups, render.Containerd) {
		programs = append(programs, render.Program(render.Containerd))
	}
	programs = union(programs, nil)
	if slices.Contains(s.Parts, render.ControlPlanePart) {
		programs = append(programs, "those of its pods that change")
	}
	for _, w := range s.Watches {
		if !slices.Contains(programs, w.Program) {
			programs = append(programs, w.Program+render.Program(" if "+w.Path+" changes"))
		}
	}
	switch {
	case len(programs) == 0:
		return ""
	case s.Down:
		return restarts(list(programs), false)
	case s.StopsEtcd():
		return p.restartsEtcd(list(programs))
	}
	return restarts(list(programs), s.stopsAPI() && len(p.etcd.Voters()) == 1)
}

// repairLane gives a master's repair, if it has one, behind the check of the others.
func (p *planner) repairLane(h *host) []Step {
	seal := when(p.mustSeal(h) && !h.facts.Runs("containerd"), h.step(SealEtcd))
	if !h.repair.Repairs {
		return seal
	}
	steps := append(seal, p.guard(h, []Step{h.repair})...)
	if member, _ := p.etcd.At(h.IP()); p.etcd != nil && !member.Healthy {
		p.etcd = p.etcd.WithVoter(h.Name, h.IP())
	}
	return steps
}

// repairsKeys says whether the host is to get a key that the masters share.
func (h *host) repairsKeys() bool {
	return slices.ContainsFunc(h.repair.Files, func(path string) bool { return slices.Contains(render.SharedSecrets(), path) })
}
