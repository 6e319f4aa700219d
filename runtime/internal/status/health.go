package status

import (
	"context"
	"net/netip"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/session"
)

// Verdict is what the health checks found.
type Verdict struct {
	// checked holds the node addresses of the hosts that they were run on, and failing the IDs of those with a problem.
	checked            []netip.Addr
	failing            []string
	problems, warnings []string
}

// CheckHealth runs the checks once on every member that answers and has been started.
func CheckHealth(ctx context.Context, s *session.Session) (v Verdict) {
	var nodes []plan.Node
	identity := s.Observer.Identity()
	for _, h := range s.Snap.Hosts {
		member, _ := s.Snap.Member(h.ID())
		if !s.Snap.Ours(h, identity) || member.ID != "" && member.State != record.Active || s.Snap.Superseded(h) || s.Snap.InMaintenance(h) ||
			!h.Facts.Stamps.Started() || h.Facts.Stamps.Wiping() {
			continue
		}
		own := h.Facts.Record
		nodes = append(nodes, plan.Node{ID: h.ID(), Inherited: h.Facts.Stamps.Inherited(), Node: render.Node{Name: own.Name, IPs: own.NodeIP, Master: own.Role == record.Master}})
	}
	if s.Gateway == nil || len(s.Gateway.Addresses()) == 0 {
		return v
	}
	cluster, err := s.Health(s.Snap.Live)
	if err != nil {
		return Verdict{problems: []string{err.Error()}}
	}
	for _, n := range nodes {
		v.checked = append(v.checked, n.IP())
	}
	v.problems, v.failing = cluster.Check(ctx, nodes)
	if s.Snap.API != nil {
		if err := cluster.PublicAddress(ctx, nodes); err != nil {
			v.warnings = append(v.warnings, err.Error())
		}
	}
	return v
}
