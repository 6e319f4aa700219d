package cluster

import (
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// NoCluster explains why no cluster was found.
func NoCluster(file *clusterfile.Cluster, snap *snapshot.Snapshot) refusal.Reason {
	if _, err := snap.Identify(file.Metadata.Name); err != nil {
		return refusal.Access.Of(err)
	}
	silent := SilentMasters(snap)
	if len(silent) > 0 && !slices.ContainsFunc(snap.Hosts, func(h *snapshot.Host) bool { return h.Role == record.Master && h.Facts != nil }) {
		return refusal.Access.Because("no master of cluster %s can be reached", file.Metadata.Name).Showing(silent...)
	}
	reason := refusal.Access.Because("no listed master that answers holds a cluster named %s", file.Metadata.Name)
	if len(silent) > 0 {
		return reason.Showing(silent...)
	}
	return reason.Fix("to create it, run: installer apply")
}

// SilentMasters has a line for each master that could not be probed.
func SilentMasters(snap *snapshot.Snapshot) (lines []string) {
	for _, h := range snap.Hosts {
		if h.Role == record.Master && h.Facts == nil {
			lines = append(lines, snap.Label(h)+": "+h.Failure)
		}
	}
	return lines
}

// DataLoss says how a finished cluster has lost more of etcd's data than a repair can replace, if anything shows that.
func DataLoss(snap *snapshot.Snapshot) (reason refusal.Reason, lost bool) {
	if snap.Record == nil || len(snap.Record.Founders) > 0 || snap.Record.Restoring != nil {
		return reason, false
	}
	const fromBackup = "installer restore --from FILE"
	switch {
	case snap.Live.Spec.Etcd.External.Enabled():
		return refusal.EtcdData.Because("the external etcd has lost the cluster's data, and the API serves an empty cluster").
			Fix("restore that etcd with its own tools"), snap.Emptied()
	case snap.Emptied():
		return refusal.EtcdData.Because("etcd has lost the cluster's data, and the API serves an empty cluster").
			Fix("bring the data back with %s, or from a master that has been off since: installer restore --from-survivor ADDRESS", fromBackup), true
	case snap.Etcd != nil:
		return reason, false
	}
	var empty, survivors, silent []string
	for _, m := range snap.Record.Active() {
		switch h := snap.Host(m.ID); {
		case m.Role != record.Master:
		case h == nil || h.Facts == nil:
			silent = append(silent, m.ID)
		case h.Facts.EtcdData:
			survivors = append(survivors, m.ID)
		default:
			empty = append(empty, snapshot.Label(m.Name, m.ID))
		}
	}
	reason = refusal.EtcdData.Because("etcd's data is lost on %s, so it cannot have quorum", lists.Join(empty))
	switch {
	case len(empty) < len(survivors)+len(silent) || len(empty) == 0:
		return reason, false
	case len(survivors) > 0:
		return reason.Fix("go on from the data that is left: installer restore --from-survivor %s", survivors[0]).Fix("or from a backup: %s", fromBackup), true
	case len(silent) > 0:
		return reason.Fix("bring %s back, and run: installer restore --from-survivor %[1]s", silent[0]).Fix("or go on from a backup: %s", fromBackup), true
	}
	return reason.Fix("bring the data back with: %s", fromBackup), true
}

// DescribeSuperseded tells of a master that a restore left behind.
func DescribeSuperseded(snap *snapshot.Snapshot, h *snapshot.Host) string {
	remedy := "set that data aside and rejoin it with: installer apply"
	if snap.Record != nil && snap.Record.Restoring != nil {
		remedy = "that restore was interrupted; " + snap.Record.FinishRestore()
	} else if !h.Listed {
		remedy = "wipe it with: installer delete --masters " + h.ID()
	} else if h.Spec.Maintenance {
		remedy = "take its mark for maintenance off, then " + remedy
	}
	return snap.Label(h) + " holds etcd data from before the restore of " + snapshot.EpochTime(snap.Epoch(h.Facts.Record.Cluster.ID)) +
		", and may serve a second cluster; " + remedy
}
