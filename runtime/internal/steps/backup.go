package steps

import (
	"context"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// Backups is what the steps of a backup or a restore need from the operator's machine.
type Backups struct {
	// Dir takes a backup that has no path of its own, and Written is the path of the last one made.
	Dir, Written string
	Recipients   []age.Recipient
	// From is the backup to restore.
	From *backup.Backup
}

func (r *Runner) backUp(ctx context.Context, s plan.Step, progress Progress) error {
	contents, err := r.backupContents(ctx)
	if err != nil {
		return err
	}
	if err := r.checkEncryption(ctx, contents.Secrets[render.EncryptionPath]); err != nil {
		return err
	}
	path := s.Path
	if path == "" {
		if err := os.MkdirAll(r.Backups.Dir, 0o700); err != nil {
			return err
		}
		path = filepath.Join(r.Backups.Dir, backup.Name(contents.Manifest, len(r.Backups.Recipients) > 0))
	}
	err = r.fetchSnapshot(ctx, netip.Addr{}, func(size int64, snapshot io.Reader) error {
		return backup.Save(path, func(w io.Writer) error {
			return backup.Write(w, contents, size, &counting{Reader: snapshot, total: size, progress: progress}, r.Backups.Recipients)
		})
	})
	if err != nil {
		return err
	}
	if r.Backups.Written = path; s.Path != "" {
		return nil
	}
	r.Note("the backup is in " + path)
	return backup.Prune(r.Backups.Dir, filepath.Base(path))
}

func (r *Runner) backupContents(ctx context.Context) (backup.Contents, error) {
	c := backup.Contents{Record: r.Record(), Secrets: map[string][]byte{}}
	for _, f := range r.Secrets.Files() {
		c.Secrets[f.Path] = f.Data
	}
	live, err := c.Record.Live()
	if err != nil {
		return c, err
	}
	c.Created, c.Kubernetes = time.Now().UTC().Truncate(time.Second), live.Spec.Kubernetes
	if r.plan.Earlier != nil {
		return c, nil // It comes before an upgrade, of which an earlier try may have brought the new kubeadm.
	}
	// Any master will do: etcd's data takes a newer form only after all have been upgraded.
	const stamp = "/etc/installer/done/package-kubeadm"
	if files, err := r.Fleet.Host(r.plan.Via[0].ID).Fetch(ctx, stamp); err == nil {
		if release, err := clusterfile.ParseVersion(strings.TrimSpace(string(files[stamp]))); err == nil {
			c.Kubernetes = release
		}
	}
	return c, nil
}

func (r *Runner) schedule(ctx context.Context, s plan.Step) error {
	files := []render.File{r.hostRecord(s)}
	if s.Action == plan.Unschedule {
		return r.host(s).Send(ctx, "schedule", files, append([]string{"off"}, render.SchedulePaths()...)...)
	}
	group := r.files.Schedule()
	return r.host(s).Send(ctx, "schedule", append(files, group.Files...), "on", group.Sum())
}
