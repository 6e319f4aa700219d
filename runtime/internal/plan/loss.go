package plan

import (
	"fmt"
	"slices"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// DataLoss says how a finished cluster has lost more of etcd's data than a repair can replace, and what to do. It is "" if
// nothing shows that.
func DataLoss(snap *snapshot.Snapshot) string {
	if snap.Record == nil || len(snap.Record.Founders) > 0 || snap.Record.Restoring != nil {
		return ""
	}
	const fromBackup = "installer restore --from FILE"
	switch external := snap.Live.Spec.Etcd.External.Enabled(); {
	case snap.Emptied() && external:
		return "the external etcd has lost the cluster's data, and the API serves an empty cluster\n  restore that etcd with its own tools"
	case snap.Emptied():
		return "etcd has lost the cluster's data, and the API serves an empty cluster\n" +
			"  bring the data back with " + fromBackup + ", or from a master that has been off since: installer restore --from-survivor ADDRESS"
	case external || snap.Etcd != nil:
		return ""
	}
	var lost, survivors, silent []string
	for _, m := range snap.Record.Active() {
		switch h := snap.Host(m.ID); {
		case m.Role != record.Master:
		case h == nil || h.Facts == nil:
			silent = append(silent, m.ID)
		case h.Facts.EtcdData:
			survivors = append(survivors, m.ID)
		default:
			lost = append(lost, snapshot.Label(m.Name, m.ID))
		}
	}
	remedy := "bring the data back with: " + fromBackup
	switch {
	case len(lost) < len(survivors)+len(silent) || len(lost) == 0:
		return ""
	case len(survivors) > 0:
		remedy = fmt.Sprintf("go on from the data that is left: installer restore --from-survivor %s\n  or from a backup: %s", survivors[0], fromBackup)
	case len(silent) > 0:
		remedy = fmt.Sprintf("bring %s back, and run: installer restore --from-survivor %[1]s\n  or go on from a backup: %s", silent[0], fromBackup)
	}
	return fmt.Sprintf("etcd's data is lost on %s, so it cannot have quorum\n  %s", list(lost), remedy)
}

// refuseLosses keeps every change away from a cluster whose data or keys are gone.
func (p *planner) refuseLosses() {
	p.check = "etcd-data"
	if loss := DataLoss(p.snap); loss != "" {
		p.refuse("cluster %s cannot be changed now: %s", p.identity.Name, loss)
	} else if p.intent.Verb != Delete {
		p.refuseKeyFaults()
	}
}

// refuseKeyFaults comes before whatever would copy the masters' keys.
func (p *planner) refuseKeyFaults() {
	for _, fault := range p.snap.KeyFaults {
		p.refuse("%s", fault)
	}
}

// keepKeys refuses to wipe a master whose copy of a shared key may be the last good one. apply repairs the others first.
func (p *planner) keepKeys(h *host) {
	if !h.ours() || h.member.State != record.Active || h.facts.Stamped(snapshot.Wiping) || len(p.refusal) > 0 {
		return
	}
	p.refuseKeyFaults()
	lone := filter(render.SharedSecrets(), func(path string) bool {
		return !slices.ContainsFunc(p.hosts, func(other *host) bool {
			return other.Master && p.stays(other) && (slices.Contains(p.wanted, other) || isSettledMaster(other) && !slices.Contains(other.badKeys(), path))
		})
	})
	// With no master left at all, the removal is refused for that.
	if len(lone) > 0 && len(lone) < len(render.SharedSecrets()) {
		p.refuse("%s: no master that would remain has a good copy of %s\n  give them one with: installer apply", h.Label(), list(lone))
	}
}
