package plan_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

const badFlag = "no-such-flag"

func at(version, listed string) command { return edited(apply(listed), listed, "v1.37.2", version) }

func installed(version, listed string) func(reporter, *world) {
	return func(t reporter, w *world) { w.do(t, at(version, listed)) }
}

func then(first, second func(reporter, *world)) func(reporter, *world) {
	return func(t reporter, w *world) { first(t, w); second(t, w) }
}

func batched(c command, size int) command { c.MaxUnavailable = size; return c }

func withFlag(listed, flag string) command {
	c := apply(listed)
	c.file = parse(fileText(listed) + "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer: {extraArgs: [{name: " + flag + `, value: "2"}]}`)
	return c
}

func (r *run) started(s plan.Step, m *machine) func() {
	return func() {
		for part, sum := range r.files.HostSums(s.Node.Master) {
			m.Stamps[string(part)] = sum
		}
		m.put(render.KubeletPart.Paths()...)
		m.Stamps[snapshot.Started], m.Stamps[snapshot.Untried] = "yes", "yes"
	}
}

func (r *run) roll(s plan.Step, m *machine) ([]func(), error) {
	switch s.Action {
	case plan.Update:
		return r.update(s, m)
	case plan.SettleUpdate:
		return one(func() { m.endUpdate(m.Broken) }), nil
	case plan.RenewHost:
		part := render.CertificatesPart
		return []func(){func() { m.Stamps[string(part)] = "changing" }, func() {
			m.ServingExpiry, m.Stamps[string(part)] = now().AddDate(10, 0, 0), r.files.HostSums(s.Node.Master)[part]
		}}, nil
	case plan.UpdateCluster:
		applied := func(sum string) func() {
			return func() {
				r.record.Applied = maps.Clone(r.record.Applied)
				r.record.Applied[string(s.Parts[0])] = sum
				for _, effect := range r.saveRecord(plan.Step{}) {
					effect()
				}
			}
		}
		r.never(s, r.anyMaster(func(m *machine) bool { return m.APIVersion != r.files.Release.Kubernetes }), "an API server is older")
		return []func(){applied("changing"), applied(r.files.SharedSums()[s.Parts[0]])}, nil
	}
	return nil, unless(r.apiUp() && !slices.ContainsFunc(s.Nodes, func(n plan.Node) bool { return !r.serves(r.Hosts[n.ID]) }), "a master is not well")
}

func (r *run) anyMaster(is func(*machine) bool) bool {
	return slices.ContainsFunc(r.Etcd.Voters(), func(ip netip.Addr) bool { return is(r.Hosts[ip.String()]) })
}

// update holds the step against the rules of etcd and of version skew.
func (r *run) update(s plan.Step, m *machine) ([]func(), error) {
	release, sums := r.files.Release, r.files.HostSums(s.Node.Master)
	floor, _ := release.EtcdFloor()
	kubelet, controlPlane := slices.Contains(s.Packages, artifacts.Kubelet), slices.Contains(s.Parts, render.ControlPlanePart)
	cordoned := 0
	for _, node := range r.Nodes {
		if node.Draining {
			cordoned++
		}
	}
	resumes := !m.Stamped(snapshot.PodNetwork) || s.Hook.When == clusterfile.AfterInstall && len(s.Reloads) == 0
	r.never(s, s.Disrupts == "" && !resumes, "the operator is not asked")
	r.never(s, m.Stamped(snapshot.Updating), "an earlier update is not settled")
	r.never(s, m.Stamps["package-kubeadm"] != release.Kubernetes, "kubeadm is of another version")
	r.never(s, s.EtcdTag != "" && !slices.Contains(m.Images, artifacts.Etcd(s.EtcdTag)), "etcd's image is not there")
	r.never(s, artifacts.Older(s.EtcdTag, m.EtcdTag), "etcd goes back")
	r.never(s, s.OneWay && r.anyMaster(func(m *machine) bool { return artifacts.Older(m.EtcdTag, floor.Minimum) }), "a member is below etcd's floor")
	othersDown := r.anyMaster(func(o *machine) bool { return o != m && !r.serves(o) })
	r.never(s, !s.Repairs && (controlPlane || s.EtcdTag != "" || s.RestartsPods && s.Node.Master) && othersDown, "another master is down")
	r.never(s, s.Node.Master && s.StopsEtcd() && r.healthy(m) && r.Etcd.CanRestart(s.Node.IP()) != nil, "etcd would lose quorum")
	r.never(s, kubelet && r.anyMaster(func(m *machine) bool { return m.APIVersion != release.Kubernetes }), "kubelet would be newer than an API server")
	r.never(s, kubelet && !r.Nodes[s.Node.Name].Draining, "the node is not drained")
	r.never(s, cordoned > max(r.MaxUnavailable, 1), "too many nodes are unavailable")

	effects := one(func() {
		m.Kept = new(snapshot.Facts)
		must(m, json.Unmarshal(must(json.Marshal(m.Facts)), m.Kept))
		m.Stamps[snapshot.Updating] = "back"
		for _, part := range s.Parts {
			m.Stamps[string(part)] += " changing"
		}
	})
	for _, hook := range s.Hooks {
		effects = append(effects, r.siteOnHost(plan.Step{Action: plan.RunHook, Node: s.Node, Hook: hook}, m)...)
	}
	if s.Action = plan.Install; len(s.Packages) > 0 {
		effects = append(effects, r.equip(s, m)...)
	}
	if s.Action = plan.Configure; len(s.Groups) > 0 {
		effects = append(effects, r.equip(s, m)...)
	}
	effects = append(effects, func() {
		m.put(s.Files...)
		for _, part := range s.Parts {
			m.put(part.Paths()...)
		}
		if m.EtcdSealed = m.EtcdSealed || slices.Contains(s.Parts, render.EtcdPart); s.RestartsKubelet() {
			m.start("kubelet")
		}
		if m.EtcdTag = cmp.Or(s.EtcdTag, m.EtcdTag); controlPlane {
			m.APIVersion, m.Broken = release.Kubernetes, r.refuses(s)
		}
	}, func() {
		if m.Broken {
			m.endUpdate(true)
			return
		}
		for _, part := range s.Parts {
			m.Stamps[string(part)] = sums[part]
		}
		m.endUpdate(false)
	})
	return effects, nil
}

