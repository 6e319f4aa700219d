package op_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// brokenRunc is a version that starts no container.
const brokenRunc = "1.4.99"

func simulatedDigest(name string, swapped bool) string {
	return "sha256:" + checksum.Of(fmt.Append(nil, name, swapped))
}

func (s store) PackageDigest(_ context.Context, pkg artifacts.Package, _ artifacts.Arch) (string, error) {
	return simulatedDigest(string(pkg), s.swapped == string(pkg)), nil
}

func (s store) ImageDigest(_ context.Context, ref string, _ artifacts.Arch) (string, error) {
	return simulatedDigest(ref, s.swapped == ref), nil
}

func pinning(c command, versions string) command {
	return edited(c, c.listed(), "spec:\n", "spec:\n  versions: {"+versions+"}\n")
}

func (c command) swapping(name string) command { c.swapped = name; return c }

// bundling gives the command a bundle with this etcd, and the containerd and runc of the release that had no spec.versions.
func (c command) bundling(etcd string) command {
	c.inputs = &cluster.Inputs{Bundled: map[string][]string{"etcd": {"3.6.14-0", etcd}, "containerd": {"2.3.7"}, "runc": {"1.4.4"}}}
	return c
}

func belowEtcdsFloor(listed string) func(reporter, *world) {
	return func(t reporter, w *world) {
		w.do(t, edited(apply(listed), listed, "v1.37.2", "v1.36.3\n  versions: {etcd: 3.6.8-0}"))
	}
}

// withReleasedVersions gives a cluster with the programs, the stamps and the record of the release that had no spec.versions.
func withReleasedVersions(t *testing.T, listed string) *world {
	w := newWorld(t)
	w.do(t, apply(listed).bundling("3.7.0-0"))
	for _, name := range strings.Fields(listed) {
		if m := w.host(name); name[0] == 'm' {
			stored := *m.clusterRecord()
			stored.Versions, stored.Digests = nil, nil
			m.put(string(record.Encode(stored)), record.ClusterPath)
			m.Stamps["etcd"] = "3.7.0-0 " + m.Stamps["etcd"]
		}
	}
	return w
}

// wantVersions takes containerd's, runc's and etcd's.
func (w *world) wantVersions(t reporter, names, want string) {
	t.Helper()
	for _, name := range strings.Fields(names) {
		m := w.host(name)
		got := strings.TrimSpace(m.Files["/usr/local/bin/containerd"] + " " + m.Files["/usr/local/bin/runc"] + " " + m.etcdTag())
		if !strings.HasPrefix(want, got) || name[0] == 'm' && got != want {
			t.Fatalf("%s has %s, want %s", name, got, want)
		}
	}
}

// outline lists the steps of these kinds, in order.
func outline(p planned, kinds ...string) string {
	var steps []string
	for _, s := range p.Steps() {
		if slices.Contains(kinds, kind(s)) {
			steps = append(steps, strings.TrimSpace(kind(s)+" "+s.Node.Name))
		}
	}
	return strings.Join(steps, ", ")
}

func TestNewVersionsRollOutOneHostAtATimeWithNoDrain(t *testing.T) {
	for versions, want := range map[string][3]string{
		"runc: 1.4.6":       {"update m1, update m2, update m3, update w1", "runc is 1.4.5, not 1.4.6", "2.3.8 1.4.6 3.7.3-0"},
		"containerd: 2.3.9": {"update m1, update m2, update m3, update w1", "containerd is 2.3.8, not 2.3.9", "2.3.9 1.4.5 3.7.3-0"},
		"etcd: 3.7.4": {
			"back-up, check-masters m1, update m1, check-masters m2, update m2, check-masters m3, update m3", "etcd is 3.7.3-0, not 3.7.4-0", "2.3.8 1.4.5 3.7.4-0",
		},
	} {
		w, c := built(t, three), pinning(apply(three), versions)
		p := must(w.plan(c))
		drifts := slices.ContainsFunc(p.Steps(), func(s plan.Step) bool { return slices.Contains(s.Drift, want[1]) })
		if got := outline(p, "back-up", "check-masters", "update", "drain"); got != want[0] || !drifts || len(p.Diff) != 2 {
			t.Errorf("%s:\n%s", versions, show(p))
		}
		w.do(t, c)
		w.wantVersions(t, three, want[2])
		w.wantSettled(t, c)

		// A file that names no version takes none back, and new hosts get the cluster's.
		w.do(t, apply(three))
		w.do(t, join(three+" m4", "m4"))
		w.do(t, apply(three+" m4 w2"))
		w.wantVersions(t, three+" m4 w2", want[2])
	}
}

