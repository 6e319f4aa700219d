// Package step has a type for each action of a plan, with its fields, its text, its remedy and its work side by side.
// Each can run again after a failure at any point within it. They reach hosts and the cluster only through a [World].
package step

import (
	"context"
	"fmt"
	"time"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

const (
	// callLimit is how long a request is retried, which covers an election or an API server's restart.
	callLimit = time.Minute
	// startLimit is how long something that was started may take to work.
	startLimit = 6 * time.Minute
	// verifyLimit is how long a cluster that should work by now may take to show it.
	verifyLimit = 2 * time.Minute
	// redialLimit is how long a host that dropped its connection may take to come back.
	redialLimit = 45 * time.Second
	redials     = 3
)

// Action is an action that can be performed.
type Action interface {
	plan.Action
	Do(context.Context, *Target) error
}

// remedied is an action that has better advice after a failure than to fix the cause.
type remedied interface {
	Remedy(plan.Node) string
}

// Progress is told how many bytes of a transfer have gone.
type Progress func(done, total int64)

// Target is the world as one step sees it.
type Target struct {
	*World
	// Node is the zero value for a step on the cluster as a whole, and Host is then nil.
	Node     plan.Node
	Host     Shell
	Progress Progress
}

// Perform does a step, again if the connection to its host was lost and comes back, and says what to do if it fails.
func (w *World) Perform(ctx context.Context, s plan.Step, progress Progress) error {
	action, can := s.Action.(Action)
	if !can {
		return fmt.Errorf("%T has no Do", s.Action)
	}
	t := &Target{World: w, Node: s.Node, Progress: progress}
	if s.Node.ID != "" {
		t.Host = w.Hosts.Shell(s.Node.ID)
	}
	err := action.Do(ctx, t)
	for try := 0; try < redials && w.Hosts.Lost(err) && t.Host != nil; try++ {
		wait.Report(ctx, "the connection was lost; redialling")
		if wait.For(ctx, redialLimit, t.Host.Relocked) != nil {
			break
		}
		err = action.Do(ctx, t)
	}
	if err == nil || ctx.Err() != nil {
		return err
	}
	remedy := "fix the cause" + again
	if w.Hosts.Unreachable(err) {
		remedy = "bring the host back" + again
	} else if own, has := action.(remedied); has {
		remedy = own.Remedy(s.Node)
	}
	return fmt.Errorf("%w\n  %s", err, remedy)
}

const again = ", then run the same command again"

// seeKubelet is the remedy of the actions that fail when kubelet does.
type seeKubelet struct{}

func (seeKubelet) Remedy(plan.Node) string {
	return "see journalctl -u kubelet on the host and fix the cause" + again
}

// seeStatus is the remedy of the actions that fail on an unhealthy cluster.
type seeStatus struct{}

func (seeStatus) Remedy(plan.Node) string { return "see installer status and fix the cause" + again }

// call retries one request to etcd or the API.
func call(ctx context.Context, request func(context.Context) error) error {
	return wait.For(ctx, callLimit, request)
}

// await waits for something on the step's host. It gives up as soon as one of the programs keeps exiting, and a failure
// comes with the last log lines.
func (t *Target) await(ctx context.Context, try func(context.Context) error, programs ...render.Program) error {
	exits, blamed := t.Logs.WatchExits(t.Node), programs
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
	return t.withLogs(ctx, err, blamed...)
}

// withLogs adds the programs' last log lines, which usually name the cause.
func (t *Target) withLogs(ctx context.Context, err error, programs ...render.Program) error {
	return fmt.Errorf("%w%s", err, t.Logs.LastLines(ctx, t.Node, programs...))
}

// labelled gives a script's arguments of one kind.
func labelled[T ~string](kind string, values []T) []string {
	return lists.Map(values, func(value T) string { return kind + ":" + string(value) })
}
