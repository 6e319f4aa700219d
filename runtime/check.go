package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/preflight"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Finding is one problem on one host.
type Finding struct {
	Host  string `json:"host"`
	Check string `json:"check"`
	// Severity is fail, warn or unknown. Only the first stops an install.
	Severity string `json:"severity"`
	Message  string `json:"message"`
	Remedy   string `json:"remedy,omitempty"`
}

func findingOf(f preflight.Finding) Finding {
	return Finding{f.Host, f.Check, string(f.Severity), f.Message, f.Remedy}
}

// Fails says whether the finding stops an install.
func (f Finding) Fails() bool { return f.Severity == string(preflight.Fail) }

func (f Finding) String() string {
	text := fmt.Sprintf("%s: %s [%s]", f.Host, f.Message, f.Check)
	if f.Remedy != "" {
		text += "\n  " + f.Remedy
	}
	return text
}

// Check lists every problem that would stop or harm an install on any listed host. It leaves the hosts as they were.
func Check(ctx context.Context, file *clusterfile.Cluster, o Options) ([]Finding, error) {
	ctx, s, err := open(ctx, file, o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	intent := plan.Intent{Verb: plan.Apply}
	var faulty error
	if intent.Site, faulty = s.readSite(ctx, intent.Verb); ctx.Err() != nil {
		return nil, faulty
	}
	s.Progress.Stage("Check the hosts")
	if err := s.task(ctx, "cluster", "connect and probe", func(ctx context.Context, _ *progress.Task) error {
		return s.look(ctx, plan.Listed(file), noOthers)
	}); err != nil {
		return nil, err
	}
	s.tryExternalEtcd(ctx, &intent)
	survey := plan.Survey(file, s.snap, intent)
	if faulty == nil {
		faulty = s.checkBundle(intent)
	}
	if faulty != nil {
		survey.Obstacles = append(survey.Obstacles, plan.Reason{Check: "inputs", Text: faulty.Error()})
	}
	if s.inputs != nil {
		if err := s.checkOwnCA(intent); err != nil {
			survey.Obstacles = append(survey.Obstacles, plan.Reason{Check: "inputs", Text: err.Error()})
		}
	}
	findings := []Finding{}
	for _, reason := range survey.Obstacles {
		finding := Finding{Host: "cluster", Check: reason.Check, Severity: string(preflight.Fail)}
		finding.Message, finding.Remedy, _ = strings.Cut(reason.Text, "\n  ")
		if host, message, _ := strings.Cut(finding.Message, ": "); slices.ContainsFunc(s.snap.Hosts, func(h *snapshot.Host) bool { return s.snap.Label(h) == host }) {
			finding.Host, finding.Message = host, message
		}
		findings = append(findings, finding)
	}
	findings = append(findings, s.preflight(ctx, survey, func(h *snapshot.Host) bool { return h.Listed })...)
	findings = append(findings, s.etcdFindings(func(*snapshot.Host) bool { return true })...)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return findings, nil
}

// preflightNewHosts examines the hosts that are yet to be installed, and warns of what does not stop them.
func (s *session) preflightNewHosts(ctx context.Context, intent plan.Intent) (failures error) {
	resuming := false
	findings := s.preflight(ctx, plan.Survey(s.file, s.snap, intent), func(h *snapshot.Host) bool {
		fresh := h.Listed && !h.Facts.Stamped(snapshot.Started) && (intent.Verb == plan.Apply || slices.Contains(intent.Targets, h.ID()))
		resuming = resuming || fresh && h.Facts.Record != nil
		return fresh
	})
	for _, finding := range findings {
		switch {
		case finding.Fails():
			failures = errors.Join(failures, errors.New(finding.String()))
		case resuming && finding.Severity == string(preflight.Unknown):
			// Half-installed hosts cannot lend their ports to a test, and the first try has made it.
			s.Log.Debug(finding.String())
		default:
			s.warn(finding.String())
		}
	}
	return failures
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
	for _, f := range preflight.Run(ctx, survey.Settings, hosts, s.Concurrency) {
		findings = append(findings, findingOf(f))
	}
	return findings
}
