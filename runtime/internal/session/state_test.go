package session

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// saveBackup does to a folder what the step does.
func saveBackup(dir string, cluster record.Cluster, second int) error {
	c := backup.Contents{Record: cluster, Secrets: map[string][]byte{}, Manifest: backup.Manifest{
		Format: backup.Format, Created: time.Date(2030, 1, 1, 0, 0, second, 0, time.UTC), Kubernetes: clusterfile.DefaultVersion(),
	}}
	for _, path := range render.SharedSecrets() {
		c.Secrets[path] = []byte("key")
	}
	sum := sha256.Sum256([]byte("data"))
	data, name := append([]byte("data"), sum[:]...), backup.Name(c.Manifest, false)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := backup.Save(filepath.Join(dir, name), func(w io.Writer) error {
		return backup.Write(w, c, int64(len(data)), bytes.NewReader(data), nil)
	}); err != nil {
		return err
	}
	return backup.Prune(dir, name)
}

func TestBackingUpOneClusterPrunesNoBackupOfItsNamesake(t *testing.T) {
	base := t.TempDir()
	named := func(id string) record.Cluster {
		return record.Cluster{Format: 1, Cluster: record.Identity{ID: id, Name: "prod", CA: id}}
	}
	if err := saveBackup(filepath.Join(base, state.Backups), named("first"), 0); err != nil {
		t.Fatal(err)
	}
	ctx, s := Open(t.Context(), &clusterfile.Cluster{}, Options{StateDir: func(string) (string, error) { return base, nil }})
	defer s.Close()
	_, err := s.State.Claim(ctx, new(named("second")))
	for second := 1; second < 8 && err == nil; second++ {
		err = s.State.Backups(ctx, func(dir string) error { return saveBackup(dir, named("second"), second) })
	}
	own, _ := filepath.Glob(base + "/backups/*")
	other, _ := filepath.Glob(base + "/clusters/first/backups/*")
	if err != nil || len(own) != 5 || len(other) != 1 {
		t.Errorf("got %v, with %v and %v", err, own, other)
	}
}
