package status

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// grace is how long after its second missed turn a snapshot counts as overdue. It matters only to short intervals.
const grace = 15 * time.Minute

// Snapshots tells of the newest scheduled etcd snapshot on any master. runtime.Snapshots describes the fields.
type Snapshots struct {
	Schedule, Host, Path string
	Taken                time.Time
	AgeSeconds           int64
}

// noSnapshots is the report until one is found. A cluster without a schedule, not even never, has no etcd to tell of.
func noSnapshots(schedule clusterfile.Schedule) Snapshots {
	if schedule == "" {
		return Snapshots{}
	}
	return Snapshots{Schedule: string(schedule), AgeSeconds: -1}
}

// addSnapshots judges the scheduled snapshots of a host of this cluster, and gives the time of its newest.
func (r *Report) addSnapshots(snap *snapshot.Snapshot, h *snapshot.Host) time.Time {
	b, label := h.Facts.Backups, snap.Label(h)
	if b.Now.IsZero() || snap.Live == nil || r.Snapshots.Schedule == "" {
		return time.Time{}
	}
	file, taken := newestOwn(b.Newest, h.Facts.Record)
	age := max(b.Now.Sub(taken), 0)
	if seconds := int64(age.Seconds()); file != "" && (r.Snapshots.Path == "" || seconds < r.Snapshots.AgeSeconds) {
		r.Snapshots = Snapshots{r.Snapshots.Schedule, snap.Name(h), file, taken, seconds}
	}
	if b.Unlisted {
		r.Warnings = append(r.Warnings, label+": the folder of its scheduled snapshots does not answer")
	}
	const journal = "; see journalctl -u installer-backup there"
	switch overdue := !b.Unlisted && isOverdue(snap.Live.Spec.Etcd.Backup, min(age, b.Now.Sub(b.Since))); {
	case overdue && file == "":
		r.problem("%s: its scheduled snapshots are overdue, and it has none: %s%s", label, whyOverdue(h.Facts), journal)
	case overdue:
		r.problem("%s: its scheduled snapshots are overdue, and the newest is %s old: %s%s", label, duration.HumanDuration(age), whyOverdue(h.Facts), journal)
	case b.Failure != "" && b.Trying:
		r.Warnings = append(r.Warnings, fmt.Sprintf("%s: %s; it will try again%s", label, describeFailure(b.Failure), journal))
	case b.Failure != "":
		r.problem("%s: %s%s", label, describeFailure(b.Failure), journal)
	}
	return taken
}

// newestOwn finds the host's own among the paths, by the name that backup.sh gives it.
func newestOwn(paths []string, own *record.Host) (string, time.Time) {
	prefix := fmt.Sprintf("%s-%.8s-%s-", own.Cluster.Name, own.Cluster.ID, own.Name)
	for _, file := range paths {
		rest, isOwn := strings.CutPrefix(path.Base(file), prefix)
		if taken, err := time.Parse("20060102T150405Z.backup", rest); isOwn && err == nil {
			return file, taken
		}
	}
	return "", time.Time{}
}

func isOverdue(settings clusterfile.EtcdBackup, waited time.Duration) bool {
	return settings.Enabled() && waited > 2*cmp.Or(settings.Schedule.Interval(), 24*time.Hour)+grace
}

func whyOverdue(f *snapshot.Facts) string {
	switch {
	case f.Stopped(render.BackupTimer):
		return render.BackupTimer + " is stopped, and installer apply starts it"
	case f.Backups.Failure != "":
		return describeFailure(f.Backups.Failure)
	case f.Backups.Trying:
		return "one is being taken, or waits for a run of the installer to end"
	}
	return "no try has failed, so the files may have been moved away"
}

func describeFailure(failure snapshot.BackupFailure) string {
	switch failure {
	case snapshot.NoRoom:
		return "its last scheduled snapshot was skipped, since the disk has too little room; free some, or set spec.etcd.backup.dir"
	case snapshot.NoQuorum:
		return "its last scheduled snapshot failed, since etcd had no quorum or no data"
	case snapshot.DoubtfulKeys:
		return "its last scheduled snapshot failed, since its keys or records were damaged or had changed"
	}
	return "its last scheduled snapshot failed"
}
