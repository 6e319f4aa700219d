package op_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// reporter is what testing.T and rapid.T share.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

func kind(s plan.Step) string { return s.Action.Kind().Name }

// try runs a plan and lets it fail, but never do harm.
func (w *world) try(t reporter, p planned, f fault, concurrency int) (*run, error) {
	t.Helper()
	r, err := w.run(p, f, concurrency)
	if len(r.harm) > 0 {
		t.Fatalf("%s\n%s", strings.Join(r.harm, "\n"), show(p))
	}
	return r, err
}

// do plans and runs a command that must succeed, in as many plans as the pipeline allows.
func (w *world) do(t reporter, c command) {
	t.Helper()
	for range 4 {
		p, err := w.plan(c)
		if err != nil {
			t.Fatalf("%s was refused: %v", c.name, err)
		}
		if _, err := w.try(t, p, noFault, 1); err != nil {
			t.Fatalf("%v\n%s", err, show(p))
		}
		if !p.Again {
			return
		}
	}
	t.Fatalf("%s never reaches its last plan", c.name)
}

// failAt runs a command up to the first step with this action on the named host, and so many of its effects.
func (w *world) failAt(t reporter, c command, action, name string, effects int) *run {
	t.Helper()
	p := must(w.plan(c))
	i := slices.IndexFunc(p.Steps(), func(s plan.Step) bool { return kind(s) == action && s.Node.Name == name })
	r, err := w.try(t, p, fault{i, effects}, 1)
	if err == nil {
		t.Fatalf("%s of %s did not fail:\n%s", action, name, show(p))
	}
	return r
}

// killEverywhere runs the plan on a copy of the world for each point at which it can be killed, and gives check each result.
func killEverywhere(t *testing.T, start *world, p planned, check func(at reporter, after *world, killed plan.Step)) {
	for i, s := range p.Steps() {
		// Being killed before a step's first effect, or in one that only reads, is as after the last effect of the step before.
		for effects, complete := 1, !s.Changes(); !complete; effects++ {
			at, w := prefixed{t, fmt.Sprintf("%s of %q was killed after %d effects", kind(s), s.Node.Name, effects)}, start.clone(t)
			r, err := w.try(at, p, fault{i, effects}, 1+i%2*31)
			if !errors.Is(err, errInjected) {
				at.Fatalf("the run gave %v\n%s", err, show(p))
			}
			complete = r.complete
			check(at, w, s)
		}
	}
}

func (w *world) wantSettled(t reporter, c command) {
	t.Helper()
	if p, err := w.plan(c); err != nil {
		t.Fatalf("the next %s was refused: %v", c.name, err)
	} else if p.Changes() {
		t.Fatalf("the next plan is not empty:\n%s", show(p))
	}
}

// wantCluster checks that exactly these hosts are in the cluster, and that nothing is left on the others.
func (w *world) wantCluster(t reporter, listed string) {
	t.Helper()
	names := strings.Fields(listed)
	var masters []netip.Addr
	for _, name := range allNames {
		m := w.host(name)
		if !slices.Contains(names, name) {
			if !m.Off && len(m.Files) > 0 {
				t.Fatalf("%s is not blank: %v", name, slices.Sorted(maps.Keys(m.Files)))
			}
		} else if name[0] == 'm' {
			masters = append(masters, ip(name))
		}
	}
	if listed == "" {
		return
	}
	if w.External != nil {
		w.wantClusterOutside(t, listed, masters)
		return
	}
	if nodes := slices.Sorted(maps.Keys(w.Nodes)); !slices.Equal(nodes, names) || len(w.Etcd) != len(masters) ||
		!slices.Equal(w.Etcd.Voters(), masters) || !slices.Equal(w.Published, masters) {
		t.Fatalf("nodes %v, etcd %v, published %v; want %v", nodes, w.Etcd, w.Published, names)
	}
	for _, master := range masters {
		if !w.Hosts[master.String()].sealed() {
			t.Fatalf("the etcd at %s could start empty", master)
		}
	}
	w.wantSettled(t, apply(listed))
}

var worlds sync.Map

// remembered gives a copy of the world that build makes once.
func remembered(t *testing.T, key string, build func(*world)) *world {
	w, known := worlds.Load(key)
	if !known {
		fresh := newWorld(t)
		build(fresh)
		w, _ = worlds.LoadOrStore(key, fresh)
	}
	return w.(*world).clone(t)
}

// built gives a world of its own in which these hosts have been installed.
func built(t *testing.T, listed string) *world {
	t.Helper()
	return remembered(t, listed, func(w *world) {
		if listed != "" {
			w.do(t, apply(listed))
		}
	})
}

