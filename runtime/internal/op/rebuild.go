package op

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// restoration plans the stages of a restore.
type restoration struct {
	growth
	from *source
}

// admit judges the hosts that do not answer.
func (r restoration) admit(c *cluster.View, b *plan.Builder) {
	for _, h := range c.Hosts {
		switch {
		case h.Seen.Facts != nil:
		case !h.Seen.Listed && h.Master && h.Member.State == record.Abandoned:
			b.Warn("%s does not answer and is left out; if it comes back with its old data, wipe it at once: installer delete --masters %s", h.Label(), h.ID)
		case !h.Seen.Listed:
		case h.Seen.Role != record.Master:
			b.Warn("%s is left out; when it is back, run: installer apply", h.Label())
		case r.from.survivor == "":
			b.Refuse(refusal.Restore.Because("%s does not answer, and may still serve the old data", h.Label()).Fix("bring it back, or take it out of the file"))
		default:
			b.Warn("%s is left out; make sure that it is down. When it is back, run installer apply at once: until then it may serve the old data", h.Label())
		}
	}
}

func (r restoration) stage(c *cluster.View, b *plan.Builder) {
	seed := r.chooseSeed()
	r.record(seed)
	b.Via, b.Keepers = []plan.Node{seed.Node}, cluster.Nodes(c.Masters())
	c.Etcd = c.Snap.Etcd
	if c.Etcd == nil {
		c.Etcd = quorum.Members{}.WithVoter(seed.Name, seed.IP())
	}
	r.firewalls.open()
	if !r.from.seeded {
		b.Stage("Restore etcd", seed.Lane(r.restoreEtcd(seed)...))
	}
	r.stopOldMasters(seed)
	r.rebuild(seed)
	r.followKeys()
	scheduleSnapshots(c, b)
	setFloatingAddress(c, b, c.Masters())
	// The record says that the restore is over only once it has worked, so that until then the same command resumes it.
	checked := lists.Filter(c.Wanted, func(h *cluster.Host) bool { return h.Master || !stalled(h) })
	stageVerify(c, b, true, checked, plan.OnCluster(step.SaveRecord{}))
	holdsImages := func(h *cluster.Host) bool { return h.Master && h.Ours() && h.Facts.Held.Serial > 0 }
	if c.Settings.Spec.Registry.Local.Enabled && !slices.ContainsFunc(c.Hosts, holdsImages) {
		b.Warn("a backup holds no images, so the local registry comes back empty; afterwards fill it with: installer apply")
	}
}

// chooseSeed prefers a master that is prepared already: it is the soonest done, and tries the snapshot before anything changes.
func (r restoration) chooseSeed() *cluster.Host {
	id := cmp.Or(r.from.seed, r.from.survivor)
	return lists.FirstThose(r.c.Masters(), func(h *cluster.Host) bool { return h.ID == id || id == "" && h.Kept() })[0]
}

// record gives the plan the record that each master gets as it enters the restored cluster.
func (r restoration) record(seed *cluster.Host) {
	for _, h := range r.c.Wanted {
		h.Record.NodeIP = h.IPs
		if h.Ours() && !h.Kept() {
			h.PlanWipe("an earlier wipe was interrupted")
		}
	}
	next, err := r.c.Snap.Record.With(r.c.Settings, r.c.WantedMembers()...)
	if err != nil {
		r.b.Refuse(refusal.Settings.Of(err))
	}
	names := lists.Map(r.from.members, func(m record.Member) string { return m.Name })
	if next.Restoring != nil {
		names = append(names, next.Restoring.Departed...)
	}
	// A member that the source's record knew as gone has no Node in its data, unless another tool joined one of that name.
	departed := lists.Filter(lists.Union(names), func(name string) bool {
		return !slices.ContainsFunc(next.Active(), func(m record.Member) bool { return m.Name == name })
	})
	next.Restoring = &record.Restoring{Source: r.from.name, Seed: seed.Name, Upgrading: r.from.upgrading, Departed: departed}
	r.b.Record = next
}

// restoreEtcd puts the data on the seed.
func (r restoration) restoreEtcd(seed *cluster.Host) []plan.Step {
	stops := stopMaster(r.c, r.b, seed)
	steps := r.recordFiles(seed)
	steps = append(steps, r.prepareHost(seed)...)
	if seed.Ours() {
		// The step stores the record itself, once the new data is built. A failure before that leaves the cluster as it was.
		steps = slices.DeleteFunc(steps, plan.Is[step.Claim])
	}
	if r.from.survivor != "" {
		return append(steps, seed.Step(step.RestoreEtcd{}).Disrupting("drops every other member, and whatever only they had; "+stops))
	}
	back := "takes the cluster back to " + r.c.Inputs.Backup.Created.UTC().Format(time.RFC3339)
	if r.from.etcdWorks {
		back = "etcd works now, and this " + back
	}
	if seed.Ours() {
		back += "; " + stops
	}
	file := path.Join(r.c.Files.Spec.DataDirs.Installer, "restore", "etcd.db")
	return append(steps, seed.Step(step.SendSnapshot{Path: file}), seed.Step(step.RestoreEtcd{Snapshot: file}).Disrupting(back))
}

