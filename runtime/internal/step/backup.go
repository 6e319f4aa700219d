package step

import (
	"cmp"
	"context"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"filippo.io/age"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/content"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// Backups is what the steps of a backup or a restore need from the operator's machine.
type Backups struct {
	Folder     StateFolder
	Recipients []age.Recipient
	// From is the backup to restore.
	From *backup.Backup
	// Written is the path of the last backup that was made.
	Written string
}

// StateFolder lends folders on the operator's machine. While use runs, they hold only this cluster's files, so it may prune.
type StateFolder interface {
	Backups(ctx context.Context, use func(dir string) error) error
	Snapshots(ctx context.Context, use func(dir string) error) error
}

// BackUp writes etcd's data, the keys and the record to one file.
type BackUp struct {
	// Path is on this machine. Without one, the backup goes into the state folder.
	Path string
	// Release, if set, is the one that wrote the data. Otherwise the record's is.
	Release clusterfile.Version
}

func (BackUp) Kind() plan.Kind { return plan.Kind{Name: "back-up"} }

func (a BackUp) Describe(plan.Node) string {
	if a.Path != "" {
		return "write a backup to " + a.Path
	}
	return "write a backup into the state folder"
}

func (a BackUp) Do(ctx context.Context, t *Target) error {
	contents, err := a.contents(t)
	if err != nil {
		return err
	}
	if err := checkEncryption(ctx, t, contents.Secrets[render.EncryptionPath]); err != nil {
		return err
	}
	if a.Path != "" {
		return a.write(ctx, t, a.Path, contents)
	}
	return t.Backups.Folder.Backups(ctx, func(dir string) error {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		name := backup.Name(contents.Manifest, len(t.Backups.Recipients) > 0)
		if err := a.write(ctx, t, filepath.Join(dir, name), contents); err != nil {
			return err
		}
		t.Note("the backup is in " + t.Backups.Written)
		return backup.Prune(dir, name)
	})
}

func (BackUp) write(ctx context.Context, t *Target, path string, contents backup.Contents) error {
	err := fetchSnapshot(ctx, t, netip.Addr{}, func(size int64, data io.Reader) error {
		return backup.Save(path, func(w io.Writer) error {
			return backup.Write(w, contents, size, content.Meter(data, size, t.Progress), t.Backups.Recipients)
		})
	})
	if err == nil {
		t.Backups.Written = path
	}
	return err
}

func (a BackUp) contents(t *Target) (backup.Contents, error) {
	c := backup.Contents{Record: t.Records.Cluster(), Secrets: map[string][]byte{}}
	for _, f := range t.Keys.Files() {
		c.Secrets[f.Path] = f.Data
	}
	live, err := c.Record.Live()
	if err != nil {
		return c, err
	}
	c.Created, c.Kubernetes = time.Now().UTC().Truncate(time.Second), cmp.Or(a.Release, live.Spec.Kubernetes)
	return c, nil
}

// Schedule starts or changes a master's own snapshots.
type Schedule struct{}

func (Schedule) Kind() plan.Kind           { return plan.Kind{Name: "schedule-snapshots", Bounded: true} }
func (Schedule) Describe(plan.Node) string { return "schedule etcd snapshots" }

func (Schedule) Do(ctx context.Context, t *Target) error {
	group := t.Files.Schedule(t.Node.Node)
	return t.Host.Send(ctx, "schedule", append([]render.File{t.Records.hostFile(t.Node)}, group.Files...), "on", group.Sum())
}

// Unschedule ends them. The snapshots stay.
type Unschedule struct{}

func (Unschedule) Kind() plan.Kind           { return plan.Kind{Name: "unschedule-snapshots", Bounded: true} }
func (Unschedule) Describe(plan.Node) string { return "end the scheduled etcd snapshots" }

func (Unschedule) Do(ctx context.Context, t *Target) error {
	return t.Host.Send(ctx, "schedule", []render.File{t.Records.hostFile(t.Node)}, append([]string{"off"}, render.SchedulePaths()...)...)
}
