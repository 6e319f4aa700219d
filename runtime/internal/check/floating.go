package check

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/preflight"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

// floatingAddress looks for whatever has the address already, unless that may be this cluster.
func (c checker) floatingAddress(ctx context.Context) []preflight.Finding {
	if c.survey.Settings == nil || !c.survey.Settings.Spec.API.FloatingAddress.IsValid() {
		return nil
	}
	spec := c.survey.Settings.Spec
	address, masters := spec.API.FloatingAddress, lists.Filter(c.survey.Nodes, func(n plan.Node) bool { return n.Master })
	if reasons := c.floatingProgram(ctx, masters); reasons != nil || slices.ContainsFunc(masters, func(n plan.Node) bool { return c.mayHold(n, address) }) {
		return lists.Map(reasons, findingOf)
	}
	for _, n := range c.survey.Nodes {
		if held, holds := c.Snap.Host(n.ID).Facts.Holds(address); holds {
			return inUse(n, address, "on its "+held.Interface)
		}
	}
	for _, n := range masters {
		// One that is on another network is refused by the plan.
		if beside, near := c.Snap.Host(n.ID).Facts.Beside(address); near && !slices.Contains(spec.Preflight.Ignore, string(refusal.Floating)) {
			return c.askNeighbours(ctx, n, address, beside.Interface)
		}
	}
	return nil
}

// mayHold says whether the master has the pod, for this address as far as its config or the record tells.
func (c checker) mayHold(n plan.Node, address netip.Addr) bool {
	facts := c.Snap.Host(n.ID).Facts
	recorded := c.Snap.Live != nil && c.Snap.Live.Spec.API.FloatingAddress == address
	return facts.Has(render.FloatingManifest) && (recorded || facts.Sums[render.FloatingConfig] == checksum.Of(render.FloatingSettings(n.Node, address).Data))
}

// floatingProgram refuses to give a master a pod that cannot start. The image would also keep the right one out, under its tag.
func (c checker) floatingProgram(ctx context.Context, masters []plan.Node) refusal.Reasons {
	for _, n := range masters {
		if c.Inputs == nil || n.Arch == "" || slices.Contains(c.Snap.Host(n.ID).Facts.Images, artifacts.VIPImage()) {
			continue
		}
		if version := c.Inputs.Store.VIPVersion(ctx, n.Arch); artifacts.Older(version, vip.FloatsSince) {
			return refusal.Reasons{refusal.Inputs.Because("the bundle's installer-vip %s cannot hold a floating address", version).
				Fix("keep installer-vip beside the installer, or build the bundle again")}
		}
	}
	return nil
}

func (c checker) askNeighbours(ctx context.Context, n plan.Node, address netip.Addr, link string) []preflight.Finding {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	answer, err := c.Fleet.Host(n.ID).Read(ctx, "neighbour", address.String(), link)
	if err != nil {
		message := fmt.Sprintf("cannot tell whether %s is free: %v", address, err)
		return []preflight.Finding{{Host: n.Label(), Check: string(refusal.Floating), Severity: preflight.Unknown, Message: message}}
	}
	if mac := strings.TrimSpace(string(answer)); mac != "" {
		return inUse(n, address, fmt.Sprintf("on the network of its %s, by %.60q", link, mac))
	}
	return nil
}

func inUse(n plan.Node, address netip.Addr, where string) []preflight.Finding {
	return []preflight.Finding{findingOf(refusal.Floating.On(n.Label(), "the floating address %s is in use %s", address, where).
		Fix("choose a free address for api.floatingAddress, or stop what has this one"))}
}