const three = "m1 m2 m3 w1"

func TestEveryStepFailsInTurnAndTheRerunConverges(t *testing.T) {
	for _, c := range []struct {
		name, before string
		mishap       func(reporter, *world)
		command      command
		after        string
	}{
		{"create one", "", nil, apply("m1"), "m1"},
		{"create three", "", nil, apply(three), three},
		{"external: create", "", installedOutside(""), outside(apply("m1 m2 w1")), "m1 m2 w1"},
		{"external: join masters", "", installedOutside("m1"), outside(join("m1 m2 m3", "m2 m3")), "m1 m2 m3"},
		{"external: delete the first master", "", installedOutside(three), outside(remove(three, "m1")), "m2 m3 w1"},
		{"external: delete two dead masters of three", "", installedOutside(three, off("m1", "m2")), outside(remove(three, "m1 m2")).forced(), "m3 w1"},
		{"external: repair two masters of three", "", installedOutside(three, reimaged("m1", "m2")), outside(apply(three)).fromAnotherMachine(), three},
		{"external: take back a master", "", installedOutside("m1 m2", abandonedOutside("m1 m2", "m1")), outside(apply("m1 m2")), "m1 m2"},
		{"external: wipe an abandoned master", "", installedOutside("m1 m2", abandonedOutside("m1 m2", "m1")), outside(remove("m2", "m1")), "m2"},
		{"external: replace a master and prune", "", installedOutside("m1 m2 w1"), outside(apply("m2 m3")).pruning(), "m2 m3"},
		{"external: renew the certificate", "", installedOutside("m1 m2"), outside(apply("m1 m2")).bringing("ca", "new"), "m1 m2"},
		{"external: renew the CA", "", installedOutside("m1 m2"), outside(apply("m1 m2")).bringing("new", "new"), "m1 m2"},
		{"external: renew an expired certificate", "", installedOutside("m1 m2", expired), outside(apply("m1 m2")).bringing("ca", "new"), "m1 m2"},
		{"external: reset", "", installedOutside(three), outside(reset(three)), ""},
		{"join masters", "m1", nil, join("m1 m2 m3", "m2 m3"), "m1 m2 m3"},
		{"join the first worker", "m1", nil, join("m1 w1", "w1"), "m1 w1"},
		{"delete the first master", three, nil, remove(three, "m1"), "m2 m3 w1"},
		{"delete a dead master", three, off("m2"), remove(three, "m2").forced(), "m1 m3 w1"},
		{"delete a live and a dead master", "m1 m2 m3", off("m2"), remove("m1 m2 m3", "m1 m2").forced(), "m3"},
		{"delete all workers", "m1 w1 w2", nil, remove("m1 w1 w2", "w1 w2"), "m1"},
		{"repair a reimaged master", "m1 m2 m3", func(_ reporter, w *world) { w.reimage("m1") }, apply("m1 m2 m3"), "m1 m2 m3"},
		{"repair lost etcd data", "m1 m2 m3", func(_ reporter, w *world) { w.host("m3").loseData() }, apply("m1 m2 m3"), "m1 m2 m3"},
		{"repair workers", "m1 w1 w2", func(_ reporter, w *world) { w.reimage("w1"); delete(w.Nodes, "w2") }, apply("m1 w1 w2"), "m1 w1 w2"},
		{"repair a voter before another joins", "m1 m2 m3", func(_ reporter, w *world) {
			w.host("m3").remove(render.EtcdManifest)
		}, apply("m1 m2 m3 m4"), "m1 m2 m3 m4"},
		{"take back a master that was abandoned", "m1 m2 m3", abandon("m1 m2 m3", "m1"), apply("m1 m2 m3"), "m1 m2 m3"},
		{"wipe a master that was abandoned", "m1 m2 m3", abandon("m1 m2 m3", "m1"), remove("m2 m3", "m1"), "m2 m3"},
		{"replace a master and prune", "m1 m2 w1", nil, apply("m2 m3").pruning(), "m2 m3"},
		{"upgrade", "", belowEtcdsFloor(three), apply(three), three},
		{"repair a master in the middle of an upgrade", "", then(installed("v1.36.3", "m1 m2 m3"), func(t reporter, w *world) {
			w.failAt(t, apply("m1 m2 m3"), "drain", "m1", 0)
			w.reimage("m2")
		}), apply("m1 m2 m3"), "m1 m2 m3"},
		{"upgrade one master and add hosts", "", installed("v1.36.3", "m1"), apply("m1 m2 w1"), "m1 m2 w1"},
		{"reconfigure", "", func(t reporter, w *world) { w.do(t, withFlag(three, "v")) }, apply(three), three},
		{"reset", three, nil, reset(three), ""},
		{"reset with a short file", three, nil, reset("m1"), ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := built(t, c.before)
			if c.mishap != nil {
				c.mishap(t, w)
			}
			p, err := w.plan(c.command)
			if err != nil || !p.Changes() {
				t.Fatalf("nothing to do: %v", err)
			}
			killEverywhere(t, w, p, func(at reporter, w *world, _ plan.Step) {
				w.do(at, c.command)
				// wantCluster ends with the same for apply.
				if c.command.name != "apply" {
					w.wantSettled(at, c.command)
				}
				w.wantCluster(at, c.after)
			})
		})
	}
}

