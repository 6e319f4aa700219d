package step

import (
	"context"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// FitSystemPods makes the cluster's DaemonSets suit a node that has the labels of its traits. No other node's pods restart.
type FitSystemPods struct {
	seeStatus
	Components []render.Component
}

func (FitSystemPods) Kind() plan.Kind { return plan.Kind{Name: "fit-system-pods"} }

func (a FitSystemPods) Describe(n plan.Node) string {
	if n.Traits.NFTablesOnly {
		return "run " + lists.Join(a.Components) + " on nftables"
	}
	return "let " + lists.Join(a.Components) + " work under SELinux"
}

func (a FitSystemPods) Do(ctx context.Context, t *Target) error {
	for _, component := range a.Components {
		if err := t.System.Fit(ctx, component); err != nil {
			return err
		}
	}
	return nil
}
