// Package check asks what planning cannot know: whether hosts, the bundle, the CA and an external etcd are fit for a plan.
package check

import (
	"cmp"
	"context"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/preflight"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

type checker struct {
	*session.Session
	in     op.Input
	survey op.Surveyed
}

// All lists every problem that would stop or harm an install on any listed host. It leaves the hosts as they were.
func All(ctx context.Context, s *session.Session) ([]preflight.Finding, error) {
	apply := new(op.Apply)
	loaded, faulty := s.Load(ctx, apply.Needs())
	if ctx.Err() != nil {
		return nil, faulty
	}
	if err := s.Probe(ctx, "Check the hosts", func(ctx context.Context) error { return s.Hosts(ctx, cluster.Listed(s.File), cluster.NoOthers) }); err != nil {
		return nil, err
	}
	s.TryExternalEtcd(ctx, true)
	in := op.Input{File: s.File, Snap: s.Snap, Inputs: loaded}
	c := checker{s, in, op.Survey(apply, in)}
	if faulty == nil {
		faulty = c.bundle()
	}
	obstacles := append(c.survey.Obstacles, reasonsOf(faulty)...)
	if s.Inputs != nil {
		obstacles = append(obstacles, reasonsOf(c.ownCA())...)
	}
	return slices.Concat(lists.Map(obstacles, findingOf), c.preflight(ctx, apply.Installs), c.externalEtcd(cluster.All), c.floatingAddress(ctx)), context.Cause(ctx)
}

// Install examines the hosts that an operation is yet to install, and what it would install them from. It warns of what does not stop it.
func Install(ctx context.Context, s *session.Session, o op.Installer, in op.Input) refusal.Reasons {
	c := checker{s, in, op.Survey(o, in)}
	if c.survey.Settings == nil {
		return nil // The plan is refused for that.
	}
	reasons := slices.Concat(reasonsOf(c.bundle()), reasonsOf(c.ownCA()))
	resuming := false
	findings := c.preflight(ctx, func(h *snapshot.Host) bool {
		fresh := o.Installs(h) && !h.Facts.Stamps.Started()
		resuming = resuming || fresh && h.Facts.Record != nil
		return fresh
	})
	// Half-installed hosts cannot lend their ports to a test, and the first try has made it.
	findings = lists.Filter(findings, func(f preflight.Finding) bool { return !resuming || f.Severity != preflight.Unknown })
	// Only a master that is to make a new connection needs every endpoint. One that is down for a while should not keep a worker from joining.
	moves := c.survey.FromFile && cluster.MovesEtcd(s.Snap.Live, s.File)
	findings = append(findings, c.externalEtcd(func(h *snapshot.Host) bool {
		return o.Installs(h) && (moves || !h.Facts.Stamps.Started() || h.Facts.Lacks(s.Snap.EtcdClient))
	})...)
	return append(reasons, heed(s, append(findings, c.floatingAddress(ctx)...))...)
}

func (c checker) preflight(ctx context.Context, examine cluster.Pick) []preflight.Finding {
	hosts := lists.Map(c.survey.Nodes, func(n plan.Node) preflight.Host {
		h := c.Snap.Host(n.ID)
		host := preflightHost(c.Session, n)
		host.Examine, host.Claimed, host.MachineID, host.ProductUUID = examine(h), h.Facts.Record != nil, h.Facts.MachineID, h.Facts.ProductUUID
		member, _ := c.Snap.Member(n.ID)
		host.Adopted = member.ID != "" && h.Facts.Stopped("containerd")
		return host
	})
	if !slices.ContainsFunc(hosts, func(h preflight.Host) bool { return h.Examine }) {
		return nil
	}
	task := c.Progress.Start("cluster", "run the preflight checks")
	defer task.End(nil)
	return preflight.Run(wait.Reporting(ctx, task.Detail), c.survey.Settings, hosts, c.Concurrency)
}

func preflightHost(s *session.Session, n plan.Node) preflight.Host {
	return preflight.Host{Label: n.Label(), Name: n.Name, NodeIP: n.IPs, Interface: n.Interface, Record: n.Record, Master: n.Master, Pool: n.Pool, Traits: n.Traits, Shell: s.Fleet.Host(n.ID)}
}

// heed gives the findings that fail as reasons, and warns of the others.
func heed(s *session.Session, findings []preflight.Finding) (reasons refusal.Reasons) {
	for _, f := range findings {
		if reason := ReasonOf(f); f.Severity == preflight.Fail {
			reasons = append(reasons, reason)
		} else {
			s.Warn(reason.Error())
		}
	}
	return reasons
}

// ReasonOf ends the finding's message with its check, which is what spec.preflight.ignore takes.
func ReasonOf(f preflight.Finding) refusal.Reason {
	return refusal.Check(f.Check).On(f.Host, "%s [%s]", f.Message, f.Check).Fix("%s", f.Remedy)
}

func findingOf(r refusal.Reason) preflight.Finding {
	return preflight.Finding{Host: cmp.Or(r.Host, "cluster"), Check: string(r.Check), Severity: preflight.Fail, Message: r.Message, Remedy: r.Remedy}
}

// reasonsOf takes a fault in the inputs as a reason, and nil as none.
func reasonsOf(err error) refusal.Reasons {
	if err == nil {
		return nil
	}
	return refusal.Reasons{refusal.Inputs.Of(err)}
}
