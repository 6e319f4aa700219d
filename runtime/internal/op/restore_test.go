package op_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// backup runs the operation, and reads the file that it writes.
func (w *world) backup(t reporter, listed string) source {
	t.Helper()
	written := must(w.try(t, must(w.plan(backUp(listed))), noFault, 1)).written
	return source{backup: must(backup.Read(context.Background(), io.NewSectionReader(bytes.NewReader(written), 0, int64(len(written))), nil))}
}

func survivor(name string) source { return source{survivor: name} }

func TestARestoreThatFailsAtAnyPointResumes(t *testing.T) {
	for _, c := range []struct {
		name, before    string
		mishap          func(reporter, *world)
		survivor, after string
	}{
		{"live masters", "m1 m2 w1", nil, "", "m1 m2 w1"},
		{"blank masters", three, reimaged("m1", "m2", "m3"), "", three},
		{"every host blank", "m1 w1", reimaged("m1", "w1"), "", "m1 w1"},
		{"a new address", "m1 w1", off("m1"), "", "m4 w1"},
		{"members came and went", "m1 w1 w2", func(t reporter, w *world) {
			w.do(t, join("m1 m2 w1 w2 w3", "m2 w3"))
			w.do(t, remove("m1 m2 w1 w2 w3", "w2"))
		}, "", "m1 m2 w1 w3"},
		{"a survivor alone", three, off("m1", "m3"), "m2", "m2 w1"},
		{"a survivor beside blank masters", "m1 m2 w1", reimaged("m1"), "m2", "m1 m2 w1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := built(t, c.before)
			from := w.backup(t, "m1")
			if c.survivor != "" {
				from = survivor(c.survivor)
			}
			if c.mishap != nil {
				c.mishap(t, w)
			}
			command := restore(c.after, from)
			p, err := w.plan(command)
			if err != nil || !p.Disrupts() {
				t.Fatalf("want a plan that asks first: %v", err)
			}
			killEverywhere(t, w, p, func(at reporter, after *world, killed plan.Step) {
				// Once one master has the last record, the restore is over.
				if plan.Is[step.SaveRecord](killed) && after.any(func(m *machine) bool { return m.clusterRecord() != nil && m.clusterRecord().Restoring == nil }) {
					return
				}
				served, seed := after.apiUp() && after.Etcd[0].ID > w.Serial, after.Etcd[0].ID
				after.do(at, command)
				if served && after.Etcd[0].ID != seed {
					at.Fatalf("a cluster that served was restored again")
				}
				after.wantCluster(at, c.after)
			})
		})
	}
}

func TestMastersThatReturnAfterARestoreAreNoticedAndRejoin(t *testing.T) {
	w := built(t, three)
	off("m2", "m3")(t, w)
	w.do(t, restore(three, survivor("m1")))
	w.host("m2").Off, w.host("m3").Off = false, false
	// They have seen more changes than the survivor had.
	later := w.host("m2").clusterRecord()
	later.Generation += 100
	w.host("m2").put(string(record.Encode(*later)), record.ClusterPath)

	joining := join(three+" w2", "w2")
	if p := must(w.plan(joining)); !strings.Contains(show(p), "m2 (192.0.2.12) holds etcd data from before the restore") {
		t.Errorf("join does not warn:\n%s", show(p))
	}
	w.do(t, joining)
	w.host("m1").Off = true
	if s := must(w.observe(apply(three))).Snapshot; !s.Superseded(s.Host(id("m2"))) {
		t.Error("with the restored master away, an old one passes for the cluster")
	}
	w.host("m1").Off = false
	p := must(w.plan(apply(three)))
	if text := show(p); strings.Count(text, "moves its etcd data") != 2 || strings.Contains(text, "wipe") {
		t.Errorf("want their data set aside:\n%s", text)
	}
	w.do(t, apply(three))
	w.wantCluster(t, three+" w2")
}

func TestApplyTakesOverARestoreThatServes(t *testing.T) {
	w := built(t, "m1 m2 w1")
	command := restore("m1 m2 w1", w.backup(t, "m1"))
	w.failAt(t, command, "add-learner", "m2", 0)
	for name, c := range map[string]func() (planned, error){
		"join":             func() (planned, error) { return w.plan(join("m1 m2 w1 w2", "w2")) },
		"delete":           func() (planned, error) { return w.plan(remove("m1 m2 w1", "w1")) },
		"apply for a host": func() (planned, error) { return w.plan(apply("m1 m2 w1").only("w1")) },
	} {
		if _, err := c(); err == nil || !strings.Contains(err.Error(), "was interrupted") {
			t.Errorf("%s would close the restore without finishing it: %v", name, err)
		}
	}
	w.do(t, apply("m1 m2 w1"))
	w.wantCluster(t, "m1 m2 w1")
	if p := must(w.plan(command)); !strings.Contains(show(p), "takes the cluster back") {
		t.Errorf("the same restore, later, would restore nothing:\n%s", show(p))
	}
}

