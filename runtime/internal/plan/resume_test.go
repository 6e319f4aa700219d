package plan_test

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// reporter is what testing.T and rapid.T share.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// try runs a plan and lets it fail, but never do harm.
func (w *world) try(t reporter, c command, p *plan.Plan, f fault, concurrency int) (*run, error) {
	t.Helper()
	r, err := w.run(c, p, f, concurrency)
	if len(r.harm) > 0 {
		t.Fatalf("%s\n%s", strings.Join(r.harm, "\n"), show(p))
	}
	return r, err
}

// do plans and runs a command that must succeed.
func (w *world) do(t reporter, c command) {
	t.Helper()
	p, err := w.plan(c)
	if err != nil {
		t.Fatalf("%s was refused: %v", c.Verb, err)
	}
	if _, err := w.try(t, c, p, noFault, 1); err != nil {
		t.Fatalf("%v\n%s", err, show(p))
	}
	if p.Again {
		w.do(t, c)
	}
}

// failAt runs a command up to the first step with this action on the named host, and so many of its effects.
func (w *world) failAt(t reporter, c command, action plan.Action, name string, effects int) {
	t.Helper()
	p := must(w.plan(c))
	i := slices.IndexFunc(p.Steps(), func(s plan.Step) bool { return s.Action == action && s.Node.Name == name })
	if _, err := w.try(t, c, p, fault{i, effects}, 1); err == nil {
		t.Fatalf("%s of %s did not fail:\n%s", action, name, show(p))
	}
}