func TestARolloutOfVersionsThatIsKilledAnywhereIsFinished(t *testing.T) {
	w, c := built(t, "m1 w1"), pinning(apply("m1 w1"), "containerd: 2.3.9, runc: 1.4.6, etcd: 3.7.4")
	killEverywhere(t, w, must(w.plan(c)), func(at reporter, after *world, _ plan.Step) {
		after.do(at, c)
		after.wantVersions(at, "m1 w1", "2.3.9 1.4.6 3.7.4-0")
		after.wantSettled(at, c)
	})
}

func TestARuncThatStartsNoPodIsTakenBackAlsoIfTheRunIsKilled(t *testing.T) {
	for effects, complete := 0, false; !complete; effects++ {
		w, c := built(t, "m1 w1"), pinning(apply("m1 w1"), "runc: "+brokenRunc)
		complete = w.failAt(t, c, "update", "m1", effects).complete
		if p := must(w.plan(c)); p.Again {
			must(w.try(t, p, noFault, 1))
		}
		w.wantVersions(t, "m1 w1", "2.3.8 1.4.5 3.7.3-0")
		if _, err := w.try(t, must(w.plan(c)), noFault, 1); err == nil || !strings.Contains(err.Error(), "its old files were put back and it works again") {
			t.Fatalf("the run gave %v", err)
		}
		w.do(t, join("m1 w1 w2", "w2"))
		w.wantVersions(t, "m1 w1 w2", "2.3.8 1.4.5 3.7.3-0")
	}
}

