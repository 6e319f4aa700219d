package op_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

const kubeadms = "m1 m2 m3 w1 w2"

func after(t *testing.T, mishap func(reporter, *world)) *world {
	w := newWorld(t)
	mishap(t, w)
	return w
}

func takesOver(s plan.Step) bool { return step.ChangeOf(s).Takeover != nil }

// wantTakenOver checks that the cluster is one like any other, and that the site's files are still there.
func (w *world) wantTakenOver(t reporter, listed string) {
	t.Helper()
	w.wantSettled(t, asAdopted(apply(listed)))
	for name := range strings.FieldsSeq(listed) {
		m := w.host(name)
		if m.has(lvscarePod) || m.has(render.DescribedPath) || !m.has(render.KubeadmMask, sitesKubelet, sitesNetwork) || !w.Nodes[name].Ready || w.Nodes[name].Cordoned {
			t.Fatalf("%s is not taken over: %v", name, slices.Sorted(maps.Keys(m.Files)))
		}
		if name[0] != 'm' {
			continue
		}
		config := m.Files[render.EncryptionPath]
		if held := m.clusterRecord(); held.Adoption != nil || held.Keys.Rotation != nil || !m.sealed() || strings.Index(config, "secretbox") > strings.Index(config, "identity") || !strings.Contains(config, "secretbox") {
			t.Fatalf("%s has an open adoption, an etcd that could start empty, or does not encrypt", name)
		}
	}
}

func TestAdoptionOnlyAddsRecordsAndAKilledOneIsFinishedByTheSameCommand(t *testing.T) {
	start := after(t, byPlainKubeadm(kubeadms))
	adopt := start.adoption(kubeadms, nil)
	p := must(start.plan(adopt))
	if kinds := slices.Compact(lists.Map(p.Steps(), kind)); !slices.Equal(kinds, []string{"back-up", "inherit"}) {
		t.Fatalf("got:\n%s", show(p))
	}
	killEverywhere(t, start, p, func(at reporter, w *world, _ plan.Step) {
		w.do(at, adopt)
		for name := range strings.FieldsSeq(kubeadms) {
			files := maps.Clone(w.host(name).Files)
			maps.DeleteFunc(files, func(path, _ string) bool {
				return strings.HasPrefix(path, "/etc/installer/") || path == render.EncryptionPath
			})
			if !maps.Equal(files, start.host(name).Files) || !maps.Equal(w.host(name).Units, start.host(name).Units) || w.host(name).record() == nil {
				at.Fatalf("%s has changed, or has no record", name)
			}
		}
	})
}

func TestMastersAreTakenOverFirstAndOneAtATimeAndThePlanNamesEachRestart(t *testing.T) {
	p := must(after(t, adopted(kubeadms)).plan(batched(asAdopted(apply(kubeadms)), 2)))
	var order []string
	for _, stage := range p.Stages {
		steps := lists.Filter((&plan.Plan{Stages: []plan.Stage{stage}}).Steps(), takesOver)
		for _, s := range steps {
			if !strings.Contains(s.Disrupts, "restarts containerd and kubelet") || strings.Contains(s.Disrupts, "ends lvscare") != (s.Node.Name == "w1") {
				t.Errorf("the plan says of %s: %s", s.Node.Name, s.Disrupts)
			}
		}
		if len(steps) > 0 {
			order = append(order, strings.Join(lists.Map(steps, func(s plan.Step) string { return s.Node.Name }), "+"))
		}
	}
	backup := slices.IndexFunc(p.Steps(), plan.Is[step.BackUp])
	if got := strings.Join(order, " "); got != "m1 m2 m3 w1+w2" || backup < 0 || backup > slices.IndexFunc(p.Steps(), takesOver) || plan.Has[step.Drain](p.Steps()) {
		t.Errorf("got the order %s, a drain, or no backup first:\n%s", got, show(p))
	}
}

func TestOnlyAHostWithAKubeletOfAnOlderMinorIsDrained(t *testing.T) {
	w := after(t, byPlainKubeadm(kubeadms))
	w.do(t, w.adoption(kubeadms, map[string]string{"w1": "v1.37.0", "w2": "v1.36.3"}))
	p := must(w.plan(asAdopted(apply(kubeadms))))
	if drains := lists.Filter(p.Steps(), plan.Is[step.Drain]); len(drains) != 1 || drains[0].Node.Name != "w2" {
		t.Errorf("got:\n%s", show(p))
	}
	w.do(t, asAdopted(apply(kubeadms)))
	w.wantTakenOver(t, kubeadms)
}

