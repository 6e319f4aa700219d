package op

import (
	"fmt"
	"maps"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

const (
	controlPlaneRole         = "node-role.kubernetes.io/control-plane"
	excludeFromLoadBalancers = "node.kubernetes.io/exclude-from-external-load-balancers"
)

// wantedMarks gives the file's labels and taints for a host, its pool's, and a master's own.
func wantedMarks(c *cluster.View, h *cluster.Host) snapshot.Marks {
	spec := h.Disk().Pool().Complete(h.Seen.Spec)
	marks := snapshot.Marks{Labels: h.Traits.Labels(), Taints: slices.Clone(spec.Taints)}
	if h.Master {
		marks.Labels[controlPlaneRole] = ""
	}
	// With no workers, masters take pods and load balancers' traffic.
	if h.Master && c.WillHaveWorkers() && !spec.Schedulable {
		marks.Labels[excludeFromLoadBalancers] = ""
		if !slices.ContainsFunc(spec.Taints, func(t clusterfile.Taint) bool { return t.Key == controlPlaneRole && t.Effect == "NoSchedule" }) {
			marks.Taints = append(marks.Taints, clusterfile.Taint{Key: controlPlaneRole, Effect: "NoSchedule"})
		}
	}
	// The label outlasts a change to policy: none, or the enforcer would start on the node before it is removed.
	if node, _ := h.KubeNode(); lacksEnforcer(c, h) || node.GoesWithoutEnforcer() && h.Facts != nil && h.Facts.LacksQueue {
		marks.Labels[snapshot.NoEnforcerLabel] = ""
	}
	maps.Copy(marks.Labels, spec.Labels)
	return marks
}

func markNode(h *cluster.Host, marks snapshot.Marks) plan.Step {
	node, _ := h.KubeNode()
	return h.Step(step.MarkNode{Marks: marks}).Disrupting(describeUnmarking(node, marks))
}

// remarkMaster taints a master that the plan is not about for the first worker, and frees it before the last goes.
func remarkMaster(c *cluster.View, h *cluster.Host) []plan.Step {
	node, registered := h.KubeNode()
	if !h.Master || !registered || !h.Seen.Listed || !h.Stays() || h.Wanted() || h.InMaintenance() {
		return nil
	}
	marks, taint := wantedMarks(c, h), snapshot.TaintKey(controlPlaneRole, "NoSchedule")
	// The file's own labels and taints are apply's to change.
	only := step.MarkNode{Marks: node.ManagedMarks(marks, taint, snapshot.LabelKey(excludeFromLoadBalancers))}
	return plan.When(slices.Contains(node.Managed, taint) != slices.Contains(marks.Keys(), taint), h.Step(only))
}

// describeUnmarking names the labels and taints that a node would lose or have changed, and a taint that evicts its pods.
// That restarts nothing, and is asked about all the same, since an older copy of the Clusterfile asks for the past.
func describeUnmarking(node snapshot.Node, wanted snapshot.Marks) string {
	var changes []string
	for _, key := range slices.Sorted(maps.Keys(node.Marks.Labels)) {
		value, stays := wanted.Labels[key]
		switch {
		case key == excludeFromLoadBalancers, key == snapshot.NoEnforcerLabel:
		case stays && value != node.Marks.Labels[key]:
			changes = append(changes, "changes the label "+key)
		case !stays && slices.Contains(node.Managed, snapshot.LabelKey(key)):
			changes = append(changes, "removes the label "+key)
		}
	}
	for _, t := range node.Marks.Taints {
		key := snapshot.TaintKey(t.Key, t.Effect)
		if t.Key != controlPlaneRole && slices.Contains(node.Managed, key) && !slices.Contains(wanted.Taints, t) {
			changes = append(changes, fmt.Sprintf("removes the taint %s=%s:%s", t.Key, t.Value, t.Effect))
		}
	}
	for _, t := range wanted.Taints {
		if t.Effect == "NoExecute" && node.Ready && !slices.Contains(node.Marks.Taints, t) {
			changes = append(changes, "evicts the pods that do not tolerate "+t.Key)
		}
	}
	return lists.Join(changes)
}
