package steps

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"

	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// fetchSnapshot tries until save has taken a whole snapshot, or has failed for a reason on this machine.
// It never gives save the snapshot of an emptied etcd, which would displace a good one.
func (r *Runner) fetchSnapshot(ctx context.Context, avoid netip.Addr, save func(size int64, snapshot io.Reader) error) error {
	return r.readEtcd(ctx, avoid, func(ctx context.Context, data etcd.Data, _ backup.Layout) error {
		err := data.Stream(ctx, save)
		if local, ok := errors.AsType[*fs.PathError](err); ok {
			return wait.Final(local)
		}
		return err
	})
}

// checkEncryption fails unless a restore with this encryption.yaml could read the Secrets.
func (r *Runner) checkEncryption(ctx context.Context, file []byte) error {
	var trial backup.Trial
	err := r.readEtcd(ctx, netip.Addr{}, func(ctx context.Context, data etcd.Data, layout backup.Layout) (err error) {
		if layout.OwnEncryption {
			trial.Warning = backup.OwnEncryptionWarning
			return nil
		}
		trial, err = layout.Try(ctx, data, file)
		return err
	})
	switch {
	case err != nil:
		return err
	case trial.Fault != nil:
		return fmt.Errorf("no backup was written, since it could not be restored: the masters' encryption.yaml %w\n"+
			"  put a good copy at %s on the masters, from pki/encryption.yaml of an earlier backup; if a key is lost for good, remove its Secrets with etcdctl del",
			trial.Fault, render.EncryptionPath)
	case trial.Warning != "":
		r.Note("warning: " + trial.Warning)
	}
	return nil
}

// readEtcd tries read on a healthy member other than avoid, once that has shown that it holds the cluster.
func (r *Runner) readEtcd(ctx context.Context, avoid netip.Addr, read func(context.Context, etcd.Data, backup.Layout) error) error {
	cluster := r.Record()
	live, err := cluster.Live()
	if err != nil {
		return err
	}
	layout, err := backup.LayoutOf(live)
	if err != nil {
		return err
	}
	// A large database takes longer than the single try of a wait may.
	reading, cancel := context.WithTimeout(ctx, snapshotLimit)
	defer cancel()
	return wait.For(ctx, callLimit, func(context.Context) error {
		try, end := context.WithCancel(reading)
		defer end()
		return r.Gateway.Etcd.Read(try, avoid, func(data etcd.Data) error {
			// Until its first install has ended, a cluster has nothing to lose.
			if len(cluster.Founders) == 0 {
				if err := requireCluster(try, data, layout); err != nil {
					return err
				}
			}
			return read(try, data, layout)
		})
	})
}

func requireCluster(ctx context.Context, data backup.Store, layout backup.Layout) error {
	err := layout.RequireCluster(ctx, data)
	if errors.Is(err, backup.ErrNoCluster) {
		return wait.Final(fmt.Errorf("etcd has lost the cluster's data: %w; no snapshot was saved, and the earlier ones are kept\n"+
			"  bring the data back with: installer restore --from FILE", err))
	}
	return err
}
