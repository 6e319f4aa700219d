package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Source is what a restore starts from: a backup, or else a survivor.
type Source struct {
	// Record, Kubernetes and Created are the backup's, and Sum is its snapshot's.
	Record     *record.Cluster
	Kubernetes clusterfile.Version
	Created    time.Time
	Sum        string
	// Survivor is the ID of a master.
	Survivor string
}

// restoration is what recall settles for restore.
type restoration struct {
	// seen is the snapshot as it was observed. The planner's own describes the cluster that is being restored.
	seen *snapshot.Snapshot
	// name is what the record calls the source, and members are those that the source's data knows.
	name    string
	members []record.Member
	// seed is set if an interrupted restore goes on, and seeded if it got as far as to put the data in place.
	seed   *snapshot.Host
	seeded bool
	// upgrading says that the data is of a later release than its record names.
	upgrading bool
}

// recall stands in for chooseSettings: it takes the identity, members and settings from the source.
func (p *planner) recall() {
	p.check = "restore"
	source, release := p.sourceRecord()
	if source == nil {
		return
	}
	p.identity = source.Cluster
	newest, generation := source, source.Generation
	for _, h := range p.snap.Hosts {
		if !p.snap.Ours(h, p.identity) || h.Facts.ClusterRecord == nil {
			continue
		}
		// The masters know of hosts that have come and gone since the backup.
		if held := h.Facts.ClusterRecord; held.Generation > generation {
			newest, generation = held, held.Generation
		}
	}
	if p.recallSettings(source, newest, release); p.files == nil {
		return
	}
	p.restoration.seen, p.restoration.members = p.snap, source.Active()
	p.findResumption(newest)

	next := *newest
	next.Founders, next.Generation, next.Applied = nil, generation+1, source.Applied
	if p.restoration.seed == nil {
		// The clock puts this record above that of any master that is away now, whatever that one has seen.
		next.Generation = max(next.Generation, p.snap.Epoch(p.identity.ID)+1, int(p.snap.Now.Unix()))
		next.Epoch = next.Generation
	}
	next.Members = slices.Clone(next.Members)
	for i, m := range next.Members {
		if m.State == record.Active {
			next.Members[i].State = p.stateNow(m)
		}
	}
	restored := *p.snap
	restored.Record, restored.Live, restored.Hosts = &next, p.Settings, nil
	if !p.restoration.seeded {
		restored.Etcd, restored.API = nil, nil
	}
	for _, h := range p.snap.Hosts {
		restored.Hosts = append(restored.Hosts, p.readdressed(h))
	}
	p.snap = &restored
}

// sourceRecord gives the record that goes with the data, and the release that wrote the data. It is nil after a refusal.
func (p *planner) sourceRecord() (*record.Cluster, clusterfile.Version) {
	from := p.intent.Source
	if from.Record == nil {
		return p.survivorRecord(p.snap.Host(from.Survivor))
	}
	switch of := from.Record.Cluster; {
	case of.Name != p.file.Metadata.Name:
		p.refuse("the backup is of cluster %s, and the file describes %s\n  name a backup of that cluster, or its Clusterfile", of.Name, p.file.Metadata.Name)
	case p.identity.ID != "" && p.identity != of:
		p.refuse("the backup is of another cluster named %s: it has ID %s, and the hosts have %s\n"+
			"  name a backup of this cluster, or first destroy this one with: installer reset", of.Name, of.ID, p.identity.ID)
	default:
		p.restoration.name = from.Sum
		return from.Record, from.Kubernetes
	}
	return nil, clusterfile.Version{}
}

func (p *planner) survivorRecord(h *snapshot.Host) (none *record.Cluster, release clusterfile.Version) {
	const others = "\n  name another master, or use a backup: installer restore --from FILE"
	label := p.snap.Label(h)
	switch {
	case !h.Listed:
		p.refuse("%s is not in the file\n  list it under masters", label)
		return
	case h.Facts == nil:
		p.refuse("%s: %s", label, h.Failure)
		return
	case !p.snap.Ours(h, p.identity) || h.Facts.ClusterRecord == nil || h.Facts.Stamped(snapshot.Wiping) || !p.snap.HasPKI:
		p.refuse("%s does not hold the record and keys of cluster %s%s", label, p.file.Metadata.Name, others)
		return
	}
	own := h.Facts.ClusterRecord
	p.restoration.name = "survivor:" + h.Facts.Record.Name
	begun := p.snap.Record.Restoring
	resuming := begun != nil && begun.Source == p.restoration.name && own.Epoch == p.snap.Epoch(p.identity.ID)
	switch {
	case !h.Facts.EtcdData && (!resuming || !p.snap.Superseded(h)):
		p.refuse("%s holds no etcd data%s", label, others)
		return
	case len(p.snap.KeyFaults) > 0:
		p.refuseKeyFaults()
		return
	case p.snap.Etcd != nil && !resuming && !p.snap.Emptied():
		p.refuse("etcd of cluster %s has quorum, so there is nothing to recover from\n"+
			"  repair masters with installer apply, or remove dead ones with installer delete --force", p.identity.Name)
		return
	case own.Epoch < p.snap.Epoch(p.identity.ID):
		p.warn("%s has data from before the restore of %s; all that was written since is lost", label, snapshot.EpochTime(p.snap.Epoch(p.identity.ID)))
	}
	release, _ = clusterfile.ParseVersion(h.Facts.Stamps["package-"+string(artifacts.Kubeadm)]) // With none, the record's counts.
	if own.Epoch == p.snap.Record.Epoch {
		return p.snap.Record, release
	}
	return own, release
}

