package step

import (
	"context"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// CheckRoom comes before a kubelet restarts with a reserve. As it starts, it ends the pods that no longer fit.
type CheckRoom struct{ Reserved render.Reserved }

func (CheckRoom) Kind() plan.Kind { return plan.Kind{Name: "check-room", ReadOnly: true} }

func (a CheckRoom) Describe(plan.Node) string {
	return "check that its pods leave " + a.Reserved.String() + " to the system"
}

func (CheckRoom) Remedy(plan.Node) string {
	return "move some pods off it, or set your own kubeReserved in a KubeletConfiguration" + again
}

func (a CheckRoom) Do(ctx context.Context, t *Target) error {
	return call(ctx, func(ctx context.Context) error { return t.Nodes.HasRoom(ctx, t.Node.Name, a.Reserved) })
}
