package op

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// chooseGateways finds the masters that can lead the run. None is special, but one that stays is better.
func chooseGateways(c *cluster.View, b *plan.Builder) {
	masters := lists.Filter(c.Hosts, func(h *cluster.Host) bool { return h.Master && h.Kept() && (h.Active() || h.Wanted()) })
	// One that is leaving may be doing so because its disk is full.
	keepers := lists.Filter(masters, (*cluster.Host).Stays)
	if len(keepers) == 0 {
		keepers = masters
	}
	// The new record would make a master from before a restore pass for a member.
	b.Keepers = cluster.Nodes(lists.Filter(keepers, func(h *cluster.Host) bool { return !c.Snap.Superseded(h.Seen) }))
	lasts := func(h *cluster.Host) bool { return h.Stays() && !h.InMaintenance() }
	b.Record, b.Via = *c.Snap.Record, cluster.Nodes(lists.FirstThose(lists.Filter(masters, (*cluster.Host).Serves), lasts))
	if len(b.Via) == 0 {
		b.Refuse(refusal.Health.Because("no master of cluster %s that answers has a healthy etcd and API server", c.Identity.Name).Fix("see: installer status"))
	}
}

// followRestore deals with what a restore left to a later run: masters that were away, and its own last step.
func followRestore(c *cluster.View, b *plan.Builder) {
	if b.Record.Restoring != nil {
		b.Warn("a restore was interrupted; this run goes on from where it stopped, and the restore cannot be resumed afterwards")
		b.Stage("Close the restore", plan.ClusterLane(append(shutOutAgain(b.Record), plan.OnCluster(step.SaveRecord{}))...))
	}
	plan.Together(b, "Stop the masters from before the restore", c.Hosts, func(h *cluster.Host) []plan.Step {
		switch {
		case !h.Kept() || !c.Snap.Superseded(h.Seen) || !h.Stays():
		case !h.Wanted():
			b.Warn("%s", cluster.DescribeSuperseded(c.Snap, h.Seen))
		case !h.Deleted(): // One that was removed meanwhile is wiped like any such host.
			return []plan.Step{h.Step(step.SetAside{}).Disrupting(stopMaster(c, b, h))}
		}
		return nil
	})
}

// shutOutAgain removes the Nodes and the admins that have come back with a restore's data.
func shutOutAgain(restoring record.Cluster) []plan.Step {
	departed := restoring.Restoring.Departed
	revoked := lists.Map(restoring.Revoked, func(a record.Revoked) string { return a.Name })
	return slices.Concat(
		plan.When(len(departed) > 0, plan.OnCluster(step.DropDeparted{Names: departed}).Disrupting(lists.Join(departed))),
		plan.When(len(revoked) > 0, plan.OnCluster(step.RevokeAgain{Names: revoked})),
	)
}

// prepareCluster finishes a first install, clears stale members out of etcd, and records the hosts to come.
func prepareCluster(c *cluster.View, b *plan.Builder) {
	var steps, stale []plan.Step
	published := c.Snap.API.Published
	if !c.Created() && len(published) == 0 && len(b.Via) > 0 {
		steps = append(steps, b.Via[0].Step(step.Bootstrap{}))
	}
	for _, h := range c.Wanted {
		stale = append(stale, clearRemains(c, b, h)...)
	}
	if recordOutdated(c, b) {
		save := plan.OnCluster(step.SaveRecord{Members: c.WantedMembers()})
		for _, keeper := range b.Keepers {
			if slices.Contains(c.Snap.Host(keeper.ID).Facts.DamagedRecords, record.ClusterPath) {
				save.Drift = append(save.Drift, fmt.Sprintf("%s on %s is damaged", record.ClusterPath, keeper.Name))
			}
		}
		steps = append(steps, save)
	}
	// A master on its way out may already have been withdrawn, by a run that was interrupted.
	outdated := !slices.Equal(published, c.Etcd.Voters()) && !slices.ContainsFunc(c.Leaving, (*cluster.Host).IsMaster)
	publish := plan.When(outdated || len(published) == 0, plan.OnCluster(step.PublishMasters{Masters: c.Etcd.Voters()}))
	b.Stage("Prepare the cluster", plan.ClusterLane(slices.Concat(steps, stale, publish)...))
}

