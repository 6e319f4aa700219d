package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/addon"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// addonPatience lets the comparison of an add-on get over an API server's restart.
const addonPatience = 5 * time.Second

// CompareAddons adds to the snapshot how the objects of the unchanged add-ons differ from what was applied.
// An add-on that cannot be compared is an error, and holds up nothing else.
func (s *Session) CompareAddons(ctx context.Context) (failures error) {
	api := s.Snap.API
	if api == nil || s.Inputs == nil || len(s.Inputs.Addons) == 0 {
		return nil
	}
	connected, err := addon.Connect(s.Gateway.API.Config())
	if err != nil {
		return err
	}
	api.AddonDrift = map[string]snapshot.AddonDrift{}
	for _, a := range s.Inputs.Addons {
		if !slices.ContainsFunc(api.Addons, func(r record.Addon) bool {
			return r.Name == a.Record.Name && r.Digest == a.Record.Digest && !r.Changing
		}) {
			continue
		}
		// A large add-on takes longer than the single try of a wait may.
		differences, err := wait.Value(ctx, addonPatience, func(context.Context) ([]addon.Difference, error) {
			ctx, cancel := context.WithTimeout(ctx, 2*ProbeLimit)
			defer cancel()
			return connected.Drift(ctx, a)
		})
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("add-on %s cannot be compared with the cluster: %w", a.Record.Name, err))
		}
		api.AddonDrift[a.Record.Name] = snapshot.AddonDrift{
			Lines: lists.Map(differences, addon.Difference.String), Edited: slices.ContainsFunc(differences, addon.Difference.Edited),
		}
	}
	return failures
}
