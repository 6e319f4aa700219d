package runtime

import (
	"context"
	"errors"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/run"
	"github.com/installer/installer/runtime/internal/session"
)

// ErrBadKey marks a recipient, identity or passphrase that cannot be used as it was given.
var ErrBadKey = errors.New("bad key")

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
	recipients, err := inputs.BackupKeys{Keys: o.Recipients, Passphrase: o.Passphrase, Prompt: o.Prompt}.Recipients(o.DryRun)
	if err != nil {
		return nil, session.Mark(err, ErrBadKey)
	}
	return perform(ctx, file, o.Options, run.Request{Operation: &op.Backup{Path: o.Out, Force: o.Force}, Recipients: recipients})
}

// RestoreOptions are the options of Restore, which takes either From or Survivor.
type RestoreOptions struct {
	Options
	// From is a file that Backup wrote, or a master's scheduled snapshot.
	From string
	// Identities, each the text of an age identity file, or Passphrase open an encrypted backup. The default is to ask.
	Identities []string
	Passphrase clusterfile.Secret
	// Survivor is the master, by address or node name, whose data a cluster that has lost quorum goes on with.
	Survivor *clusterfile.Host
}

// Restore rebuilds the control plane on the file's masters, blank or not, and sets aside the data that it replaces.
// Workers and their pods carry on. A backup is refused unless it holds a cluster whose Secrets can be read;
// proving that takes as much room in the temporary folder as etcd's database.
func Restore(ctx context.Context, file *clusterfile.Cluster, o RestoreOptions) (*Result, error) {
	if (o.From == "") == (o.Survivor == nil) {
		return nil, errors.New("a restore takes either a backup or a survivor")
	}
	keys := inputs.BackupKeys{Keys: o.Identities, Passphrase: o.Passphrase, Prompt: o.Prompt}
	return perform(ctx, file, o.Options, run.Request{Operation: &op.Restore{Survivor: o.Survivor}, Backup: o.From, Unlock: keys.Identities})
}
