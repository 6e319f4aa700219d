package runtime

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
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

// Fails says whether the finding stops an install.
func (f Finding) Fails() bool { return f.Severity == string(preflight.Fail) }

// String gives the host, the message and the check, and the remedy on a line of its own.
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
	if err := s.probe(ctx, "Check the hosts", func(ctx context.Context) error {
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
	findings := s.obstacleFindings(survey.Obstacles)
	findings = append(findings, s.preflight(ctx, survey, func(h *snapshot.Host) bool { return h.Listed })...)
	findings = append(findings, s.etcdFindings(func(*snapshot.Host) bool { return true })...)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return findings, nil
}

// obstacleFindings takes the planner's reasons apart into host, message and remedy.
func (s *session) obstacleFindings(obstacles plan.Refusal) []Finding {
	findings := []Finding{}
	for _, reason := range obstacles {
		finding := Finding{Host: "cluster", Check: reason.Check, Severity: string(preflight.Fail)}
		finding.Message, finding.Remedy, _ = strings.Cut(reason.Text, "\n  ")
		if host, message, _ := strings.Cut(finding.Message, ": "); slices.ContainsFunc(s.snap.Hosts, func(h *snapshot.Host) bool { return s.snap.Label(h) == host }) {
			finding.Host, finding.Message = host, message
		}
		findings = append(findings, finding)
	}
	return findings
}
