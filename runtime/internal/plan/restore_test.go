package plan_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// recovery gives the effects of the steps of plan/backup.go, in the order in which the scripts have them.
func (r *run) recovery(s plan.Step, m *machine) ([]func(), error) {
	switch s.Action {
	case plan.BackUp, plan.SendSnapshot:
		return nil, nil
	case plan.Schedule:
		group := r.files.Schedule()
		return []func(){
			func() { delete(m.Stamps, string(group.Name)); m.Record.Files = s.Node.Record.Files },
			func() { m.write(group.Files...) },
			func() { m.Active = append(m.Active, render.BackupTimer); m.Stamps[string(group.Name)] = group.Sum() },
		}, nil
	case plan.Unschedule:
		return []func(){
			func() { m.stop(render.BackupTimer); m.remove(render.SchedulePaths()...) },
			func() { m.Record.Files = s.Node.Record.Files },
		}, nil
	case plan.RestoreEtcd, plan.SetAside:
		return r.replaceData(s, m), nil
	case plan.DropDeparted:
		return one(func() {
			for _, name := range r.record.Restoring.Departed {
				r.never(s, slices.ContainsFunc(r.record.Active(), func(m record.Member) bool { return m.Name == name }), name+" is a member")
				delete(r.Nodes, name)
			}
		}), unless(r.apiUp(), "the API is down")
	case plan.Reattach:
		return one(func() {
			if _, known := r.Nodes[s.Node.Name]; !known {
				m.remove(render.PodNetworkPath)
				m.start("kubelet")
			}
			m.Stamps[snapshot.Reattached] = strconv.Itoa(r.record.Epoch)
		}), unless(r.apiUp(), "the API is down")
	}
	routed := slices.ContainsFunc(r.Etcd, func(e quorum.Member) bool { return e.Healthy && slices.Contains(m.VIPMasters, e.IP) })
	return nil, unless(m.Runs("kubelet") && (r.serves(m) || routed), "kubelet does not report")
}

func (r *run) replaceData(s plan.Step, m *machine) []func() {
	r.never(s, s.Disrupts == "", "the operator is not asked")
	member, _ := r.Etcd.At(s.Node.IP())
	r.never(s, member.Healthy && m.ClusterRecord != nil && m.ClusterRecord.Epoch == r.record.Epoch, "it is part of the restored cluster")
	stop := func() {
		delete(m.Stamps, snapshot.Started)
		m.stop("kubelet")
		m.stop(render.BackupTimer)
		m.remove(render.ControlPlane()...)
	}
	move := func() { m.EtcdData = false }
	receive := func() {
		m.ClusterRecord, m.Record.NodeIP, m.CA = must(record.Decode[record.Cluster](record.Encode(r.record))), s.Node.IPs, r.record.Cluster.CA
		m.put(render.SharedSecrets()...)
		r.keepers[s.Node.ID] = slices.ContainsFunc(r.record.Active(), func(a record.Member) bool { return a.ID == s.Node.ID })
		maps.DeleteFunc(r.keepers, func(_ string, keeps bool) bool { return !keeps })
	}
	if s.Action == plan.SetAside {
		return []func(){stop, move, receive}
	}
	return []func(){stop, receive, move, func() {
		r.Serial++
		r.Etcd = quorum.Members{{ID: r.Serial, Name: s.Node.Name, IP: s.Node.IP(), Started: true}}
		m.EtcdData, m.Member = true, r.Serial
		if sum := r.Source.Sum; sum != "" {
			then := thaw(sum)
			r.Nodes, r.Published = then.Nodes, then.Published
		}
		m.put(render.EtcdManifest)
		m.Pods = false
	}, func() { m.Stamps[snapshot.Seeded] = strconv.Itoa(r.record.Epoch) }}
}

// backup stands for the snapshot with the whole world.
func (w *world) backup() plan.Source {
	w.settle()
	return plan.Source{Record: thaw(w.state()).host("m1").ClusterRecord, Kubernetes: clusterfile.DefaultVersion(), Created: now(), Sum: w.state()}
}

func survivor(name string) plan.Source { return plan.Source{Survivor: id(name)} }

func (w *world) restore(listed string, from plan.Source) command {
	c := ask(plan.Restore, listed, "")
	for _, name := range strings.Fields(listed) {
		if !w.host(name).Off {
			c.Targets = append(c.Targets, id(name))
		}
	}
	c.Source = from
	return c
}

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
			w := cluster(t, c.before)
			from := w.backup()
			if c.survivor != "" {
				from = survivor(c.survivor)
			}
			if c.mishap != nil {
				c.mishap(t, w)
			}
			command := w.restore(c.after, from)
			p, err := w.plan(command)
			if err != nil || !p.Disrupts() {
				t.Fatalf("want a plan that asks first: %v", err)
			}
			start, tried := w.state(), map[string]bool{}
			for i, step := range p.Steps() {
				for effects, complete := 0, false; !complete; effects++ {
					at := prefixed{t, fmt.Sprintf("%s of %q failed after %d effects", step.Action, step.Node.Name, effects)}
					w := thaw(start)
					r, err := w.try(at, command, p, fault{i, effects}, 1)
					if err == nil || !strings.Contains(err.Error(), errInjected.Error()) {
						at.Fatalf("the run gave %v\n%s", err, show(p))
					}
					// Once one master has the last record, the restore is over.
					if complete = r.complete || step.Action == plan.SaveRecord; tried[w.state()] {
						continue
					}
					tried[w.state()] = true
					served := w.apiUp() && w.Etcd[0].ID > thaw(start).Serial
					seed := w.Etcd[0].ID
					if w.do(at, command); served && w.Etcd[0].ID != seed {
						at.Fatalf("a cluster that served was restored again")
					}
					w.wantCluster(at, c.after)
				}
			}
		})
	}
}

