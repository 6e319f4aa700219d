package health

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/scrub"
	"github.com/installer/installer/runtime/internal/wait"
)

const (
	// logsShown bounds the problems that get their log lines, and named the hosts that are listed for one problem.
	logsShown = 12
	named     = 5
)

// explain describes the problems, with the last log lines of each program that fails.
func (c *Cluster) explain(ctx context.Context, problems []Problem) []string {
	var logged []*Problem
	problems = slices.Clone(problems)
	for i, p := range problems {
		if p.Program != "" && len(logged) < logsShown {
			logged = append(logged, &problems[i])
		}
	}
	wait.Each(ctx, c.Concurrency, logged, func(ctx context.Context, p *Problem) {
		p.Text += LastLines(ctx, c.Fleet.Host(p.Node.ID), p.Program)
		if strings.HasPrefix(p.Text, unhealthyVoter) {
			p.Text += fmt.Sprintf("\n  if installer apply does not cure it, and its log shows damaged data, replace it: installer delete --force --masters %s, then installer join --masters %[1]s", p.Node.ID)
		}
	})
	return describe(problems)
}

// ifItHangs is for a unit that runs, which apply leaves alone. Pods run on while it restarts.
func ifItHangs(n plan.Node, unit string) string {
	return "\n  if it hangs, restart it: installer exec --hosts " + n.Name + " -- systemctl restart " + unit
}

// describe gives a line for each problem, and one for all if more than a few hosts have the same.
func describe(problems []Problem) (lines []string) {
	hosts := map[string][]string{}
	for _, p := range problems {
		hosts[p.Text] = append(hosts[p.Text], p.Node.Name)
	}
	for _, p := range problems {
		switch same := hosts[p.Text]; {
		case p.Node.ID == "":
			lines = append(lines, p.Text)
		case len(same) <= named:
			lines = append(lines, p.Node.Label()+": "+p.Text)
		case same[0] == p.Node.Name:
			lines = append(lines, fmt.Sprintf("%s and %d more: %s", strings.Join(same[:named], ", "), len(same)-named, p.Text))
		}
	}
	return lines
}

// LastLines gives the end of the programs' logs on lines of their own, or "" if the host does not tell.
// With no program, they are those of etcd and the API server.
func LastLines(ctx context.Context, host *fleet.Host, programs ...render.Program) string {
	ctx, cancel := context.WithTimeout(ctx, 3*answerLimit)
	defer cancel()
	var args []string
	for _, program := range programs {
		args = append(args, string(program))
	}
	out, _ := host.Read(ctx, "last-logs", args...)
	text := remote.Clean(string(out))
	if slices.Contains(programs, render.Scheduler) {
		// From verbosity 2 on it logs its extenders as it starts, with their logins and keys.
		text = new(scrub.Scrubber).Text(text)
	}
	return strings.TrimRight("\n"+text, "\n")
}
