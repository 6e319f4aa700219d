package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/step"
)

// Outcome has the fields of runtime.Outcome.
type Outcome struct {
	Host string
	Err  error
}

// Exec runs a command on one host at a time. It gives the hosts on which that has ended, or in a dry run those on which it would run.
func Exec(ctx context.Context, s *session.Session, exec *op.Exec, output func(host string) (stdout, stderr io.Writer)) (outcomes []Outcome, _ error) {
	var exit error
	exited := func(host string, code int) {
		if code != 0 {
			exit = &remote.ExitError{Code: code}
		}
		outcomes = append(outcomes, Outcome{host, exit})
	}
	// The command line is the question: plain exec does more, and asks nothing.
	approve := func(*plan.Plan) error { return nil }
	done, err := Do(ctx, s, Request{Operation: exec, Approve: approve, Commands: step.Commands{Output: output, Exited: exited}})
	if done == nil {
		return nil, err
	}
	planned := lists.Map(lists.Filter(done.Plan.Steps(), plan.Is[step.RunCommand]), func(s plan.Step) string { return s.Node.ID })
	if s.DryRun {
		return lists.Map(planned, func(id string) Outcome { return Outcome{Host: id} }), err
	}
	if err == nil || ctx.Err() != nil {
		return outcomes, err
	}
	if exit != nil {
		err = nil // Its outcome tells.
	}
	if left := planned[len(outcomes):]; len(left) > 0 {
		err = errors.Join(err, session.Mark(fmt.Errorf("stopped at the first failure\n  to go on with the hosts that are left, choose: --hosts %s", strings.Join(left, ",")), session.ErrFailed))
	}
	return outcomes, err
}
