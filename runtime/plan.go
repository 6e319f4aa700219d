package runtime

import (
	"fmt"
	"strings"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
)

// Plan is stages in order, lanes side by side within a stage, and steps in order within a lane.
type Plan struct {
	// Changes says that some step does more than look, and Disrupts that one removes or restarts something.
	Changes  bool    `json:"changes"`
	Disrupts bool    `json:"disrupts"`
	Stages   []Stage `json:"stages"`
	// Diff lists the settings that change: the old values after "- ", and the new after "+ ".
	Diff     []string `json:"diff,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Problems are hosts that the plan has to leave out.
	Problems []string `json:"problems,omitempty"`
	// Removes holds the IDs of the hosts that the plan takes out of the cluster.
	Removes []string `json:"removes,omitempty"`
	// Unlisted holds the IDs of the members that stay although the file does not list them.
	Unlisted []string `json:"unlisted,omitempty"`
}

// Stage is a part of a plan that must succeed before the next begins.
type Stage struct {
	Title string `json:"title"`
	Lanes []Lane `json:"lanes"`
}

// Lane is the work on one host, or on the cluster as a whole.
type Lane struct {
	Name  string `json:"name"`
	Steps []Step `json:"steps"`
}

// Step is one piece of work.
type Step struct {
	Action      string `json:"action"`
	Description string `json:"description"`
	// Disrupts says what the step removes or restarts, and Loses what cannot be brought back afterwards.
	Disrupts string   `json:"disrupts,omitempty"`
	Loses    []string `json:"loses,omitempty"`
	// Drift names what was found otherwise than the installer left it, and makes the step needed.
	Drift []string `json:"drift,omitempty"`
}

func describe(p *plan.Plan) *Plan {
	described := &Plan{
		Changes: p.Changes(), Disrupts: p.Disrupts(), Stages: []Stage{},
		Diff: p.Diff, Warnings: p.Warnings, Problems: lists.Map(p.Problems, refusal.Reason.Error), Removes: p.Removes, Unlisted: p.Unlisted,
	}
	for _, stage := range p.Stages {
		s := Stage{Title: stage.Title}
		for _, lane := range stage.Lanes {
			l := Lane{Name: lane.Name}
			for _, step := range lane.Steps {
				t := Step{Action: step.Action.Kind().Name, Description: step.String(), Disrupts: step.Disrupts, Drift: step.Drift}
				for _, loss := range step.Losses {
					t.Loses = append(t.Loses, loss.String())
				}
				l.Steps = append(l.Steps, t)
			}
			s.Lanes = append(s.Lanes, l)
		}
		described.Stages = append(described.Stages, s)
	}
	return described
}

// String lays the plan out for people. A step that removes or restarts something is marked with "!".
func (p *Plan) String() string {
	var text strings.Builder
	if len(p.Diff) > 0 {
		fmt.Fprintf(&text, "Settings\n   %s\n", strings.Join(p.Diff, "\n   "))
	}
	for i, stage := range p.Stages {
		fmt.Fprintf(&text, "%d. %s\n", i+1, stage.Title)
		for _, lane := range stage.Lanes {
			fmt.Fprintf(&text, "   %s\n", lane.Name)
			for _, step := range lane.Steps {
				if step.Disrupts == "" {
					fmt.Fprintf(&text, "     - %s\n", step.Description)
				} else {
					fmt.Fprintf(&text, "     ! %s: %s\n", step.Description, step.Disrupts)
				}
				for _, drift := range step.Drift {
					fmt.Fprintf(&text, "         %s\n", drift)
				}
				for _, loss := range step.Loses {
					fmt.Fprintf(&text, "         loses the %s\n", loss)
				}
			}
		}
	}
	return remote.Clean(text.String())
}
