package cluster

import "github.com/installer/installer/runtime/internal/snapshot"

// PlanFirewall makes the rest of the plan take the host's firewall to be in this state.
func (h *Host) PlanFirewall(state snapshot.Firewall) {
	f := *h.Facts
	f.Firewall = state
	h.Facts = &f
}
