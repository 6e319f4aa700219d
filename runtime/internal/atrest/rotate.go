package atrest

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/runtime/internal/record"
)

var secrets = resource{name: "secrets"}

// CheckRotatable fails for a file whose keys cannot be dropped once all Secrets have been written again. Its text follows the file's name.
func CheckRotatable(file []byte) error {
	_, err := rotatableKeys(file)
	return err
}

func rotatableKeys(file []byte) ([]key, error) {
	config, err := Parse(file)
	if err != nil {
		return nil, errors.New("is damaged")
	}
	for _, rule := range config.file.Rules {
		if slices.ContainsFunc(rule.Resources, func(name string) bool { return parseResource(name) != secrets }) {
			return nil, errors.New("encrypts more than Secrets")
		}
	}
	keys := config.file.keysFor(secrets)
	if slices.ContainsFunc(keys, func(k key) bool { return k.plugin != nil }) {
		return nil, errors.New("names a KMS plugin, whose keys only that can rotate")
	}
	return keys, nil
}

// WithNewKey adds a key that only reads, and gives its name.
func WithNewKey(file []byte) (next []byte, name string, err error) {
	keys, err := rotatableKeys(file)
	if err != nil {
		return nil, "", err
	}
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // It never fails.
	fresh := key{method: secretBox, name: "key-" + strings.ToLower(rand.Text()[:8]), secret: string(secret)}
	next, err = fileWith(record.Arrange(record.Trust, keys, fresh))
	return next, fresh.name, err
}

// Arrange gives the file as a rotation's stage has it, from that of any stage. It is false if the file lacks the new key.
func Arrange(file []byte, r record.Rotation) ([]byte, bool) {
	keys, _ := rotatableKeys(file) // A file with a fault has no keys.
	i := slices.IndexFunc(keys, func(k key) bool { return slices.Contains(r.New, k.name) })
	if i < 0 {
		return nil, false
	}
	fresh := keys[i]
	arranged, err := fileWith(record.Arrange(r.Stage, slices.DeleteFunc(keys, fresh.same), fresh))
	return arranged, err == nil
}

// fileWith also reads Secrets that were never encrypted, as a new cluster's file does.
func fileWith(keys []key) ([]byte, error) {
	if plain := (key{method: identity}); !slices.ContainsFunc(keys, plain.same) {
		keys = append(keys, plain)
	}
	only := rule{Resources: []string{secrets.String()}}
	for _, k := range keys {
		only.Providers = append(only.Providers, k.provider())
	}
	return yaml.Marshal(document{"apiserver.config.k8s.io/v1", "EncryptionConfiguration", []rule{only}})
}
