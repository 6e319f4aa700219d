package step

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/wait"
)

// Verify runs the health checks on these nodes.
type Verify struct {
	seeStatus
	Nodes []plan.Node
	// SetsAddress says that the run answers for the floating address. To any other, a fault of that is a warning.
	SetsAddress bool
}

func (Verify) Kind() plan.Kind           { return plan.Kind{Name: "verify", ReadOnly: true} }
func (Verify) Describe(plan.Node) string { return "check the control plane, nodes and pod network" }

func (a Verify) Do(ctx context.Context, t *Target) error {
	if err := t.Health.Await(ctx, a.Nodes, verifyLimit); err != nil {
		return err
	}
	limit := 2 * moveLimit
	if a.SetsAddress {
		limit = verifyLimit
	}
	if err := t.Health.AwaitFloating(ctx, a.Nodes, limit); err != nil && (a.SetsAddress || ctx.Err() != nil) {
		return err
	} else if err != nil {
		t.Note("warning: the floating address does not work; see installer status. It " + err.Error())
	}
	if err := t.Health.PublicAddress(ctx, a.Nodes); err != nil {
		t.Note("warning: " + err.Error())
	}
	return nil
}

// CheckMasters keeps a master from restarting while the others could not do without it.
type CheckMasters struct {
	seeStatus
	// Others must serve.
	Others []plan.Node
	// StopsEtcd says that the master's etcd may stop.
	StopsEtcd bool
}

func (CheckMasters) Kind() plan.Kind           { return plan.Kind{Name: "check-masters", ReadOnly: true} }
func (CheckMasters) Describe(plan.Node) string { return "check the other masters" }

func (a CheckMasters) Do(ctx context.Context, t *Target) error {
	return wait.For(ctx, verifyLimit, func(ctx context.Context) error { return t.Health.CanSpare(ctx, t.Node, a.Others, a.StopsEtcd) })
}

// TryPod proves a node by a real pod, since a node is Ready as soon as any pod network's file is there.
type TryPod struct{}

func (TryPod) Kind() plan.Kind           { return plan.Kind{Name: "try-pod"} }
func (TryPod) Describe(plan.Node) string { return "start a pod, and reach DNS from it" }

func (TryPod) Remedy(plan.Node) string {
	return "see /etc/cni/net.d and the packet rules on the host, and that the pod network's port is open between the hosts; " +
		"VXLAN also fails with some cards' checksum offload, and under NSX (docs/pod-network.md)" + again
}

func (a TryPod) Do(ctx context.Context, t *Target) error {
	err := a.try(ctx, t)
	deleted := call(ctx, func(ctx context.Context) error { return t.Nodes.DeleteTrialPod(ctx, t.Node.Name) })
	if err = cmp.Or(err, deleted); err != nil {
		return err
	}
	return t.Host.Change(ctx, "tried", nil)
}

func (TryPod) try(ctx context.Context, t *Target) error {
	uid, err := wait.Value(ctx, startLimit, func(ctx context.Context) (types.UID, error) {
		return t.Nodes.RunTrialPod(ctx, t.Node.Name, t.Files.Release.Pause())
	})
	if err != nil {
		return err
	}
	// The stage's other lanes may be waiting for CoreDNS to start.
	if err := wait.For(ctx, startLimit, t.System.DNSReady); err != nil {
		return err
	}
	return wait.For(ctx, verifyLimit, func(ctx context.Context) error { return t.Health.FromPod(ctx, t.Node, string(uid)) })
}
