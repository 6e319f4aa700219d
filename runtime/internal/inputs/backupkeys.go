package inputs

import (
	"errors"
	"io"
	"strings"

	"filippo.io/age"

	"github.com/installer/installer/pkg/clusterfile"
)

// BackupKeys are what the operator gave to encrypt or open a backup: age keys as lines of text, or a passphrase.
type BackupKeys struct {
	Keys       []string
	Passphrase clusterfile.Secret
	Prompt     func(string) (string, error)
}

// Recipients gives none if the backup is to be plain. A dry run asks for no passphrase.
func (k BackupKeys) Recipients(dry bool) (all []age.Recipient, err error) {
	if !k.Passphrase.IsZero() && len(k.Keys) > 0 {
		return nil, errors.New("age encrypts for recipients or with a passphrase, not both")
	}
	for _, text := range k.Keys {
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
	if k.Passphrase.IsZero() || k.Passphrase.Prompt && dry {
		return nil, nil
	}
	passphrase, err := revealPassphrase(k.Passphrase, k.Prompt, "Passphrase for the backup: ")
	if err != nil {
		return nil, err
	}
	if k.Passphrase.Prompt {
		if again, err := k.Prompt("The same again: "); err != nil || again != passphrase {
			return nil, errors.Join(err, errors.New("the passphrases differ"))
		}
	}
	recipient, err := age.NewScryptRecipient(passphrase)
	return []age.Recipient{recipient}, err
}

// Identities opens a backup that is encrypted with a passphrase, or else for recipients.
func (k BackupKeys) Identities(passphrase bool) (all []age.Identity, err error) {
	if passphrase {
		if k.Passphrase.IsZero() {
			k.Passphrase.Prompt = true
		}
		text, err := revealPassphrase(k.Passphrase, k.Prompt, "Passphrase of the backup: ")
		if err != nil {
			return nil, err
		}
		identity, err := age.NewScryptIdentity(text)
		return []age.Identity{identity}, err
	}
	if len(k.Keys) == 0 {
		return nil, errors.New("it is encrypted for age recipients\n  give the key of one with --identity FILE")
	}
	for _, text := range k.Keys {
		some, err := age.ParseIdentities(strings.NewReader(text))
		if err != nil {
			return nil, errors.New("an identity file holds something other than age private keys\n  give one as age-keygen writes it")
		}
		all = append(all, some...)
	}
	return all, nil
}

func revealPassphrase(secret clusterfile.Secret, prompt func(string) (string, error), question string) (string, error) {
	if secret.Prompt && prompt == nil {
		return "", errors.New("there is no terminal to ask for the passphrase on\n  give it with --passphrase-file or --passphrase-env")
	}
	return Reveal(secret, prompt, question)
}