func (r *run) refuses(s plan.Step) bool {
	return slices.Contains(s.Parts, render.ControlPlanePart) && strings.Contains(string(must(r.files.Kubeadm(s.Node.Node)).Data), badFlag)
}

func (m *machine) endUpdate(undo bool) {
	if undo {
		m.Facts, m.Broken = *m.Kept, false
	}
	m.Kept = nil
	delete(m.Stamps, snapshot.Updating)
}

var errRolledBack = errors.New("its old files were put back")

func TestABadFlagStopsAtTheFirstMasterAlsoIfTheRunIsKilled(t *testing.T) {
	for _, listed := range []string{"m1", three} {
		for effects := range 3 {
			w, c := cluster(t, listed), withFlag(listed+" m4", badFlag)
			w.failAt(t, c, plan.Update, "m1", effects)
			p := must(w.plan(c))
			if p.Again != (effects > 0) {
				t.Fatalf("after %d effects:\n%s", effects, show(p))
			}
			if p.Again {
				must(w.try(t, c, p, noFault, 1))
			}
			if _, err := w.try(t, c, must(w.plan(c)), noFault, 1); err == nil || !strings.Contains(err.Error(), "m1 (192.0.2.11): cannot reconfigure") {
				t.Fatalf("the run gave %v", err)
			}
			if w.host("m4").Record != nil || strings.Contains(w.host("m1").ClusterRecord.Clusterfile, badFlag) {
				t.Fatal("the flag has got further")
			}
			w.do(t, apply(listed+" m4"))
			w.wantSettled(t, apply(listed+" m4"))
		}
	}
}

func TestAFileThatGoesBackAfterAHalfDoneChangeUndoesIt(t *testing.T) {
	w := cluster(t, three)
	w.failAt(t, withFlag(three, "v"), plan.Update, "m2", 0)
	var updated []string
	for _, s := range must(w.plan(apply(three))).Steps() {
		if s.Action == plan.Update {
			updated = append(updated, s.Node.Name)
		}
	}
	if !slices.Equal(updated, []string{"m1"}) {
		t.Errorf("it updates %v", updated)
	}
}

func TestIgnoringEtcdsFloorSkipsThePatch(t *testing.T) {
	w := newWorld()
	installed("v1.36.3", "m1")(t, w)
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
		w := newWorld()
		installed(from, "m1 m2 m3 w1")(t, w)
		var before []string
		steps := must(w.plan(apply("m1 m2 m3 w1"))).Steps()
		for i, s := range steps {
			if s.RestartsPods {
				before = append(before, string(steps[i-1].Action)+" "+steps[i-1].Node.Name)
			}
		}
		if got := strings.Join(before, ", "); got != want {
			t.Errorf("from %s, pods restart after %q, want %q", from, got, want)
		}
	}
}

func TestAWorkingEtcdMemberRestartsOnlyAfterTheOthersAreChecked(t *testing.T) {
	w, c := cluster(t, three), apply(three)
	w.host("m1").Broken, w.host("m3").Pods = true, false
	c.file = parse(fileText(three) + "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\netcd: {local: {extraArgs: [{name: log-level, value: warn}]}}")
	var order []string
	for _, s := range must(w.plan(c)).Steps() {
		if s.Action == plan.Update || s.Action == plan.CheckMasters {
			order = append(order, string(s.Action)+" "+s.Node.Name)
		}
	}
	if got, want := strings.Join(order, ", "), "update m3, check-masters m1, update m1, check-masters m2, update m2"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
