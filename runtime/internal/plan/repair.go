package plan

import (
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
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

// damaged lists those of the paths that are not as they were made, and those of the required ones that are gone.
func (h *host) damaged(paths, required []string) []string {
	f := h.facts
	return filter(paths, func(path string) bool {
		// These are wrong whatever was noted, or if nothing was.
		useless := !f.Has(path) || f.Sums[path] == checksum.Of(nil) || path == render.EtcdManifest && f.EtcdTag == "" || path == render.APIManifest && f.APIVersion == ""
		return f.Edited(path) || useless && slices.Contains(required, path)
	})
}

// describeDamage says what is wrong with each file.
func (h *host) describeDamage(paths []string) (lines []string) {
	for _, path := range paths {
		switch {
		case !h.facts.Has(path):
			lines = append(lines, path+" is missing")
		case slices.Contains(h.seen.BadKeys, path):
			lines = append(lines, path+" is damaged, or differs between the masters")
		default:
			lines = append(lines, path+" has changed")
		}
	}
	return lines
}

// badKeys lists the keys, certificates and kubeconfigs that a master must get again.
func (h *host) badKeys() []string {
	keys := filter(slices.Concat(render.SharedSecrets(), render.MasterSecrets()), func(path string) bool {
		return slices.Contains(h.seen.BadKeys, path) || !h.facts.Has(path) && path != render.SuperAdminConf
	})
	conf := []string{render.KubeletConf}
	return append(keys, h.damaged(conf, conf)...)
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
		step.Drift = append(step.Drift, "its Node was deleted")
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

// revive brings a corrected file, or repairs, to masters whose API is down. The rest is planned once it is back.
func (p *planner) revive() bool {
	masters := filter(p.wanted, func(h *host) bool { return p.running(h) && !h.seen.APIReady && h.former == nil })
	members := filter(p.snap.Record.Active(), func(m record.Member) bool { return m.Role == record.Master })
	hopeless := p.snap.Etcd == nil && !p.external() && len(masters)*2 <= len(members)
	if p.intent.Verb != Apply || p.snap.API != nil || !p.snap.HasPKI || hopeless || slices.ContainsFunc(p.hosts, p.expired) || p.upgrading() && !p.begun() {
		return false
	}
	p.Record = *p.snap.Record
	var lanes []Lane
	var previous, all []Ref
	// With quorum each master can prove itself alone, so they take turns. Without, each needs the others.
	inTurn := p.snap.Etcd != nil || p.external()
	for _, h := range masters {
		p.surveyRepair(h)
		if h.repair.StopsEtcd() && p.votes(h) {
			p.mustSpare(h)
		}
		steps := slices.Concat(p.install(h), p.importBeforeUse(h), when(h.repair.Repairs, h.repair))
		if len(steps) == 0 {
			continue
		}
		steps = append(steps, h.step(AwaitMaster))
		if steps[0].After = previous; inTurn {
			previous = []Ref{h.ref(AwaitMaster)}
		}
		lanes, all = append(lanes, Lane{h.Label(), steps}), append(all, h.repair.Ref())
	}
	for _, lane := range lanes {
		if !inTurn {
			lane.Steps[len(lane.Steps)-1].After = all
		}
	}
	if len(lanes) == 0 {
		return false
	}
	p.Removes, p.Again = nil, true
	p.stage("Bring the API back", lanes...)
	p.warn("%s, so the masters are repaired first, and the rest is planned afterwards", p.snap.Outage)
	return true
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

// mustSeal leaves out a damaged manifest, which is sealed as it is made again.
func (p *planner) mustSeal(h *host) bool {
	return p.running(h) && !p.external() && !h.facts.EtcdSealed && len(h.damaged(render.EtcdPart.Paths(), render.EtcdPart.Required())) == 0
}

// repairsKeys says whether the host is to get a key that the masters share.
func (h *host) repairsKeys() bool {
	return slices.ContainsFunc(h.repair.Files, func(path string) bool { return slices.Contains(render.SharedSecrets(), path) })
}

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
