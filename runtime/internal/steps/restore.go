package steps

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

func (r *Runner) sendSnapshot(ctx context.Context, s plan.Step, progress Progress) error {
	// What a killed run sent may fill the disk.
	if err := r.host(s).Change(ctx, "restore", nil, "clear", path.Dir(s.Path)); err != nil {
		return err
	}
	from := r.Backups.From
	return r.host(s).Upload(ctx, remote.File{
		Path: s.Path, Mode: 0o600, Size: from.Size, SHA256: from.Sum,
		Open: func() (io.ReadCloser, error) {
			snapshot, err := from.Snapshot()
			return io.NopCloser(snapshot), err
		},
		Progress: func(sent int64) { progress(sent, from.Size) },
	})
}

// setAside also restores, for the seed. The cluster's record goes last, since it says that the master is of this epoch.
func (r *Runner) setAside(ctx context.Context, s plan.Step) error {
	cluster := r.Record()
	args := []string{"set-aside", s.Node.Name, s.Node.IP().String(), r.files.Spec.DataDirs.Etcd, r.files.SetAsideDir(cluster.Epoch)}
	if s.Action == plan.RestoreEtcd {
		// The token gives the new etcd an ID of its own, so that it and the old members ignore each other.
		epoch := strconv.Itoa(cluster.Epoch)
		args[0] = "seed"
		args = append(args, epoch, artifacts.Etcd(r.files.Release.EtcdTag), render.PeerURL(s.Node.IP()), cluster.Cluster.ID+"-"+epoch, s.Path)
	}
	files := slices.Concat([]render.File{r.hostRecord(s)}, r.Secrets.Files(), []render.File{clusterFile(cluster)})
	if err := r.host(s).Send(ctx, "restore", files, args...); err != nil {
		return err
	}
	if member, _ := cluster.Member(s.Node.ID); member.State == record.Active {
		r.keep(s.Node.ID, true)
	}
	return nil
}

func (r *Runner) dropDeparted(ctx context.Context) error {
	for _, name := range r.Record().Restoring.Departed {
		if err := wait.For(ctx, callLimit, func(ctx context.Context) error { return r.Gateway.API.DeleteNode(ctx, name) }); err != nil {
			return err
		}
	}
	return nil
}

// reattach restarts kubelet only if the restored data lacks its Node, or gives that another pod subnet.
func (r *Runner) reattach(ctx context.Context, s plan.Step) error {
	node, err := wait.Value(ctx, callLimit, func(ctx context.Context) ([]string, error) {
		node, err := r.Gateway.API.Node(ctx, s.Node.Name)
		if errors.Is(err, kube.ErrNoNode) {
			return []string{"unknown", ""}, nil
		}
		return []string{"known", strings.Join(render.SubnetNames(node.PodSubnets), ",")}, err
	})
	if err != nil {
		return err
	}
	return r.host(s).Change(ctx, "reattach", nil, append([]string{strconv.Itoa(r.Record().Epoch)}, node...)...)
}

func (r *Runner) awaitKubelet(ctx context.Context, s plan.Step) error {
	beat := func(ctx context.Context) (string, error) { return r.Gateway.API.Heartbeat(ctx, s.Node.Name) }
	first, err := wait.Value(ctx, callLimit, beat)
	if err != nil {
		return err
	}
	return wait.For(ctx, startLimit, func(ctx context.Context) error {
		if now, err := beat(ctx); err != nil || now != first {
			return err
		}
		return fmt.Errorf("kubelet on %s has not reported to the restored cluster", s.Node.Name)
	})
}
