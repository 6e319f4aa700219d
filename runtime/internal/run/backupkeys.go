package run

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
func (r *runner) takeBackupKeys(ctx context.Context, path string, p *plan.Plan) error {
	files := maps.Clone(r.backups.From.Secrets)
	own, err := gateway.LoadStored(files, p.Record.Keys, p.Settings.Spec.Certificates)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if !r.backups.From.Record.HasHad(own.Fingerprint()) {
		return fmt.Errorf("%s holds another CA than its record names\n  use another backup", path)
	}
	if own.Expired() {
		return fmt.Errorf("a CA in %s has expired, so its cluster could not start\n  use a backup from after the CAs were rotated, or check this machine's clock", path)
	}
	r.Progress.Stage("Check the backup's data")
	task := r.Progress.Start("backup", "open the snapshot's Secrets")
	encryption, err := r.proveBackup(ctx, p)
	task.End(err)
	if err != nil {
		return fmt.Errorf("cannot restore %s: %w", path, err)
	}
	for _, warning := range encryption.Warnings {
		r.Warn(warning)
	}
	files[render.EncryptionPath] = encryption.File
	if r.Observer.Secrets, err = gateway.LoadStored(files, p.Record.Keys, p.Settings.Spec.Certificates); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	r.Gateway, err = gateway.New(r.Observer.Secrets.Authority)
	return err
}

// proveBackup fails unless the snapshot holds a cluster, and some encryption.yaml opens its Secrets.
func (r *runner) proveBackup(ctx context.Context, p *plan.Plan) (none backup.Encryption, err error) {
	layout, err := backup.LayoutOf(p.Settings)
	if err != nil {
		return none, err
	}
	snapshot, err := r.backups.From.OpenDatabase(ctx)
	if err != nil {
		return none, err
	}
	defer snapshot.Close()
	if err := layout.RequireCluster(ctx, snapshot); errors.Is(err, backup.ErrNoCluster) {
		return none, fmt.Errorf("its snapshot holds no cluster: %w\n  use a backup from before etcd lost its data", err)
	} else if err != nil {
		return none, err
	}
	return layout.ChooseEncryption(ctx, snapshot, r.backups.From.Secrets[render.EncryptionPath], r.mastersEncryption(p))
}

// mastersEncryption is nil unless the masters' keys could be read. The plan has refused masters with another cluster's ID.
func (r *runner) mastersEncryption(p *plan.Plan) []byte {
	held := r.Observer.Secrets
	if held == nil || held.Authority == nil || !p.Record.HasHad(held.Fingerprint()) {
		return nil
	}
	return held.Encryption()
}