// stopMaster describes what setting a master's data aside disrupts, and makes the rest of the plan treat it as never started.
func stopMaster(c *cluster.View, b *plan.Builder, h *cluster.Host) string {
	text := "stops its control plane"
	if h.Facts.EtcdData {
		text += ", and moves its etcd data to " + c.Files.SetAsideDir(b.Record.Epoch)
	}
	if h.Ours() && h.Facts.Record.NodeIP == nil {
		text += "; restarts its pods, since its address has changed"
	}
	h.PlanStop()
	return text
}

// stopOldMasters comes before the seed starts, so that no client sees two clusters.
func (r restoration) stopOldMasters(seed *cluster.Host) {
	plan.Together(r.b, "Stop the old masters", r.c.Hosts, func(h *cluster.Host) []plan.Step {
		if h == seed || !h.Master || !h.Ours() || !h.Seen.Listed && r.c.Relisted(h.Member) {
			return nil
		}
		if !h.Seen.Listed {
			r.b.Warn("%s is not in the file, so it leaves the cluster; afterwards wipe it with: installer delete --masters %s", h.Label(), h.ID)
		}
		if held := h.Facts.ClusterRecord; held != nil && held.Epoch == r.b.Record.Epoch {
			return nil
		}
		return []plan.Step{h.Step(step.SetAside{}).Disrupting(stopMaster(r.c, r.b, h))}
	})
}

// rebuild starts the seed, and then brings in the other masters one at a time and the workers side by side.
func (r restoration) rebuild(seed *cluster.Host) {
	voters := r.c.Etcd.Voters()
	// The data names the masters of its time, and a VIP that heard those would forget the new ones.
	publish := plan.OnCluster(step.PublishMasters{Masters: voters}).Needing(seed.Ref(step.AwaitMaster{}))
	shared := slices.Concat(
		[]plan.Step{publish},
		plan.When(r.c.Adopting(), plan.OnCluster(step.GrantAccess{})),
		shutOutAgain(r.b.Record),
		plan.When(r.from.dropsAddress, plan.OnCluster(step.WithdrawAddress{}).Disrupting("kubeconfigs that point at it stop working")),
		plan.When(r.from.upgrading, seed.Step(step.Bootstrap{})),
	)
	others, ready := lists.Filter(r.c.Masters(), func(h *cluster.Host) bool { return h != seed }), publish.Ref()
	for _, h := range others {
		// A master may have been lost again since an earlier try.
		if r.c.Snap.Etcd != nil {
			if remains := clearRemains(r.c, r.b, h); len(remains) > 0 {
				shared, ready = append(shared, remains...), remains[len(remains)-1].Ref()
			}
		}
	}
	start := append(plan.When(seed.MustStart(), seed.Step(step.StartMaster{Seed: true})), seed.Step(step.AwaitMaster{}))
	lanes := []plan.Lane{plan.ClusterLane(shared...), seed.Lane(append(start, r.reattach(seed, publish.Ref())...)...)}

	previous := ready
	for _, h := range r.inTurn(others) {
		steps, entry := r.prepareHost(h), r.enter(h)
		if h.Wipe != "" {
			steps[0] = steps[0].Needing(ready)
		}
		if len(entry) > 0 {
			entry[0], previous = entry[0].Needing(previous), entry[len(entry)-1].Ref()
		}
		lanes = append(lanes, h.Lane(slices.Concat(steps, entry, r.reattach(h, ready))...))
	}
	for _, h := range lists.Filter(r.c.Hosts, (*cluster.Host).IsWorker) {
		lanes = append(lanes, h.Lane(r.worker(h, voters, publish.Ref())...))
	}
	r.b.Stage("Rebuild the control plane", lanes...)
}

