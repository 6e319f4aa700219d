package op

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// source is the data that a restore starts from: a backup, or else a survivor's.
type source struct {
	// dropsAddress says that the data has a floating address, and the file none.
	dropsAddress bool
	planning
	// survivor is the ID of a master, or empty for a backup.
	survivor string
	// name is what the record calls the source, and members are those that its data knows.
	name    string
	members []record.Member
	// etcdWorks says that the etcd which is to be replaced has quorum.
	etcdWorks bool
	// seed is set if an interrupted restore goes on, and seeded if it got as far as to put the data in place.
	seed   string
	seeded bool
	// upgrading says that the data is of a later release than its record names.
	upgrading bool
	// replaced are the kinds of key that were rotated after the backup.
	replaced []record.KeyKind
	// blind says that no master has a record which could tell what has happened since.
	blind bool
}

// load takes the identity, members and settings from the source. From then on the view describes the cluster that is being restored.
func (s *source) load(c *cluster.View, b *plan.Builder) {
	s.planning, c.Rebuilds = planning{c, b}, true
	find := s.backupRecord
	if s.survivor != "" {
		find = s.survivorRecord
	}
	own, release := find()
	if own == nil {
		return
	}
	c.Identity = own.Cluster
	newest := own
	for _, h := range c.Snap.Hosts {
		// The masters know of hosts that have come and gone since the backup.
		if c.Snap.Ours(h, c.Identity) && h.Facts.ClusterRecord != nil && h.Facts.ClusterRecord.Generation > newest.Generation {
			newest = h.Facts.ClusterRecord
		}
	}
	s.useSettings(own, newest, release)
	if c.Files == nil {
		return
	}
	s.members, s.etcdWorks = own.Active(), c.Snap.Etcd != nil
	s.findResumption(newest)

	restored := *c.Snap
	restored.Record, restored.Live, restored.Hosts = s.nextRecord(own, newest), c.Settings, lists.Map(c.Snap.Hosts, s.readdressed)
	if s.survivor == "" {
		s.blind = c.Snap.Record == nil
		restored.Keys, s.replaced = c.Inputs.Backup.Keys, newest.Keys.ReplacedSince(own.Keys)
	}
	if !s.seeded {
		restored.Etcd, restored.API = nil, nil
	}
	restored.Index()
	c.See(&restored)
}

func (s *source) nextRecord(own, newest *record.Cluster) *record.Cluster {
	next := *newest
	next.Founders, next.Generation, next.Applied, next.Versions = nil, newest.Generation+1, own.Applied, s.c.NextVersions
	next.Adoption = own.Adoption
	// The keys come back with the data. Hosts may still have any CA since, and no admin that was shut out gets in again.
	next.Keys = own.Keys
	next.Keys.CAs = slices.Concat(newest.Keys.CAs, lists.Filter(own.Keys.CAs, func(ca string) bool { return !newest.HasHad(ca) }))
	next.Revoked = withRevoked(newest.Revoked, own.Revoked...)
	if s.seed == "" {
		// The clock puts this record above that of any master that is away now, whatever that one has seen.
		next.Generation = max(next.Generation, s.c.Snap.Epoch(s.c.Identity.ID)+1, int(s.c.Snap.Now.Unix()))
		next.Epoch = next.Generation
	}
	next.Members = lists.Map(next.Members, func(m record.Member) record.Member {
		if m.State == record.Active {
			m.State = s.stateNow(m)
		}
		return m
	})
	return &next
}

// backupRecord and survivorRecord give the record that goes with the data, and the release that wrote the data.
// The record is nil after a refusal.
func (s *source) backupRecord() (none *record.Cluster, release clusterfile.Version) {
	from, name := s.c.Inputs.Backup, s.c.File.Metadata.Name
	switch of := from.Record.Cluster; {
	case of.Name != name:
		s.b.Refuse(refusal.Restore.Because("the backup is of cluster %s, and the file describes %s", of.Name, name).Fix("name a backup of that cluster, or its Clusterfile"))
	case s.c.Identity.ID != "" && !s.c.Identity.Is(of):
		s.b.Refuse(refusal.Restore.Because("the backup is of another cluster named %s: it has ID %s, and the hosts have %s", of.Name, of.ID, s.c.Identity.ID).
			Fix("name a backup of this cluster, or first destroy this one with: installer reset"))
	default:
		s.name = from.Sum
		return from.Record, from.Kubernetes
	}
	return none, release
}

