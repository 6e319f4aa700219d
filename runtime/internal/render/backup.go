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
	return []string{own + "/backup.sh", units + "installer-backup.service", units + BackupTimer, units + "installer-backup-scheduled.service"}
}

// Schedule gives the files with which a master takes snapshots by itself, or none if it is to take none.
func (c *Cluster) Schedule(n Node) Group {
	if !c.Spec.Etcd.Backup.Enabled() {
		return Group{Name: Backups}
	}
	v, paths := view{Cluster: c, Node: n}, SchedulePaths()
	return Group{Name: Backups, Files: []File{
		{paths[0], 0o644, []byte(templates.Text("host/backup.sh"))},
		{paths[1], 0o644, expand("host/installer-backup.service", v)},
		{paths[2], 0o644, expand("host/"+BackupTimer, v)},
		{paths[3], 0o644, expand("host/installer-backup-scheduled.service", v)},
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

// backupTurn, from 0 to 10, keeps masters apart. It comes from the address, so that no join or delete changes another master's.
// Eleven is prime, so addresses at a regular distance get different turns, unless that is a multiple of it.
func (v view) backupTurn() (turn time.Duration) {
	for _, b := range v.Node.IP().AsSlice() {
		turn = (turn<<8 + time.Duration(b)) % 11
	}
	return turn
}

// BackupPacing gives, in seconds, the master's wait for its turn, the age below which a snapshot makes the next needless,
// and the longest pause before another try.
func (v view) BackupPacing() string {
	interval := v.Spec.Etcd.Backup.Schedule.Interval()
	every := cmp.Or(interval, 24*time.Hour)
	turn := v.backupTurn() * min(every/60, 3*time.Second)
	return fmt.Sprintf("%d %d %d", turn/time.Second, min(interval/12, 30*time.Minute)/time.Second, min(every/4, 30*time.Minute)/time.Second)
}

// BackupTimes says when the timer fires. An interval starts anew at each boot, so its first snapshot comes early.
// Each master's is a little shorter by its turn, so that masters that start together move apart.
func (v view) BackupTimes() []string {
	schedule := v.Spec.Etcd.Backup.Schedule
	every := schedule.Interval()
	if every == 0 {
		return []string{fmt.Sprintf("OnCalendar=*-*-* %s:00 UTC", schedule), "Persistent=true"}
	}
	return []string{
		fmt.Sprintf("OnActiveSec=%.0f", min(every, 25*time.Second).Seconds()),
		fmt.Sprintf("OnUnitActiveSec=%.0f", (every - v.backupTurn()*every/360).Seconds()),
	}
}
