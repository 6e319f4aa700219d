// Package engine runs a plan: stages in order, lanes side by side, steps in order.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/installer/installer/runtime/internal/plan"
)

// Engine knows the order of steps, and nothing of what they do.
type Engine struct {
	// Do performs one step.
	Do func(ctx context.Context, lane string, step plan.Step) error
	// Begin announces a stage.
	Begin func(title string)
	// Concurrency bounds the steps that work on hosts at once.
	Concurrency int
}

// Failure is the step at which a lane ended.
type Failure struct {
	Lane string
	Step plan.Step
	Err  error
}

func (f Failure) Error() string { return fmt.Sprintf("%s: cannot %s: %v", f.Lane, f.Step, f.Err) }
func (f Failure) Unwrap() error { return f.Err }

// Failures holds every lane that failed by itself, then a line for those that it held up.
type Failures struct {
	Failed []Failure
	// HeldUp names the lanes that needed a step that did not succeed.
	HeldUp []string
}

func (f *Failures) Error() string {
	var lines []string
	for _, failure := range f.Failed {
		lines = append(lines, failure.Error())
	}
	if len(f.HeldUp) > 0 {
		lines = append(lines, "not finished because of that: "+strings.Join(f.HeldUp, ", "))
	}
	return strings.Join(lines, "\n")
}

// Unwrap lets errors.Is and errors.As see why each lane failed.
func (f *Failures) Unwrap() []error {
	causes := make([]error, len(f.Failed))
	for i, failure := range f.Failed {
		causes[i] = failure
	}
	return causes
}

var errHeldUp = errors.New("a step that it needs did not succeed")

// outcome is closed once its step has ended or can no longer run.
type outcome struct {
	ended     chan struct{}
	succeeded bool
}

// Run stops after the first stage in which a lane fails, unless only asides did. It returns *Failures, or the cause if ctx ended.
func (e Engine) Run(ctx context.Context, p *plan.Plan) error {
	slots := semaphore.NewWeighted(int64(max(e.Concurrency, 1)))
	all := &Failures{}
	for _, stage := range p.Stages {
		e.Begin(stage.Title)
		failures := e.runStage(ctx, stage, slots)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		all.Failed, all.HeldUp = append(all.Failed, failures.Failed...), failures.HeldUp
		if len(all.HeldUp) > 0 || slices.ContainsFunc(all.Failed, func(f Failure) bool { return !f.Step.Aside }) {
			break
		}
	}
	if len(all.Failed)+len(all.HeldUp) > 0 {
		return all
	}
	return nil
}

func (e Engine) runStage(ctx context.Context, stage plan.Stage, slots *semaphore.Weighted) *Failures {
	byRef := map[plan.Ref]*outcome{}
	outcomes := make([][]*outcome, len(stage.Lanes))
	for i, lane := range stage.Lanes {
		for _, step := range lane.Steps {
			o := &outcome{ended: make(chan struct{})}
			byRef[step.Ref()], outcomes[i] = o, append(outcomes[i], o)
		}
	}
	ends := make([]Failure, len(stage.Lanes))
	var lanes sync.WaitGroup
	for i, lane := range stage.Lanes {
		lanes.Go(func() {
			for j, step := range lane.Steps {
				if ends[i].Err == nil {
					ends[i] = Failure{lane.Name, step, e.runStep(ctx, lane.Name, step, byRef, slots)}
				}
				outcomes[i][j].succeeded = ends[i].Err == nil
				close(outcomes[i][j].ended)
			}
		})
	}
	lanes.Wait()

	failures := &Failures{}
	for _, end := range ends {
		if errors.Is(end.Err, errHeldUp) {
			failures.HeldUp = append(failures.HeldUp, end.Lane)
		} else if end.Err != nil {
			failures.Failed = append(failures.Failed, end)
		}
	}
	return failures
}

// runStep treats a step that is not in the stage as done: the plan left it out because it was.
func (e Engine) runStep(ctx context.Context, lane string, step plan.Step, byRef map[plan.Ref]*outcome, slots *semaphore.Weighted) error {
	for _, ref := range step.Needs {
		if o := byRef[ref]; o != nil {
			<-o.ended
			if !o.succeeded {
				return errHeldUp
			}
		}
	}
	for _, ref := range step.After {
		if o := byRef[ref]; o != nil {
			<-o.ended
		}
	}
	if step.Action.Kind().Bounded {
		if err := slots.Acquire(ctx, 1); err != nil {
			return err
		}
		defer slots.Release(1)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return e.Do(ctx, lane, step)
}
