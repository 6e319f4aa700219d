package steps

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/wait"
)

const (
	keptSnapshots = 5
	snapshotLimit = 30 * time.Minute
)

// keepQuorum judges again what the plan judged, since the operator may have been slow to answer.
func (r *Runner) keepQuorum(ctx context.Context, s plan.Step) error {
	return r.onMember(ctx, s, callLimit/2, func(ctx context.Context, ip netip.Addr) error {
		members, err := r.Gateway.Etcd.Members(ctx)
		if err != nil {
			return err
		}
		return members.CanRemove(ip)
	})
}

func (r *Runner) snapshotEtcd(ctx context.Context, s plan.Step) error {
	if err := os.MkdirAll(r.SnapshotDir, 0o700); err != nil {
		return err
	}
	partial := filepath.Join(r.SnapshotDir, "partial")
	defer os.Remove(partial)
	err := r.fetchSnapshot(ctx, s.Node.IP(), func(size int64, snapshot io.Reader) error {
		file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, backup.Checked(snapshot, size))
		return errors.Join(err, file.Sync(), file.Close())
	})
	if err != nil {
		return err
	}
	name := filepath.Join(r.SnapshotDir, time.Now().UTC().Format("20060102T150405Z")+"-before-"+s.Node.Name+".db")
	if err := os.Rename(partial, name); err != nil {
		return err
	}
	r.Note("etcd's snapshot is in " + name)
	entries, err := os.ReadDir(r.SnapshotDir)
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !strings.Contains(e.Name(), "Z-before-") })
	for _, old := range entries[:max(len(entries)-keptSnapshots, 0)] {
		err = cmp.Or(err, os.Remove(filepath.Join(r.SnapshotDir, old.Name())))
	}
	return err
}

func (r *Runner) drain(ctx context.Context, s plan.Step) error {
	if err := wait.For(ctx, callLimit, func(ctx context.Context) error { return r.Gateway.API.Cordon(ctx, s.Node.Name) }); err != nil {
		return err
	}
	options := r.Drain
	if s.NoWait {
		options.GracePeriod, options.SkipWaitForDeleteTimeout = 1, 1
	}
	return r.Gateway.API.Drain(ctx, s.Node.Name, options)
}

func (r *Runner) wipe(ctx context.Context, s plan.Step) error {
	if s.Confirm {
		r.Gateway.Drop(s.Node.IP())
		if err := r.onMember(ctx, s, callLimit, r.Gateway.Etcd.ConfirmGone); err != nil {
			return err
		}
	}
	r.keep(s.Node.ID, false)
	if err := r.host(s).Change(ctx, "firewall", nil, "close"); err != nil {
		return err
	}
	args := wipeArgs(s.Node.Record)
	if s.KeepRecord {
		args = append(args, "record:keep")
	}
	var told strings.Builder
	err := r.host(s).ChangeTelling(ctx, "wipe", nil, &told, args...)
	for line := range strings.Lines(remote.Clean(told.String())) {
		if strings.HasPrefix(line, "kept ") {
			r.Note(s.Node.Label() + ": " + strings.TrimSpace(line))
		}
	}
	if err == nil && s.Rejoins && strings.Contains(told.String(), "not there at the install") {
		return errors.New("the wipe has left what lies behind a new link or mount point, and the rest of the plan took the host for blank")
	}
	return err
}

func wipeArgs(h record.Host) []string {
	args := []string{"kubelet:" + h.KubeletDir, "proxy:" + h.ProxyImage}
	if h.OwnContainerd {
		args = append(args, "containerd:own")
	}
	if h.Flannel {
		args = append(args, "flannel:yes")
	}
	return slices.Concat(args, labelled("file", h.Files), labelled("contents", h.Contents), labelled("folder", h.Folders))
}
