package op_test

import (
	"runtime"
	"testing"

	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/step"
)

// scaled is an apply whose cost is held against the number of hosts.
type scaled struct {
	name string
	// installed is the cluster's version, if there is a cluster. more continues the spec.
	installed, more string
	// onEveryHost is the step that shows the plan to be the one that is meant. Without one, the plan must change nothing.
	onEveryHost func(plan.Step) bool
}

func scaledApplies() []scaled {
	return []scaled{
		{"create", "", "", plan.Is[step.Install]},
		{"upgrade", "v1.36.3", "", plan.Is[step.Drain]},
		{"unchanged", "v1.37.2", "", nil},
		{"upgrade-site", "v1.36.3", "  registry: {local: {enabled: true}}\n  preflight: {openFirewall: true}\n", plan.Is[step.Drain]},
	}
}

// start gives the world that the apply finds. t may be nil.
func (s scaled) start(t *testing.T, at reporter) *world {
	w := newWorld(t)
	if s.installed != "" {
		w.do(at, model(s.installed, s.more))
	}
	return w
}

func (s scaled) observe(w *world, hosts int) large { return w.enlarge("v1.37.2", s.more, hosts) }

// plan reads the file, and does what the pipeline does with a snapshot: the plan, and the survey for the preflight.
func (l large) plan(t reporter) *plan.Plan {
	apply, in := new(op.Apply), op.Input{File: parseAnew(l.text), Snap: l.snap, Inputs: l.inputs}
	p, reasons := op.Make(apply, in)
	if reasons = append(reasons, op.Survey(apply, in).Obstacles...); len(reasons) > 0 {
		t.Fatalf("refused: %v", reasons[0])
	}
	return p
}

func (s scaled) check(t reporter, p *plan.Plan, hosts int) {
	reached := map[string]bool{}
	for _, each := range p.Steps() {
		if s.onEveryHost == nil && each.Changes() {
			t.Fatalf("the plan would %s on %q: %v", each, each.Node.Name, each.Drift)
		}
		if s.onEveryHost == nil || s.onEveryHost(each) {
			reached[each.Node.ID] = true
		}
	}
	if s.onEveryHost != nil && len(reached) != hosts {
		t.Fatalf("the plan reaches %d of %d hosts", len(reached), hosts)
	}
}

// Allocated bytes stand for work, since they do not depend on the machine's load. The test must not run beside others.
func TestPlanningGrowsLinearlyWithTheHosts(t *testing.T) {
	const few, many = 250, 1000
	for _, s := range scaledApplies() {
		t.Run(s.name, func(t *testing.T) {
			w := s.start(t, t)
			allocated := func(hosts int) float64 {
				l := s.observe(w, hosts)
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				p := l.plan(t)
				runtime.ReadMemStats(&after)
				s.check(t, p, hosts)
				return float64(after.TotalAlloc - before.TotalAlloc)
			}
			if growth := allocated(many) / allocated(few); growth > 4.5 {
				t.Errorf("%d hosts allocate %.1f times as much as %d", many, growth, few)
			}
		})
	}
}
