package plan

import (
	"net/netip"
	"slices"
)

// hasMoved says whether a member has given up its node address, and the file says so. An address that is merely missing,
// as when a link is down, is no reason to wipe a host.
func (p *planner) hasMoved(h *host) bool {
	if p.intent.Verb != Apply || !h.ours() || h.facts.HoldsAll(h.IPs) || p.founding() {
		return false
	}
	if stated := h.seen.Spec.NodeIP; len(stated) > 0 {
		return h.facts.HoldsAll(stated) && slices.ContainsFunc(stated, func(ip netip.Addr) bool { return !slices.Contains(h.IPs, ip) })
	}
	// The record has the new address once an earlier run has begun the move.
	return h.member.Name != h.Name || !slices.Equal(h.member.NodeIP, h.IPs)
}

// atFormerAddress gives a step that is about the host as etcd knows it.
func (h *host) atFormerAddress(a Action) Step {
	step := h.step(a)
	if h.former != nil {
		step.Node.IPs = h.former
	}
	return step
}
