package gateway

import (
	"errors"
	"fmt"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/atrest"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// WithNew adds new keys of a kind behind those in use, and gives what tells them apart. own, if set, is the cluster's next CA.
func (s *Secrets) WithNew(kind record.KeyKind, own *pki.CA, ownKey []byte) (_ *Secrets, fresh []string, err error) {
	next, fresh := *s, make([]string, 1)
	switch kind {
	case record.CAs:
		next.Authority, fresh, err = s.WithNewCAs(own, ownKey)
	case record.TokenKey:
		next.Authority, fresh[0], err = s.WithNewTokenKey()
	case record.EncryptionKey:
		if next.encryption, fresh[0], err = atrest.WithNewKey(s.encryption); err != nil {
			err = fmt.Errorf("%s %w", render.EncryptionPath, err)
		}
	}
	return &next, fresh, err
}

// ErrNewKeysLost says that the secrets lack the new keys of the record's rotation.
var ErrNewKeysLost = errors.New("the new keys of the rotation are not among the cluster's keys")

// Following gives the secrets as the record's rotation has them now, with its bridges. With ErrNewKeysLost, they are as they were.
func (s *Secrets) Following(keys record.Keys) (*Secrets, error) {
	next := &Secrets{s.WithBridges([]byte(keys.Bridges)), s.encryption}
	if keys.Rotation == nil {
		return next, nil
	}
	authority, held := next.At(*keys.Rotation)
	encryption := s.encryption
	if keys.Rotates(record.EncryptionKey) {
		encryption, held = atrest.Arrange(s.encryption, *keys.Rotation)
	}
	if !held {
		return next, ErrNewKeysLost
	}
	return &Secrets{authority, encryption}, nil
}

// Encryption is encryption.yaml.
func (s *Secrets) Encryption() []byte { return s.encryption }

// Usable says whether a master's files with keys of this kind are whole, whichever keys they hold.
func Usable(kind record.KeyKind, held map[string][]byte) bool {
	copies := []map[string][]byte{held}
	for pair := range slices.Chunk(pki.PathsOf(kind), 2) {
		if len(usablePairs(pair, copies, record.Keys{})) == 0 {
			return false
		}
	}
	return kind != record.EncryptionKey || len(usableEncryption(copies)) > 0
}

// Summary is what planning may know of the secrets.
func (s *Secrets) Summary() snapshot.Keys {
	keys := snapshot.Keys{CA: s.Fingerprint(), CACert: s.CACert(), TokenKey: s.TokenKeyID(), CanBridge: s.CanBridge(), Expired: s.Expired()}
	if err := atrest.CheckRotatable(s.encryption); err != nil {
		keys.EncryptionLimit = err.Error()
	}
	return keys
}

// LoadStored opens the secrets of a backup, as its record has them. One from the first moments of a rotation may lack the new keys.
func LoadStored(files map[string][]byte, stored record.Keys, c clusterfile.Certificates) (*Secrets, error) {
	secrets, err := LoadSecrets(files, c)
	if err != nil {
		return nil, err
	}
	secrets, _ = secrets.Following(stored)
	return secrets, nil
}