func (w *world) wantSettled(t reporter, c command) {
	t.Helper()
	if p, err := w.plan(c); err != nil {
		t.Fatalf("the next %s was refused: %v", c.Verb, err)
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
			if !m.Off && (m.Record != nil || m.ClusterRecord != nil || len(m.Paths) > 0) {
				t.Fatalf("%s is not blank: %v", name, m.Paths)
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
		if !w.Hosts[master.String()].EtcdSealed {
			t.Fatalf("the etcd at %s could start empty", master)
		}
	}
	w.wantSettled(t, apply(listed))
}

var clusters sync.Map

// cluster gives a world of its own in which these hosts have been installed.
func cluster(t reporter, listed string) *world {
	t.Helper()
	state, known := clusters.Load(listed)
	if !known {
		w := newWorld()
		if listed != "" {
			w.do(t, apply(listed))
		}
		state = w.state()
		clusters.Store(listed, state)
	}
	return thaw(state.(string))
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
		{"repair lost etcd data", "m1 m2 m3", func(_ reporter, w *world) { w.host("m3").EtcdData = false }, apply("m1 m2 m3"), "m1 m2 m3"},
		{"repair workers", "m1 w1 w2", func(_ reporter, w *world) { w.reimage("w1"); delete(w.Nodes, "w2") }, apply("m1 w1 w2"), "m1 w1 w2"},
		{"repair a voter before another joins", "m1 m2 m3", func(_ reporter, w *world) {
			w.host("m3").remove(render.EtcdManifest)
		}, apply("m1 m2 m3 m4"), "m1 m2 m3 m4"},
		{"take back a master that was abandoned", "m1 m2 m3", abandon("m1 m2 m3", "m1"), apply("m1 m2 m3"), "m1 m2 m3"},
		{"wipe a master that was abandoned", "m1 m2 m3", abandon("m1 m2 m3", "m1"), remove("m2 m3", "m1"), "m2 m3"},
		{"replace a master and prune", "m1 m2 w1", nil, apply("m2 m3").pruning(), "m2 m3"},
		{"upgrade", "", installed("v1.36.3", three), apply(three), three},
		{"repair a master in the middle of an upgrade", "", then(installed("v1.36.3", "m1 m2 m3"), func(t reporter, w *world) {
			w.failAt(t, apply("m1 m2 m3"), plan.Drain, "m1", 0)
			w.reimage("m2")
		}), apply("m1 m2 m3"), "m1 m2 m3"},
		{"upgrade one master and add hosts", "", installed("v1.36.3", "m1"), apply("m1 m2 w1"), "m1 m2 w1"},
		{"reconfigure", "", func(t reporter, w *world) { w.do(t, withFlag(three, "v")) }, apply(three), three},
		{"reset", three, nil, reset(three), ""},
		{"reset with a short file", three, nil, reset("m1"), ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := cluster(t, c.before)
			if c.mishap != nil {
				c.mishap(t, w)
			}
			p, err := w.plan(c.command)
			if err != nil || !p.Changes() {
				t.Fatalf("nothing to do: %v", err)
			}
			start, tried := w.state(), map[string]bool{}
			for i, step := range p.Steps() {
				for effects, complete := 0, false; !complete; effects++ {
					at := prefixed{t, fmt.Sprintf("%s of %q failed after %d effects", step.Action, step.Node.Name, effects)}
					w := thaw(start)
					r, err := w.try(at, c.command, p, fault{i, effects}, 1+i%2*31)
					if err == nil || !strings.Contains(err.Error(), errInjected.Error()) {
						at.Fatalf("the run gave %v", err)
					}
					if complete = r.complete; !tried[w.state()] {
						tried[w.state()] = true
						w.do(at, c.command)
						if !tried["done"+w.state()] {
							tried["done"+w.state()] = true
							w.wantSettled(at, c.command)
							w.wantCluster(at, c.after)
						}
					}
				}
			}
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
		w.host(name).put(render.KubeletConf)
	}
}

func TestAWorkerClaimedWithAnEarlierCAIsClaimedAgain(t *testing.T) {
	w, c := newWorld(), apply("m1 w1")
	w.failAt(t, c, plan.StartMaster, "m1", 0)
	w.reimage("m1")
	w.failAt(t, c, plan.Claim, "w1", 0)
	w.do(t, c)
	w.wantCluster(t, "m1 w1")
}

func TestARepeatedDeleteLeavesAloneWhatAnotherToolHasSinceJoined(t *testing.T) {
	w := cluster(t, three)
	joined := thaw(w.state())
	w.do(t, remove(three, "m3"))
	w.Etcd, w.Nodes, w.Published, w.Hosts[id("m3")] = joined.Etcd, joined.Nodes, joined.Published, joined.host("m3")
	w.host("m3").Record, w.host("m3").ClusterRecord = nil, nil
	w.wantSettled(t, remove("m1 m2 w1", "m3"))
}

func TestForceDropsASilentHostThatNeverJoined(t *testing.T) {
	w := cluster(t, "m1")
	w.host("w1").Off = true
	p, err := w.plan(remove("m1 w1", "w1").forced())
	if err != nil || p.Changes() || len(p.Warnings) > 0 || !slices.Equal(p.Removes, []string{id("w1")}) {
		t.Fatalf("got %+v, %v", p, err)
	}
}

func TestAFirstInstallDoesNotClaimToPrune(t *testing.T) {
	w := newWorld()
	w.failAt(t, apply("m1 w1"), plan.StartMaster, "m1", 0)
	c := apply("m1").pruning()
	if p := must(w.plan(c)); len(p.Removes) > 0 {
		t.Fatalf("it says that it removes %v", p.Removes)
	}
	w.do(t, c)
	w.do(t, c)
	w.wantCluster(t, "m1")
}

func TestAHostMissingFromTheFileIsReportedAndStays(t *testing.T) {
	p := must(cluster(t, three).plan(apply("m1 m2")))
	if p.Changes() || !slices.Equal(p.Unlisted, []string{id("m3"), id("w1")}) {
		t.Fatalf("unlisted %v:\n%s", p.Unlisted, show(p))
	}
}

func TestNoPlanDoesHarmWhateverHasHappened(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		listed := strings.Fields(rapid.SampledFrom([]string{"", "m1", "m1 m2 w1", three, three, "m1 m2 m3 m4 m5 w1 w2"}).Draw(t, "cluster"))
		w := cluster(t, strings.Join(listed, " "))
		if rapid.IntRange(0, 2).Draw(t, "external etcd") == 2 {
			installedOutside(strings.Join(listed, " "))(t, w)
		}
		for range rapid.IntRange(1, 5).Draw(t, "rounds") {
			for range rapid.IntRange(0, 2).Draw(t, "mishaps") {
				w.suffer(t, rapid.SampledFrom(allNames).Draw(t, "victim"))
			}
			var c command
			if c, listed = drawCommand(t, listed); w.External != nil {
				c = outside(c)
			}
			p, err := w.plan(c)
			if refusal := (plan.Refusal{}); errors.As(err, &refusal) {
				continue
			}
			f := fault{rapid.IntRange(-len(p.Steps()), len(p.Steps())).Draw(t, "step"), rapid.IntRange(0, 4).Draw(t, "effects")}
			_, err = w.try(t, c, p, f, rapid.SampledFrom([]int{1, 32}).Draw(t, "concurrency"))
			founding := len(p.Record.Founders) > 0
			switch {
			case err == nil && !founding && !p.Again:
				// A refusal is fine: the command may have wiped the file's only way into the cluster.
				if next, err := w.plan(c); err == nil && next.Changes() {
					t.Fatalf("the next plan is not empty:\n%s", show(next))
				}
			case err != nil && !founding && !strings.Contains(err.Error(), errInjected.Error()) && c.Verb == plan.Apply:
				t.Fatalf("apply cannot finish: %v\n%s", err, show(p))
			}
		}
	})
}