func TestOnlyAVersionInTheFileDowngradesAndThePlanSaysSo(t *testing.T) {
	w := built(t, "m1 w1")
	w.do(t, pinning(apply("m1 w1"), "runc: 1.4.6, etcd: 3.7.4"))
	older := pinning(apply("m1 w1"), "runc: 1.4.5, etcd: 3.7.3")
	text := show(must(w.plan(older)))
	for _, want := range []string{"; downgrades runc to 1.4.5", "; downgrades etcd to 3.7.3-0", "warning: this downgrades runc from 1.4.6 to 1.4.5"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	w.do(t, older)
	w.wantVersions(t, "m1 w1", "2.3.8 1.4.5 3.7.3-0")
	w.wantSettled(t, older)
}

func TestAHostThatIsAheadOfTheRecordKeepsItsVersions(t *testing.T) {
	w := built(t, three)
	w.failAt(t, pinning(apply(three), "etcd: 3.7.4"), "update", "m2", 0)
	w.failAt(t, pinning(apply(three), "runc: 1.4.6"), "update", "m2", 0)
	w.wantSettled(t, apply(three))
	w.wantVersions(t, "m1", "2.3.8 1.4.6 3.7.4-0")

	w.host("m1").RuntimeHangs = true
	if got := changes(must(w.plan(apply(three)))); got != "import-images m1" {
		t.Errorf("with a containerd that lists no images, the plan is: %s", got)
	}
}

func TestANewDefaultArrivesOnlyThroughApplyAndOnlyIfTheBundleHasIt(t *testing.T) {
	const released, present = "2.3.7 1.4.4 3.7.0-0", "2.3.8 1.4.5 3.7.3-0"
	w := withReleasedVersions(t, "m1 w1")
	old := apply("m1 w1").bundling("3.7.0-0")
	w.wantSettled(t, old)
	if text := show(must(w.plan(old))); !strings.Contains(text, "warning: the bundle lacks etcd 3.7.3-0") {
		t.Errorf("got:\n%s", text)
	}
	w.do(t, join(three, "m2 m3"))
	w.wantVersions(t, three, released)

	// A repair starts the etcd that the master had, and leaves the new one to the rollout.
	w.host("m2").Pods = false
	w.host("m2").remove(render.APIManifest)
	for _, s := range must(w.plan(apply(three))).Steps() {
		if change := step.ChangeOf(s); change.Repairs && change.EtcdTag == "3.7.3-0" {
			t.Errorf("%s is repaired with the new etcd", s.Node.Name)
		}
	}
	w.host("m2").Pods = true
	w.do(t, apply(three))
	w.wantVersions(t, three, present)

	w.wantSettled(t, apply(three).bundling("3.7.0-0"))
	w.do(t, join(three+" m4", "m4").bundling("3.7.0-0"))
	w.wantVersions(t, "m4", released)
	w.do(t, apply(three+" m4"))
	w.wantVersions(t, three+" m4", present)
}

func TestOtherContentUnderAKnownNameIsRefusedBeforeAnyChange(t *testing.T) {
	w := built(t, "m1 w1")
	saved := w.backup(t, "m1 w1")
	w.host("w1").remove(artifacts.Runc.Paths()...)
	for _, c := range []command{
		apply("m1 w1").swapping("runc"),
		apply("m1 m2 w1").swapping(artifacts.Etcd("3.7.3-0")),
		join("m1 w1 w2", "w2").swapping("kubelet"),
		restore("m2 w1", saved).swapping("containerd"),
	} {
		after := w.clone(t)
		if c.name == "restore" {
			after.reimage("m1") // Only the backup knows the digests.
		}
		_, err := after.try(t, must(after.plan(c)), noFault, 1)
		if !errors.Is(err, step.ErrOtherContent) || !strings.Contains(err.Error(), simulatedDigest(c.swapped, true)) {
			t.Errorf("%s with another %s gave %v", c.name, c.swapped, err)
		}
		if after.host("m2").record() != nil || after.host("w2").record() != nil || after.host("w1").has(artifacts.Runc.Paths()...) {
			t.Errorf("%s changed a host", c.name)
		}
	}

	w.do(t, join("m1 w1 w2", "w2").swapping("vip"))
	const listed = "m1 w1 w2"
	accepting := edited(apply(listed), listed, "spec:\n", "spec:\n  artifacts: {acceptDigests: ['"+simulatedDigest("runc", true)+"']}\n")
	w.do(t, accepting.swapping("runc"))
	w.wantSettled(t, accepting)
	if _, err := w.try(t, must(w.plan(join(listed+" w3", "w3"))), noFault, 1); !errors.Is(err, step.ErrOtherContent) {
		t.Errorf("the content that was replaced gave %v", err)
	}
}

func TestADigestIsRememberedBeforeTheFirstHostGetsIt(t *testing.T) {
	w, c := built(t, three), pinning(apply(three), "runc: 1.4.6")
	w.failAt(t, c, "update", "m2", 0)
	if _, err := w.try(t, must(w.plan(c.swapping("runc"))), noFault, 1); !errors.Is(err, step.ErrOtherContent) {
		t.Errorf("the run gave %v", err)
	}
}

func TestARestoreRunsTheNewestEtcdOfTheDatasMinor(t *testing.T) {
	w := newWorld(t)
	belowEtcdsFloor("m1")(t, w)
	saved := w.backup(t, "m1")
	newer := "etcd: 3.7.4, runc: 1.4.6"
	w.do(t, pinning(apply("m1"), newer))
	w.reimage("m1")
	w.do(t, pinning(restore("m1", saved), newer))
	w.wantVersions(t, "m1", "2.3.8 1.4.6 3.6.14-0")
	w.do(t, pinning(apply("m1"), newer))
	w.wantVersions(t, "m1", "2.3.8 1.4.6 3.7.4-0")
}
