package runtime

import (
	"context"
	"errors"
	"io"
	"strings"

	"filippo.io/age"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/plan"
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
	if s.backups.Recipients = recipients; !o.DryRun {
		s.lockAs(plan.Backup)
	}
	if err := s.openSources(ctx, "", false); err != nil {
		return nil, err
	}
	s.Progress.Stage("Look at the masters")
	if err := s.task(ctx, "cluster", "connect and probe", func(ctx context.Context, _ *progress.Task) error {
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
	return s.carryOut(ctx, p)
}

func (s *session) carryOut(ctx context.Context, p *plan.Plan) (result *Result, err error) {
	if result = (&Result{Plan: describe(p)}); s.DryRun {
		return result, nil
	}
	if err = s.approve(result.Plan); err == nil {
		err = s.execute(ctx, p, Removal{}, result)
	}
	return result, err
}

func (o BackupOptions) recipients() (all []age.Recipient, err error) {
	if !o.Passphrase.IsZero() && len(o.Recipients) > 0 {
		return nil, errors.New("age encrypts for recipients or with a passphrase, not both")
	}
	for _, text := range o.Recipients {
		some, err := age.ParseRecipients(strings.NewReader(text))
		if err != nil {
			// Its message may quote the text, which may be a private key given by mistake.
			return nil, errors.New("a recipient is not an age public key\n  give keys that start with age1, one a line; age-keygen -y prints that of an identity")
		}
		all = append(all, some...)
	}
	if len(all) > 0 {
		// Some kinds of key do not go together.
		_, err = age.Encrypt(io.Discard, all...)
		return all, err
	}
	if o.Passphrase.IsZero() || o.Passphrase.Prompt && o.DryRun {
		return nil, nil
	}
	passphrase, err := reveal(o.Passphrase, o.Prompt, "Passphrase for the backup: ")
	if err != nil {
		return nil, err
	}
	if o.Passphrase.Prompt {
		if again, err := o.Prompt("The same again: "); err != nil || again != passphrase {
			return nil, errors.Join(err, errors.New("the passphrases differ"))
		}
	}
	recipient, err := age.NewScryptRecipient(passphrase)
	return []age.Recipient{recipient}, err
}

func reveal(secret clusterfile.Secret, prompt func(string) (string, error), question string) (string, error) {
	switch {
	case !secret.Prompt:
		return secret.Reveal()
	case prompt == nil:
		return "", errors.New("there is no terminal to ask for the passphrase on\n  give it with --passphrase-file or --passphrase-env")
	}
	return prompt(question)
}
