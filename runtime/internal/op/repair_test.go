package op_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

const (
	schedulerConf = render.Kubernetes + "scheduler.conf"
	kubeletConfig = "/var/lib/kubelet/config.yaml"
)

func editing(path string) func(*machine) {
	return func(m *machine) { m.Files[path] += "# edited\n" }
}

func removing(paths ...string) func(*machine) { return func(m *machine) { m.remove(paths...) } }

// changes lists the steps that alter something, each with what it restarts.
func changes(p planned) string {
	var lines []string
	for _, s := range p.Steps() {
		if s.Changes() || kind(s) == "check-masters" {
			lines = append(lines, strings.TrimSuffix(strings.TrimSpace(kind(s)+" "+s.Node.Name)+" ! "+s.Disrupts, " ! "))
		}
	}
	return strings.Join(lines, "; ")
}

func TestARepairRestartsOnlyWhatReadsTheDamageAndNamesIt(t *testing.T) {
	for name, c := range map[string]struct {
		mishap func(reporter, *world)
		want   string
	}{
		"super-admin.conf moved away":   {on("m1", removing(render.SuperAdminConf)), ""},
		"the same beside a dead master": {then(on("m1", removing(render.SuperAdminConf)), off("m3")), ""},
		"scheduler.conf gone":           {on("m2", removing(schedulerConf)), "update m2 ! restarts kube-scheduler, kubelet"},
		"the key for Secrets gone":      {on("m2", removing(render.EncryptionPath)), "check-masters m2; update m2 ! restarts kube-apiserver, kube-scheduler, kubelet"},
		"the audit policy edited": {on("m3", func(m *machine) { m.Files[render.AuditPolicyPath] = "edited" }),
			"check-masters m3; update m3 ! restarts kube-apiserver, kube-scheduler, kubelet"},
		"etcd's manifest edited":           {on("m1", editing(render.EtcdManifest)), "check-masters m1; update m1 ! restarts etcd, kube-apiserver, kube-scheduler, kubelet"},
		"a worker's kubelet config":        {on("w1", editing(kubeletConfig)), "update w1 ! restarts kubelet"},
		"forwarding switched off":          {on("w1", func(m *machine) { m.WrongSysctls = []string{"net.ipv4.ip_forward is 0"} }), "configure w1"},
		"containerd's state unknown":       {on("w1", func(m *machine) { m.Units["containerd"] = "unknown" }), ""},
		"an etcd that is not sealed":       {on("m2", (*machine).unseal), "seal-etcd m2"},
		"the same with containerd stopped": {on("m2", func(m *machine) { m.unseal(); m.stop("containerd") }), "configure m2; import-images m2; seal-etcd m2"},
		"the same with an emptied manifest": {on("m2", func(m *machine) { m.put("", render.EtcdManifest) }),
			"update m2 ! restarts etcd, kube-apiserver, kube-scheduler, kubelet"},
		"the list of masters deleted": {func(_ reporter, w *world) { w.Published = nil }, "publish-masters"},
		"one that is down goes first": {then(on("m1", removing(render.EncryptionPath)), on("m3", removing(render.EtcdManifest))),
			"update m3 ! restarts etcd, kube-apiserver, kube-scheduler, kubelet; check-masters m1; update m1 ! restarts kube-apiserver, kube-scheduler, kubelet"},
	} {
		t.Run(name, func(t *testing.T) {
			w := built(t, three)
			c.mishap(t, w)
			if got := changes(must(w.plan(apply(three)))); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAProgramOrKubeletsKeyThatIsNotWholeKeepsItsHostFromRebootingUntilApplyHasReplacedIt(t *testing.T) {
	for _, path := range []string{"/usr/local/bin/kubelet", "/usr/local/bin/containerd", "/opt/cni/bin/bridge", render.ServingKeyPath} {
		for _, name := range []string{"m2", "w1"} {
			w := built(t, three)
			w.host(name).put(garbage, path)
			reboot := apply(three)
			reboot.own = func() op.Operation { return new(op.Reboot) }
			if _, err := w.plan(reboot); err == nil || !strings.Contains(err.Error(), "no good copy of "+path) {
				t.Errorf("%s on %s: reboot gives %v", path, name, err)
			}
			names := func(s plan.Step) bool { return slices.Contains(s.Drift, path+" is damaged") }
			if p := must(w.plan(apply(three))); !slices.ContainsFunc(p.Steps(), names) {
				t.Errorf("%s on %s is no drift in:\n%s", path, name, show(p))
			}
			w.do(t, apply(three))
			if w.host(name).Files[path] == garbage {
				t.Errorf("%s on %s stays", path, name)
			}
			w.wantSettled(t, apply(three))
		}
	}
}

func stepOf(t *testing.T, p planned, action, name string) plan.Step {
	t.Helper()
	i := slices.IndexFunc(p.Steps(), func(s plan.Step) bool { return kind(s) == action && s.Node.Name == name })
	if i < 0 {
		t.Fatalf("no %s of %s in:\n%s", action, name, show(p))
	}
	return p.Steps()[i]
}

func TestTheMasterWithTheLastGoodKeyIsWipedOnlyOnceTheOthersHaveIt(t *testing.T) {
	w := built(t, three)
	w.host("m1").loseData()
	then(on("m2", removing(render.EncryptionPath)), on("m3", removing(render.EncryptionPath)))(t, w)
	p := must(w.plan(apply(three)))
	if !slices.Contains(stepOf(t, p, "wipe", "m1").Needs, stepOf(t, p, "update", "m3").Ref()) {
		t.Errorf("the wipe does not wait:\n%s", show(p))
	}
}

func TestMastersWhoseAPIIsDownDoNotWaitForEachOther(t *testing.T) {
	w := built(t, three)
	for _, name := range []string{"m1", "m2"} {
		w.host(name).Broken = true
		editing(render.EtcdManifest)(w.host(name))
	}
	if check := stepOf(t, must(w.plan(apply(three))), "check-masters", "m1").Action.(step.CheckMasters); len(check.Others) > 0 || !check.StopsEtcd {
		t.Errorf("it checks the API servers of %d masters, and quorum: %t", len(check.Others), check.StopsEtcd)
	}
}

func everyMaster(change func(*machine)) func(reporter, *world) {
	return then(on("m1", change), then(on("m2", change), on("m3", change)))
}

func TestLostDataAndLostLinksAreRefused(t *testing.T) {
	emptied := (*machine).loseData
	cutFollowers := func(_ reporter, w *world) {
		w.Etcd[1].CutFrom, w.Etcd[2].CutFrom = []netip.Addr{ip("m3")}, []netip.Addr{ip("m2")}
	}
	for name, c := range map[string]struct {
		mishap  func(reporter, *world)
		command command
		want    string
	}{
		"all data lost":                   {everyMaster(emptied), apply(three), "etcd's data is lost on m1 (192.0.2.11), m2 (192.0.2.12), m3 (192.0.2.13)"},
		"one master left with data":       {then(on("m1", emptied), on("m2", emptied)), apply(three), "restore --from-survivor 192.0.2.13"},
		"that master off":                 {then(then(on("m1", emptied), on("m2", emptied)), off("m3")), apply(three), "bring 192.0.2.13 back"},
		"an API on an empty etcd":         {func(_ reporter, w *world) { w.Bootstrapped, w.Published = false, nil }, apply(three), "serves an empty cluster"},
		"a backup of that":                {func(_ reporter, w *world) { w.Bootstrapped, w.Published = false, nil }, backUp(three), "serves an empty cluster"},
		"deleting across a cut":           {cutFollowers, remove(three, "m1"), "no connection on TCP 2380 between m2 and m3"},
		"joining across a cut":            {cutFollowers, join(three+" m4", "m4"), "no new member"},
		"restarting across a cut":         {then(cutFollowers, on("m1", editing(render.EtcdManifest))), apply(three), "would lose quorum"},
		"restarting beside a dead master": {then(off("m3"), on("m1", editing(render.EtcdManifest))), apply(three), "would lose quorum"},
		"deleting the last good key": {then(on("m2", removing(render.EncryptionPath)), on("m3", removing(render.EncryptionPath))),
			remove(three, "m1"), "no master that would remain has a good copy of " + render.EncryptionPath},
		"another network's file": {on("w2", func(m *machine) { m.put("{}", "/etc/cni/net.d/10-calico.conflist") }),
			join(three+" w2", "w2"), "10-calico.conflist"},
		"an address that is only missing": {on("w1", func(m *machine) { m.IP = ip("w3") }), apply(three), "does not hold its node address"},
	} {
		t.Run(name, func(t *testing.T) {
			w := built(t, three)
			c.mishap(t, w)
			if _, err := w.plan(c.command); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want a refusal with %q", err, c.want)
			}
		})
	}
}

func TestACorrectedFileReachesMastersWhoseAPIIsDown(t *testing.T) {
	for name, mishap := range map[string]func(*machine){
		"a bad flag":       func(m *machine) { m.Broken, m.Stamps[string(render.ControlPlaneComponent)] = true, "v1.37.2 bad" },
		"no etcd manifest": removing(render.EtcdManifest),
	} {
		t.Run(name, func(t *testing.T) {
			w := built(t, three)
			everyMaster(mishap)(t, w)
			if p := must(w.plan(apply(three))); !p.Again || !p.Disrupts() {
				t.Fatalf("want a first part that asks:\n%s", show(p))
			}
			w.do(t, apply(three))
			w.wantCluster(t, three)
		})
	}
}

func withPolicyHook(digest, script string) command {
	c := apply(three)
	c.file = parse(fileText(three) + "  hooks: [{name: policy, when: before-install, role: master, " + script + "}]\n---\n" +
		"apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer:\n" +
		"  extraArgs: [{name: audit-policy-file, value: /audit/policy.yaml}]\n  extraVolumes: [{name: site, hostPath: /etc/site, mountPath: /audit}]\n")
	c.inputs = &cluster.Inputs{Hooks: []step.Hook{hookOf(c.file.Spec.Hooks[0], digest)}}
	return c
}

func TestAChangedHookTakesTheMastersInTurnAndRestartsWhatMountsItsFile(t *testing.T) {
	for content, restarts := range map[string]string{
		"files: [{source: /site/policy, target: /etc/site/policy.yaml}]": "restarts kube-apiserver, kube-scheduler",
		"script: /site/write-policy":                                     "restarts kube-apiserver if /etc/site/policy.yaml changes",
	} {
		w := newWorld(t)
		w.do(t, withPolicyHook("1", content))
		p := must(w.plan(withPolicyHook("2", content)))
		var want []string
		for _, master := range []string{"m1", "m2", "m3"} {
			want = append(want, "check-masters "+master, "hook "+master+" ! "+restarts)
		}
		if got := changes(p); got != strings.Join(want, "; ") || len(p.Stages) != 4 {
			t.Errorf("got %s in:\n%s", got, show(p))
		}
	}
}

func TestAnOlderFileAsksBeforeItUndoesAnything(t *testing.T) {
	tainted := edited(apply(three), three, id("w1"), "{address: "+id("w1")+", labels: {site: a}, taints: ['gpu=true:NoSchedule']}")
	for name, c := range map[string]struct {
		since command
		want  string
	}{
		"a deleted worker": {remove(three, "w1"), "w1 was deleted from the cluster"},
		"marks":            {tainted, "removes the label site, removes the taint gpu=true:NoSchedule"},
		"the schedule":     {with("etcd: {backup: {schedule: 6h}}"), "keeps 5 snapshots in place of 10"},
	} {
		t.Run(name, func(t *testing.T) {
			w := built(t, three)
			w.do(t, c.since)
			if got := changes(must(w.plan(apply(three)))); !strings.Contains(got, c.want) {
				t.Errorf("got %s, want %q", got, c.want)
			}
		})
	}
}

func TestAJoinLeavesTheMastersOwnMarksAlone(t *testing.T) {
	w := newWorld(t)
	w.do(t, edited(apply("m1"), "m1", id("m1"), "{address: "+id("m1")+", taints: ['site=a:PreferNoSchedule']}"))
	w.do(t, join("m1 w1", "w1"))
	if taints := w.Nodes["m1"].Marks.Taints; len(taints) != 2 || !slices.Contains(taints, clusterfile.Taint{Key: "site", Value: "a", Effect: "PreferNoSchedule"}) {
		t.Errorf("m1 has the taints %v", taints)
	}
}

func TestAMasterWithANewAddressLosesItsOldMemberAndRejoins(t *testing.T) {
	w := built(t, three)
	moved := w.host("m2")
	moved.IP = ip("m4")
	w.reimage("m2")
	w.Hosts[id("m4")], w.host("m2").Off = moved, true
	p := must(w.plan(apply("m1 m3 m4 w1")))
	for _, s := range p.Steps() {
		old := kind(s) == "remove-member" || kind(s) == "wipe"
		if old && (s.Node.IP() != ip("m2") || s.Disrupts == "") || kind(s) == "add-learner" && s.Node.IP() != ip("m4") {
			t.Errorf("%s is at %s, and disrupts %q", kind(s), s.Node.IP(), s.Disrupts)
		}
	}
	if got := changes(p); !strings.Contains(got, "remove-member m2") || !strings.Contains(got, "add-learner m2") {
		t.Errorf("got %s", got)
	}
}

func TestAPodIsTriedUntilItHasRun(t *testing.T) {
	w, c := built(t, "m1"), join("m1 w1", "w1")
	w.failAt(t, c, "try-pod", "w1", 0)
	if got := changes(must(w.plan(c))); got != "try-pod w1" || w.host("w1").Stamps["untried"] == "" {
		t.Errorf("got %s", got)
	}
}

func TestARepairOfADownMasterThatIsKilledIsNotWaitedFor(t *testing.T) {
	w := built(t, three)
	w.host("m3").remove(render.EtcdManifest)
	w.failAt(t, apply(three), "update", "m3", 1)
	before := w.Elapsed
	w.do(t, apply(three))
	if took := w.Elapsed - before; took > time.Minute {
		t.Errorf("the rerun took %s of the world's time", took)
	}
	w.wantCluster(t, three)
}