// clearRemains deals with what an earlier life of the host left, on the host or in etcd.
func clearRemains(c *cluster.View, b *plan.Builder, h *cluster.Host) []plan.Step {
	member, _ := c.Etcd.At(h.IP())
	etcd, lost := membershipOf(c, b), h.LostData()
	refuseMovedMember(c, b, h)
	switch {
	case !h.Ours():
	case h.Former != nil:
		h.PlanWipe(fmt.Sprintf("its address has changed from %s to %s", h.Former, h.IPs))
	case !h.Kept() && member.Healthy:
		reason := resetInterrupted(c)
		reason.Host = h.Label()
		b.Refuse(reason)
		return nil
	case !h.Kept():
		h.PlanWipe("an earlier wipe was interrupted")
	case h.Deleted():
		refuseOldRecord(c, b, h)
		h.PlanWipe("it was removed from the cluster while it was away")
	case etcd.wasExpelled(h):
		h.PlanWipe("its etcd member was removed")
	case h.Master && lost:
		h.PlanWipe("it has lost its etcd data")
	}
	if !lost && h.Wipe == "" {
		return nil
	}
	return etcd.removeStale(h)
}

// refuseMovedMember keeps a member whose peer URL someone changed from passing for one that was removed.
func refuseMovedMember(c *cluster.View, b *plan.Builder, h *cluster.Host) {
	for _, m := range c.Snap.Etcd {
		if h.Master && m.Name == h.Name && m.IP != h.IP() && !slices.Contains(h.Former, m.IP) {
			b.Refuse(refusal.Quorum.On(h.Label(), "etcd has a member of this name, but not at %s", h.IP()).
				Fix("put its peer URL back with etcdctl member update, or remove it"))
		}
	}
}

// refuseOldRecord lets the record condemn a host only if no working master can hold a newer one.
func refuseOldRecord(c *cluster.View, b *plan.Builder, h *cluster.Host) {
	for _, master := range c.AllMasters() {
		if master.Seen.Facts == nil && membershipOf(c, b).mayWork(master) {
			b.Refuse(refusal.Access.On(h.Label(), "it seems to have been removed, but %s may know better: %s", master.Label(), master.Seen.Failure).
				Fix("bring that master's SSH back first"))
		}
	}
}

func recordOutdated(c *cluster.View, b *plan.Builder) bool {
	unrecorded := func(h *cluster.Host) bool {
		return h.Member.State != record.Active || h.Member.Name != h.Name || !slices.Equal(h.Member.NodeIP, h.IPs)
	}
	encoded := record.Encode(b.Record)
	holdsOther := func(keeper plan.Node) bool {
		held := c.Snap.Host(keeper.ID).Facts.ClusterRecord
		return held == nil || !bytes.Equal(record.Encode(*held), encoded)
	}
	if !c.Created() || slices.ContainsFunc(c.Wanted, unrecorded) || slices.ContainsFunc(b.Keepers, holdsOther) {
		return true
	}
	next, err := b.Record.With(cmp.Or(b.Earlier, c.Settings))
	if err != nil || !c.Converges && !slices.ContainsFunc(c.Wanted, func(h *cluster.Host) bool { return !h.Registered() }) {
		return err != nil
	}
	described, err := next.Live()
	if err == nil && !c.Converges {
		// A join that failed is run again, and the file may have been corrected.
		return !cluster.SamePools(described, c.Snap.Live)
	}
	return err != nil || !cluster.SameDescription(described, c.Snap.Live)
}

// protect comes before any other work on hosts that are in use. It restarts nothing.
func protect(in installer) {
	plan.Together(in.b, "Protect the hosts' data", in.c.Wanted, func(h *cluster.Host) []plan.Step {
		if len(h.Facts.Unsure) > 0 && h.Started() {
			in.b.Warn("%s: systemd does not say that %s runs, nor that it is stopped, so it is left as it is", h.Label(), lists.Join(h.Facts.Unsure))
		}
		// Sealing asks containerd, so a master whose containerd must be started first is sealed after that.
		return append(plan.When(mustSeal(h) && h.Facts.Runs("containerd"), in.etcd.seal(h)...), noteFiles(h, in.hooks.of(h))...)
	})
}

// mustSeal leaves out a damaged manifest, which is sealed as it is made again.
func mustSeal(h *cluster.Host) bool {
	return h.Running() && !h.Facts.EtcdSealed && len(h.Disk().Damaged(render.EtcdComponent)) == 0
}

// noteFiles has a host remember the files that it made before it kept such notes, and the keys that all masters now share.
func noteFiles(h *cluster.Host, hooks []step.Hook) []plan.Step {
	if !h.Ours() || !h.Started() {
		return nil
	}
	paths := h.Disk().Files.Paths().Made(h.Master)
	for _, hook := range hooks {
		if hasRun(h, hook) {
			paths = append(paths, hook.Targets()...)
		}
	}
	paths = lists.Filter(paths, func(path string) bool {
		sum, noted := h.Facts.Sums[path], h.Facts.Made[path]
		return sum != "" && !slices.Contains(h.Seen.BadKeys, path) && (noted == "" || isSharedKey(path) && noted != sum)
	})
	return plan.When(len(paths) > 0, h.Step(step.NoteFiles{Paths: paths}))
}
