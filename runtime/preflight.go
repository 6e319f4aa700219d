package runtime

import (
	"context"
	"errors"
	"slices"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/preflight"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// preflightNewHosts examines the hosts that are yet to be installed, and warns of what does not stop them.
func (s *session) preflightNewHosts(ctx context.Context, intent plan.Intent) (failures error) {
	resuming := false
	findings := s.preflight(ctx, plan.Survey(s.file, s.snap, intent), func(h *snapshot.Host) bool {
		fresh := h.Listed && !h.Facts.Stamped(snapshot.Started) && (intent.Verb == plan.Apply || slices.Contains(intent.Targets, h.ID()))
		resuming = resuming || fresh && h.Facts.Record != nil
		return fresh
	})
	for _, finding := range findings {
		if resuming && finding.Severity == string(preflight.Unknown) {
			// Half-installed hosts cannot lend their ports to a test, and the first try has made it.
			s.Log.Debug(finding.String())
		} else {
			failures = errors.Join(failures, s.heed(finding))
		}
	}
	return failures
}

// heed gives a finding that fails as an error, and warns of any other.
func (s *session) heed(f Finding) error {
	if f.Fails() {
		return errors.New(f.String())
	}
	s.warn(f.String())
	return nil
}

func (s *session) preflight(ctx context.Context, survey plan.Surveyed, examine func(*snapshot.Host) bool) (findings []Finding) {
	var hosts []preflight.Host
	for _, n := range survey.Nodes {
		h := s.snap.Host(n.ID)
		hosts = append(hosts, preflight.Host{
			Label: n.Label(), Name: n.Name, NodeIP: n.IPs, Interface: n.Interface, Master: n.Master,
			Examine: examine(h), Claimed: h.Facts.Record != nil,
			MachineID: h.Facts.MachineID, ProductUUID: h.Facts.ProductUUID, Shell: s.fleet.Host(n.ID),
		})
	}
	if !slices.ContainsFunc(hosts, func(h preflight.Host) bool { return h.Examine }) {
		return nil
	}
	task := s.Progress.Start("cluster", "run the preflight checks")
	defer task.End(nil)
	for _, f := range preflight.Run(wait.Reporting(ctx, task.Detail), survey.Settings, hosts, s.Concurrency) {
		findings = append(findings, findingOf(f))
	}
	return findings
}

func findingOf(f preflight.Finding) Finding {
	return Finding{f.Host, f.Check, string(f.Severity), f.Message, f.Remedy}
}