func (s *source) survivorRecord() (none *record.Cluster, release clusterfile.Version) {
	snap := s.c.Snap
	h := snap.Host(s.survivor)
	if reasons := s.admitSurvivor(h); reasons != nil {
		s.b.Refuse(reasons...)
		return none, release
	}
	own, epoch := h.Facts.ClusterRecord, snap.Epoch(s.c.Identity.ID)
	if own.Epoch < epoch {
		s.b.Warn("%s has data from before the restore of %s; all that was written since is lost", snap.Label(h), snapshot.EpochTime(epoch))
	}
	if own.Epoch == snap.Record.Epoch {
		own = snap.Record
	}
	return own, versionOf(h.Facts, artifacts.Kubeadm)
}

func (s *source) admitSurvivor(h *snapshot.Host) refusal.Reasons {
	const others = "name another master, or use a backup: installer restore --from FILE"
	snap, label := s.c.Snap, s.c.Snap.Label(h)
	switch {
	case !h.Listed:
		return refusal.Reasons{refusal.Restore.Because("%s is not in the file", label).Fix("list it under masters")}
	case h.Facts == nil:
		return refusal.Reasons{silence(s.c, h)}
	case !snap.Ours(h, s.c.Identity) || h.Facts.ClusterRecord == nil || h.Facts.Stamps.Wiping() || !snap.HasPKI:
		return refusal.Reasons{refusal.Restore.Because("%s does not hold the record and keys of cluster %s", label, s.c.File.Metadata.Name).Fix(others)}
	}
	s.name = "survivor:" + h.Facts.Record.Name
	earlier := snap.Record.Restoring
	resuming := earlier != nil && earlier.Source == s.name && h.Facts.ClusterRecord.Epoch == snap.Epoch(s.c.Identity.ID)
	switch member, _ := snap.Member(h.ID()); {
	case member.State != record.Active && len(snap.Record.Keys.ReplacedSince(h.Facts.ClusterRecord.Keys)) > 0:
		return refusal.Reasons{refusal.Restore.Because("%s was removed before the cluster's keys were rotated, and its data needs the old ones", label).Fix(others)}
	case !h.Facts.EtcdData && (!resuming || !snap.Superseded(h)):
		return refusal.Reasons{refusal.Restore.Because("%s holds no etcd data", label).Fix(others)}
	case len(snap.KeyFaults) > 0:
		return snap.KeyFaults
	case snap.Etcd != nil && !resuming && !snap.Emptied():
		return refusal.Reasons{refusal.Restore.Because("etcd of cluster %s has quorum, so there is nothing to recover from", s.c.Identity.Name).
			Fix("repair masters with installer apply, or remove dead ones with installer delete --force")}
	}
	return nil
}

func compareVersions(a, b clusterfile.Version) int { return cmp.Or(a.Minor-b.Minor, a.Patch-b.Patch) }

