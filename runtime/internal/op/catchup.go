package op

import (
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/step"
)

const kubeletRestart = "restarts kubelet, while its pods run on"

func missedRotation(kind record.KeyKind) string {
	return "it lacks the cluster's present " + kind.Noun()
}

// rekeyWorker gives a worker the cluster's CA as it now is, whichever it has.
func rekeyWorker(h *cluster.Host, stage record.Stage) plan.Step {
	change := step.Change{Rekeys: record.CAs, Down: !h.Ready(), NotReady: !h.Ready()}
	return h.Step(&step.RotateKeys{Update: step.Update{Change: change}, Stage: stage}).Disrupting(kubeletRestart)
}

// catchUp is for a worker that a rotation did not reach. A master's is a part of its repair.
func catchUp(h *cluster.Host) plan.Step {
	s := rekeyWorker(h, "")
	s.Drift = []string{missedRotation(record.CAs)}
	return s
}

// isCutOff says that a worker lacks the CA and does not work, so that it costs nothing to restart, and may need repairs first.
func isCutOff(h *cluster.Host) bool {
	return h.Disk().OldKeys() != "" && (!h.Ready() || !h.Facts.Runs("kubelet") || !h.Facts.Runs("containerd"))
}

// catchUpWorkers takes those that work in turn.
func catchUpWorkers(c *cluster.View, b *plan.Builder, size int) {
	behind := lists.Filter(c.Workers(), func(h *cluster.Host) bool { return h.Rolls() && h.Disk().OldKeys() != "" && !isCutOff(h) })
	inBatches(b, "Give the cluster's CA to", behind, size, catchUp)
}

// catchUpPods is for those that a rotation has left with a CA or tokens that work no longer.
func catchUpPods(c *cluster.View, b *plan.Builder, size int) {
	if c.Snap.Record.Keys.PodsLackCA() {
		b.Stage("Give the cluster's CA to pods", plan.ClusterLane(plan.OnCluster(step.PublishCAs{}), restartPods()))
	}
	behind := func(h *cluster.Host) bool { return h.Rolls() && h.Ready() && c.Snap.HasDroppedTokens(h.Seen) }
	refresh := func(h *cluster.Host) plan.Step {
		s := h.Step(step.RefreshTokens{Dropped: true}).Disrupting(kubeletRestart)
		s.Drift = []string{"its pods have tokens of a key that was dropped"}
		return s
	}
	inBatches(b, "Renew the tokens on", lists.Filter(c.Masters(), behind), 1, refresh)
	inBatches(b, "Renew the tokens on", lists.Filter(c.Workers(), behind), size, refresh)
	b.Stage("Restart the system's pods", plan.ClusterLane(plan.When(slices.ContainsFunc(c.Wanted, behind), restartTokenUsers())...))
}

func inBatches(b *plan.Builder, title string, hosts []*cluster.Host, size int, work func(*cluster.Host) plan.Step) {
	plan.Rolling(b, title, hosts, size, func(batch []*cluster.Host) []plan.Lane {
		return lists.Map(batch, func(h *cluster.Host) plan.Lane { return h.Lane(work(h)) })
	})
}

// warnOfRotation tells that the old keys still work. apply brings hosts to the rotation's stage, and never to the next.
func warnOfRotation(c *cluster.View, b *plan.Builder) {
	if r := c.Snap.Record.Keys.Rotation; r != nil && !c.Adopting() {
		b.Warn("the rotation of the %s has not ended, and is in its stage %s; finish it with: installer rotate %s", r.Of.Noun(), r.Stage, r.Of)
	}
}
