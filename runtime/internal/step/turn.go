package step

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

const (
	// handOverLimit is how long a drain waits for a workload to get a ready pod elsewhere.
	handOverLimit = 2 * time.Minute
	// settleLimit is how long the scheduler may take to try a waiting pod again, and systemd to restart a unit.
	settleLimit = 15 * time.Second
)

// HandOver keeps the drain that follows from taking all the ready pods of a workload at once, as far as it can.
// A disruption budget is the way to insist on that.
type HandOver struct {
	seeStatus
	// Leaving names the nodes that are drained together.
	Leaving []string
}

func (HandOver) Kind() plan.Kind           { return plan.Kind{Name: "hand-over"} }
func (HandOver) Describe(plan.Node) string { return "cordon, and let replicas start elsewhere" }

func (a HandOver) Do(ctx context.Context, t *Target) error {
	for _, name := range a.Leaving {
		if err := call(ctx, func(ctx context.Context) error { return t.Nodes.Cordon(ctx, name) }); err != nil {
			return err
		}
	}
	began := time.Now()
	err := wait.For(ctx, handOverLimit, func(ctx context.Context) error {
		switch stranded, err := t.Nodes.HandOver(ctx, t.Node.Name, a.Leaving); {
		case err != nil || stranded.Workload == "":
			return err
		case stranded.NoRoom && time.Since(began) > settleLimit:
			return wait.Final(fmt.Errorf("no other node can take a pod of %s", stranded.Workload))
		default:
			return fmt.Errorf("%s has no ready pod on another node", stranded.Workload)
		}
	})
	if err != nil && ctx.Err() == nil {
		t.Note(fmt.Sprintf("warning: %s is drained all the same: %v", t.Node.Label(), err))
	}
	return context.Cause(ctx)
}

// RecheckMasters is CheckMasters once more, after a command that may have taken long.
type RecheckMasters struct{ CheckMasters }

func (a RecheckMasters) Kind() plan.Kind {
	kind := a.CheckMasters.Kind()
	kind.Subject = "again"
	return kind
}

// AwaitReport waits for a new report from this boot's kubelet. A Node stays Ready for a while after its kubelet has gone.
type AwaitReport struct{ seeKubelet }

func (AwaitReport) Kind() plan.Kind           { return plan.Kind{Name: "await-report", ReadOnly: true} }
func (AwaitReport) Describe(plan.Node) string { return "wait until kubelet reports" }

func (a AwaitReport) Do(ctx context.Context, t *Target) error {
	var boot, before string
	began := time.Now()
	if err := call(ctx, func(ctx context.Context) (err error) {
		before, err = t.Nodes.Heartbeat(ctx, t.Node.Name)
		return err
	}); err != nil {
		return err
	}
	return t.await(ctx, func(ctx context.Context) (err error) {
		if boot == "" {
			if boot, err = a.running(ctx, t, time.Since(began) > settleLimit); err != nil {
				return err
			}
		}
		node, _, err := t.Nodes.Find(ctx, t.Node.Name)
		if err != nil {
			return err
		}
		now, err := t.Nodes.Heartbeat(ctx, t.Node.Name)
		if err == nil && (now == before || node.BootID != boot) {
			return errors.New("kubelet has not reported yet")
		}
		return err
	}, render.KubeletProgram)
}

// running gives the boot's ID once containerd and kubelet run.
func (AwaitReport) running(ctx context.Context, t *Target, late bool) (string, error) {
	boot, err := t.boot(ctx)
	if err != nil || len(boot.Inactive) == 0 {
		return boot.ID, err
	}
	if err = fmt.Errorf("%s does not run", boot.Inactive[0]); late && boot.Settled {
		return "", wait.Final(err)
	}
	return "", err
}

// CheckHealth is the gate between two hosts' turns. Its cost does not grow with the cluster, unless Nodes does.
type CheckHealth struct {
	seeStatus
	// Nodes get all the health checks. The nodes that Others names need only be Ready.
	Nodes  []plan.Node
	Others []string
}

func (CheckHealth) Kind() plan.Kind { return plan.Kind{Name: "check-health", ReadOnly: true} }

func (CheckHealth) Describe(n plan.Node) string {
	if n.ID != "" {
		return "run its health checks"
	}
	return "check that the cluster is healthy"
}

func (a CheckHealth) Do(ctx context.Context, t *Target) error {
	if err := t.Health.Await(ctx, a.Nodes, verifyLimit); err != nil || len(a.Others) == 0 {
		return err
	}
	return wait.For(ctx, verifyLimit, func(ctx context.Context) error {
		nodes, err := t.Nodes.List(ctx)
		down := lists.Filter(a.Others, func(name string) bool { return nodes[name].Silent || !nodes[name].Ready && t.Files.Networked() })
		if err == nil && len(down) > 0 {
			return fmt.Errorf("not Ready: %s", lists.Join(down))
		}
		return err
	})
}

// Uncordon lifts the cordon of the installer's drain, and no other.
type Uncordon struct {
	seeStatus
	// Spares says that the node was seen with someone else's cordon.
	Spares bool
}

func (Uncordon) Kind() plan.Kind { return plan.Kind{Name: "uncordon"} }

func (a Uncordon) Describe(plan.Node) string {
	if a.Spares {
		return "leave the node cordoned, as it was found"
	}
	return "uncordon the node"
}

func (Uncordon) Do(ctx context.Context, t *Target) error {
	return call(ctx, func(ctx context.Context) error { return t.Nodes.Uncordon(ctx, t.Node.Name) })
}