func TestATakeoverThatIsKilledAtAnyPointIsFinishedByTheSameCommand(t *testing.T) {
	// With several masters, the usual rollout and rotation have tests of their own.
	for listed, killed := range map[string]func(plan.Step) bool{"m1 w1": plan.Step.Changes, "m1 m2 m3": takesOver} {
		t.Run(listed, func(t *testing.T) {
			t.Parallel()
			start, converge := after(t, adopted(listed)), asAdopted(apply(listed))
			killEverywhere(t, start, must(start.plan(converge)), func(at reporter, w *world, s plan.Step) {
				if killed(s) {
					w.do(at, converge)
					w.wantTakenOver(at, listed)
				}
			})
		})
	}
}

func TestUntilAnAdoptedClusterHasConvergedWhatReliesOnTheInstallersProgramsIsRefused(t *testing.T) {
	const finish = "finish the adoption first"
	converge := asAdopted(apply(three))
	upgrade := edited(converge, three, "v1.37.2\n", "v1.37.3\n  network: {cni: none, existing: true}\n")
	for _, c := range []struct {
		name    string
		mishap  func(reporter, *world)
		command command
		want    string
	}{
		{"join", nil, asAdopted(join(three+" w2", "w2")), finish},
		{"renew", nil, asAdopted(renew(three)), finish},
		{"rotate", nil, asAdopted(rotate(three, record.CAs)), finish},
		{"deleting a working master", nil, asAdopted(remove(three, "m1")), finish},
		{"an upgrade", nil, upgrade, finish},
		{"apply to chosen hosts", nil, asAdopted(ask("apply", three, "w1")), finish},
		{"pruning", nil, asAdopted(apply("m1 m2 m3")).pruning(), finish},
		{"a file that lacks a member", nil, asAdopted(apply("m1 m2 m3")), "taken over all together"},
		{"a silent worker", off("w1"), converge, "delete --force"},
		{"a stopped kubelet", on("w1", func(m *machine) { m.stop("kubelet") }), converge, "repairs only the hosts that it has taken over"},
		{"an edit since adopt", on("m2", func(m *machine) { m.put("edited", kubeletConfig) }), converge, "changed since adopt read them"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := after(t, adopted(three))
			if c.mishap != nil {
				c.mishap(t, w)
			}
			if _, err := w.plan(c.command); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestBeforeItConvergesAnAdoptedClusterCanBeBackedUpAndRebootedAndLoseADeadHost(t *testing.T) {
	w := after(t, adopted(kubeadms))
	w.do(t, asAdopted(backUp(kubeadms)))
	w.do(t, asAdopted(reboot(kubeadms, op.Reboot{MaxUnavailable: 1})))
	off("w2")(t, w)
	w.do(t, asAdopted(remove(kubeadms, "w2")).forced())
	w.do(t, asAdopted(apply(three)))
	w.wantTakenOver(t, three)
}

func TestAnUnhealthyClusterIsNotAdopted(t *testing.T) {
	for want, mishap := range map[string]func(reporter, *world){
		"no answer":                      off("w1"),
		"its Node is not Ready":          on("w1", func(m *machine) { m.stop("kubelet") }),
		"API server does not serve":      on("m2", func(m *machine) { m.Broken = true }),
		"is no master of that name":      func(_ reporter, w *world) { w.Etcd = append(w.Etcd, w.Etcd[0]); w.Etcd[3].IP = ip("m5") },
		"in the way: /var/lib/installer": on("m3", func(m *machine) { m.Full = []string{dataDir} }),
	} {
		w := after(t, then(byPlainKubeadm(three), mishap))
		if _, err := w.plan(w.adoption(three, nil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAConvergedClusterGrowsAndRotatesAndAWipeLeavesWhatIsTheSites(t *testing.T) {
	w := after(t, adopted(three))
	w.do(t, asAdopted(apply(three)))
	w.do(t, asAdopted(rotate(three, record.EncryptionKey)))
	w.host("w2").put("by its DaemonSet", sitesNetwork)
	w.do(t, asAdopted(join(three+" w2", "w2")))
	w.do(t, asAdopted(remove(three+" w2", "m1 w1")))
	for _, name := range []string{"m1", "w1"} {
		if left := slices.Sorted(maps.Keys(w.host(name).Files)); !slices.Equal(left, []string{sitesNetwork, sitesKubelet, render.PackagedDropIn}) {
			t.Errorf("%s is left with %v", name, left)
		}
	}
}

func TestASchedulableMasterIsNotTaintedForTheFirstWorker(t *testing.T) {
	w := built(t, "m1 m2 m3")
	w.do(t, edited(join(three, "w1"), three, id("m2"), "{address: "+id("m2")+", schedulable: true}"))
	for name, want := range map[string]int{"m1": 1, "m2": 0} {
		if got := w.Nodes[name].Marks.Taints; len(got) != want {
			t.Errorf("%s has the taints %v", name, got)
		}
	}
}
