package op

import (
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// fitSystemPods follows the step that labels the node. unfinished says that the node is on its way to Ready.
func fitSystemPods(c *cluster.View, h *cluster.Host, unfinished bool) []plan.Step {
	components := render.DaemonSetsToFit(c.Files.Spec.Network, h.Traits)
	node, _ := h.KubeNode()
	for label := range h.Traits.Labels() {
		_, labelled := node.Marks.Labels[label]
		unfinished = unfinished || !labelled
	}
	s := h.Step(step.FitSystemPods{Components: components})
	if api := c.Snap.API; api != nil && h.Traits.NFTablesOnly && !unfinished {
		for _, component := range components {
			for _, object := range api.Missing[string(component.OnNFTables())] {
				s.Drift = append(s.Drift, object+" is missing")
			}
		}
	}
	return plan.When(len(components) > 0 && (unfinished || s.Drift != nil), s)
}
