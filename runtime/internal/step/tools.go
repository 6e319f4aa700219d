package step

import (
	"context"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// WriteTools writes crictl's settings and the script etcdctl, which nothing that runs reads.
type WriteTools struct{ Files []render.File }

func (WriteTools) Kind() plan.Kind { return plan.Kind{Name: "write-tools", Bounded: true} }

func (a WriteTools) Describe(plan.Node) string {
	return "write " + lists.Join(lists.Map(a.Files, func(f render.File) string { return f.Path }))
}

func (a WriteTools) Do(ctx context.Context, t *Target) error {
	return t.Host.Send(ctx, "write", a.Files)
}
