package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/installer/installer/runtime/internal/atrest"
)

// Trial is how one encryption.yaml fared with a store's Secrets.
type Trial struct {
	// Fault says why the file will not do, in words that follow its name.
	Fault error
	// Warning names the Secrets that stay unreadable, if any do.
	Warning    string
	unreadable int
}

// Try tries an encryption.yaml on the Secrets. Its error is the store's, and says nothing about the file.
func (l Layout) Try(ctx context.Context, store Store, file []byte) (Trial, error) {
	config, fault := atrest.Parse(file)
	if fault != nil {
		return Trial{Fault: fmt.Errorf("is damaged: %w", fault)}, nil
	}
	survey := config.Survey(l.Secrets())
	err := store.Each(ctx, l.Secrets(), survey.Add)
	return Trial{survey.Err(), survey.Warning(), len(survey.Unreadable())}, err
}

// Encryption is the encryption.yaml that a restore installs, and what to tell the operator about it.
type Encryption struct {
	File     []byte
	Warnings []string
}

// ChooseEncryption gives a file that is proven to open a snapshot's Secrets, from the backup's own and the masters',
// which is nil if they hold none.
func (l Layout) ChooseEncryption(ctx context.Context, snapshot Store, own, masters []byte) (Encryption, error) {
	if l.OwnEncryption {
		return Encryption{own, []string{OwnEncryptionWarning}}, nil
	}
	ownTrial, err := l.Try(ctx, snapshot, own)
	if err != nil {
		return Encryption{}, err
	}
	if ownTrial.Fault != nil {
		return l.replaceEncryption(ctx, snapshot, own, masters, ownTrial.Fault)
	}
	// The masters' keys stay even if the snapshot needs none of them: they open the data that is set aside.
	merged, unfit := atrest.Merge(own, masters)
	switch {
	case errors.Is(unfit, atrest.ErrConflict):
		return ownTrial.chosen(own, fmt.Sprintf("the masters' encryption.yaml is replaced by the backup's, since %v\n"+
			"  copy it from a master first if the data that is set aside may be needed", unfit)), nil
	case merged == nil, bytes.Equal(merged, own): // The masters' copy is missing, damaged, or adds nothing.
		return ownTrial.chosen(own), nil
	}
	trial, err := l.Try(ctx, snapshot, merged)
	return trial.chosen(merged, "the masters' encryption.yaml has keys that the backup's lacks; they are kept, for reading only"), err
}

// replaceEncryption falls back on the masters' copy, with the backup's keys added only if they open more.
func (l Layout) replaceEncryption(ctx context.Context, snapshot Store, own, masters []byte, fault error) (Encryption, error) {
	const remedy = "use another backup, or put a copy of encryption.yaml from the time of this one in /etc/kubernetes/pki on a master of this cluster"
	if masters == nil {
		return Encryption{}, fmt.Errorf("its encryption.yaml %w, and no master holds another copy\n  %s", fault, remedy)
	}
	trial, err := l.Try(ctx, snapshot, masters)
	if err != nil {
		return Encryption{}, err
	}
	used := fmt.Sprintf("the backup's encryption.yaml %v; the masters' copy is used", fault)
	if merged, unfit := atrest.Merge(masters, own); unfit == nil && trial.unreadable > 0 {
		both, err := l.Try(ctx, snapshot, merged)
		if err != nil {
			return Encryption{}, err
		}
		if both.Fault == nil && both.unreadable < trial.unreadable {
			return both.chosen(merged, used+", with the backup's keys added"), nil
		}
	}
	if trial.Fault != nil {
		return Encryption{}, fmt.Errorf("its encryption.yaml %w, and the masters' copy %w\n  %s", fault, trial.Fault, remedy)
	}
	return trial.chosen(masters, used+" instead"), nil
}

func (t Trial) chosen(file []byte, warnings ...string) Encryption {
	if t.Warning != "" {
		warnings = append(warnings, t.Warning)
	}
	return Encryption{file, warnings}
}
