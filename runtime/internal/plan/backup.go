package plan

import (
	"cmp"
	"slices"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// The verbs that keep and bring back a cluster's data.
const (
	Backup  Verb = "backup"
	Restore Verb = "restore"
)

// Their actions.
const (
	// BackUp needs no field. It writes into the state folder unless it has a Path.
	BackUp       Action = "back-up"
	Schedule     Action = "schedule-snapshots"
	Unschedule   Action = "unschedule-snapshots"
	SendSnapshot Action = "send-snapshot"
	RestoreEtcd  Action = "restore-etcd"
	SetAside     Action = "set-aside"
	Reattach     Action = "reattach"
	AwaitKubelet Action = "await-kubelet"
	DropDeparted Action = "drop-departed"
)

// recoveryText is String for those actions.
func (s Step) recoveryText() string {
	switch s.Action {
	case BackUp:
		if s.Path != "" {
			return "write a backup to " + s.Path
		}
		return "write a backup into the state folder"
	case Schedule:
		return "schedule etcd snapshots"
	case Unschedule:
		return "end the scheduled etcd snapshots"
	case SendSnapshot:
		return "send the snapshot"
	case RestoreEtcd:
		if s.Path != "" {
			return "make a new etcd from the snapshot"
		}
		return "make a new etcd from its own data"
	case SetAside:
		return "set its etcd data aside"
	case Reattach:
		return "attach it to the restored cluster"
	case AwaitKubelet:
		return "wait for kubelet to report"
	case DropDeparted:
		return "delete the Nodes of former members"
	}
	return string(s.Action)
}

// admitRecovery is admit for backup and restore.
func (p *planner) admitRecovery() {
	if p.admit(); p.external() {
		p.refuse("etcd is external, so its data is not the installer's to save or replace\n" +
			"  use that etcd's own tools, and keep a copy of a master's /etc/kubernetes/pki, which has the key to the Secrets")
	}
}

// backUp needs etcd, but not the API.
func (p *planner) backUp() {
	switch {
	case p.snap.Record == nil:
		p.refuse("%v", NoCluster(p.file, p.snap))
		return
	case len(p.snap.Record.Founders) > 0:
		p.refuse("cluster %s has nothing to back up yet\n  finish its first install with: installer apply", p.identity.Name)
		return
	case DataLoss(p.snap) != "":
		p.refuse("cluster %s cannot be backed up now: %s", p.identity.Name, DataLoss(p.snap))
		return
	}
	p.refuseKeyFaults()
	for _, h := range p.snap.Hosts {
		if len(h.BadKeys) > 0 {
			p.warn("%s has a bad copy of %s, which the backup does not use; repair it with: installer apply", p.snap.Label(h), list(h.BadKeys))
		}
	}
	for _, seen := range p.snap.Hosts {
		if h := p.known(seen); h.Master && h.ours() && !p.snap.Superseded(seen) {
			if member, _ := p.snap.Etcd.At(h.IP()); member.Readable() {
				p.Via = append(p.Via, h.Node)
			}
		}
	}
	if len(p.Via) == 0 {
		why := cmp.Or(p.snap.Outage, "no master that answers has a healthy etcd")
		p.refuse("cluster %s cannot be backed up now: %s%s\n%s", p.identity.Name, why, silentMasters(p.snap), p.outageRemedy())
	}
	p.Record = *p.snap.Record
	p.stage("Back up", Lane{clusterLane, []Step{{Action: BackUp, Path: p.intent.BackupPath}}})
}

// outageRemedy says how to get over a cluster whose etcd or API does not answer.
func (p *planner) outageRemedy() string {
	const wait = "  bring its masters back, then run the same command again; see: installer status"
	switch {
	case p.snap.Record.Restoring != nil:
		return "  a restore was interrupted; finish it by running the same installer restore again"
	case p.snap.Etcd != nil:
		return "  see why with installer status; a setting or a hook's file that you correct is applied while the API is down"
	}
	return wait + "\n  if most are lost for good: installer restore --from-survivor ADDRESS, or installer restore --from FILE"
}

// schedule starts, changes or ends the masters' own snapshots. It comes after their etcd works.
func (p *planner) schedule() {
	group := p.files.Schedule()
	var lanes []Lane
	for _, h := range filter(p.wanted, isMaster) {
		altered := func(f render.File) bool { return h.facts.Sums[f.Path] != checksum.Of(f.Data) }
		others := filter(h.Record.Files, func(path string) bool { return !slices.Contains(render.SchedulePaths(), path) })
		switch {
		case len(group.Files) == 0 && len(others) < len(h.Record.Files):
			h.Record.Files = others
			end := h.step(Unschedule)
			end.Disrupts = "the file no longer has spec.etcd.backup.schedule"
			lanes = append(lanes, Lane{h.Label(), []Step{end}})
		case len(group.Files) == 0:
		case h.facts.Stamps[string(group.Name)] != group.Sum() || h.facts.Stopped(render.BackupTimer) || slices.ContainsFunc(group.Files, altered):
			p.own(h, render.SchedulePaths())
			start := h.step(Schedule)
			start.Disrupts = p.describeFewerSnapshots()
			lanes = append(lanes, Lane{h.Label(), []Step{start}})
		}
	}
	p.stage("Scheduled snapshots", lanes...)
}

// followRestore deals with what a restore left to a later run: masters that were away, and its own last step.
func (p *planner) followRestore() {
	// The new record would make a superseded master pass for a member.
	p.Keepers = filter(p.Keepers, func(n Node) bool { return !p.snap.Superseded(p.snap.Host(n.ID)) })
	if p.Record.Restoring != nil {
		p.warn("a restore was interrupted; this run goes on from where it stopped, and the restore cannot be resumed afterwards")
		p.stage("Close the restore", Lane{clusterLane, []Step{{Action: SaveRecord}}})
	}
	var lanes []Lane
	for _, h := range p.hosts {
		switch {
		case !h.ours() || !p.snap.Superseded(h.seen) || !p.stays(h) || h.facts.Stamped(snapshot.Wiping):
		case slices.Contains(p.wanted, h) && h.member.ID != "" && h.member.State != record.Active:
			// It was removed meanwhile, so it is wiped like any such host.
		case slices.Contains(p.wanted, h):
			lanes = append(lanes, Lane{h.Label(), []Step{p.setAside(h, SetAside)}})
		default:
			p.warn("%s", SupersededText(p.snap, h.seen))
		}
	}
	p.stage("Stop the masters from before the restore", lanes...)
}

// SupersededText tells of a master that a restore left behind.
func SupersededText(snap *snapshot.Snapshot, h *snapshot.Host) string {
	remedy := "set that data aside and rejoin it with: installer apply"
	if snap.Record != nil && snap.Record.Restoring != nil {
		remedy = "finish the restore by running the same installer restore again"
	} else if !h.Listed {
		remedy = "wipe it with: installer delete --masters " + h.ID()
	}
	return snap.Label(h) + " holds etcd data from before the restore of " + snapshot.EpochTime(snap.Epoch(h.Facts.Record.Cluster.ID)) +
		", and may serve a second cluster; " + remedy
}
