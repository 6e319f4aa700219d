package step

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// SendSnapshot puts the backup's snapshot at a path on the seed.
type SendSnapshot struct{ Path string }

func (SendSnapshot) Kind() plan.Kind           { return plan.Kind{Name: "send-snapshot", Bounded: true} }
func (SendSnapshot) Describe(plan.Node) string { return "send the snapshot" }

func (a SendSnapshot) Do(ctx context.Context, t *Target) error {
	// What a killed run sent may fill the disk.
	if err := t.Host.Change(ctx, "restore", nil, "clear", path.Dir(a.Path)); err != nil {
		return err
	}
	from := t.Backups.From
	return t.Host.Upload(ctx, t.Progress, Upload{Path: a.Path, Size: from.Size, SHA256: from.Sum, Open: func() (io.ReadCloser, error) {
		data, err := from.Snapshot()
		return io.NopCloser(data), err
	}})
}

// SetAside stops a master's control plane, moves its etcd data away, and gives it the restored cluster's record and keys.
type SetAside struct{}

func (SetAside) Kind() plan.Kind                         { return plan.Kind{Name: "set-aside", Bounded: true} }
func (SetAside) Describe(plan.Node) string               { return "set its etcd data aside" }
func (SetAside) Do(ctx context.Context, t *Target) error { return replaceData(ctx, t, "set-aside") }

// RestoreEtcd is SetAside for the seed, which gets a new etcd of one member in place of the old.
type RestoreEtcd struct {
	// Snapshot is a path on the host. Without one, the new etcd is made from the master's own data.
	Snapshot string
}

func (RestoreEtcd) Kind() plan.Kind { return plan.Kind{Name: "restore-etcd", Bounded: true} }

func (a RestoreEtcd) Describe(plan.Node) string {
	if a.Snapshot != "" {
		return "make a new etcd from the snapshot"
	}
	return "make a new etcd from its own data"
}

func (a RestoreEtcd) Do(ctx context.Context, t *Target) error {
	stored := t.Records.Cluster()
	epoch := strconv.Itoa(stored.Epoch)
	// The token gives the new etcd an ID of its own, so that it and the old members ignore each other.
	token := stored.Cluster.ID + "-" + epoch
	args := []string{epoch, artifacts.Etcd(t.Files.Release.EtcdTag), a.Snapshot}
	var status bytes.Buffer
	if err := t.Host.ChangeTelling(ctx, "restore", nil, &status, restoreArgs(t, "examine", args...)...); err != nil {
		return err
	}
	var old struct {
		Revision int64 `json:"revision"`
	}
	if err := json.Unmarshal(status.Bytes(), &old); err != nil {
		return fmt.Errorf("reading the status of etcd's data: %w", err)
	}
	bump := strconv.FormatInt(revisionBump(old.Revision, stored.Epoch), 10)
	return replaceData(ctx, t, "seed", append(args, render.PeerURL(t.Node.IP()), token, bump)...)
}

// revisionBump keeps clients from seeing a revision twice. A fixed bump would repeat them if one backup were restored twice,
// so the new revision is the restore's time in microseconds, unless the clock is wrong.
func revisionBump(revision int64, epoch int) int64 {
	if bump := int64(epoch)*1_000_000 - revision; bump > 0 {
		return bump
	}
	return 1_000_000_000
}

func restoreArgs(t *Target, action string, more ...string) []string {
	aside := t.Files.SetAsideDir(t.Records.Cluster().Epoch)
	return append([]string{action, t.Node.Name, t.Node.IP().String(), t.Files.Spec.DataDirs.Etcd, aside}, more...)
}

// replaceData sends the cluster's record last, since it says that the master is of this epoch.
func replaceData(ctx context.Context, t *Target, action string, more ...string) error {
	stored := t.Records.Cluster()
	files := slices.Concat([]render.File{t.Records.hostFile(t.Node)}, t.Keys.Files(), []render.File{clusterFile(stored)})
	if err := t.Host.Send(ctx, "restore", files, restoreArgs(t, action, more...)...); err != nil {
		return err
	}
	if member, _ := stored.Member(t.Node.ID); member.State == record.Active {
		t.Records.addKeeper(t.Node.ID)
	}
	return nil
}

// DropDeparted deletes the Nodes that the restored data has for hosts that are members no longer.
type DropDeparted struct{ Names []string }

func (DropDeparted) Kind() plan.Kind           { return plan.Kind{Name: "drop-departed"} }
func (DropDeparted) Describe(plan.Node) string { return "delete the Nodes of former members" }

func (a DropDeparted) Do(ctx context.Context, t *Target) error {
	for _, name := range a.Names {
		if err := t.deleteNode(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// Reattach restarts kube-proxy. It restarts kubelet only if the restored data lacks its Node, or gives that another pod subnet.
type Reattach struct{}

func (Reattach) Kind() plan.Kind { return plan.Kind{Name: "reattach", Bounded: true} }
func (Reattach) Describe(plan.Node) string {
	return "attach it to the restored cluster, with a new kube-proxy"
}

func (Reattach) Do(ctx context.Context, t *Target) error {
	node, registered, err := t.findNode(ctx)
	if err != nil {
		return err
	}
	known := "unknown"
	if registered {
		known = "known"
	}
	return t.Host.Change(ctx, "reattach", nil, strconv.Itoa(t.Records.Cluster().Epoch), known, strings.Join(render.SubnetNames(node.PodSubnets), ","))
}

// AwaitKubelet waits for a new heartbeat, since the restored data has an old one.
type AwaitKubelet struct{}

func (AwaitKubelet) Kind() plan.Kind           { return plan.Kind{Name: "await-kubelet", ReadOnly: true} }
func (AwaitKubelet) Describe(plan.Node) string { return "wait for kubelet to report" }

func (AwaitKubelet) Remedy(plan.Node) string {
	return "see journalctl -u kubelet on the host and fix the cause, or take the host out of the file" + again
}

func (AwaitKubelet) Do(ctx context.Context, t *Target) error {
	beat := func(ctx context.Context) (string, error) { return t.Nodes.Heartbeat(ctx, t.Node.Name) }
	first, err := wait.Value(ctx, callLimit, beat)
	if err != nil {
		return err
	}
	return wait.For(ctx, startLimit, func(ctx context.Context) error {
		if now, err := beat(ctx); err != nil || now != first {
			return err
		}
		return fmt.Errorf("kubelet on %s has not reported to the restored cluster", t.Node.Name)
	})
}
