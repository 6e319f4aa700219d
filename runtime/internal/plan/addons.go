package plan

import (
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/record"
)

// addons installs and updates in the file's order, and then prunes, so that an object can move between add-ons.
func (p *planner) addons() {
	if p.intent.Site == nil || p.intent.Verb != Apply {
		return
	}
	p.check = "addons"
	var live []record.Addon
	if p.snap.API != nil {
		live = slices.Clone(p.snap.API.Addons)
	}
	serial := 0
	for _, a := range live {
		if serial = max(serial, a.Serial); a.Format > record.Format {
			p.refuse("add-on %s was stored in format %d and this installer reads up to %d; use a newer installer", a.Name, a.Format, record.Format)
		}
	}
	var steps []Step
	for _, want := range p.intent.Site.Addons {
		i := slices.IndexFunc(live, func(a record.Addon) bool { return a.Name == want.Name })
		if i < 0 {
			serial++
			i, live = len(live), append(live, record.Addon{Name: want.Name, Serial: serial, Chart: want.Chart, Namespace: want.Namespace})
		}
		have := &live[i]
		if have.Chart != want.Chart || have.Chart && have.Namespace != want.Namespace {
			p.refuse("add-on %s cannot change between manifests and a chart, or move its release to another namespace\n"+
				"  take it out of the file, run installer apply --prune, and put it back", want.Name)
		}
		if have.Digest != want.Digest || have.Changing {
			have.Namespace, have.Objects = want.Namespace, slices.Concat(record.Without(have.Objects, want.Objects), want.Objects)
			step := Step{Action: ApplyAddon, Addon: *have}
			if have.Digest != "" {
				step.Disrupts = "may restart its pods"
			}
			steps, have.Digest, have.Changing = append(steps, step), want.Digest, false
		} else if drift := p.snap.API.AddonDrift[want.Name]; len(drift) > 0 {
			step := Step{Action: ApplyAddon, Addon: *have, Drift: drift, Change: Change{Repairs: true}}
			if slices.ContainsFunc(drift, func(line string) bool { return !strings.HasSuffix(line, " is missing") }) {
				step.Disrupts = "undoes those changes, and may restart its pods"
			}
			steps = append(steps, step)
		}
	}
	for _, have := range slices.Backward(live) {
		steps = append(steps, p.pruneAddon(have)...)
	}
	p.stage("Add-ons", Lane{clusterLane, steps})
}

func (p *planner) pruneAddon(have record.Addon) []Step {
	wanted := p.intent.Site.Addons
	step := Step{Action: RemoveAddon, Addon: have, Objects: have.Objects}
	for _, a := range wanted {
		step.Keep = append(step.Keep, a.Objects...)
	}
	leftover := "add-on " + have.Name + " is in the cluster but not in the file"
	if i := slices.IndexFunc(wanted, func(a record.Addon) bool { return a.Name == have.Name }); i >= 0 {
		step.Action, step.Objects, step.Addon.Objects = TrimAddon, record.Without(have.Objects, wanted[i].Objects), wanted[i].Objects
	}
	doomed := filter(record.Without(step.Objects, step.Keep), func(o record.Object) bool { return !o.Foundation() })
	switch {
	case step.Action == TrimAddon && len(doomed) == 0:
		return nil
	case step.Action == TrimAddon:
		leftover, step.Disrupts = "add-on "+have.Name+" no longer has "+list(doomed), "deletes "+list(doomed)
	case have.Chart:
		step.Disrupts = "uninstalls its release in " + have.Namespace
	case len(doomed) > 0:
		step.Disrupts = "deletes " + list(doomed)
	}
	if !p.intent.Prune {
		p.warn("%s; that stays unless you run: installer apply --prune", leftover)
		return nil
	}
	return []Step{step}
}
