package check

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/preflight"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

// floatingAddress looks for whatever has the address already, unless that may be this cluster.
func (c checker) floatingAddress(ctx context.Context) []preflight.Finding {
	if c.survey.Settings == nil {
		return nil
	}
	spec := c.survey.Settings.Spec
	address, masters := spec.API.FloatingAddress, lists.Filter(c.survey.Nodes, func(n plan.Node) bool { return n.Master })
	ours := c.Snap.Live != nil && c.Snap.Live.Spec.API.FloatingAddress == address &&
		slices.ContainsFunc(masters, func(n plan.Node) bool { return c.Snap.Host(n.ID).Facts.Has(render.FloatingManifest) })
	if !address.IsValid() || ours || slices.Contains(spec.Preflight.Ignore, string(refusal.Floating)) {
		return nil
	}
	inUse := func(n plan.Node, by string) []preflight.Finding {
		return []preflight.Finding{findingOf(refusal.Floating.On(n.Label(), "the floating address %s is in use %s", address, by).
			Fix("choose a free address for api.floatingAddress, or stop what has this one"))}
	}
	for _, n := range c.survey.Nodes {
		if held, holds := c.Snap.Host(n.ID).Facts.Holds(address); holds {
			return inUse(n, "on its "+held.Interface)
		}
	}
	for _, n := range masters {
		beside, near := c.Snap.Host(n.ID).Facts.Beside(address)
		if !near {
			continue // The plan is refused for that.
		}
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		answer, err := c.Fleet.Host(n.ID).Read(ctx, "neighbour", address.String(), beside.Interface)
		cancel()
		if mac := strings.TrimSpace(string(answer)); err == nil && mac != "" {
			return inUse(n, fmt.Sprintf("on the network of its %s, by %.60q", beside.Interface, mac))
		} else if err == nil {
			return nil
		}
		return []preflight.Finding{{Host: n.Label(), Check: string(refusal.Floating), Severity: preflight.Unknown, Message: fmt.Sprintf("cannot tell whether %s is free: %v", address, err)}}
	}
	return nil
}