func TestMastersThatReturnAfterARestoreAreNoticedAndRejoin(t *testing.T) {
	w := cluster(t, three)
	off("m2", "m3")(t, w)
	w.do(t, w.restore(three, survivor("m1")))
	w.host("m2").Off, w.host("m3").Off = false, false
	// They have seen more changes than the survivor had.
	w.host("m2").ClusterRecord.Generation += 100

	joining := join(three+" w2", "w2")
	if p := must(w.plan(joining)); !strings.Contains(show(p), "m2 (192.0.2.12) holds etcd data from before the restore") {
		t.Errorf("join does not warn:\n%s", show(p))
	}
	w.do(t, joining)
	w.host("m1").Off = true
	if s := w.observe(apply(three)); !s.Superseded(s.Host(id("m2"))) {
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
	w := cluster(t, "m1 m2 w1")
	command := w.restore("m1 m2 w1", w.backup())
	w.failAt(t, command, plan.AddLearner, "m2", 0)
	w.do(t, apply("m1 m2 w1"))
	w.wantCluster(t, "m1 m2 w1")
	if p := must(w.plan(command)); !strings.Contains(show(p), "takes the cluster back") {
		t.Errorf("the same restore, later, would restore nothing:\n%s", show(p))
	}
}

func TestWhatCannotBeRestoredOrBackedUpIsRefused(t *testing.T) {
	changed := func(change func(*record.Cluster)) func(*world) command {
		return func(w *world) command {
			from := w.backup()
			change(from.Record)
			return w.restore(three, from)
		}
	}
	for want, prepare := range map[string]func(*world) command{
		"of another cluster named prod": changed(func(c *record.Cluster) { c.Cluster.ID = "other" }),
		"is of cluster test":            changed(func(c *record.Cluster) { c.Cluster.Name = "test" }),
		"put the cluster's values": changed(func(c *record.Cluster) {
			c.Clusterfile = strings.Replace(c.Clusterfile, "/var/lib/etcd", "/data/etcd", 1)
		}),
		"may still serve the old data": func(w *world) command { off("m3")(t, w); return w.restore(three, w.backup()) },
		"installer did not build":      func(w *world) command { foreign("m4")(t, w); return w.restore("m4 w1", w.backup()) },
		"has quorum":                   func(w *world) command { off("m3")(t, w); return w.restore(three, survivor("m1")) },
		"holds no etcd data": func(w *world) command {
			off("m2", "m3")(t, w)
			w.host("m1").EtcdData = false
			return w.restore(three, survivor("m1"))
		},
		"does not hold the record":    func(w *world) command { reimaged("m1", "m2")(t, w); return w.restore(three, survivor("m1")) },
		"restore --from-survivor":     func(w *world) command { off("m2", "m3")(t, w); return ask(plan.Backup, three, "") },
		"restore --from FILE\n  or s": func(w *world) command { reimaged("m1", "m2", "m3")(t, w); return apply(three) },
		"a restore was interrupted": func(w *world) command {
			w.failAt(t, w.restore(three, w.backup()), plan.StartMaster, "m1", 0)
			return apply(three)
		},
	} {
		w := cluster(t, three)
		if _, err := w.plan(prepare(w)); !errors.As(err, new(plan.Refusal)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestABackupOfAnOlderReleaseBringsThatReleaseBack(t *testing.T) {
	w := cluster(t, "m1 m2 w1")
	from := w.backup()
	from.Record.Clusterfile = strings.Replace(from.Record.Clusterfile, "v1.37.2", "v1.36.3", 1)
	if p := must(w.plan(w.restore("m1 m2 w1", from))); p.Settings.Spec.Kubernetes != from.Kubernetes || !strings.Contains(show(p), "add-ons") {
		t.Errorf("data from the middle of an upgrade would run on %s:\n%s", p.Settings.Spec.Kubernetes, show(p))
	}
	from.Kubernetes = must(clusterfile.ParseVersion("v1.36.3"))
	got, path := show(must(w.plan(w.restore("m1 m2 w1", from)))), "testdata/restore-older.golden"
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
	w := cluster(t, "m1 w1")
	w.do(t, scheduled("m1 w1", "6h"))
	w.do(t, join("m1 m2 w1", "m2"))
	w.wantSettled(t, scheduled("m1 m2 w1", "6h"))
	if !w.host("m2").Runs(render.BackupTimer) || w.host("w1").Has(render.SchedulePaths()[0]) {
		t.Error("want a timer on the new master, and none on the worker")
	}
	if p := must(w.plan(scheduled("m1 m2 w1", "1h"))); strings.Count(show(p), "schedule etcd snapshots") != 2 || p.Disrupts() {
		t.Errorf("want both timers changed, unasked:\n%s", show(p))
	}
	w.do(t, remove("m1 m2 w1", "m2"))
	w.failAt(t, apply("m1 w1"), plan.Unschedule, "m1", 1)
	w.do(t, apply("m1 w1"))
	w.wantCluster(t, "m1 w1")
	if m := w.host("m1"); m.Runs(render.BackupTimer) || m.Has(render.SchedulePaths()[0]) {
		t.Error("the timer is still there")
	}
}