func (w *world) suffer(t *rapid.T, name string) {
	mishaps := map[string]func(*machine){
		"off":           func(m *machine) { m.Off = true },
		"deaf":          func(m *machine) { m.Deaf = true },
		"back":          func(m *machine) { m.Off, m.Deaf, m.Registering = false, false, true },
		"reimaged":      func(*machine) { w.reimage(name) },
		"foreign":       func(*machine) { foreign(name)(t, w) },
		"data lost":     func(m *machine) { m.EtcdData, m.Pods = false, m.Pods && w.Bootstrapped },
		"Node deleted":  func(*machine) { delete(w.Nodes, name) },
		"kubelet dead":  func(m *machine) { m.stop("kubelet") },
		"manifest lost": func(m *machine) { m.remove(render.EtcdManifest) },
		"another's": func(*machine) {
			w.reimage(name)
			w.host(name).Record = &record.Host{Cluster: record.Identity{ID: "other", Name: "test"}, Name: name, NodeIP: []netip.Addr{ip(name)}}
		},
	}
	mishaps[rapid.SampledFrom(slices.Sorted(maps.Keys(mishaps))).Draw(t, "mishap")](w.host(name))
	w.settle()
}

// drawCommand gives a command and the hosts that its file lists.
func drawCommand(t *rapid.T, listed []string) (command, []string) {
	verb := rapid.SampledFrom([]plan.Verb{plan.Apply, plan.Apply, plan.Apply, plan.Join, plan.Delete, plan.Delete, plan.Reset}).Draw(t, "verb")
	picked := rapid.SliceOfNDistinct(rapid.SampledFrom(allNames), 1, 2, rapid.ID).Draw(t, "hosts")
	if verb == plan.Apply && rapid.Bool().Draw(t, "same file") {
		picked = nil
	}
	listed = slices.DeleteFunc(slices.Clone(allNames), func(name string) bool {
		was, chosen := slices.Contains(listed, name), slices.Contains(picked, name)
		if verb == plan.Join || verb == plan.Delete {
			return !was && !chosen
		}
		return was == chosen
	})
	if len(listed) == 0 || listed[0][0] != 'm' {
		listed = slices.Insert(listed, 0, "m1")
	}
	if verb == plan.Apply || verb == plan.Reset {
		picked = nil
	}
	c := ask(verb, strings.Join(listed, " "), strings.Join(picked, " "))
	c.Force, c.Prune = verb != plan.Join && rapid.Bool().Draw(t, "force"), verb == plan.Apply && rapid.Bool().Draw(t, "prune")
	return c, listed
}

func TestAJoinThatStoppedBeforeKubeletRegisteredFinishesWithoutAQuestion(t *testing.T) {
	for _, name := range []string{"m2", "w1"} {
		w, c := cluster(t, "m1"), join("m1 "+name, name)
		w.failAt(t, c, plan.MarkNode, name, 0)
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
