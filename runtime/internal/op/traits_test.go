package op_test

import (
	"context"
	"slices"
	"testing"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Fit follows the Nodes' labels, as the real one does.
func (a api) Fit(ctx context.Context, component render.Component) error {
	return a.tell(ctx, func() {
		for _, node := range a.Nodes {
			for label := range (snapshot.Traits{NFTablesOnly: true, Confines: true}).Labels() {
				if _, has := node.Marks.Labels[label]; has {
					a.Fitted = lists.Union(a.Fitted, []render.Component{component})
				}
			}
		}
	})
}

func TestAHostWithTraitsJoinsUnaskedAndGetsItsPodsAfterEveryKill(t *testing.T) {
	for traits, want := range map[snapshot.Traits][]render.Component{
		{NFTablesOnly: true}: {render.FlannelComponent, render.ProxyComponent},
		{Confines: true}:     {render.FlannelComponent},
	} {
		w, command := built(t, "m1"), join("m1 w1", "w1")
		w.host("w1").Traits = traits
		p := must(w.plan(command))
		if p.Disrupts() {
			t.Errorf("%+v: the join asks:\n%s", traits, show(p))
		}
		killEverywhere(t, w, p, func(at reporter, w *world, _ plan.Step) {
			w.do(at, command)
			if !slices.Equal(w.Fitted, want) {
				at.Fatalf("%+v: fitted %v, want %v", traits, w.Fitted, want)
			}
			w.wantSettled(at, apply("m1 w1"))
		})
	}
}
