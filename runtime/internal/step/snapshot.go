package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/installer/installer/internal/atomicfile"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

const (
	keptSnapshots = 5
	snapshotLimit = 30 * time.Minute
)

// SnapshotEtcd saves etcd's data on the operator's machine, from another member than the host's.
type SnapshotEtcd struct{}

func (SnapshotEtcd) Kind() plan.Kind           { return plan.Kind{Name: "snapshot-etcd"} }
func (SnapshotEtcd) Describe(plan.Node) string { return "save an etcd snapshot" }

func (SnapshotEtcd) Do(ctx context.Context, t *Target) error {
	return t.Backups.Folder.Snapshots(ctx, func(dir string) error {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		name := filepath.Join(dir, time.Now().UTC().Format("20060102T150405Z")+"-before-"+t.Node.Name+".db")
		err := fetchSnapshot(ctx, t, t.Node.IP(), func(size int64, data io.Reader) error {
			// The name is fixed, so that what a killed run left goes with the next.
			partial, err := os.OpenFile(filepath.Join(dir, "partial"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
			if err != nil {
				return err
			}
			return atomicfile.Replace(name, partial, func(w io.Writer) error {
				_, err := io.Copy(w, backup.Checked(data, size))
				return err
			})
		})
		if err != nil {
			return err
		}
		t.Note("etcd's snapshot is in " + name)
		return pruneSnapshots(dir)
	})
}

func pruneSnapshots(dir string) error {
	entries, err := os.ReadDir(dir)
	entries = lists.Filter(entries, func(e os.DirEntry) bool { return strings.Contains(e.Name(), "Z-before-") })
	for _, old := range entries[:max(len(entries)-keptSnapshots, 0)] {
		err = cmp.Or(err, os.Remove(filepath.Join(dir, old.Name())))
	}
	return err
}

// fetchSnapshot tries until save has taken a whole snapshot, or has failed for a reason on this machine.
// It never gives save the snapshot of an emptied etcd, which would displace a good one.
func fetchSnapshot(ctx context.Context, t *Target, avoid netip.Addr, save func(size int64, data io.Reader) error) error {
	return readEtcd(ctx, t, avoid, func(ctx context.Context, data EtcdData, _ backup.Layout) error {
		err := data.Stream(ctx, save)
		if local, ok := errors.AsType[*fs.PathError](err); ok {
			return wait.Final(local)
		}
		return err
	})
}

// checkEncryption fails unless a restore with this encryption.yaml could read the Secrets.
func checkEncryption(ctx context.Context, t *Target, file []byte) error {
	var trial backup.Trial
	err := readEtcd(ctx, t, netip.Addr{}, func(ctx context.Context, data EtcdData, layout backup.Layout) (err error) {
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
		t.Note("warning: " + trial.Warning)
	}
	return nil
}

// readEtcd tries read on a healthy member other than avoid, once that has shown that it holds the cluster.
func readEtcd(ctx context.Context, t *Target, avoid netip.Addr, read func(context.Context, EtcdData, backup.Layout) error) error {
	stored := t.Records.Cluster()
	live, err := stored.Live()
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
	return call(ctx, func(context.Context) error {
		try, end := context.WithCancel(reading)
		defer end()
		return t.Etcd.Read(try, avoid, func(data EtcdData) error {
			// Until its first install has ended, a cluster has nothing to lose.
			if len(stored.Founders) == 0 {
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
