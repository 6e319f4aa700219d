// Package run is the one pipeline of every operation: load, lock, observe, plan, check, ask, execute and verify.
package run

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"filippo.io/age"

	"github.com/installer/installer/runtime/internal/check"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/step"
)

// planLimit bounds the plans of one run: one to settle an update, one for an external etcd's files, one to bring the API back,
// and the rest.
const planLimit = 4

// Request is an operation, and what only its steps need.
type Request struct {
	Operation op.Operation
	// Approve is called before each plan is executed, with the lock held.
	Approve  func(*plan.Plan) error
	Drain    kube.DrainOptions
	Commands step.Commands
	// Recipients encrypt a backup.
	Recipients []age.Recipient
	// Backup is the path of one to restore, and Unlock gives what opens it if it is encrypted.
	Backup string
	Unlock func(passphrase bool) ([]age.Identity, error)
}

// Result has the fields of runtime.Result. Plan has the stages of all the run's plans.
type Result struct {
	Plan               *plan.Plan
	Kubeconfig, Backup string
	Removed            []string

	// again says that the plan was only a first part, and unapproved that it was turned down.
	again, unapproved bool
}

type runner struct {
	*session.Session
	request Request
	input   op.Input
	backups step.Backups
	// executed says that a plan of this run has been.
	executed bool
}

// Do carries out a request. A plan that can be only a first part is followed by another, under the same lock.
// There is a result, also beside an error, if there was a plan.
func Do(ctx context.Context, s *session.Session, request Request) (*Result, error) {
	r := &runner{Session: s, request: request, backups: step.Backups{Folder: s.State, Recipients: request.Recipients}}
	if request.Backup != "" {
		stored, err := r.readBackup(ctx)
		if err != nil {
			return nil, err
		}
		defer stored.Close()
	}
	needs := request.Operation.Needs()
	loaded, err := s.Load(ctx, needs)
	if err != nil {
		return nil, err
	}
	if from := r.backups.From; from != nil {
		loaded.Backup = &cluster.Backup{Record: &from.Record, Kubernetes: from.Kubernetes, Created: from.Created, Sum: from.Sum}
		// Keys that do not open are reported once there is a plan.
		if keys, err := gateway.LoadStored(from.Secrets, from.Record.Keys, s.File.Spec.Certificates); err == nil {
			loaded.Backup.Keys = keys.Summary()
		}
	}
	r.input = op.Input{File: s.File, Snap: s.Snap, Inputs: loaded}
	s.LockAs(needs.Name)
	s.Observer.PodSelector = request.Drain.PodSelector
	return inTurn(func() (*Result, error) { return r.once(ctx) })
}

// inTurn carries out plans until one is the last, and gives one result for all.
func inTurn(next func() (*Result, error)) (*Result, error) {
	result, err := next()
	for plans := 1; err == nil && result.again; plans++ {
		if plans == planLimit {
			return result, errors.New("the masters were repaired, and need it again\n  see: installer status")
		}
		later, failure := next()
		if later == nil || later.unapproved {
			// The cause is quoted, not wrapped: a refusal promises that nothing has changed.
			return result, fmt.Errorf("the first part is done, and the rest was not begun:\n%s", failure.Error())
		}
		later.Plan.Stages = slices.Concat(result.Plan.Stages, later.Plan.Stages)
		result, err = later, failure
	}
	return result, err
}

func (r *runner) once(ctx context.Context) (*Result, error) {
	r.Forget()
	if err := r.Probe(ctx, "Look at the hosts", func(ctx context.Context) error {
		return r.request.Operation.Observe(ctx, observer{r.Session}, r.input)
	}); err != nil {
		return nil, err
	}
	uncompared := r.CompareAddons(ctx)
	p, err := r.plan(ctx)
	if err != nil {
		return nil, err
	}
	result := &Result{Plan: p, again: p.Again && !r.DryRun}
	if r.DryRun {
		err = r.verifyDry(ctx, p)
	} else if err = r.request.Approve(p); err != nil {
		result.unapproved = true
	} else {
		err = r.execute(ctx, result)
	}
	if result.again {
		return result, err
	}
	if err == nil || r.DryRun {
		err = errors.Join(err, uncompared)
	}
	if len(p.Problems) > 0 {
		err = errors.Join(err, fmt.Errorf("%w\n  bring it back and run the same command again, or remove it with: installer delete --force", p.Problems))
	}
	return result, err
}

// plan refuses with the operation's reasons and the checks' together, so that one run names them all.
func (r *runner) plan(ctx context.Context) (*plan.Plan, error) {
	p, reasons := op.Make(r.request.Operation, r.input)
	if installer, installs := r.request.Operation.(op.Installer); installs {
		reasons = append(reasons, check.Install(ctx, r.Session, installer, r.input)...)
	}
	if len(reasons) == 0 {
		reasons = append(check.Updates(ctx, r.Session, p), check.NextCA(r.Session, p)...)
	}
	if len(reasons) == 0 && r.request.Operation.Needs().HealthFirst {
		reasons = r.requireHealth(ctx, p)
	}
	if len(reasons) > 0 || ctx.Err() != nil {
		return nil, session.RefusedUnlessEnded(ctx, reasons)
	}
	for _, warning := range p.Warnings {
		r.Warn(warning)
	}
	if r.backups.From == nil {
		return p, nil
	}
	return p, session.RefusedUnlessEnded(ctx, r.takeBackupKeys(ctx, r.request.Backup, p))
}
