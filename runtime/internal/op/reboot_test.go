package op_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

const threeAndTwo = "m1 m2 m3 w1 w2"

func byName(names string) cluster.Selection {
	return cluster.Selection{Hosts: lists.Map(strings.Fields(names), func(name string) clusterfile.Host { return clusterfile.Host{Address: name} })}
}

func reboot(listed string, o op.Reboot) command {
	c := ask("reboot", listed, "")
	c.maxUnavailable, c.own = o.MaxUnavailable, func() op.Operation { return new(o) }
	return c
}

func execRolling(listed, line string) command {
	c := ask("exec", listed, "")
	c.own = func() op.Operation { return &op.Exec{Command: []string{line}} }
	return c
}

// inMaintenance gives the command with these hosts marked in its file.
func (c command) inMaintenance(names string) command {
	file := *c.file
	for _, hosts := range []*[]clusterfile.Host{&file.Spec.Masters, &file.Spec.Nodes} {
		*hosts = lists.Map(*hosts, func(h clusterfile.Host) clusterfile.Host {
			h.Maintenance = slices.Contains(lists.Map(strings.Fields(names), id), h.Address)
			return h
		})
	}
	c.file = &file
	return c
}

// wantTurns compares, host by host, how often each has run a command and has rebooted, and whether it is cordoned.
func (w *world) wantTurns(t reporter, listed, want string) {
	t.Helper()
	got := lists.Map(strings.Fields(listed), func(name string) string {
		boot := w.host(name).Boot
		return fmt.Sprint(boot.Runs, "/", boot.Count, map[bool]string{true: "c"}[w.Nodes[name].Cordoned])
	})
	if strings.Join(got, " ") != want {
		t.Fatalf("%s have had the turns %v, want %s", listed, got, want)
	}
}

func (w *world) cordonByHand(name string) {
	node := w.Nodes[name]
	node.Cordoned = true
	w.Nodes[name] = node
}

func (w *world) wantTurnRefused(t reporter, c command, parts ...string) {
	t.Helper()
	_, err := w.plan(c)
	if err == nil || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(err.Error(), part) }) {
		t.Fatalf("want a refusal with %q, got: %v", parts, err)
	}
}

func (w *world) wantTurnFails(t reporter, c command, part string) {
	t.Helper()
	if _, err := w.try(t, must(w.plan(c)), noFault, 1); err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("want a failure with %q, got: %v", part, err)
	}
}

var patch = []string{"patch"}

func TestARebootThatIsKilledAnywhereGivesEachHostOneTurn(t *testing.T) {
	for _, c := range []struct {
		name, listed string
		mishap       func(*world)
		reboot       op.Reboot
		want         string
	}{
		{"with a command", threeAndTwo, func(w *world) { w.cordonByHand("m2") }, op.Reboot{Command: patch}, "1/1 1/1c 1/1 1/1 1/1"},
		{"in batches", "m1 w1 w2 w3", func(*world) {}, op.Reboot{MaxUnavailable: 2, On: cluster.Selection{Nodes: true}}, "0/0 0/1 0/1 0/1"},
		{"one host", "m1", func(*world) {}, op.Reboot{}, "0/1"},
		{"if needed", "m1 w1 w2", func(w *world) { w.host("w2").Boot.Need = "yes" }, op.Reboot{IfNeeded: true}, "0/0 0/0 0/1"},
		{"if needed, with a command", "m1 w1", func(w *world) { w.host("w1").Boot.Need = "yes" }, op.Reboot{IfNeeded: true, Command: patch}, "1/0 1/1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w, command := built(t, c.listed), reboot(c.listed, c.reboot)
			c.mishap(w)
			killEverywhere(t, w, must(w.plan(command)), func(at reporter, w *world, killed plan.Step) {
				// With its only master away, a cluster tells nothing until that is back.
				if m := w.host("m1"); m.Off && !strings.Contains(c.listed, "m2") {
					m.Off, m.Boot.DownFor = false, 0
				}
				if !plan.Is[step.EndRound](killed) {
					w.do(at, command)
				}
				w.wantTurns(at, c.listed, c.want)
				if len(w.Reboots.Rounds) > 0 {
					at.Fatalf("the round stays: %+v", w.Reboots)
				}
			})
		})
	}
}

func TestARebootStopsAtTheFirstFailureAndGoesOnFromThere(t *testing.T) {
	w, c := built(t, threeAndTwo), reboot(threeAndTwo, op.Reboot{Command: patch})
	w.host("m2").Boot.Exit, w.host("w1").Boot.Stuck = 100, true
	w.wantTurnFails(t, c, "exit code 100\n    ok")
	w.wantTurns(t, threeAndTwo, "1/1 1/0c 0/0 0/0 0/0")

	w.host("m2").Boot.Exit = 0
	w.wantTurnFails(t, c, "does not answer on SSH")
	w.wantTurns(t, threeAndTwo, "1/1 2/1 1/1 1/1c 0/0")

	w.do(t, apply(threeAndTwo).inMaintenance("w1"))
	w.host("w1").Boot.DownFor = 0
	w.do(t, c.inMaintenance("w1"))
	w.wantTurns(t, threeAndTwo, "1/1 2/1 1/1 1/1c 1/1")
}

