package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// takeBackupKeys makes the keys in the backup those of the session, with an encryption.yaml that opens its Secrets.
func (s *session) takeBackupKeys(ctx context.Context, path string, p *plan.Plan) error {
	files := maps.Clone(s.backups.From.Secrets)
	own, err := gateway.LoadSecrets(files, p.Settings.Spec.Certificates)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if own.Fingerprint() != p.Record.Cluster.CA {
		return fmt.Errorf("%s holds another CA than its record names\n  use another backup", path)
	}
	s.Progress.Stage("Check the backup's data")
	task := s.Progress.Start("backup", "open the snapshot's Secrets")
	encryption, err := s.proveBackup(ctx, p)
	if task.End(err); err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	for _, warning := range encryption.Warnings {
		s.warn(warning)
	}
	files[render.EncryptionPath] = encryption.File
	if s.observer.Secrets, err = gateway.LoadSecrets(files, p.Settings.Spec.Certificates); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	s.observer.Gateway, err = gateway.New(s.observer.Secrets.Authority)
	return err
}

// proveBackup fails unless the snapshot holds a cluster, and some encryption.yaml opens its Secrets.
func (s *session) proveBackup(ctx context.Context, p *plan.Plan) (none backup.Encryption, err error) {
	layout, err := backup.LayoutOf(p.Settings)
	if err != nil {
		return none, err
	}
	snapshot, err := s.backups.From.OpenDatabase(ctx)
	if err != nil {
		return none, err
	}
	defer snapshot.Close()
	if err := layout.RequireCluster(ctx, snapshot); errors.Is(err, backup.ErrNoCluster) {
		return none, fmt.Errorf("its snapshot holds no cluster: %w\n  use a backup from before etcd lost its data", err)
	} else if err != nil {
		return none, err
	}
	return layout.ChooseEncryption(ctx, snapshot, s.backups.From.Secrets[render.EncryptionPath], s.mastersEncryption(p))
}

// mastersEncryption is nil unless the masters' keys could be read. The plan has refused masters with another cluster's ID.
func (s *session) mastersEncryption(p *plan.Plan) []byte {
	held := s.observer.Secrets
	if held == nil || held.Authority == nil || held.Fingerprint() != p.Record.Cluster.CA {
		return nil
	}
	for _, file := range held.Files() {
		if file.Path == render.EncryptionPath {
			return file.Data
		}
	}
	return nil
}
