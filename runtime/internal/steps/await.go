package steps

import (
	"context"
	"fmt"

	"github.com/installer/installer/runtime/internal/health"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// awaitOn waits for something on the step's host. It gives up as soon as one of the programs keeps exiting, and a failure
// comes with the last log lines.
func (r *Runner) awaitOn(ctx context.Context, s plan.Step, try func(context.Context) error, programs ...render.Program) error {
	exits, blamed := health.NewExits(r.host(s)), programs
	err := wait.For(ctx, startLimit, func(ctx context.Context) error {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if program := exits.Looping(ctx, append([]render.Program{render.KubeletProgram}, programs...)...); program != "" {
			blamed = []render.Program{program}
			return wait.Final(fmt.Errorf("%s keeps exiting", program))
		}
		return err
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	return r.withLogs(ctx, s, err, blamed...)
}

// withLogs adds the programs' last log lines, which usually name the cause.
func (r *Runner) withLogs(ctx context.Context, s plan.Step, err error, programs ...render.Program) error {
	return fmt.Errorf("%w%s", err, health.LastLines(ctx, r.host(s), programs...))
}
