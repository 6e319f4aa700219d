package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// restore makes a one-member etcd on one master, the seed, and lets the others join it as any new master does.
// What the data holds is unknown until then, so each step that depends on it finds out for itself.
func (p *planner) restore() {
	p.check = "restore"
	seed := p.chooseSeed()
	if seed == nil {
		return
	}
	p.recordRestore(seed)
	p.Via, p.Keepers = []Node{seed.Node}, nodes(filter(p.wanted, isMaster))
	if p.etcd = p.snap.Etcd; p.etcd == nil {
		p.etcd = quorum.Members{}.WithVoter(seed.Name, seed.IP())
	}

	if !p.restoration.seeded {
		p.stage("Restore etcd", Lane{seed.Label(), p.plant(seed)})
	}
	p.stopOldMasters(seed)
	p.rebuild(seed)
	p.schedule()
	// The record says that the restore is over only once it has worked, so that until then the same command resumes it.
	p.stageVerify(true, filter(p.wanted, func(h *host) bool { return h.Master || !stalled(h) }), Step{Action: SaveRecord})
	if p.Settings.Spec.Registry.Local.Enabled && !slices.ContainsFunc(p.hosts, func(h *host) bool { return h.Master && h.ours() && h.facts.Held.Serial > 0 }) {
		p.warn("a backup holds no images, so the local registry comes back empty; afterwards fill it with: installer apply")
	}
}

// chooseSeed is nil after a refusal.
func (p *planner) chooseSeed() *host {
	from := p.intent.Source
	for _, h := range p.hosts {
		switch {
		case !h.seen.Listed && h.Master && h.seen.Facts == nil && h.member.State == record.Abandoned:
			p.warn("%s does not answer and is left out; if it comes back with its old data, wipe it at once: installer delete --masters %s", h.Label(), h.ID)
		case !h.seen.Listed || h.seen.Facts != nil:
		case h.seen.Role == record.Master && from.Record != nil:
			p.refuse("%s does not answer, and may still serve the old data\n  bring it back, or take it out of the file", h.Label())
		case h.seen.Role == record.Master:
			p.warn("%s is left out; make sure that it is down. When it is back, run installer apply at once: until then it may serve the old data", h.Label())
		default:
			p.warn("%s is left out; when it is back, run: installer apply", h.Label())
		}
	}
	if len(p.refusal) > 0 {
		return nil
	}
	masters, id := filter(p.wanted, isMaster), from.Survivor
	if p.restoration.seed != nil {
		id = p.restoration.seed.ID()
	}
	// A master that is equipped already is the soonest done, and tries the snapshot before anything changes.
	i := slices.IndexFunc(masters, func(h *host) bool { return h.ID == id || id == "" && h.ours() && !h.facts.Stamped(snapshot.Wiping) })
	return masters[max(i, 0)]
}

// recordRestore gives the record that each master gets as it enters the restored cluster.
func (p *planner) recordRestore(seed *host) {
	for _, h := range p.wanted {
		h.Record.NodeIP = h.IPs
		if h.ours() && h.facts.Stamped(snapshot.Wiping) {
			p.planWipe(h, "an earlier wipe was interrupted")
		}
	}
	next, err := p.snap.Record.With(p.Settings, p.wantedMembers()...)
	if err != nil {
		p.refuse("%v", err)
	}
	var names []string
	if next.Restoring != nil {
		names = slices.Clone(next.Restoring.Departed)
	}
	for _, m := range p.restoration.members {
		names = append(names, m.Name)
	}
	// A member that the source's record knew as gone has no Node in its data, unless another tool joined one of that name.
	departed := filter(union(names, nil), func(name string) bool {
		return !slices.ContainsFunc(next.Active(), func(m record.Member) bool { return m.Name == name })
	})
	next.Restoring = &record.Restoring{Source: p.restoration.name, Seed: seed.Name, Upgrading: p.restoration.upgrading, Departed: departed}
	p.Record = next
}

// plant puts the data on the seed.
func (p *planner) plant(seed *host) []Step {
	restore, from := p.setAside(seed, RestoreEtcd), p.intent.Source
	steps := p.equip(seed)
	if seed.ours() {
		// The step stores the record itself, once the new data is built. A failure before that leaves the cluster as it was.
		steps = filter(steps, func(s Step) bool { return s.Action != Claim })
	}
	restore.Node = seed.Node
	if from.Record == nil {
		restore.Disrupts = "drops every other member, and whatever only they had; " + restore.Disrupts
		return append(steps, restore)
	}
	back := "takes the cluster back to " + from.Created.UTC().Format(time.RFC3339)
	if p.restoration.seen.Etcd != nil {
		back = "etcd works now, and this " + back
	}
	if restore.Disrupts = back + "; " + restore.Disrupts; !seed.ours() {
		restore.Disrupts = back
	}
	send := seed.step(SendSnapshot)
	send.Path = path.Join(p.files.Spec.DataDirs.Installer, "restore", "etcd.db")
	restore.Path = send.Path
	return append(steps, send, restore)
}

