package op_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/step"
)

const badFlag = "no-such-flag"

func at(version, listed string) command { return edited(apply(listed), listed, "v1.37.2", version) }

func installed(version, listed string) func(reporter, *world) {
	return func(t reporter, w *world) { w.do(t, at(version, listed)) }
}

func then(first, second func(reporter, *world)) func(reporter, *world) {
	return func(t reporter, w *world) { first(t, w); second(t, w) }
}

func batched(c command, size int) command { c.maxUnavailable = size; return c }

func withFlag(listed, flag string) command {
	c := apply(listed)
	c.file = parse(fileText(listed) + "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer: {extraArgs: [{name: " + flag + `, value: "2"}]}`)
	return c
}

func TestABadFlagStopsAtTheFirstMasterAlsoIfTheRunIsKilled(t *testing.T) {
	for _, listed := range []string{"m1", three} {
		for effects, complete := 0, false; !complete; effects++ {
			w, c := built(t, listed), withFlag(listed+" m4", badFlag)
			complete = w.failAt(t, c, "update", "m1", effects).complete
			p := must(w.plan(c))
			if p.Again != (effects > 0 && !complete) {
				t.Fatalf("after %d effects:\n%s", effects, show(p))
			}
			if p.Again {
				must(w.try(t, p, noFault, 1))
			}
			if _, err := w.try(t, must(w.plan(c)), noFault, 1); err == nil || !strings.Contains(err.Error(), "its old files were put back and it works again") {
				t.Fatalf("the run gave %v", err)
			}
			if w.host("m4").record() != nil || strings.Contains(w.host("m1").clusterRecord().Clusterfile, badFlag) {
				t.Fatal("the flag has got further")
			}
			w.do(t, apply(listed+" m4"))
			w.wantSettled(t, apply(listed+" m4"))
		}
	}
}

func TestAFileThatGoesBackAfterAHalfDoneChangeUndoesIt(t *testing.T) {
	w := built(t, three)
	w.failAt(t, withFlag(three, "v"), "update", "m2", 0)
	var updated []string
	for _, s := range must(w.plan(apply(three))).Steps() {
		if kind(s) == "update" {
			updated = append(updated, s.Node.Name)
		}
	}
	if !slices.Equal(updated, []string{"m1"}) {
		t.Errorf("it updates %v", updated)
	}
}

func TestIgnoringEtcdsFloorSkipsThePatch(t *testing.T) {
	w := newWorld(t)
	belowEtcdsFloor("m1")(t, w)
	c := edited(apply("m1"), "m1", "spec:\n", "spec:\n  preflight: {ignore: [etcd-version]}\n")
	if strict, lax := show(must(w.plan(apply("m1")))), show(must(w.plan(c))); !strings.Contains(strict, "3.6.14") || strings.Contains(lax, "3.6.14") {
		t.Errorf("with the check:\n%s\nwithout:\n%s", strict, lax)
	}
}

func TestOnlyAKubeletOfAnotherMinorRestartsAMastersPodsAndOnlyAfterACheck(t *testing.T) {
	for from, want := range map[string]string{
		"v1.36.3": "check-masters m1, check-masters m2, check-masters m3, drain w1",
		"v1.37.0": "",
	} {
		w := newWorld(t)
		installed(from, "m1 m2 m3 w1")(t, w)
		var before []string
		steps := must(w.plan(apply("m1 m2 m3 w1"))).Steps()
		for i, s := range steps {
			if step.ChangeOf(s).RestartsPods {
				before = append(before, kind(steps[i-1])+" "+steps[i-1].Node.Name)
			}
		}
		if got := strings.Join(before, ", "); got != want {
			t.Errorf("from %s, pods restart after %q, want %q", from, got, want)
		}
	}
}

func TestAWorkingEtcdMemberRestartsOnlyAfterTheOthersAreChecked(t *testing.T) {
	w, c := built(t, three), apply(three)
	w.host("m1").Broken, w.host("m3").Pods = true, false
	c.file = parse(fileText(three) + "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\netcd: {local: {extraArgs: [{name: log-level, value: warn}]}}")
	var order []string
	for _, s := range must(w.plan(c)).Steps() {
		if kind(s) == "update" || kind(s) == "check-masters" {
			order = append(order, kind(s)+" "+s.Node.Name)
		}
	}
	if got, want := strings.Join(order, ", "), "update m3, check-masters m1, update m1, check-masters m2, update m2"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestANewMinorOfEtcdThatHasRunIsNeverTakenBack(t *testing.T) {
	w := newWorld(t)
	installed("v1.36.3", three)(t, w)
	p := must(w.plan(apply(three)))
	oneWay := slices.IndexFunc(p.Steps(), func(s plan.Step) bool { return step.ChangeOf(s).OneWay })
	if _, err := w.try(t, p, fault{oneWay, 0}, 1); !errors.Is(err, errInjected) {
		t.Fatalf("the run gave %v", err)
	}
	// The API server fails with the new etcd, which has moved the data on by then.
	p = must(w.plan(apply(three)))
	w.host("m1").Broken = true
	if _, err := w.try(t, p, noFault, 1); err == nil || !strings.Contains(err.Error(), "the new etcd stays") {
		t.Fatalf("the run gave %v", err)
	}
	w.host("m1").Broken = false
	w.do(t, apply(three))
	w.wantCluster(t, three)
}
