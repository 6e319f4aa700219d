package step

import (
	"context"
	"errors"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/wait"
)

// DrainSilent drains the node of a host that SSH does not reach. Its pods get their time to end only if its kubelet still
// reports: a Node stays Ready for a while after its host has gone.
type DrainSilent struct{ Drain }

func (a DrainSilent) Do(ctx context.Context, t *Target) error {
	before, err := wait.Value(ctx, callLimit, func(ctx context.Context) (string, error) { return t.Nodes.Heartbeat(ctx, t.Node.Name) })
	if err != nil {
		return err
	}
	a.NoWait = nil != wait.For(ctx, settleLimit, func(ctx context.Context) error {
		now, err := t.Nodes.Heartbeat(ctx, t.Node.Name)
		if err == nil && now == before {
			return errors.New("kubelet has not reported yet")
		}
		return err
	})
	return a.Drain.Do(ctx, t)
}

// BeginMaintenance notes on a drained Node that its cordon is to last.
type BeginMaintenance struct{ seeStatus }

func (BeginMaintenance) Kind() plan.Kind           { return plan.Kind{Name: "begin-maintenance", Asked: true} }
func (BeginMaintenance) Describe(plan.Node) string { return "begin its maintenance" }

func (BeginMaintenance) Do(ctx context.Context, t *Target) error {
	return call(ctx, func(ctx context.Context) error { return t.Nodes.BeginMaintenance(ctx, t.Node.Name) })
}

// EndMaintenance uncordons the node, unless someone else had cordoned it.
type EndMaintenance struct{ seeStatus }

func (EndMaintenance) Kind() plan.Kind           { return plan.Kind{Name: "end-maintenance", Asked: true} }
func (EndMaintenance) Describe(plan.Node) string { return "end its maintenance" }

func (EndMaintenance) Do(ctx context.Context, t *Target) error {
	return call(ctx, func(ctx context.Context) error { return t.Nodes.EndMaintenance(ctx, t.Node.Name) })
}