// setAside gives a step that stops a master's control plane, and makes the rest of the plan treat it as never started.
func (p *planner) setAside(h *host, action Action) Step {
	step := h.step(action)
	step.Disrupts = "stops its control plane"
	if h.facts.EtcdData {
		step.Disrupts += fmt.Sprintf(", and moves its etcd data to %s", p.files.SetAsideDir(p.Record.Epoch))
	}
	if h.ours() && h.facts.Record.NodeIP == nil {
		step.Disrupts += "; restarts its pods, since its address has changed"
	}
	f := h.editFacts()
	f.EtcdData, f.EtcdSealed, f.Active = false, false, filter(f.Active, func(unit string) bool { return unit == "containerd" })
	delete(f.Stamps, snapshot.Started)
	for _, manifest := range render.ControlPlane() {
		delete(f.Paths, manifest)
	}
	return step
}

// stopOldMasters comes before the seed starts, so that no client sees two clusters.
func (p *planner) stopOldMasters(seed *host) {
	var lanes []Lane
	for _, h := range p.hosts {
		if h == seed || !h.Master || !h.ours() || !h.seen.Listed && p.relisted(h.member) {
			continue
		}
		if held := h.facts.ClusterRecord; held == nil || held.Epoch != p.Record.Epoch {
			lanes = append(lanes, Lane{h.Label(), []Step{p.setAside(h, SetAside)}})
		}
		if !h.seen.Listed {
			p.warn("%s is not in the file, so it leaves the cluster; afterwards wipe it with: installer delete --masters %s", h.Label(), h.ID)
		}
	}
	p.stage("Stop the old masters", lanes...)
}

// rebuild starts the seed, and then brings in the other masters one at a time and the workers side by side.
func (p *planner) rebuild(seed *host) {
	first := p.etcd.Voters()
	// The data names the masters of its time, and a VIP that heard those would forget the new ones.
	publish := Step{Action: PublishMasters, Masters: first}.needing(seed.ref(AwaitMaster))
	departed := p.Record.Restoring.Departed
	cluster := append([]Step{publish}, when(len(departed) > 0, Step{Action: DropDeparted, Disrupts: list(departed)})...)
	cluster = append(cluster, when(p.restoration.upgrading, seed.step(Bootstrap))...)
	others := filter(p.wanted, func(h *host) bool { return h.Master && h != seed })
	ready := publish.Ref()
	for _, h := range others {
		// A master may have been lost again since an earlier try.
		if p.snap.Etcd != nil {
			if remains := p.clearRemains(h); len(remains) > 0 {
				cluster, ready = append(cluster, remains...), remains[len(remains)-1].Ref()
			}
		}
	}
	start := seed.step(StartMaster)
	start.Seed = true
	steps := append(when(p.mustStart(seed), start), seed.step(AwaitMaster))
	lanes := []Lane{{clusterLane, cluster}, {seed.Label(), append(steps, p.reattach(seed, publish.Ref())...)}}

	slices.SortStableFunc(others, func(a, b *host) int { return cmp.Compare(p.turn(a), p.turn(b)) })
	previous := ready
	for _, h := range others {
		steps, entry := p.equip(h), p.enter(h)
		if h.wipe != "" {
			steps[0] = steps[0].needing(ready)
		}
		if len(entry) > 0 {
			entry[0], previous = entry[0].needing(previous), entry[len(entry)-1].Ref()
		}
		lanes = append(lanes, Lane{h.Label(), slices.Concat(steps, entry, p.reattach(h, ready))})
	}
	for _, h := range filter(p.hosts, isWorker) {
		lanes = append(lanes, Lane{h.Label(), p.restoreWorker(h, publish)})
	}
	p.stage("Rebuild the control plane", lanes...)
}

// reattach takes a host whose kubelet runs to a Ready Node. The data says that it is one, which proves nothing.
func (p *planner) reattach(h *host, after Ref) []Step {
	steps := []Step{h.step(Reattach).needing(after), h.step(AwaitKubelet)}
	return append(steps, p.finish(h, steps, true)...)
}

func joined(h *host) bool {
	return h.facts.Stamped(snapshot.Started) && h.facts.Has(render.KubeletConf)
}

// stalled says that a worker has a fault of its own, which is apply's to repair.
func stalled(h *host) bool {
	return joined(h) && (h.facts.Stopped("kubelet") || h.facts.Stopped("containerd"))
}

// restoreWorker restarts nothing on a worker that the data knows.
func (p *planner) restoreWorker(h *host, publish Step) []Step {
	repair := h.step(RepairVIP).needing(publish.Ref())
	repair.Masters = publish.Masters
	switch {
	case !slices.Contains(p.wanted, h):
		if h.member.State != record.Active || h.seen.Listed || p.relisted(h.member) {
			return nil
		}
		p.warn("%s is a member but not in the file; list it, or afterwards remove it with: installer delete --nodes %s", h.Label(), h.ID)
		return when(h.ours(), repair)
	case !joined(h):
		join := h.step(JoinWorker).needing(publish.Ref())
		join.Masters = publish.Masters
		steps := append(p.equip(h), join)
		return append(steps, p.finish(h, steps, true)...)
	case stalled(h):
		p.warn("%s: kubelet or containerd does not run; afterwards repair it with: installer apply", h.Label())
		return []Step{repair}
	}
	restored := p.Settings.Spec.Kubernetes
	if runs, err := clusterfile.ParseVersion(h.facts.Stamps["package-"+string(artifacts.Kubelet)]); err == nil && runs.Minor > restored.Minor {
		p.warn("%s keeps kubelet %s, which Kubernetes does not support beside a %s control plane; afterwards run installer apply, with either version in the file", h.Label(), runs, restored)
	}
	// The data may ask for images of an earlier release.
	return slices.Concat(p.importImages(h), []Step{repair}, p.reattach(h, publish.Ref()))
}
