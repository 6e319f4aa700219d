package runtime

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/health"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// dryPatience is how long a dry run lets a cluster get over an election.
const dryPatience = 20 * time.Second

func (s *session) health(settings *clusterfile.Cluster) (*health.Cluster, error) {
	files, err := render.New(settings)
	return &health.Cluster{Fleet: s.fleet, Gateway: s.observer.Gateway, Files: files, CA: s.observer.Secrets.CACert(), Concurrency: s.Concurrency}, err
}

// verifyDry runs the checks of a plan that has nothing else, so that a dry run too never finds nothing to do on a broken cluster.
func (s *session) verifyDry(ctx context.Context, p *plan.Plan) error {
	steps := p.Steps()
	i := slices.IndexFunc(steps, func(step plan.Step) bool { return step.Action == plan.Verify })
	if i < 0 || p.Changes() {
		return nil
	}
	cluster, err := s.health(p.Settings)
	if err != nil {
		return err
	}
	return s.task(ctx, "cluster", steps[i].String(), func(ctx context.Context, _ *progress.Task) error {
		if err := cluster.Await(ctx, steps[i].Nodes, dryPatience); err != nil {
			return fmt.Errorf("there is nothing to change, but the cluster is not healthy; %w", err)
		}
		if err := cluster.PublicAddress(ctx, steps[i].Nodes); err != nil {
			s.warn(err.Error())
		}
		return nil
	})
}

// verdict is what the health checks found for a report.
type verdict struct {
	// checked holds the node addresses of the hosts that they were run on, and failing the IDs of those with a problem.
	checked            []netip.Addr
	failing            []string
	problems, warnings []string
}

// checkHealth runs the checks once on every member that answers and has been started.
func (s *session) checkHealth(ctx context.Context) (v verdict) {
	var nodes []plan.Node
	identity := s.observer.Identity()
	for _, h := range s.snap.Hosts {
		member, _ := s.snap.Record.Member(h.ID())
		if !s.snap.Ours(h, identity) || member.ID != "" && member.State != record.Active || s.snap.Superseded(h) ||
			!h.Facts.Stamped(snapshot.Started) || h.Facts.Stamped(snapshot.Wiping) {
			continue
		}
		own := h.Facts.Record
		nodes = append(nodes, plan.Node{ID: h.ID(), Node: render.Node{Name: own.Name, IPs: own.NodeIP, Master: own.Role == record.Master}})
	}
	if s.observer.Gateway == nil || len(s.observer.Gateway.Addresses()) == 0 {
		return v
	}
	cluster, err := s.health(s.snap.Live)
	if err != nil {
		return verdict{problems: []string{err.Error()}}
	}
	for _, n := range nodes {
		v.checked = append(v.checked, n.IP())
	}
	v.problems, v.failing = cluster.Check(ctx, nodes)
	if s.snap.API != nil {
		if err := cluster.PublicAddress(ctx, nodes); err != nil {
			v.warnings = append(v.warnings, err.Error())
		}
	}
	return v
}
