package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/addon"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// addonPatience lets the comparison of an add-on get over an API server's restart.
const addonPatience = 5 * time.Second

// compareAddons adds to the snapshot how the objects of the unchanged add-ons differ from what was applied.
// An add-on that cannot be compared is an error, and holds up nothing else.
func (s *session) compareAddons(ctx context.Context) (failures error) {
	api := s.snap.API
	if api == nil || s.inputs == nil || len(s.inputs.Addons) == 0 {
		return nil
	}
	cluster, err := addon.Connect(s.observer.Gateway.API.Config())
	if err != nil {
		return err
	}
	api.AddonDrift = map[string][]string{}
	for _, a := range s.inputs.Addons {
		if !slices.ContainsFunc(api.Addons, func(r record.Addon) bool {
			return r.Name == a.Record.Name && r.Digest == a.Record.Digest && !r.Changing
		}) {
			continue
		}
		// A large add-on takes longer than the single try of a wait may.
		api.AddonDrift[a.Record.Name], err = wait.Value(ctx, addonPatience, func(context.Context) ([]string, error) {
			ctx, cancel := context.WithTimeout(ctx, 2*probeLimit)
			defer cancel()
			return cluster.Drift(ctx, a)
		})
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("add-on %s cannot be compared with the cluster: %w", a.Record.Name, err))
		}
	}
	return failures
}

// addDrift asks the planner, so that drift is exactly what apply would change or refuse.
func (r *Report) addDrift(file *clusterfile.Cluster, snap *snapshot.Snapshot, intent plan.Intent) {
	p, err := plan.Make(file, snap, intent)
	if refusal := (plan.Refusal)(nil); errors.As(err, &refusal) {
		for _, reason := range refusal {
			line, _, _ := strings.Cut(reason.Text, "\n")
			r.Drift = append(r.Drift, line)
		}
		return
	}
	r.Drift = append(r.Drift, p.Warnings...)
	for _, stage := range p.Stages {
		for _, lane := range stage.Lanes {
			// A lane's first change stands for the steps that only follow from it.
			first := slices.IndexFunc(lane.Steps, func(s plan.Step) bool { return s.Action.Changes() && s.Action != plan.SpreadDNS })
			for i, step := range lane.Steps {
				line := fmt.Sprintf("%s: apply would %s", lane.Name, step)
				switch {
				case len(step.Drift) > 0:
					r.Drift = append(r.Drift, line+", since "+strings.Join(step.Drift, ", and "))
				case i == first, step.Action == plan.RunHook, step.Action == plan.SetRegistries, step.Addon.Name != "":
					r.Drift = append(r.Drift, line)
				}
			}
		}
	}
}
