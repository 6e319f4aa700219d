package e2e

import (
	"strings"
	"testing"
	"time"
)

// snapshotStatus is what status says of scheduled snapshots.
type snapshotStatus struct {
	Snapshots struct {
		Schedule, Host, Path string
		AgeSeconds           int
	}
	Problems []string
}

func (l lab) snapshotStatus(code int) snapshotStatus {
	l.t.Helper()
	return decode[snapshotStatus](l, l.installer(code, "status", "-o", "json").stdout)
}

// TestDefaultSnapshots has a Clusterfile that says nothing of snapshots, and then a disk that fills up.
func TestDefaultSnapshots(t *testing.T) {
	l := up(t, layout{masters: 1})
	l.t.Cleanup(func() {
		if t.Failed() {
			t.Log(l.trySh("m1", "journalctl --no-pager -n 60 -u 'installer-backup*'; systemctl list-timers --all; ls -la "+snapshots+"; df -k "+snapshots).output())
		}
	})
	taken := func(l lab) []string { return lines(l.sh("m1", `ls "$1"/*.backup 2>/dev/null || true`, snapshots)) }
	// Names have the second, and no finer time.
	take := func(l lab) result { return l.trySh("m1", "sleep 1; systemctl start installer-backup") }
	l.apply()

	l.step("the first snapshot waits for a run to end, and then comes unasked", func(l lab) {
		// This is the lock that a run holds.
		l.sh("m1", `mkdir -p /run/installer; systemd-run --quiet --unit=a-run flock /run/installer/lock sleep infinity`)
		l.eventually("the timer has fired", time.Minute, func(l lab) { l.sh("m1", "systemctl is-active installer-backup-scheduled") })
		// The master's turn comes within 30 s.
		time.Sleep(35 * time.Second)
		l.same("the snapshots during the run", taken(l), nil)
		l.mentions("the status", l.installer(done, "status").stdout, "Newest snapshot: none yet")
		l.sh("m1", "systemctl stop a-run; rm -r /run/installer")
		l.eventually("m1 has taken one", 90*time.Second, func(l lab) {
			l.sh("m1", `ls "$1"/*.backup; ! systemctl is-active --quiet installer-backup-scheduled`, snapshots)
		})
		s := l.snapshotStatus(done).Snapshots
		l.same("what status names", []string{s.Schedule, s.Host, s.Path}, append(taken(l), "6h", "m1"))
		if s.AgeSeconds > 120 {
			l.failf("it is %d s old", s.AgeSeconds)
		}
		l.mentions("the status", l.installer(done, "status").stdout, "s ago, on m1")
		l.mentions("the timer", l.sh("m1", "systemctl show -p SubState "+timer), "=waiting")
		l.settled()
	})

	l.step("old snapshots make room on a disk that is nearly full, but never the last", func(l lab) {
		l.sh("m1", `mv "$1" /root/snapshots; mkdir "$1"; mount -t tmpfs -o size=200m small "$1"; cp -p /root/snapshots/* "$1"`, snapshots)
		// One more needs three times the database's file, and 5% of the disk. lack leaves so many half snapshots less than that.
		lack := func(halves string) {
			l.sh("m1", `rm -f "$1/filler"; snapshot=$(stat -c %s "$1"/*.backup | head -n 1)
				needed=$((3 * $(stat -c %s /var/lib/etcd/member/snap/db) + 10 * 1024 * 1024))
				head -c $(($(stat -f -c '%a * %S' "$1") - needed + $2 * snapshot / 2)) /dev/zero >"$1/filler"`, snapshots, halves)
		}
		for range 3 {
			l.exits(take(l), 0)
		}
		old := taken(l)
		lack("3")
		l.exits(take(l), 0)
		if now := taken(l); len(without(now, old...)) != 1 || len(without(old[:1], now...)) != 1 || len(without(old[3:], now...)) != 0 {
			l.failf("want the oldest gone, the newest kept and one more; had %v, and has %v", old, now)
		}

		l.sh("m1", `ls "$1"/*.backup | head -n -1 | xargs rm`, snapshots)
		last := taken(l)
		lack("1")
		l.exits(take(l), 1)
		l.same("the snapshots", taken(l), last)
		l.mentions("the problems", strings.Join(l.snapshotStatus(failed).Problems, "\n"), "was skipped", "too little room")
		l.mentions("the journal", l.sh("m1", "journalctl --no-pager -u installer-backup"), "must stay free")

		l.sh("m1", `rm "$1/filler"`, snapshots)
		l.exits(take(l), 0)
		l.status(done)
		l.sh("m1", `umount "$1"; cp -p /root/snapshots/* "$1"`, snapshots)
	})

	l.check("never ends them, after a question", func(l lab) {
		l.edit("spec:\n", "spec:\n  etcd: {backup: {schedule: never}}\n")
		l.mentions("the plan", l.installer(refused, "apply").stderr, "! end the scheduled")
		l.installer(done, "apply", "--yes")
		l.equal("left on m1", l.sh("m1", "find /etc -name '*installer-backup*'; systemctl list-units --all --no-legend 'installer-backup*'"), "")
		l.equal("the schedule in status", l.snapshotStatus(done).Snapshots.Schedule, "never")
		l.settled()
	})
}