func compareVersions(a, b clusterfile.Version) int {
	return cmp.Or(a.Minor-b.Minor, a.Patch-b.Patch)
}

// recallSettings brings the control plane back as the data knows it. What concerns only hosts follows the file,
// which also has the secrets that a record leaves out.
func (p *planner) recallSettings(source, newest *record.Cluster, release clusterfile.Version) {
	settings, err := source.Live()
	var latest *clusterfile.Cluster
	if err == nil {
		latest, err = newest.Live()
	}
	if err != nil {
		p.refuse("the stored settings cannot be read; a newer installer may have written them:\n%v", err)
		return
	}
	was, now := &settings.Spec, p.file.Spec
	// The hosts were probed at the paths that these decide.
	probed := func(s clusterfile.Spec) string {
		return fmt.Sprintf("dataDirs %+v, containerd.existing %t and network.cni %s", s.DataDirs, s.Containerd.Existing, s.Network.CNI)
	}
	if probed(*was) != probed(now) {
		p.refuse("the cluster has %s, and the file has %s\n  put the cluster's values in the file", probed(*was), probed(now))
		return
	}
	// Midway through an upgrade, the data may be of the new release while the record still names the old.
	if p.restoration.upgrading = compareVersions(release, was.Kubernetes) > 0; p.restoration.upgrading {
		was.Kubernetes = release
	}
	was.SSH, was.Proxy, was.Artifacts, was.Preflight = now.SSH, now.Proxy, now.Artifacts, now.Preflight
	was.Containerd, was.Registry, was.Hooks, was.Addons, was.Etcd.Backup = now.Containerd, now.Registry, now.Hooks, now.Addons, now.Etcd.Backup
	was.Masters, was.Nodes = now.Masters, now.Nodes
	if order := compareVersions(was.Kubernetes, now.Kubernetes); order > 0 {
		p.warn("the control plane comes back at %s, as its data is, and the file says %s; set spec.kubernetes to %[1]s", was.Kubernetes, now.Kubernetes)
	} else if order < 0 {
		p.warn("the control plane comes back at %s, as its data is, and the file says %s; installer apply upgrades it afterwards", was.Kubernetes, now.Kubernetes)
	} else if !sameDescription(settings, p.file) {
		p.warn("the control plane comes back with the settings of its data, and the file has others; afterwards see: installer apply --dry-run")
	}
	was.Nodes = p.members(now.Nodes, latest.Spec.Nodes)
	p.Settings = settings
	if p.files, err = render.New(settings); err != nil {
		p.refuse("%v", err)
	}
}

// findResumption lets an interrupted restore of the same data go on. If what that one built no longer works, this one starts over.
func (p *planner) findResumption(newest *record.Cluster) {
	begun := newest.Restoring
	if begun == nil || begun.Source != p.restoration.name || newest.Epoch != p.snap.Epoch(p.identity.ID) {
		return
	}
	for _, h := range p.snap.Hosts {
		if !h.Listed || !p.snap.Ours(h, p.identity) || h.Facts.Record.Name != begun.Seed || h.Facts.Stamped(snapshot.Wiping) {
			continue
		}
		seeded := h.Facts.Stamps[snapshot.Seeded] == strconv.Itoa(newest.Epoch)
		if !seeded || h.Facts.EtcdData && (p.snap.Etcd != nil || !h.Facts.Stamped(snapshot.Started)) {
			p.restoration.seed, p.restoration.seeded, p.restoration.upgrading = h, seeded, begun.Upgrading
		}
	}
}

// stateNow judges a member of the source's time by what is at its address today. The file's masters are the only ones.
func (p *planner) stateNow(m record.Member) record.State {
	h := p.snap.Host(m.ID)
	listed := h != nil && h.Listed
	switch {
	case !listed && p.relisted(m):
		return record.Active
	case h == nil || h.Facts == nil, p.snap.Ours(h, p.identity) && h.Facts.Record.Name == m.Name && h.Facts.Record.Role == m.Role:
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
func (p *planner) readdressed(h *snapshot.Host) *snapshot.Host {
	if !h.Listed || !p.snap.Ours(h, p.identity) || h.Facts.Record.Role != record.Master || h.Facts.HoldsAll(h.Facts.Record.NodeIP) {
		return h
	}
	moved, facts, own := *h, *h.Facts, *h.Facts.Record
	moved.Facts, facts.Record, own.NodeIP = &facts, &own, nil
	return &moved
}

// editFacts gives the host facts of its own, to describe it as the steps so far will leave it.
func (h *host) editFacts() *snapshot.Facts {
	facts := *h.facts
	facts.Stamps, facts.Paths = maps.Clone(facts.Stamps), maps.Clone(facts.Paths)
	h.facts = &facts
	return h.facts
}