func TestOnlyTheSameRecentCommandGoesOnWithARound(t *testing.T) {
	const listed = "m1 w1 w2"
	same := op.Reboot{Command: patch}
	for name, c := range map[string]struct {
		between func(*world)
		then    op.Reboot
		want    string
	}{
		"the same":             {func(*world) {}, op.Reboot{Command: patch, MaxUnavailable: 2}, "1/1 1/1 1/1"},
		"another command":      {func(*world) {}, op.Reboot{Command: []string{"other"}}, "2/2 1/1 1/1"},
		"other hosts":          {func(*world) {}, op.Reboot{Command: patch, On: byName("m1")}, "2/2 0/0 0/0"},
		"--start-over":         {func(*world) {}, op.Reboot{Command: patch, StartOver: true}, "2/2 1/1 1/1"},
		"a week later":         {func(w *world) { w.Elapsed += 2 * record.RoundLife }, same, "2/2 1/1 1/1"},
		"after one on its own": {func(w *world) { w.do(w.t, reboot(listed, op.Reboot{Command: patch, On: byName("w2")})) }, same, "1/1 1/1 1/1"},
		"after a finished one": {func(w *world) { w.do(w.t, reboot(listed, same)) }, same, "2/2 2/2 2/2"},
	} {
		t.Run(name, func(t *testing.T) {
			w := built(t, listed)
			w.failAt(t, reboot(listed, same), "hand-over", "w1", 0)
			c.between(w)
			w.do(t, reboot(listed, c.then))
			w.wantTurns(t, listed, c.want)
		})
	}
}

func TestTurnsKeepQuorum(t *testing.T) {
	w := built(t, threeAndTwo)
	w.host("m3").Off = true
	w.wantTurnRefused(t, reboot(threeAndTwo, op.Reboot{}), "m3 (192.0.2.13): no answer", "m1 (192.0.2.11): cannot be rebooted: etcd would lose quorum")
	w.wantTurnRefused(t, reboot(threeAndTwo, op.Reboot{On: byName("m2")}), "down: m3")
	w.wantTurnRefused(t, execRolling(threeAndTwo, "true"), "would lose quorum")
	w.do(t, reboot(threeAndTwo, op.Reboot{On: byName("w1")}))

	w.host("m3").Off = false
	w.wantTurnRefused(t, reboot(threeAndTwo, op.Reboot{}).inMaintenance("m3"), "down: m3 in maintenance")
	w.wantTurnRefused(t, reboot(threeAndTwo, op.Reboot{On: byName("m3")}).inMaintenance("m3"), "it is in maintenance")

	// A master that the reboot may cure goes first.
	w.host("m3").Pods = false
	w.host("m3").stop("kubelet")
	w.do(t, reboot(threeAndTwo, op.Reboot{On: cluster.Selection{Masters: true}}))
	w.wantTurns(t, threeAndTwo, "0/1 0/1 0/1 0/1 0/0")

	// The others are judged again when its turn comes.
	p := must(w.plan(reboot(threeAndTwo, op.Reboot{On: byName("m1")})))
	w.host("m2").Off = true
	w.settle()
	if _, err := w.try(t, p, noFault, 1); err == nil || w.host("m1").Boot.Count != 1 {
		t.Errorf("with m2 gone since the plan, the run gave %v", err)
	}
}

func TestAHostThatMayNotComeBackIsNotRebooted(t *testing.T) {
	for want, mishap := range map[string]func(*machine){
		"an update of it was interrupted":  func(m *machine) { m.Stamps["updating"] = "back" },
		"no good copy of":                  func(m *machine) { m.put("", render.Kubernetes+"pki/sa.key") },
		"cannot tell whether it needs one": func(m *machine) { m.Boot.Need = "unknown it has no dnf" },
	} {
		w := built(t, three)
		w.host("m2").Boot.Need = "yes"
		mishap(w.host("m2"))
		w.wantTurnRefused(t, reboot(three, op.Reboot{IfNeeded: true}), strings.TrimSuffix(want, " one"))
	}
}

