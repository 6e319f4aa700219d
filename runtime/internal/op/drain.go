package op

import (
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// Drain says what the operator allows a drain to lose.
type Drain struct {
	// Force allows pods that have no controller, and hosts that cannot be reached.
	Force          bool
	DeleteEmptyDir bool
}

// toRemove drains a node that is to leave.
func (d Drain) toRemove(p planning, h *cluster.Host) []plan.Step {
	member, inEtcd := h.EtcdMember()
	// A master's kubelet reports through its own API server.
	mute := h.Master && (!inEtcd || !member.Healthy || !h.Seen.APIReady)
	return d.step(p, h, step.Drain{NoWait: mute || !h.Ready() || h.Ours() && h.Facts.Stopped("kubelet")}, p.c.Snap.API.Losses[h.Name])
}

// toUpgrade drains a node whose kubelet stays, and so do its local volumes.
func (d Drain) toUpgrade(p planning, h *cluster.Host) []plan.Step {
	losses := lists.Filter(p.c.Snap.API.Losses[h.Name], func(l snapshot.Loss) bool { return l.Kind != snapshot.LocalVolume })
	return d.step(p, h, step.Drain{NoWait: !h.Master && !h.Ready()}, losses)
}

func (d Drain) step(p planning, h *cluster.Host, drain step.Drain, losses []snapshot.Loss) []plan.Step {
	if !h.Registered() || !h.InCluster() || !h.Kept() {
		return nil
	}
	return []plan.Step{d.allow(p, h, drain, losses)}
}

// allow refuses a drain that would lose what the operator has not agreed to.
func (d Drain) allow(p planning, h *cluster.Host, drain step.Drain, losses []snapshot.Loss) plan.Step {
	for _, loss := range losses {
		switch reason := refusal.Drain.On(h.Label(), "would lose the %s", loss); {
		case loss.Kind == snapshot.NoController && !d.Force:
			p.b.Refuse(reason.Fix("delete the pod, or allow it with --force"))
		case loss.Kind == snapshot.EmptyDir && !d.DeleteEmptyDir:
			p.b.Refuse(reason.Fix("allow it with --delete-emptydir-data"))
		}
	}
	s := h.Step(drain).Disrupting("evicts its pods")
	s.Losses = losses
	return s
}