// useSettings brings the control plane back as the data knows it. What concerns only hosts follows the file,
// which also has the secrets that a record leaves out.
func (s *source) useSettings(own, newest *record.Cluster, release clusterfile.Version) {
	settings, err := own.Live()
	var latest *clusterfile.Cluster
	if err == nil {
		latest, err = newest.Live()
	}
	if err != nil {
		s.b.Refuse(refusal.Settings.Because("the stored settings cannot be read; a newer installer may have written them:\n%v", err))
		return
	}
	was, now := &settings.Spec, s.c.File.Spec
	// The hosts were probed at the paths that these decide.
	probed := func(s clusterfile.Spec) string {
		return fmt.Sprintf("dataDirs %+v, containerd.existing %t and network.cni %s", s.DataDirs, s.Containerd.Existing, s.Network.CNI)
	}
	if probed(*was) != probed(now) {
		s.b.Refuse(refusal.Settings.Because("the cluster has %s, and the file has %s", probed(*was), probed(now)).Fix("put the cluster's values in the file"))
		return
	}
	// Midway through an upgrade, the data may be of the new release while the record still names the old.
	s.upgrading = compareVersions(release, was.Kubernetes) > 0
	if s.upgrading {
		was.Kubernetes = release
	}
	was.SSH, was.Proxy, was.Artifacts, was.Preflight = now.SSH, now.Proxy, now.Artifacts, now.Preflight
	was.Containerd, was.Registry, was.Hooks, was.Addons, was.Etcd.Backup = now.Containerd, now.Registry, now.Hooks, now.Addons, now.Etcd.Backup
	was.Masters, was.Nodes, was.Versions = now.Masters, now.Nodes, restoredPins(now.Versions, was.Kubernetes)
	// Like the hosts, the floating address belongs to the site, which may be another.
	if old := was.API.FloatingAddress; old.IsValid() && old != now.API.FloatingAddress {
		s.dropsAddress = !now.API.FloatingAddress.IsValid()
		s.b.Warn("the cluster comes back without its floating address %s, since the file does not have that", old)
	}
	was.Pools, was.API.FloatingAddress = now.Pools, now.API.FloatingAddress
	switch order := compareVersions(was.Kubernetes, now.Kubernetes); {
	case order > 0:
		s.b.Warn("the control plane comes back at %s, as its data is, and the file says %s; set spec.kubernetes to %[1]s", was.Kubernetes, now.Kubernetes)
	case order < 0:
		s.b.Warn("the control plane comes back at %s, as its data is, and the file says %s; installer apply upgrades it afterwards", was.Kubernetes, now.Kubernetes)
	case !cluster.SameDescription(settings, s.c.File):
		s.b.Warn("the control plane comes back with the settings of its data, and the file has others; afterwards see: installer apply --dry-run")
	}
	was.Nodes = s.c.WithDropped(now.Nodes, latest.Spec.Nodes)
	cluster.KeepPools(settings, latest)
	if err := s.c.Use(settings); err != nil {
		s.b.Refuse(refusal.Settings.Of(err))
		return
	}
	// Any patch of etcd reads the data, and the images of some old ones lack the tool that restores it.
	chooseVersions(s.c, s.b, newest.Runs(latest.Spec.Kubernetes), true)
}

// findResumption lets an interrupted restore of the same data go on. If what that one built no longer works, this one starts over.
func (s *source) findResumption(newest *record.Cluster) {
	snap, earlier := s.c.Snap, newest.Restoring
	if earlier == nil || earlier.Source != s.name || newest.Epoch != snap.Epoch(s.c.Identity.ID) {
		return
	}
	for _, h := range snap.Hosts {
		if !h.Listed || !snap.Ours(h, s.c.Identity) || h.Facts.Record.Name != earlier.Seed || h.Facts.Stamps.Wiping() {
			continue
		}
		seeded := h.Facts.Stamps.Seeded(newest.Epoch)
		if !seeded || h.Facts.EtcdData && (snap.Etcd != nil || !h.Facts.Stamps.Started()) {
			s.seed, s.seeded, s.upgrading = h.ID(), seeded, earlier.Upgrading
		}
	}
}

// stateNow judges a member of the source's time by what is at its address today. The file's masters are the only ones.
func (s *source) stateNow(m record.Member) record.State {
	h := s.c.Snap.Host(m.ID)
	listed := h != nil && h.Listed
	switch {
	case !listed && s.c.Relisted(m):
		return record.Active
	case h == nil || h.Facts == nil, s.c.Snap.Ours(h, s.c.Identity) && h.Facts.Record.Name == m.Name && h.Facts.Record.Role == m.Role:
		if m.Role == record.Master && !listed {
			return record.Abandoned
		}
		return record.Active
	case listed && h.Facts.Record == nil && h.Role == m.Role && cmp.Or(h.Spec.Name, m.Name) == m.Name && h.Facts.HoldsAll(m.NodeIP) &&
		!slices.ContainsFunc(h.Spec.NodeIP, func(ip netip.Addr) bool { return !slices.Contains(m.NodeIP, ip) }):
		// A blank host takes the place, and the Node, of the member that it replaces.
		return record.Active
	}
	return record.Removed
}

// readdressed lets a master whose address has changed settle on its new one: a restore makes its member and certificates anew.
func (s *source) readdressed(h *snapshot.Host) *snapshot.Host {
	if !h.Listed || !s.c.Snap.Ours(h, s.c.Identity) || h.Facts.Record.Role != record.Master || h.Facts.HoldsAll(h.Facts.Record.NodeIP) {
		return h
	}
	moved, facts, own := *h, *h.Facts, *h.Facts.Record
	moved.Facts, facts.Record, own.NodeIP = &facts, &own, nil
	return &moved
}
