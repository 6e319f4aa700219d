package op

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/step"
)

// Exec runs the operator's command on one host at a time, while the cluster stays healthy.
type Exec struct {
	On cluster.Selection
	// IDs are those of On. Observe finds them.
	IDs     []string
	Command []string
}

// Needs is nothing.
func (*Exec) Needs() Needs { return Needs{Name: "exec --rolling"} }

// Observe looks at every member.
func (o *Exec) Observe(ctx context.Context, w Observer, in Input) (err error) {
	o.IDs, err = observeMembers(ctx, w, in, o.On)
	return err
}

// Plan takes the command for one that may stop anything on its host.
func (o *Exec) Plan(c *cluster.View, b *plan.Builder) { inTurns(c, b, o.walk) }

func (o *Exec) walk(c *cluster.View, b *plan.Builder) {
	t := newTurns(c, b)
	command := step.RunCommand{ID: commandID(c.Snap.Now), Args: o.Command}
	for i, h := range t.inOrder(t.admit(o.IDs, len(o.On.Hosts) > 0)) {
		batch := []*cluster.Host{h}
		if i == 0 {
			b.Stage("Check the cluster", plan.ClusterLane(t.checkFirst(batch)...))
		}
		t.stage("Run the command on", batch, func(h *cluster.Host) []plan.Step {
			check, needed := t.spare(h, "cannot take its turn")
			return slices.Concat(plan.When(needed, h.Step(check)), moveAddress(c, h), []plan.Step{h.Step(command)}, awaitNode(h), []plan.Step{checkHost(h)})
		})
	}
}

func commandID(began time.Time) string { return strconv.FormatInt(began.UnixNano(), 10) }
