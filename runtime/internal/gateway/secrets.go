package gateway

import (
	"crypto/rand"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/render"
)

// Secrets is what every master holds and no other host does: the CAs, the token keys and the key for Secrets at rest.
type Secrets struct {
	*pki.Authority
	encryption []byte
}

func policy(c clusterfile.Certificates) pki.Policy {
	return pki.Policy{KeyType: string(c.KeyType), Lifetime: time.Duration(c.Lifetime), CALifetime: time.Duration(c.CALifetime)}
}

// NewSecrets makes those of a new cluster.
func NewSecrets(c clusterfile.Certificates) (*Secrets, error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	authority, err := pki.New(policy(c))
	return &Secrets{authority, render.Encryption(base64.StdEncoding.EncodeToString(key)).Data}, err
}

// LoadSecrets opens the files of render.SharedSecrets, as read from a master.
func LoadSecrets(files map[string][]byte, c clusterfile.Certificates) (*Secrets, error) {
	relative := pki.Files{}
	for path, data := range files {
		relative[strings.TrimPrefix(path, render.Kubernetes)] = data
	}
	authority, err := pki.Load(relative, policy(c))
	return &Secrets{authority, files[render.EncryptionPath]}, err
}

// Under gives the same secrets, which issue by other settings.
func (s *Secrets) Under(c clusterfile.Certificates) (*Secrets, error) {
	wanted := policy(c)
	wanted.Bridges = s.Bridges()
	authority, err := pki.Load(s.Shared(), wanted)
	return &Secrets{authority, s.encryption}, err
}

// Files gives the secrets as a master stores them.
func (s *Secrets) Files() []render.File {
	return append(Place(s.Shared()), render.File{Path: render.EncryptionPath, Mode: 0o600, Data: s.encryption})
}

// Place gives PKI files their paths and modes on a host.
func Place(files pki.Files) []render.File {
	var placed []render.File
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file := render.File{Path: render.Kubernetes + name, Mode: 0o600, Data: files[name]}
		if strings.HasSuffix(name, ".crt") {
			file.Mode = 0o644
		}
		placed = append(placed, file)
	}
	return placed
}

// UseCA makes the user's own CA that of a new cluster.
func (s *Secrets) UseCA(ca *pki.CA, key []byte, c clusterfile.Certificates) (err error) {
	s.Authority, err = pki.NewWithCA(ca, key, policy(c))
	return err
}
