package op_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

func hostsWith[A plan.Action](p planned) string {
	return strings.Join(lists.Map(lists.Filter(p.Steps(), plan.Is[A]), func(s plan.Step) string { return s.Node.Name }), " ")
}

// In this world nothing renews by itself, as if the timers and kubelets had failed to.
func TestApplyRenewsOnlyWhatShouldHaveRenewedItself(t *testing.T) {
	for days, want := range map[time.Duration]string{240: "", 250: "m1", 330: "m1", 340: "m1 w1"} {
		w := built(t, "m1 w1")
		w.Elapsed += days * 24 * time.Hour
		if got := hostsWith[step.RenewCertificates](must(w.plan(apply("m1 w1")))); got != want {
			t.Errorf("after %d days it renews %q, want %q", days, got, want)
		}
	}
}

func TestAMasterWithoutTheTimerOwnsItBeforeItGetsIt(t *testing.T) {
	w := built(t, "m1 w1")
	m, paths := w.host("m1"), append(render.RenewalUnits(), artifacts.VIP.Paths()...)
	m.stop(render.RenewalTimer)
	m.editRecord(func(r *record.Host) {
		r.Files = lists.Filter(r.Files, func(path string) bool { return !slices.Contains(paths, path) })
	})
	if _, err := w.plan(apply("m1 w1")); err == nil || !strings.Contains(err.Error(), "installer-vip is in the way") {
		t.Errorf("with another's files there: got %v", err)
	}
	m.remove(paths...)
	p := must(w.plan(apply("m1 w1")))
	if slices.ContainsFunc(p.Steps(), func(s plan.Step) bool { return s.Disrupts != "" }) {
		t.Errorf("it restarts something:\n%s", show(p))
	}
	w.do(t, apply("m1 w1"))
	if m = w.host("m1"); !m.runs(render.RenewalTimer) || !m.has(paths...) {
		t.Error("m1 has no timer")
	}
}

func TestJoinKeepsTheClustersHardeningAndApplyAsksBeforeItChanges(t *testing.T) {
	none := func(c command, listed string) command {
		return edited(c, listed, "spec:\n", "spec:\n  hardening: none\n")
	}
	w := built(t, "")
	w.do(t, none(apply("m1"), "m1"))
	w.do(t, join("m1 m2 w1", "m2 w1"))
	w.wantSettled(t, none(apply("m1 m2 w1"), "m1 m2 w1"))

	p := must(w.plan(apply("m1 m2 w1")))
	for _, want := range []string{"extraArgs[profiling]", "serverTLSBootstrap: true", "leave 140m CPU and 768 MiB", "reconfigure kubelet ! restarts kubelet"} {
		if !strings.Contains(show(p), want) {
			t.Errorf("the plan lacks %q:\n%s", want, show(p))
		}
	}
	if got := hostsWith[step.CheckRoom](p); got != "m1 m2 w1" {
		t.Errorf("it checks the room on %q", got)
	}
	w.do(t, apply("m1 m2 w1"))
	w.wantSettled(t, apply("m1 m2 w1"))
}

func TestAKubeletThatStopsRotatingGetsANewCertificateFirst(t *testing.T) {
	c := edited(apply("m1 w1"), "m1 w1", "spec:\n", "spec:\n  hardening: none\n")
	w := built(t, "m1 w1")
	if got := hostsWith[step.RenewCertificates](must(w.plan(c))); got != "m1 w1" {
		t.Errorf("it renews %q", got)
	}
	w.do(t, c)
	w.wantSettled(t, c)
}

func TestEveryWayToAReserveChecksTheRoomFirst(t *testing.T) {
	w := built(t, "")
	w.do(t, edited(apply(three), three, "spec:\n", "spec:\n  hardening: none\n"))
	w.host("m2").remove(render.AuditPolicyPath)
	w.host("w1").stop("kubelet")
	p := must(w.plan(apply(three)))
	if got := strings.Fields(hostsWith[step.CheckRoom](p)); !slices.Equal(lists.Union(got), strings.Fields(three)) {
		t.Errorf("it checks the room on %q:\n%s", got, show(p))
	}
}

func TestARestoreOntoAMasterWithoutTheTimerCanBeKilledAnywhere(t *testing.T) {
	w := built(t, "m1")
	c := restore("m1", w.backup(t, "m1"))
	m, paths := w.host("m1"), append(render.RenewalUnits(), artifacts.VIP.Paths()...)
	m.remove(paths...)
	m.editRecord(func(r *record.Host) {
		r.Files = lists.Filter(r.Files, func(path string) bool { return !slices.Contains(paths, path) })
	})
	killEverywhere(t, w, must(w.plan(c)), func(at reporter, after *world, _ plan.Step) { after.do(at, c) })
}
