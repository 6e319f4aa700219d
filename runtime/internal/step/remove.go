package step

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/installer/installer/internal/printable"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
)

// Drain cordons the node and evicts its pods.
type Drain struct {
	// NoWait says that no kubelet will confirm that pods have gone.
	NoWait bool
}

func (Drain) Kind() plan.Kind           { return plan.Kind{Name: "drain"} }
func (Drain) Describe(plan.Node) string { return "drain the node" }

func (Drain) Remedy(plan.Node) string {
	return "relax the budget or allow more --timeout" + again + "; the node stays cordoned until that or another apply has run"
}

func (a Drain) Do(ctx context.Context, t *Target) error {
	if err := call(ctx, func(ctx context.Context) error { return t.Nodes.Cordon(ctx, t.Node.Name) }); err != nil {
		return err
	}
	return t.Nodes.Drain(ctx, t.Node.Name, a.NoWait)
}

// DeleteNode deletes the Node object.
type DeleteNode struct{}

func (DeleteNode) Kind() plan.Kind                         { return plan.Kind{Name: "delete-node"} }
func (DeleteNode) Describe(plan.Node) string               { return "delete the Node" }
func (DeleteNode) Do(ctx context.Context, t *Target) error { return t.deleteNode(ctx, t.Node.Name) }

func (t *Target) deleteNode(ctx context.Context, name string) error {
	return call(ctx, func(ctx context.Context) error { return t.Nodes.DeleteNode(ctx, name) })
}

// Wipe removes what the host's record lists.
type Wipe struct {
	// Confirm says that a survivor must first confirm that the host's etcd member is gone.
	Confirm bool
	// KeepRecord says that hooks are still to run.
	KeepRecord bool
	// Rejoins says that the host is installed again afterwards.
	Rejoins bool
}

func (Wipe) Kind() plan.Kind           { return plan.Kind{Name: "wipe", Bounded: true} }
func (Wipe) Describe(plan.Node) string { return "wipe what the installer put there" }

func (a Wipe) Do(ctx context.Context, t *Target) error {
	if a.Confirm {
		t.Masters.Drop(t.Node.IP())
		if err := t.onMember(ctx, t.Etcd.ConfirmGone); err != nil {
			return err
		}
	}
	t.Records.dropKeeper(t.Node.ID)
	if err := t.Host.Change(ctx, "firewall", nil, "close"); err != nil {
		return err
	}
	var told strings.Builder
	err := t.Host.ChangeTelling(ctx, "wipe", nil, &told, a.args(t.Node.Record)...)
	detoured := false
	for line := range strings.Lines(printable.Clean(told.String())) {
		// wipe.sh names what it leaves: a mount point as "kept", and what lies behind a new link or mount point as "detour".
		if kind, what, _ := strings.Cut(strings.TrimSpace(line), " "); kind == "kept" || kind == "detour" {
			detoured = detoured || kind == "detour"
			t.Note(t.Node.Label() + ": kept " + what)
		}
	}
	if err == nil && a.Rejoins && detoured {
		return errors.New("the wipe has left what lies behind a new link or mount point, and the rest of the plan took the host for blank")
	}
	return err
}

func (a Wipe) args(h record.Host) []string {
	args := []string{"kubelet:" + h.KubeletDir, "proxy:" + h.ProxyImage}
	if h.OwnContainerd {
		args = append(args, "containerd:own")
	}
	if h.Flannel {
		args = append(args, "flannel:yes")
	}
	if a.KeepRecord {
		args = append(args, "record:keep")
	}
	return slices.Concat(args, labelled("file", h.Files), labelled("contents", h.Contents), labelled("folder", h.Folders))
}

// Unclaim ends a wipe that kept the record for the hooks, and removes their files too.
type Unclaim struct{}

func (Unclaim) Kind() plan.Kind                         { return plan.Kind{Name: "unclaim", Bounded: true} }
func (Unclaim) Describe(plan.Node) string               { return "remove the host's record" }
func (Unclaim) Do(ctx context.Context, t *Target) error { return Wipe{}.Do(ctx, t) }