func TestABastionRebootsAloneAndLast(t *testing.T) {
	const listed = "m1 w1 w2 w3"
	w := built(t, listed)
	w.host("m1").Boot.Client = id("w1")
	titles := lists.Map(must(w.plan(reboot(listed, op.Reboot{MaxUnavailable: 3}))).Stages, func(s plan.Stage) string { return s.Title })
	if got, want := strings.Join(titles, "; "), "Check the cluster; Begin; Reboot m1; Reboot w2, w3; Reboot w1; Finish"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestExecRollingStopsAtAFailureAndAtAHostThatItBreaks(t *testing.T) {
	w := built(t, threeAndTwo)
	w.do(t, execRolling(threeAndTwo, "true").inMaintenance("w2"))
	w.wantTurns(t, threeAndTwo, "1/0 1/0 1/0 1/0 0/0")
	w.host("m2").Boot.Exit = 1
	w.wantTurnFails(t, execRolling(threeAndTwo, "true"), "exit code 1")
	w.wantTurns(t, threeAndTwo, "2/0 2/0 1/0 1/0 0/0")
	w.wantTurnFails(t, execRolling(threeAndTwo, "stop-kubelet"), "kubelet does not run")
	w.wantTurns(t, threeAndTwo, "3/0 2/0 1/0 1/0 0/0")
}

func TestMaintenanceBeginsAndEndsWhereverItIsKilled(t *testing.T) {
	w, marked := built(t, threeAndTwo), apply(threeAndTwo).inMaintenance("m3 w2")
	w.host("w2").Off = true
	killEverywhere(t, w, must(w.plan(marked)), func(at reporter, w *world, _ plan.Step) {
		w.do(at, marked)
		w.host("m3").Off = true
		w.wantSettled(at, marked)
		w.wantTurns(at, threeAndTwo, "0/0 0/0 0/0c 0/0 0/0c")
	})
	w.do(t, marked)
	w.host("m3").Off = true
	changed := withFlag(threeAndTwo, "v")
	if p := must(w.plan(changed.inMaintenance("m3 w2"))); len(p.Problems) > 0 {
		t.Fatalf("the hosts that are away are problems: %v", p.Problems)
	}
	w.do(t, changed.inMaintenance("m3 w2"))
	w.host("m3").Off, w.host("w2").Off = false, false
	killEverywhere(t, w, must(w.plan(changed)), func(at reporter, w *world, _ plan.Step) {
		if api := render.APIManifest; !w.Nodes["m3"].Cordoned && w.host("m3").Stamps["control-plane"] != w.host("m1").Stamps["control-plane"] {
			at.Fatalf("m3 is uncordoned before it has caught up: %s", w.host("m3").Files[api])
		}
		w.do(at, changed)
		w.wantSettled(at, changed)
		w.wantTurns(at, threeAndTwo, "0/0 0/0 0/0 0/0 0/0")
	})
}

func TestAWorkerInMaintenanceMissesAnUpgradeAndCatchesUp(t *testing.T) {
	const listed = "m1 w1 w2"
	w := newWorld(t)
	installed("v1.36.3", listed)(t, w)
	w.host("w2").Off = true
	w.do(t, apply(listed).inMaintenance("w2"))
	w.host("w2").Off = false
	w.do(t, apply(listed))
	w.wantCluster(t, listed)
	w.wantTurns(t, listed, "0/0 0/0 0/0")
}

func TestMaintenanceIsRefusedWhereItWouldDoHarm(t *testing.T) {
	w := built(t, three)
	w.wantTurnRefused(t, apply(three).inMaintenance("m2 m3"), "cannot go into maintenance: etcd would lose quorum")
	w.wantTurnRefused(t, apply(threeAndTwo).inMaintenance("w2"), "not yet a member")
	w.wantTurnRefused(t, at("v1.37.3", three).inMaintenance("m3"), "m3", "is in maintenance")
	w.wantTurnRefused(t, remove(three, "m1").inMaintenance("m3"), "down: m3 in maintenance")
	w.host("m1").Off = true
	w.wantTurnRefused(t, apply(three).inMaintenance("m2"), "cannot go into maintenance")
	w.do(t, apply(three).inMaintenance("m1"))
}

func TestAnOlderFileDoesNotOverrideAColleaguesMaintenance(t *testing.T) {
	w := built(t, threeAndTwo)
	w.do(t, apply(threeAndTwo).inMaintenance("m3 w2"))
	for _, c := range []command{reboot(threeAndTwo, op.Reboot{}), execRolling(threeAndTwo, "true"), remove(threeAndTwo, "m1"), defrag(three).inMaintenance("m3")} {
		w.wantTurnRefused(t, c, "down: m3 in maintenance")
	}
	w.do(t, reboot(threeAndTwo, op.Reboot{On: cluster.Selection{Nodes: true}}))
	w.wantTurns(t, threeAndTwo, "0/0 0/0 0/0c 0/1 0/0c")
}

func TestNoMasterRebootsWhileAnotherShutsDown(t *testing.T) {
	w := built(t, three)
	w.host("m1").Boot.State = "stopping"
	if steps := must(w.plan(reboot(three, op.Reboot{On: byName("m2")}))).Steps(); len(steps) != 1 || !plan.Is[step.AwaitBoot](steps[0]) {
		t.Errorf("want only a wait for m1, got %v", steps)
	}
}
