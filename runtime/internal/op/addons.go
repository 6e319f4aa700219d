package op

import (
	"slices"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/step"
)

// addons plans the file's add-ons.
type addons struct {
	planning
	prune bool
}

// stage installs and updates in the file's order, and then prunes, so that an object can move between add-ons.
func (a addons) stage() {
	if a.c.Inputs == nil {
		return
	}
	var live []record.Addon
	if a.c.Snap.API != nil {
		live = slices.Clone(a.c.Snap.API.Addons)
	}
	serial := 0
	for _, have := range live {
		serial = max(serial, have.Serial)
		if have.Format > record.Format {
			a.b.Refuse(refusal.Addons.Because("add-on %s was stored in format %d and this installer reads up to %d; use a newer installer", have.Name, have.Format, record.Format))
		}
	}
	var steps []plan.Step
	for _, want := range a.c.Inputs.Addons {
		i := slices.IndexFunc(live, func(have record.Addon) bool { return have.Name == want.Name })
		if i < 0 {
			serial++
			i, live = len(live), append(live, record.Addon{Name: want.Name, Serial: serial, Chart: want.Chart, Namespace: want.Namespace})
		}
		steps = append(steps, a.apply(&live[i], want)...)
	}
	for _, have := range slices.Backward(live) {
		steps = append(steps, a.removeLeftovers(have)...)
	}
	a.b.Stage("Add-ons", plan.ClusterLane(steps...))
}

// apply leaves have as the step will.
func (a addons) apply(have *record.Addon, want record.Addon) []plan.Step {
	if have.Chart != want.Chart || have.Chart && have.Namespace != want.Namespace {
		a.b.Refuse(refusal.Addons.Because("add-on %s cannot change between manifests and a chart, or move its release to another namespace", want.Name).
			Fix("take it out of the file, run installer apply --prune, and put it back"))
	}
	if have.Digest == want.Digest && !have.Changing {
		return a.repair(*have)
	}
	have.Namespace, have.Objects = want.Namespace, slices.Concat(record.Without(have.Objects, want.Objects), want.Objects)
	s := plan.OnCluster(step.ApplyAddon{Addon: *have, Digest: want.Digest})
	if have.Digest != "" {
		s.Disrupts = "may restart its pods"
	}
	have.Digest, have.Changing = want.Digest, false
	return []plan.Step{s}
}

func (a addons) repair(have record.Addon) []plan.Step {
	drift := a.c.Snap.API.AddonDrift[have.Name]
	s := plan.OnCluster(step.RepairAddon{ApplyAddon: step.ApplyAddon{Addon: have}})
	s.Drift = drift.Lines
	if drift.Edited {
		s.Disrupts = "undoes those changes, and may restart its pods"
	}
	return plan.When(len(s.Drift) > 0, s)
}

func (a addons) removeLeftovers(have record.Addon) []plan.Step {
	wanted := a.c.Inputs.Addons
	var keep []record.Object
	for _, want := range wanted {
		keep = append(keep, want.Objects...)
	}
	doomed := lists.Filter(record.Without(have.Objects, keep), func(o record.Object) bool { return !o.Foundation() })
	s, leftover := plan.OnCluster(step.RemoveAddon{Addon: have, Keep: keep}), "is in the cluster but not in the file"
	if len(doomed) > 0 {
		s.Disrupts = "deletes " + lists.Join(doomed)
	}
	switch i := slices.IndexFunc(wanted, func(want record.Addon) bool { return want.Name == have.Name }); {
	case i >= 0 && len(doomed) == 0:
		return nil
	case i >= 0:
		trim := step.TrimAddon{Addon: have, Objects: record.Without(have.Objects, wanted[i].Objects), Keep: keep}
		trim.Addon.Objects = wanted[i].Objects
		s.Action, leftover = trim, "no longer has "+lists.Join(doomed)
	case have.Chart:
		s.Disrupts = "uninstalls its release in " + have.Namespace
	}
	if !a.prune {
		a.b.Warn("add-on %s %s; that stays unless you run: installer apply --prune", have.Name, leftover)
	}
	return plan.When(a.prune, s)
}
