package status

import (
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

var noon = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)

func taken(owner string, ago time.Duration) string {
	return "/b/" + owner + noon.Add(-ago).Format("-20060102T150405Z.backup")
}

func master(name string, b snapshot.Backups, timerRuns bool) *snapshot.Host {
	f := &snapshot.Facts{Backups: b, Record: &record.Host{Name: name, Cluster: record.Identity{Name: "prod", ID: "abcdefghijk"}}}
	f.Backups.Now = noon
	if timerRuns {
		f.Active = []string{render.BackupTimer}
	}
	return &snapshot.Host{Member: name, Facts: f}
}

func judge(schedule clusterfile.Schedule, masters ...*snapshot.Host) *Report {
	r, snap := &Report{Snapshots: Snapshots{Schedule: string(schedule)}}, &snapshot.Snapshot{Live: new(clusterfile.Cluster)}
	snap.Live.Spec.Etcd.Backup.Schedule = schedule
	for _, h := range masters {
		r.addSnapshots(snap, h)
	}
	return r
}

func TestStatusSaysWhySnapshotsAreMissing(t *testing.T) {
	aged := func(age time.Duration) []string { return []string{taken("prod-abcdefgh-m1", age)} }
	for name, c := range map[string]struct {
		schedule         clusterfile.Schedule
		backups          snapshot.Backups
		stopped          bool
		problem, warning string
	}{
		"one missed turn":      {schedule: "6h", backups: snapshot.Backups{Newest: aged(12 * time.Hour)}},
		"a time of day":        {schedule: "02:30", backups: snapshot.Backups{Newest: aged(47 * time.Hour)}},
		"just installed":       {schedule: "6h", backups: snapshot.Backups{Since: noon.Add(-time.Minute)}},
		"back after a week":    {schedule: "6h", backups: snapshot.Backups{Since: noon.Add(-time.Minute), Newest: aged(168 * time.Hour)}},
		"a stopped timer":      {schedule: "6h", backups: snapshot.Backups{Newest: aged(13 * time.Hour)}, stopped: true, problem: "the newest is 13h old: installer-backup.timer is stopped"},
		"never any":            {schedule: "6h", backups: snapshot.Backups{Failure: snapshot.NoRoom, Trying: true}, problem: "it has none: its last scheduled snapshot was skipped"},
		"a run that lasts":     {schedule: "1h", backups: snapshot.Backups{Newest: aged(3 * time.Hour), Trying: true}, problem: "waits for a run"},
		"no room, for now":     {schedule: "6h", backups: snapshot.Backups{Newest: aged(time.Hour), Failure: snapshot.NoRoom, Trying: true}, warning: "too little room"},
		"no quorum, for good":  {schedule: "6h", backups: snapshot.Backups{Newest: aged(time.Hour), Failure: snapshot.NoQuorum}, problem: "no quorum"},
		"any other failure":    {schedule: "6h", backups: snapshot.Backups{Newest: aged(time.Hour), Failure: "1"}, problem: "snapshot failed; see journalctl"},
		"a folder that hangs":  {schedule: "6h", backups: snapshot.Backups{Unlisted: true}, warning: "does not answer"},
		"only others' are new": {schedule: "6h", backups: snapshot.Backups{Newest: []string{taken("prod-abcdefgh-m1-b", 0), taken("prod-zzzzzzzz-m1", 0)}}, problem: "it has none"},
	} {
		r := judge(c.schedule, master("m1", c.backups, !c.stopped))
		for kind, pair := range map[string][2]string{"problem": {strings.Join(r.Problems, "\n"), c.problem}, "warning": {strings.Join(r.Warnings, "\n"), c.warning}} {
			if got, want := pair[0], pair[1]; !strings.Contains(got, want) || (got == "") != (want == "") {
				t.Errorf("%s: got the %s %q, want %q", name, kind, got, want)
			}
		}
	}
}

func TestTheNewestSnapshotIsThatOfAnyMaster(t *testing.T) {
	shared := snapshot.Backups{Newest: []string{taken("prod-abcdefgh-m1", time.Hour), taken("prod-abcdefgh-m2", time.Minute), taken("prod-abcdefgh-m3", 2*time.Hour)}}
	got := judge("6h", master("m1", shared, true), master("m2", shared, true), master("m3", shared, true)).Snapshots
	if want := (Snapshots{"6h", "m2", shared.Newest[1], noon.Add(-time.Minute), 60}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
