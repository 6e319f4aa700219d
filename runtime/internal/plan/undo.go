package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// An older copy of the Clusterfile asks for the past. What this file describes restarts nothing, and is asked about all the same.

// describeReturn tells of a host that the file lists although it was deleted. join names it, and so needs no question.
func (p *planner) describeReturn(h *host) string {
	if p.intent.Verb != Apply || h.ours() || h.wipe != "" || h.member.ID == "" || h.member.State == record.Active {
		return ""
	}
	return fmt.Sprintf("%s was deleted from the cluster, and this installs on whatever now has its address", h.member.Name)
}

// describeUnmarking names the labels and taints that a node would lose or have changed, and a taint that evicts its pods.
func describeUnmarking(node snapshot.Node, wanted snapshot.Marks) string {
	var changes []string
	for _, key := range slices.Sorted(maps.Keys(node.Marks.Labels)) {
		value, stays := wanted.Labels[key]
		switch {
		case key == excludeFromLoadBalancers:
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
	return strings.Join(changes, ", ")
}

// describeFewerSnapshots tells of a schedule that prunes what the present one keeps.
func (p *planner) describeFewerSnapshots() string {
	if p.snap.Live == nil {
		return ""
	}
	was, now := p.snap.Live.Spec.Etcd.Backup, p.Settings.Spec.Etcd.Backup
	if was.Schedule == "" || now.Keep >= was.Keep {
		return ""
	}
	return fmt.Sprintf("keeps %d snapshots in place of %d, and deletes the rest", now.Keep, was.Keep)
}