func TestARestoreThatLosesItsQuorumIsNamedAndStartsOver(t *testing.T) {
	for remedy, from := range map[string]func(*world) source{
		"installer restore --from FILE":                func(w *world) source { return w.backup(t, "m1") },
		"installer restore --from-survivor 192.0.2.11": func(w *world) source { reimaged("m2", "m3")(t, w); return survivor("m1") },
	} {
		w := built(t, three)
		command := restore(three, from(w))
		w.failAt(t, command, "verify", "", 0)
		reimaged("m2", "m3")(t, w)
		if _, err := w.plan(apply(three)); err == nil || !strings.Contains(err.Error(), remedy) {
			t.Errorf("apply gave %v, want %q", err, remedy)
		}
		w.do(t, command)
		w.wantCluster(t, three)
	}
}

func TestWhatCannotBeRestoredOrBackedUpIsRefused(t *testing.T) {
	changed := func(change func(*record.Cluster)) func(*world) command {
		return func(w *world) command {
			from := w.backup(t, "m1")
			change(&from.backup.Record)
			return restore(three, from)
		}
	}
	for want, prepare := range map[string]func(*world) command{
		"of another cluster named prod": changed(func(c *record.Cluster) { c.Cluster.ID = "other" }),
		"is of cluster test":            changed(func(c *record.Cluster) { c.Cluster.Name = "test" }),
		"put the cluster's values": changed(func(c *record.Cluster) {
			c.Clusterfile = strings.Replace(c.Clusterfile, "/var/lib/etcd", "/data/etcd", 1)
		}),
		"may still serve the old data": func(w *world) command { off("m3")(t, w); return restore(three, w.backup(t, "m1")) },
		"installer did not build":      func(w *world) command { foreign("m4")(t, w); return restore("m4 w1", w.backup(t, "m1")) },
		"has quorum":                   func(w *world) command { off("m3")(t, w); return restore(three, survivor("m1")) },
		"holds no etcd data": func(w *world) command {
			off("m2", "m3")(t, w)
			w.host("m1").loseData()
			return restore(three, survivor("m1"))
		},
		"does not hold the record":    func(w *world) command { reimaged("m1", "m2")(t, w); return restore(three, survivor("m1")) },
		"restore --from-survivor":     func(w *world) command { off("m2", "m3")(t, w); return backUp(three) },
		"restore --from FILE\n  or s": func(w *world) command { reimaged("m1", "m2", "m3")(t, w); return apply(three) },
		"a restore was interrupted": func(w *world) command {
			w.failAt(t, restore(three, w.backup(t, "m1")), "start-master", "m1", 0)
			return apply(three)
		},
	} {
		w := built(t, three)
		if _, err := w.plan(prepare(w)); !errors.As(err, new(refusal.Reasons)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestABackupOfAnOlderReleaseBringsThatReleaseBack(t *testing.T) {
	w := built(t, "m1 m2 w1")
	from := w.backup(t, "m1")
	from.backup.Record.Clusterfile = strings.Replace(from.backup.Record.Clusterfile, "v1.37.2", "v1.36.3", 1)
	if p := must(w.plan(restore("m1 m2 w1", from))); p.Settings.Spec.Kubernetes != from.backup.Kubernetes || !strings.Contains(show(p), "add-ons") {
		t.Errorf("data from the middle of an upgrade would run on %s:\n%s", p.Settings.Spec.Kubernetes, show(p))
	}
	from.backup.Created, w.Elapsed = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Sub(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC))
	from.backup.Kubernetes = must(clusterfile.ParseVersion("v1.36.3"))
	got, path := show(must(w.plan(restore("m1 m2 w1", from)))), "testdata/restore-older.golden"
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want := string(must(os.ReadFile(path))); got != want {
		t.Errorf("got:\n%s\nwant:\n%s\nif that is meant, run the test with -update", got, want)
	}
}

func TestTheScheduleFollowsTheFileAndReachesNewMasters(t *testing.T) {
	scheduled := func(listed, schedule string) command {
		return edited(apply(listed), listed, "spec:\n", "spec:\n  etcd: {backup: {schedule: "+schedule+"}}\n")
	}
	w := built(t, "m1 w1")
	if !w.host("m1").runs(render.BackupTimer) {
		t.Error("want a timer by default")
	}
	w.do(t, scheduled("m1 w1", "6h"))
	w.do(t, join("m1 m2 w1", "m2"))
	w.wantSettled(t, scheduled("m1 m2 w1", "6h"))
	if !w.host("m2").runs(render.BackupTimer) || w.host("w1").has(render.SchedulePaths()[0]) {
		t.Error("want a timer on the new master, and none on the worker")
	}
	if p := must(w.plan(scheduled("m1 m2 w1", "1h"))); strings.Count(show(p), "schedule etcd snapshots") != 2 || p.Disrupts() {
		t.Errorf("want both timers changed, unasked:\n%s", show(p))
	}
	w.do(t, remove("m1 m2 w1", "m2"))
	w.failAt(t, scheduled("m1 w1", "never"), "unschedule-snapshots", "m1", 1)
	w.do(t, scheduled("m1 w1", "never"))
	w.wantSettled(t, scheduled("m1 w1", "never"))
	if m := w.host("m1"); m.runs(render.BackupTimer) || m.has(render.SchedulePaths()[0]) {
		t.Error("the timer is still there")
	}
	if w.do(t, join("m1 m2 w1", "m2")); w.host("m2").runs(render.BackupTimer) {
		t.Error("a join has spread the file's default")
	}
}
