package runtime

import (
	"context"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/plan"
)

// BackupOptions are the options of Backup.
type BackupOptions struct {
	Options
	// Out is the file to write. The default is a new one in the state folder, which keeps the last few.
	Out string
	// Force replaces a file at Out that is not known to be a backup of this cluster.
	Force bool
	// Recipients, each age public keys as lines of text, or else Passphrase, encrypt the backup.
	Recipients []string
	Passphrase clusterfile.Secret
}

// Backup writes one file with etcd's data, the CAs and keys, and the cluster's record. It changes no host.
// It writes nothing if etcd has lost the cluster's data, or the keys do not open the Secrets.
func Backup(ctx context.Context, file *clusterfile.Cluster, o BackupOptions) (*Result, error) {
	recipients, err := o.recipients()
	if err != nil {
		return nil, marked{err, ErrBadKey}
	}
	ctx, s, err := open(ctx, file, o.Options)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.lockAs(plan.Backup)
	s.backups.Recipients = recipients
	if err := s.openSources(ctx, "", false); err != nil {
		return nil, err
	}
	if err := s.probe(ctx, "Look at the masters", func(ctx context.Context) error {
		if err := s.look(ctx, s.listedMasters(), noOthers); err != nil {
			return err
		}
		return s.observer.Quorum(ctx, electionPatience)
	}); err != nil {
		return nil, err
	}
	intent := plan.Intent{Verb: plan.Backup}
	if o.Out != "" && s.snap.Record != nil {
		if intent.BackupPath, err = backup.Target(o.Out, s.snap.Record.Cluster, o.Force); err != nil {
			return nil, refused(err)
		}
	}
	p, err := s.plan(ctx, intent)
	if err != nil {
		return nil, err
	}
	return s.carryOut(ctx, p, Removal{})
}
