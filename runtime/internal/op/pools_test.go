package op_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// pools is what a file says of them. A pool's number is in its label and taint, and in its kubelet's and containerd's settings.
type pools struct {
	numbers map[string]int
	// of has the pool of each host that is in one.
	of map[string]string
	// shared, if set, is a number in the KubeletConfiguration.
	shared int
}

const (
	five     = "m1 m2 m3 w1 w2"
	hostConf = "/etc/installer/kubelet.d/10-host.conf"
)

func somePools() pools {
	return pools{numbers: map[string]int{"gpu": 30, "web": 50}, of: map[string]string{"w1": "gpu", "w2": "gpu", "w3": "gpu", "m3": "web"}}
}

// replacements turn fileText into such a file.
func (p pools) replacements() (pairs []string) {
	spec := "spec:\n  pools:\n"
	for _, name := range slices.Sorted(maps.Keys(p.numbers)) {
		spec += fmt.Sprintf("    - {name: %s, labels: {%[1]s: '%[2]d'}, taints: ['%[1]s=%[2]d:PreferNoSchedule'], kubelet: {maxPods: %[2]d}, containerd: {config: 'oom_score = %[2]d'}}\n",
			name, p.numbers[name])
	}
	for name, pool := range p.of {
		pairs = append(pairs, id(name), "{address: "+id(name)+", pool: "+pool+"}")
	}
	if p.shared > 0 {
		pairs = append(pairs, "apiVersion: installer/v1", fmt.Sprintf("{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, podsPerCore: %d}\n---\napiVersion: installer/v1", p.shared))
	}
	return append(pairs, "spec:\n", spec)
}

func (p pools) in(c command, more ...string) command {
	c.file = parse(strings.NewReplacer(more...).Replace(strings.NewReplacer(p.replacements()...).Replace(fileText(c.listed()))))
	return c
}

func (c command) only(names string) command { c.targets = strings.Fields(names); return c }

func (c command) isCanary() bool { return c.name == "apply" && len(c.targets) > 0 }

func withPools(t *testing.T) *world {
	return remembered(t, "pools", func(w *world) { w.do(t, somePools().in(apply(five))) })
}

var poolSetting = regexp.MustCompile(`(?m)^(?:maxPods:|oom_score =) (\d+)$`)

// poolOn gives all that a host has of any pool.
func (w *world) poolOn(name string) (found []string) {
	for _, match := range poolSetting.FindAllStringSubmatch(w.host(name).Files[hostConf]+w.host(name).Files[render.ContainerdConfig], -1) {
		found = append(found, match[1])
	}
	marks := w.Nodes[name].Marks
	for _, pool := range []string{"gpu", "web"} {
		if value, has := marks.Labels[pool]; has {
			found = append(found, pool+"="+value)
		}
	}
	for _, taint := range marks.Taints {
		if taint.Effect == "PreferNoSchedule" {
			found = append(found, taint.Key+"="+taint.Value)
		}
	}
	return found
}

func (w *world) wantPools(t reporter, p pools, names string) {
	t.Helper()
	for name := range strings.FieldsSeq(names) {
		want := ""
		if pool := p.of[name]; pool != "" {
			want = fmt.Sprintf("%d %[1]d %s=%[1]d %[2]s=%[1]d", p.numbers[pool], pool)
		}
		if got := strings.Join(w.poolOn(name), " "); got != want {
			t.Fatalf("%s has %q, want %q", name, got, want)
		}
	}
}

