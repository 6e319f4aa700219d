package run

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/session"
)

// readBackup checks the whole backup before any host is dialled. The file stays open, so it cannot be swapped.
func (r *runner) readBackup(ctx context.Context) (*os.File, error) {
	path := r.request.Backup
	// Opening a pipe would wait for its writer.
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", path)
	}
	var stored *os.File
	if err == nil {
		stored, err = os.Open(path)
	}
	if err != nil {
		return nil, session.Refused(fmt.Errorf("cannot read the backup: %w", err))
	}
	r.Progress.Stage("Check the backup")
	task := r.Progress.Start("backup", "verify "+info.Name())
	from, err := backup.Read(ctx, io.NewSectionReader(stored, 0, info.Size()), r.request.Unlock)
	task.End(err)
	if err != nil {
		stored.Close()
		return nil, session.RefusedUnlessEnded(ctx, fmt.Errorf("cannot restore %s: %w", path, err))
	}
	r.backups.From = from
	r.Note(fmt.Sprintf("the backup is of cluster %s at %s, taken %s", from.Record.Cluster.Name, from.Kubernetes, from.Created.UTC().Format(time.RFC3339)))
	return stored, nil
}
