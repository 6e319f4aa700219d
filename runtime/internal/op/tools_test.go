package op_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

const crictl = "/usr/local/bin/crictl"

func TestAHostsOwnToolsAreNeitherOverwrittenNorRemoved(t *testing.T) {
	w := built(t, "")
	theirs := map[string][]string{"m1": {render.EtcdctlPath, render.CrictlConfig}, "w1": {crictl}, "w2": {render.PackagedCrictl}}
	for name, paths := range theirs {
		w.host(name).put("theirs", paths...)
	}
	w.do(t, apply("m1 w1 w2 w3"))
	w.wantSettled(t, apply("m1 w1 w2 w3"))
	if !w.host("m1").has(crictl) || w.host("w2").has(crictl) || !w.host("w3").has(crictl, render.CrictlConfig) || w.host("w3").has(render.EtcdctlPath) {
		t.Errorf("the wrong hosts got tools")
	}
	w.do(t, reset("m1 w1 w2 w3"))
	for _, name := range []string{"m1", "w1", "w2", "w3"} {
		files := w.host(name).Files
		if len(files) != len(theirs[name]) || slices.ContainsFunc(theirs[name], func(path string) bool { return files[path] != "theirs" }) {
			t.Errorf("%s has %v", name, files)
		}
	}
}

func TestOnlyApplyBringsToolsToAClusterFromABundleWithoutThem(t *testing.T) {
	w, old := built(t, ""), apply("m1")
	old.inputs = &cluster.Inputs{Bundled: map[string][]string{"kubeadm": {"v1.37.2"}}}
	if p := must(w.plan(old)); !strings.Contains(show(p), "hosts get no crictl") {
		t.Errorf("no warning:\n%s", show(p))
	}
	w.do(t, old)
	w.wantSettled(t, old)
	w.do(t, join("m1 w1", "w1"))
	if w.any(func(m *machine) bool { return m.has(crictl) }) || !w.host("m1").has(render.EtcdctlPath) {
		t.Fatalf("crictl came without apply, or etcdctl did not come")
	}
	if p := must(w.plan(apply("m1 w1"))); p.Disrupts() {
		t.Errorf("tools disrupt:\n%s", show(p))
	}
	w.do(t, apply("m1 w1"))
	w.do(t, join("m1 w1 w2", "w2"))
	if !w.host("w1").has(crictl) || !w.host("w2").has(crictl) {
		t.Errorf("a host has no crictl")
	}
	w.wantSettled(t, apply("m1 w1 w2"))
}

func TestToolsAreRepairedAndStillOursAfterTheRecordIsLost(t *testing.T) {
	w := built(t, three)
	m := w.host("m2")
	script := m.Files[render.EtcdctlPath]
	m.put("edited", render.EtcdctlPath, render.CrictlConfig)
	m.remove(crictl)
	w.do(t, apply(three))
	if m.Files[render.EtcdctlPath] != script || m.Files[render.CrictlConfig] != "edited" || !m.has(crictl) {
		t.Errorf("m2 has %q and %q", m.Files[render.EtcdctlPath], m.Files[render.CrictlConfig])
	}
	w.host("m3").put("", record.HostPath)
	rebuilt := must(w.observe(apply(three))).Snapshot.Host(id("m3")).Facts.Record.Files
	for _, path := range []string{crictl, render.CrictlConfig, render.EtcdctlPath} {
		if !slices.Contains(rebuilt, path) {
			t.Errorf("a wipe would leave %s", path)
		}
	}
}

func TestNeitherAnInstallNorARepairHangsOnTheDownloadOfCrictl(t *testing.T) {
	w := built(t, "")
	w.Unmirrored = artifacts.Crictl
	w.do(t, apply("m1 w1"))
	w.host("w1").stop("kubelet")
	w.do(t, apply("m1 w1"))
	if m := w.host("w1"); !m.runs("kubelet") || m.has(crictl) {
		t.Fatalf("w1 has %v", m.Units)
	}
	w.Unmirrored = ""
	w.do(t, apply("m1 w1"))
	if !w.host("w1").has(crictl) {
		t.Error("crictl did not come later")
	}
}

func TestADistributionsEtcdctlIsNotHidden(t *testing.T) {
	w := built(t, "")
	w.host("m1").put("theirs", render.PackagedEtcdctl)
	w.do(t, apply("m1"))
	if w.host("m1").has(render.EtcdctlPath) {
		t.Error("m1 has the installer's too")
	}
}
