package render

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/installer/installer/templates"
)

// BackupTimer is the unit that starts a master's scheduled snapshots.
const BackupTimer = "installer-backup.timer"

// Backups is the group of Schedule.
const Backups GroupName = "backups"

// SchedulePaths lists the files of Schedule.
func SchedulePaths() []string {
	return []string{own + "/backup.sh", units + "installer-backup.service", units + BackupTimer}
}

// Schedule gives the files with which a master takes snapshots by itself, or none if it is to take none.
func (c *Cluster) Schedule() Group {
	if c.Spec.Etcd.Backup.Schedule == "" {
		return Group{Name: Backups}
	}
	v, paths := view{Cluster: c}, SchedulePaths()
	return Group{Backups, []File{
		{paths[0], 0o644, []byte(templates.Text("host/backup.sh"))},
		{paths[1], 0o644, expand("host/installer-backup.service", v)},
		{paths[2], 0o644, expand("host/"+BackupTimer, v)},
	}}
}

// BackupDir holds a master's scheduled snapshots.
func (c *Cluster) BackupDir() string {
	return cmp.Or(c.Spec.Etcd.Backup.Dir, path.Join(c.Spec.DataDirs.Installer, "backups"))
}

// SetAsideDir holds what the restore of this epoch replaced on a master.
func (c *Cluster) SetAsideDir(epoch int) string {
	return path.Join(c.Spec.DataDirs.Installer, "set-aside", time.Unix(int64(epoch), 0).UTC().Format("20060102T150405Z"))
}

// BackupKeys lists the keys that a backup holds, by their names in it.
func (v view) BackupKeys() string {
	return strings.ReplaceAll(strings.Join(SharedSecrets(), " "), Kubernetes, "")
}

// BackupTimes says when the timer fires. An interval starts anew at each boot, so its first snapshot comes early.
func (v view) BackupTimes() []string {
	schedule := v.Spec.Etcd.Backup.Schedule
	every := schedule.Interval()
	if every == 0 {
		return []string{fmt.Sprintf("OnCalendar=*-*-* %s:00 UTC", schedule), "Persistent=true"}
	}
	return []string{
		fmt.Sprintf("OnActiveSec=%.0f", min(every, time.Minute).Seconds()),
		fmt.Sprintf("OnUnitActiveSec=%.0f", every.Seconds()),
	}
}
