// Package status reports on a cluster, however degraded: its health, and how it has drifted from the file.
package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/certs"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/kubeconfig"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// Read changes nothing in the cluster but what the stored kubeconfig needs in order to go on working.
func Read(ctx context.Context, s *session.Session) (*Report, error) {
	// Without what the file refers to, the rest of the report still stands.
	needs := new(op.Apply).Needs()
	needs.Bundle = op.ToCompare
	loaded, uncompared := s.Load(artifacts.Impatient(ctx), needs)
	if err := s.Hosts(ctx, cluster.Listed(s.File), cluster.NotRemoved); err != nil {
		return nil, err
	}
	outage := s.Observer.Cluster(ctx, 0)
	var found []certs.Host
	var reading sync.WaitGroup
	identity := s.Observer.Identity()
	ours := lists.Filter(s.Snap.Hosts, func(h *snapshot.Host) bool { return s.Snap.Ours(h, identity) })
	reading.Go(func() { found = certs.ReadAll(ctx, s, ours, 0) })
	s.TryExternalEtcd(ctx, false)
	if uncompared == nil {
		uncompared = s.CompareAddons(ctx)
	}
	verdict := CheckHealth(ctx, s)
	reading.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// This fails if the file names no files for an external etcd.
	if own, err := inputs.EtcdCredentials(s.File.Spec.Etcd.External); err == nil {
		s.Snap.EtcdClient = own.Sums()
	}
	report := NewReport(op.Input{File: s.File, Snap: s.Snap, Inputs: loaded}, verdict, found)
	if uncompared != nil {
		report.Drift = append(report.Drift, "add-ons, hooks or registries were not compared: "+uncompared.Error())
	}
	report.addExternalEtcd(s.Snap, s.External)
	if outage != nil {
		report.problem("%v", outage)
	}
	if s.Snap.API != nil {
		if err := kubeconfig.RefreshIfStored(ctx, s); err != nil {
			s.Warn("cannot refresh the kubeconfig: " + err.Error())
		}
	}
	return report, nil
}

// drift plans an apply, so that it is exactly what apply would change or refuse.
func drift(in op.Input) []string {
	p, reasons := op.Make(new(op.Apply), in)
	if reasons != nil {
		return lists.Map(reasons, refusal.Reason.Summary)
	}
	lines := slices.Clone(p.Warnings)
	for _, stage := range p.Stages {
		for _, lane := range stage.Lanes {
			// A lane's first change stands for the steps that only follow from it.
			first := slices.IndexFunc(lane.Steps, func(s plan.Step) bool {
				return s.Changes() && !plan.Is[step.SpreadDNS](s) && !plan.Is[step.MoveAddress](s)
			})
			for i, s := range lane.Steps {
				switch line := fmt.Sprintf("%s: apply would %s", lane.Name, s); {
				case len(s.Drift) > 0:
					lines = append(lines, line+", since "+strings.Join(s.Drift, ", and "))
				case i == first, s.Action.Kind().Asked:
					lines = append(lines, line)
				}
			}
		}
	}
	return lines
}
