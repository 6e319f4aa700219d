package runtime

import (
	"errors"
	"io"
	"strings"

	"filippo.io/age"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/inputs"
)

// ErrBadKey marks a recipient, identity or passphrase that cannot be used as it was given.
var ErrBadKey = errors.New("bad key")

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

func (o RestoreOptions) unlock(passphrase bool) (all []age.Identity, err error) {
	if passphrase {
		if o.Passphrase.IsZero() {
			o.Passphrase.Prompt = true
		}
		text, err := reveal(o.Passphrase, o.Prompt, "Passphrase of the backup: ")
		if err != nil {
			return nil, err
		}
		identity, err := age.NewScryptIdentity(text)
		return []age.Identity{identity}, err
	}
	if len(o.Identities) == 0 {
		return nil, errors.New("it is encrypted for age recipients\n  give the key of one with --identity FILE")
	}
	for _, text := range o.Identities {
		some, err := age.ParseIdentities(strings.NewReader(text))
		if err != nil {
			return nil, errors.New("an identity file holds something other than age private keys\n  give one as age-keygen writes it")
		}
		all = append(all, some...)
	}
	return all, nil
}

func reveal(secret clusterfile.Secret, prompt func(string) (string, error), question string) (string, error) {
	if secret.Prompt && prompt == nil {
		return "", errors.New("there is no terminal to ask for the passphrase on\n  give it with --passphrase-file or --passphrase-env")
	}
	return inputs.Reveal(secret, prompt, question)
}
