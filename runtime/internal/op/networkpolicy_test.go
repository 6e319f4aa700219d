package op_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

func withNetwork(c command, network string) command {
	c.file = parse(fileText(c.listed()) + "  network: {" + network + "}\n")
	return c
}

func unenforced(c command) command { return withNetwork(c, "policy: none") }

func (w *world) withoutQueue(names ...string) *world {
	for _, name := range names {
		w.host(name).LacksQueue = true
	}
	return w
}

func (w *world) wantPolicyObjects(t reporter, want []snapshot.PolicyObject) {
	t.Helper()
	if got := w.Policies.Objects; !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("the API has %v, want %v", got, want)
	}
}

func builtUnenforced(t *testing.T, listed string) *world {
	return remembered(t, "unenforced "+listed, func(w *world) { w.do(t, unenforced(apply(listed))) })
}

func TestEnforcementStartsAndStopsOnlyOnAnAnswerAndSurvivesEveryKill(t *testing.T) {
	const listed = "m1 w1"
	for name, c := range map[string]struct {
		world   *world
		command command
		says    string
		objects []snapshot.PolicyObject
	}{
		"start": {builtUnenforced(t, listed), apply(listed), "start to apply, and block what they do not allow: a/deny, b/web", snapshot.EnforcerObjects()},
		"stop":  {built(t, listed), unenforced(apply(listed)), "block nothing any more: a/deny, b/web", snapshot.WarningObjects()},
	} {
		t.Run(name, func(t *testing.T) {
			w := c.world.clone(t)
			w.Policies.Names = []string{"a/deny", "b/web"}
			p := must(w.plan(c.command))
			if !p.Disrupts() || !strings.Contains(show(p), c.says) || !strings.Contains(strings.Join(p.Diff, "\n"), "+ network.policy") {
				t.Fatalf("want a question, the changed setting and %q in:\n%s", c.says, show(p))
			}
			killEverywhere(t, w, p, func(at reporter, w *world, _ plan.Step) {
				w.do(at, c.command)
				w.wantPolicyObjects(at, c.objects)
				if rules := w.host("w1").PolicyRules; rules != (name == "start") {
					at.Fatalf("w1 has rules: %t", rules)
				}
				w.wantSettled(at, c.command)
			})
		})
	}
}

func TestEnforcementWithNoPolicyToApplyNeedsNoAnswer(t *testing.T) {
	if p := must(builtUnenforced(t, "m1 w1").plan(apply("m1 w1"))); p.Disrupts() || !plan.Has[step.SetNetworkPolicy](p.Steps()) {
		t.Fatalf("got:\n%s", show(p))
	}
}

func TestAHostThatWasAwayLosesItsRulesWhenItIsBack(t *testing.T) {
	w, c := built(t, "m1 w1"), unenforced(apply("m1 w1"))
	w.host("w1").Deaf = true
	w.do(t, c)
	w.host("w1").Deaf = false
	if !w.host("w1").PolicyRules {
		t.Fatal("the rules went by themselves")
	}
	w.do(t, c)
	if w.host("w1").PolicyRules {
		t.Fatal("the rules are left")
	}
}

func TestADeletedEnforcerIsDriftAndComesBack(t *testing.T) {
	w := built(t, "m1 w1")
	w.Policies.Objects = snapshot.EnforcerObjects()[1:]
	steps := must(w.plan(apply("m1 w1"))).Steps()
	if !slices.ContainsFunc(steps, func(s plan.Step) bool {
		return slices.Contains(s.Drift, "daemonset/installer-network-policies is missing")
	}) {
		t.Fatalf("no drift in %v", steps)
	}
	w.do(t, apply("m1 w1"))
	w.wantPolicyObjects(t, snapshot.EnforcerObjects())
}

func TestAHostThatWouldTakePodsAndIgnorePoliciesIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		world   *world
		command command
		refused string
	}{
		"a new worker":                  {built(t, "").withoutQueue("w1"), apply("m1 w1"), "w1"},
		"a master alone":                {built(t, "").withoutQueue("m1"), apply("m1"), "m1"},
		"a member":                      {builtUnenforced(t, "m1 w1").withoutQueue("w1"), apply("m1 w1"), "w1"},
		"a join, whatever the file has": {built(t, "m1 w1").withoutQueue("w2"), unenforced(join("m1 w1 w2", "w2")), "w2"},
		"the last worker's delete":      {built(t, "m1 w1").withoutQueue("m1"), remove("m1 w1", "w1"), "m1"},
		"none":                          {built(t, "").withoutQueue("m1", "w1"), unenforced(apply("m1 w1")), ""},
		"a join where none is stored":   {builtUnenforced(t, "m1 w1").withoutQueue("w2"), join("m1 w1 w2", "w2"), ""},
		"its own delete":                {built(t, "m1 w1").withoutQueue("w1"), remove("m1 w1", "w1"), ""},
		"another pod network":           {built(t, "").withoutQueue("w1"), withNetwork(apply("m1 w1"), "cni: none"), ""},
	} {
		_, err := c.world.plan(c.command)
		if (err != nil) != (c.refused != "") || err != nil && (!strings.HasPrefix(err.Error(), c.refused+" ") || !strings.Contains(err.Error(), "network.policy: none")) {
			t.Errorf("%s: got %v, want a refusal of %q", name, err, c.refused)
		}
	}
}