// reattach takes a host whose kubelet runs to a Ready Node. The data says that it is one, which proves nothing.
func (r restoration) reattach(h *cluster.Host, after plan.Ref) []plan.Step {
	steps := []plan.Step{h.Step(step.Reattach{}).Needing(after)}
	if !h.Master && !h.Inherited && (h.Disk().OldKeys() != "" || r.hasOtherTokens(h)) {
		back := step.RotateKeys{Update: step.Update{Change: step.Change{Rekeys: record.CAs, Down: true, NotReady: true}}}
		steps = append(steps, h.Step(&back).Disrupting(kubeletRestart))
	}
	steps = append(steps, h.Step(step.AwaitKubelet{}))
	return append(steps, r.finish(h, steps, true)...)
}

// hasOtherTokens says that the host's pods have tokens which the restored cluster does not accept. kubelet gets others as it starts.
func (r restoration) hasOtherTokens(h *cluster.Host) bool {
	if r.from.survivor != "" || !h.Ours() {
		return false
	}
	key := r.c.Snap.Keys.TokenKey
	onlyKey := !r.b.Record.Keys.Rotates(record.TokenKey) && len(r.c.Files.Programs().OwnKeyFlags(record.TokenKey)) == 0
	return slices.Contains(r.from.replaced, record.TokenKey) || h.Facts.Stamps.OtherTokenKey(key) || onlyKey && h.Facts.HasOtherTokens(key)
}

// followKeys deals with a backup from before a rotation. With no master left to tell of that, the workers do.
func (r restoration) followKeys() {
	if r.from.survivor != "" {
		return
	}
	r.b.Warn("admin kubeconfigs that were issued after the backup stop working; the state folder's is replaced, and installer kubeconfig gives others")
	if r.from.blind {
		r.b.Warn("no master is left to tell, so any admin that was revoked after the backup is back, and any key that was rotated; afterwards see: installer kubeconfig --list")
	}
	kinds, workers := r.from.replaced, r.c.Workers()
	if slices.ContainsFunc(workers, func(h *cluster.Host) bool { return h.Disk().OldKeys() != "" && h.Facts.CA != r.c.Snap.Keys.CA }) {
		kinds = append(kinds, record.CAs)
	}
	if slices.ContainsFunc(workers, r.hasOtherTokens) {
		kinds = append(kinds, record.TokenKey)
	}
	for _, kind := range lists.Union(kinds) {
		r.b.Warn("the backup is from before the %s rotation, and brings the old %s back: what the rotation shut out gets in again, and what was issued since "+
			"stops working; afterwards run: installer rotate %[1]s", kind, kind.Noun())
		if r.b.Record.Keys.Rotates(kind) {
			r.b.Warn("the backup is from the middle of a rotation, so run that twice: the first only ends the rotation of its time")
		}
	}
	// A restore that is resumed can no longer tell, and the step does nothing twice.
	if slices.Contains(kinds, record.CAs) || r.from.seed != "" && len(r.b.Record.Keys.CAs) > 0 {
		r.b.Stage("Restart the system's pods", plan.ClusterLane(restartPods()))
	}
}

func joined(h *cluster.Host) bool { return h.Started() && h.Facts.Has(render.KubeletConf) }

// stalled says that a worker has a fault of its own, which is apply's to repair.
func stalled(h *cluster.Host) bool {
	return joined(h) && (h.Facts.Stopped("kubelet") || h.Facts.Stopped("containerd"))
}

// worker restarts nothing on a worker that the data knows, unless the keys have changed since.
func (r restoration) worker(h *cluster.Host, masters []netip.Addr, published plan.Ref) []plan.Step {
	repair := h.Step(step.RepairVIP{Masters: masters}).Needing(published)
	switch {
	case !h.Wanted():
		if h.Member.State != record.Active || h.Seen.Listed || r.c.Relisted(h.Member) {
			return nil
		}
		r.b.Warn("%s is a member but not in the file; list it, or afterwards remove it with: installer delete --nodes %s", h.Label(), h.ID)
		return plan.When(h.Ours(), repair)
	case !joined(h):
		steps := append(r.prepareHost(h), h.Step(step.JoinWorker{Masters: masters}).Needing(published))
		return append(steps, r.finish(h, steps, true)...)
	case stalled(h):
		r.b.Warn("%s: kubelet or containerd does not run; afterwards repair it with: installer apply", h.Label())
		return []plan.Step{repair}
	}
	if h.Inherited {
		return r.reattach(h, published)
	}
	if runs, restored := versionOf(h.Facts, artifacts.Kubelet), r.c.Settings.Spec.Kubernetes; runs.Minor > restored.Minor {
		r.b.Warn("%s keeps kubelet %s, which Kubernetes does not support beside a %s control plane; afterwards run installer apply, with either version in the file", h.Label(), runs, restored)
	}
	// The data may ask for images of an earlier release.
	return slices.Concat(importImages(h), []plan.Step{repair}, r.reattach(h, published))
}