func TestAChangeOfPoolsRestartsOnlyTheirHostsAndSurvivesEveryKill(t *testing.T) {
	for name, c := range map[string]struct {
		edit          func(pools)
		updated, diff string
	}{
		"a pool changes":    {func(p pools) { p.numbers["gpu"] = 31 }, "update w1, update w2", "+ pools[gpu].kubelet.maxPods: 31"},
		"a host moves":      {func(p pools) { p.of["w2"] = "web" }, "update w2", `+ nodes[192.0.2.22].pool: "web"`},
		"a pool is dropped": {func(p pools) { delete(p.numbers, "web"); delete(p.of, "m3") }, "update m3", "- pools[web].containerd.oom_score: 50"},
	} {
		t.Run(name, func(t *testing.T) {
			w, next := withPools(t), somePools()
			w.wantPools(t, next, five)
			c.edit(next)
			command := next.in(apply(five))
			p := must(w.plan(command))
			if got := outline(p, "update", "update-cluster", "drain"); got != c.updated || !slices.Contains(p.Diff, c.diff) {
				t.Fatalf("the plan is\n%s", show(p))
			}
			killEverywhere(t, w, p, func(at reporter, after *world, _ plan.Step) {
				after.do(at, command)
				after.wantPools(at, next, five)
				after.wantSettled(at, command)
			})
		})
	}
}

func TestAJoinGetsAPoolsNewSettingsOnlyOnceAllItsHostsHaveThem(t *testing.T) {
	next := somePools()
	next.numbers["gpu"] = 31
	change := next.in(apply(five))
	for name, c := range map[string]struct {
		before func(*world)
		want   pools
	}{
		"no apply":       {func(*world) {}, somePools()},
		"a failed apply": {func(w *world) { w.failAt(t, change, "update", "w1", 0) }, somePools()},
		"one canary":     {func(w *world) { w.do(t, change.only("w1")) }, somePools()},
		"both in turn":   {func(w *world) { w.do(t, change.only("w1")); w.do(t, change.only("w2")); w.wantSettled(t, change) }, next},
		"an apply":       {func(w *world) { w.do(t, change) }, next},
	} {
		w := withPools(t)
		c.before(w)
		w.do(t, next.in(join(five+" w3", "w3")))
		w.wantPools(prefixed{t, "after " + name}, c.want, "w3")
	}
}

func TestAPoolWithNoNodeYetIsJoinedAsTheFileNowHasIt(t *testing.T) {
	w, p := built(t, "m1"), somePools()
	w.failAt(t, p.in(join("m1 w1", "w1")), "join-worker", "w1", 0)
	p.numbers["gpu"] = 31
	w.do(t, p.in(join("m1 w1", "w1")))
	w.wantPools(t, p, "m1 w1")
	w.wantSettled(t, p.in(apply("m1 w1")))
}

func TestACanaryChangesOnlyItsHostsAndCanGoOnOrBack(t *testing.T) {
	w, next := withPools(t), somePools()
	next.shared, next.numbers["gpu"], next.of["w1"] = 9, 31, "web"
	canary := next.in(apply(five)).only("w1")
	killEverywhere(t, w, must(w.plan(canary)), func(at reporter, after *world, _ plan.Step) {
		after.do(at, canary)
		after.wantPools(at, next, "w1")
		after.wantPools(at, somePools(), "m3 w2")
		after.wantSettled(at, canary)
	})
	w.do(t, canary)
	if stored := w.host("m1").clusterRecord().Clusterfile; strings.Contains(stored, "podsPerCore") || strings.Contains(stored, "maxPods: 31") {
		t.Errorf("the record has\n%s", stored)
	}
	for want, p := range map[string]pools{"update m1, update m2, update m3, update-cluster m1, update w2": next, "update w1": somePools()} {
		after, c := w.clone(t), p.in(apply(five))
		if got := outline(must(after.plan(c)), "update", "update-cluster"); got != want {
			t.Errorf("the next apply has %q, want %q", got, want)
		}
		after.do(t, c)
		after.wantPools(t, p, five)
		after.wantSettled(t, c)
	}
}