type prefixed struct {
	reporter
	prefix string
}

func (p prefixed) Fatalf(format string, args ...any) {
	p.reporter.Fatalf(p.prefix+": "+format, args...)
}

func off(names ...string) func(reporter, *world) {
	return func(_ reporter, w *world) {
		for _, name := range names {
			w.host(name).Off = true
		}
	}
}

// abandon deletes a host while it is off, and brings it back.
func abandon(listed, name string) func(reporter, *world) {
	return func(t reporter, w *world) {
		w.host(name).Off = true
		w.do(t, remove(listed, name).forced())
		w.host(name).Off, w.host(name).Registering = false, true
	}
}

// foreign makes the host a node of a cluster that another tool built.
func foreign(name string) func(reporter, *world) {
	return func(_ reporter, w *world) {
		w.reimage(name)
		w.host(name).put("theirs", render.KubeletConf)
	}
}

func TestAWorkerClaimedWithAnEarlierCAIsClaimedAgain(t *testing.T) {
	w, c := newWorld(t), apply("m1 w1")
	w.failAt(t, c, "start-master", "m1", 0)
	w.reimage("m1")
	w.failAt(t, c, "claim", "w1", 0)
	w.do(t, c)
	w.wantCluster(t, "m1 w1")
}

func TestARepeatedDeleteLeavesAloneWhatAnotherToolHasSinceJoined(t *testing.T) {
	w := built(t, three)
	joined := w.clone(t)
	w.do(t, remove(three, "m3"))
	w.Etcd, w.Nodes, w.Published, w.Hosts[id("m3")] = joined.Etcd, joined.Nodes, joined.Published, joined.host("m3")
	w.host("m3").remove(record.HostPath, record.ClusterPath)
	clear(w.host("m3").Stamps)
	w.wantSettled(t, remove("m1 m2 w1", "m3"))
}

func TestForceDropsASilentHostThatNeverJoined(t *testing.T) {
	w := built(t, "m1")
	w.host("w1").Off = true
	p, err := w.plan(remove("m1 w1", "w1").forced())
	if err != nil || p.Changes() || len(p.Warnings) > 0 || !slices.Equal(p.Removes, []string{id("w1")}) {
		t.Fatalf("got %+v, %v", p, err)
	}
}

func TestAFirstInstallDoesNotClaimToPrune(t *testing.T) {
	w := newWorld(t)
	w.failAt(t, apply("m1 w1"), "start-master", "m1", 0)
	c := apply("m1").pruning()
	if p := must(w.plan(c)); len(p.Removes) > 0 {
		t.Fatalf("it says that it removes %v", p.Removes)
	}
	w.do(t, c)
	w.do(t, c)
	w.wantCluster(t, "m1")
}

func TestAHostMissingFromTheFileIsReportedAndStays(t *testing.T) {
	p := must(built(t, three).plan(apply("m1 m2")))
	if p.Changes() || !slices.Equal(p.Unlisted, []string{id("m3"), id("w1")}) {
		t.Fatalf("unlisted %v:\n%s", p.Unlisted, show(p))
	}
}

func TestAJoinThatStoppedBeforeKubeletRegisteredFinishesWithoutAQuestion(t *testing.T) {
	for _, name := range []string{"m2", "w1"} {
		w, c := built(t, "m1"), join("m1 "+name, name)
		w.failAt(t, c, "mark-node", name, 0)
		delete(w.Nodes, name)
		if p := must(w.plan(c)); p.Disrupts() {
			t.Errorf("the plan asks:\n%s", show(p))
		}
		w.do(t, c)
		delete(w.Nodes, name)
		if p := must(w.plan(apply("m1 " + name))); !p.Disrupts() {
			t.Errorf("a Node that was deleted later comes back without a question:\n%s", show(p))
		}
	}
}