func TestATaintedMasterGoesWithoutTheEnforcerUntilItsKernelCanRunIt(t *testing.T) {
	w, c := built(t, "").withoutQueue("m1"), apply("m1 w1")
	if p := must(w.plan(c)); len(p.Warnings) != 1 || !strings.Contains(p.Warnings[0], "cannot enforce") {
		t.Fatalf("the warnings are %q", p.Warnings)
	}
	w.do(t, c)
	if p := must(w.plan(c)); p.Changes() || len(p.Warnings) > 0 || !w.Nodes["m1"].GoesWithoutEnforcer() || w.Nodes["w1"].GoesWithoutEnforcer() {
		t.Fatalf("want only m1 labelled, and no drift: %v\n%s", w.Nodes, show(p))
	}
	w.host("m1").LacksQueue = false
	w.do(t, c)
	if !w.host("m1").PolicyRules {
		t.Fatal("m1 has no enforcer")
	}
}

func TestANewNodesPodsWaitOnlyForAnEnforcerThatExists(t *testing.T) {
	deleted := built(t, "m1 w1")
	deleted.Policies.Objects = nil
	for name, c := range map[string]struct {
		world *world
		waits bool
	}{
		"a new cluster": {built(t, ""), true}, "an enforcing one": {built(t, "m1 w1"), true},
		"one that is yet to enforce": {builtUnenforced(t, "m1 w1"), false}, "one whose enforcer was deleted": {deleted, false},
	} {
		steps := must(c.world.plan(apply("m1 w1 w2"))).Steps()
		i := slices.IndexFunc(steps, func(s plan.Step) bool { return plan.Is[step.ConnectPods](s) && s.Node.Name == "w2" })
		if got := steps[i].Action.(step.ConnectPods).AwaitsEnforcer; got != c.waits {
			t.Errorf("%s: waits is %t", name, got)
		}
	}
}

func TestJoinDoesNotStartEnforcement(t *testing.T) {
	w := builtUnenforced(t, "m1 w1")
	w.do(t, join("m1 w1 w2", "w2"))
	w.wantPolicyObjects(t, snapshot.WarningObjects())
}

func TestAnotherPodNetworkGetsNeitherEnforcerNorWarning(t *testing.T) {
	p := must(built(t, "").plan(withNetwork(apply("m1"), "cni: none")))
	w := built(t, "")
	_, _ = w.try(t, p, noFault, 1) // The world has no other pod network, so its node never turns Ready.
	if !w.Bootstrapped {
		t.Fatalf("the install did not get as far as the API:\n%s", show(p))
	}
	w.wantPolicyObjects(t, nil)
}

func TestABundleWithoutTheEnforcerServesOnlyWhereNobodyCountsOnOne(t *testing.T) {
	for name, c := range map[string]struct {
		world    *world
		command  command
		enforces bool
	}{
		"a new cluster":          {built(t, "").withoutQueue("w1"), apply("m1 w1"), false},
		"one with no enforcer":   {builtUnenforced(t, "m1 w1"), apply("m1 w1"), false},
		"a file that asks":       {built(t, ""), withNetwork(apply("m1 w1"), "policy: enforce"), true},
		"a cluster that has one": {built(t, "m1 w1"), apply("m1 w1"), true},
	} {
		c.command.inputs = &cluster.Inputs{BundleLacksEnforcer: true}
		p := must(c.world.plan(c.command))
		warned := strings.Contains(strings.Join(p.Warnings, "\n"), "the bundle lacks "+artifacts.Enforcer())
		if enforces := p.Settings.Spec.Network.EnforcesPolicy(); enforces != c.enforces || warned == enforces {
			t.Errorf("%s: enforces %t, with the warnings %q", name, enforces, p.Warnings)
		}
	}
}

func TestTheRecordSaysEnforceOnlyOnceTheEnforcerRuns(t *testing.T) {
	w := built(t, "")
	w.do(t, edited(apply("m1 w1"), "m1 w1", "spec:\n", "spec:\n  hardening: none\n  network: {policy: none}\n"))
	enforces := func() bool { return must(w.host("m1").clusterRecord().Live()).Spec.Network.EnforcesPolicy() }
	if w.failAt(t, apply("m1 w1"), "update", "w1", 0); enforces() {
		t.Error("it says so after a worker's update has failed")
	}
	if w.do(t, apply("m1 w1")); !enforces() {
		t.Error("it does not say so in the end")
	}
	w.wantSettled(t, apply("m1 w1"))
}

func TestSwitchingToNoneLetsTheEnforcerOntoNoFurtherNode(t *testing.T) {
	w, none := built(t, "").withoutQueue("m1"), edited(apply("m1 w1"), "m1 w1", "spec:\n", "spec:\n  network: {policy: none}\n")
	w.do(t, apply("m1 w1"))
	if w.do(t, none); !w.Nodes["m1"].GoesWithoutEnforcer() {
		t.Error("m1 has lost its label")
	}
	w.wantSettled(t, none)
}