func TestAnUpgradeInPartsKeepsToTheVersionSkewRules(t *testing.T) {
	w, c := newWorld(t), apply(five)
	installed("v1.36.3", five)(t, w)
	for _, part := range []struct{ hosts, drained string }{{"m2", ""}, {"m1 m3", "drain m1, drain m3"}, {"w2", "drain w2"}, {"", "drain m2, drain w1"}} {
		if _, err := w.plan(c.only("w1")); strings.Contains(part.hosts, "m") != (err != nil && strings.Contains(err.Error(), "would be newer than the API server")) {
			t.Fatalf("before %q, a worker's upgrade gives: %v", part.hosts, err)
		}
		if got := outline(must(w.plan(c.only(part.hosts))), "drain"); got != part.drained {
			t.Fatalf("the upgrade of %q has %q", part.hosts, got)
		}
		w.do(t, c.only(part.hosts))
		w.wantSettled(t, c.only(part.hosts))
	}
}

func TestWhatACanaryCannotDoAloneIsRefused(t *testing.T) {
	shared := pools{shared: 9}
	for want, c := range map[string]struct {
		before  string
		mishap  func(reporter, *world)
		command command
	}{
		"the first install takes all hosts":   {"", nil, apply(three).only("m1")},
		"it cannot prune":                     {three, nil, apply("m1 m2 m3").only("m1").pruning()},
		"in the cluster but not in the file":  {three, nil, apply("m1 m2 m3").only("w1")},
		"are not the file's yet":              {three, nil, shared.in(apply(five)).only("w2")},
		"firewalls of the other hosts":        {three, nil, walled(apply(five)).only("w2")},
		"spec.registry.local has changed":     {three, nil, onSite(apply(three)).only("w1")},
		"masters change only all together":    {three, off("m2"), withFlag(three, "v").only("m1")},
		"the API server is down on m2":        {three, on("m2", func(m *machine) { m.Broken = true }), withFlag(three, "v").only("m1")},
		"needs a later patch before any take": {"", belowEtcdsFloor(three), apply(three).only("m1")},
	} {
		w := built(t, c.before)
		if c.mishap != nil {
			c.mishap(t, w)
		}
		if _, err := w.plan(c.command); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestACanaryAddsAHostAndPassesOverWhatIsWrongElsewhere(t *testing.T) {
	w, p := withPools(t), somePools()
	w.reimage("w1")
	off("m2", "w2")(t, w)
	canary := p.in(apply(five + " w3 m4")).only("w3")
	if planned := must(w.plan(canary)); len(planned.Problems) > 0 {
		t.Fatalf("it would fail with %v", planned.Problems)
	}
	w.do(t, canary)
	w.wantPools(t, p, "w3")
}

func TestAPoolsHooksRunOnItsHostsAndOnOneThatMovesIn(t *testing.T) {
	w, p := withPools(t), somePools()
	hooked := func(c command) command {
		c = p.in(c, "  masters:", "  hooks: [{name: in, when: before-install, pool: web, script: /s}, {name: out, when: before-remove, pool: gpu, script: /s}]\n  masters:")
		c.inputs = new(cluster.Inputs)
		for _, hook := range c.file.Spec.Hooks {
			c.inputs.Hooks = append(c.inputs.Hooks, hookOf(hook, "1"))
		}
		return c
	}
	p.of["w1"] = "web"
	w.do(t, hooked(apply("m1 m2 m3 w1")).pruning())
	if got := fmt.Sprint(w.Ran); got != "map[m3:[in] w1:[in] w2:[out]]" {
		t.Errorf("these ran: %s", got)
	}
}

func TestTheRecordKeepsAPoolAsLongAsAMemberIsInIt(t *testing.T) {
	w, p := withPools(t), pools{numbers: map[string]int{"web": 50}, of: map[string]string{"m3": "web"}}
	from, masters := w.backup(t, five), p.in(apply("m1 m2 m3"))
	for _, c := range []command{masters, p.in(restore("m1 m2 m3", from)), masters.pruning()} {
		w.do(t, c)
		live := must(w.host("m1").clusterRecord().Live())
		if _, kept := live.Spec.Pool("gpu"); kept == c.prune || cluster.PoolsByHost(live)[id("m3")] != "web" {
			t.Fatalf("after %s, the record has %+v", c.name, live.Spec.Pools)
		}
		w.wantSettled(t, masters)
	}
}

func TestARestoreOntoBlankMastersGivesThemTheirPools(t *testing.T) {
	w, p := withPools(t), somePools()
	from := w.backup(t, five)
	reimaged("m1", "m2", "m3")(t, w)
	w.do(t, p.in(restore(five, from)))
	w.wantPools(t, p, five)
	w.wantSettled(t, p.in(apply(five)))
}

func TestAPasswordInAPoolsContainerdIsNotStoredAndReachesNewHosts(t *testing.T) {
	w, login := newWorld(t), []string{"'oom_score = 30'", `'auth = {password = "hunter2"}'`}
	w.do(t, somePools().in(apply("m1 w1"), login...))
	w.do(t, somePools().in(join("m1 w1 w2", "w2"), login...))
	if strings.Contains(w.host("m1").clusterRecord().Clusterfile, "hunter2") || !strings.Contains(w.host("w2").Files[render.ContainerdConfig], "hunter2") {
		t.Errorf("the record has\n%s\nand w2\n%s", w.host("m1").clusterRecord().Clusterfile, w.host("w2").Files[render.ContainerdConfig])
	}
	w.wantSettled(t, somePools().in(apply("m1 w1 w2"), login...))
}

func TestContainerdsConfigIsJudgedByItsSettingsAndNotItsLayout(t *testing.T) {
	for replacement, want := range map[[2]string]string{{"'", `"`}: "", {"true", "false"}: "update w1", {"version", "version ="}: "update w1"} {
		w := built(t, three)
		m := w.host("w1")
		m.put("# saved again\n"+strings.ReplaceAll(m.Files[render.ContainerdConfig], replacement[0], replacement[1]), render.ContainerdConfig)
		if got := outline(must(w.plan(apply(three))), "update", "configure"); got != want {
			t.Errorf("with %q, the plan has %q", replacement, got)
		}
	}
}

func TestADropInIsNoDriftAndIsNamedOnlyWhenItHidesAChange(t *testing.T) {
	const dropIn = "/etc/containerd/conf.d/99-nvidia.toml"
	w, p := withPools(t), somePools()
	w.host("w1").put("oom_score = 30\nroot = '/elsewhere'\n", dropIn)
	if same := must(w.plan(p.in(apply(five)))); same.Changes() || same.Warnings != nil {
		t.Fatalf("the plan is\n%s", show(same))
	}
	delete(p.of, "w1")
	if warnings := must(w.plan(p.in(apply(five)))).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], dropIn+" also sets oom_score, and wins") {
		t.Errorf("it warns of %q", warnings)
	}
}

func TestAPoolIsNotStoredUntriedNorOverSharedSettingsThatItWasNotTriedWith(t *testing.T) {
	next := somePools()
	next.numbers["gpu"] = 31
	overShared := next
	overShared.shared = 9
	for name, c := range map[string]command{
		"its hosts are away":       next.in(apply(five)).inMaintenance("w1 w2"),
		"over a canary's document": overShared.in(apply(five)).only("w1 w2"),
	} {
		w := withPools(t)
		w.do(t, c)
		w.wantSettled(t, c)
		w.do(t, next.in(join(five+" w3", "w3")))
		w.wantPools(prefixed{t, name}, somePools(), "w3")
	}
}

func TestACanaryDoesNotChangeTheLocalRegistrysPassword(t *testing.T) {
	w, canary := newWorld(t), onSite(apply(three)).only("w1")
	settle(three)(t, w)
	w.wantSettled(t, canary)
	canary.inputs.Logins = &render.Credentials{Local: "another"}
	w.wantTurnRefused(t, canary, "login for the local registry")
}
