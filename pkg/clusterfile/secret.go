package clusterfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unique"

	"github.com/pelletier/go-toml/v2"
)

const mask = "********"

// LiteralSecret holds value itself. An empty value gives the zero Secret.
func LiteralSecret(value string) Secret {
	if value == "" {
		return Secret{}
	}
	return Secret{literal: unique.Make(value)}
}

// IsZero reports whether no secret was given.
func (s Secret) IsZero() bool { return s == Secret{} }

func (s Secret) isLiteral() bool { return s.literal != unique.Handle[string]{} }

// Reveal returns the value, from a variable or file without its last line ending. The caller asks for a Prompt.
func (s Secret) Reveal() (string, error) {
	var value string
	switch {
	case s.isLiteral():
		return s.literal.Value(), nil
	case s.Env != "":
		if value = os.Getenv(s.Env); value == "" {
			return "", fmt.Errorf("the environment variable %s is empty or not set; export it and try again", s.Env)
		}
	case s.File != "":
		path := s.File
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			home, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("cannot read the secret in %s: %w", path, err)
			}
			path = filepath.Join(home, rest)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return "", fmt.Errorf("cannot read the secret: %w", err)
		}
		if value = strings.TrimPrefix(string(data), "\ufeff"); strings.Trim(value, "\r\n") == "" {
			return "", fmt.Errorf("%s is empty; write the secret into it", s.File)
		}
	case s.Prompt:
		return "", errors.New("the secret must be typed at a terminal; to run unattended, give it as {env: NAME} or {file: PATH}")
	}
	return strings.TrimSuffix(strings.TrimSuffix(value, "\n"), "\r"), nil
}

// String says where the value is kept, never what it is.
func (s Secret) String() string {
	switch {
	case s.isLiteral():
		return mask
	case s.Env != "":
		return "{env: " + s.Env + "}"
	case s.File != "":
		return "{file: " + s.File + "}"
	case s.Prompt:
		return "{prompt: true}"
	}
	return ""
}

// Format prints String under every verb.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// MarshalJSON writes a reference as it is and a literal masked.
func (s Secret) MarshalJSON() ([]byte, error) {
	if s.isLiteral() {
		return json.Marshal(mask)
	}
	type reference Secret
	return json.Marshal(reference(s))
}

// MarshalJSON masks passwords in URLs and in containerd's configuration, and always writes both lists of hosts.
func (s Spec) MarshalJSON() ([]byte, error) {
	type plain Spec
	s = s.withoutEmbeddedSecrets(true)
	s.Masters, s.Nodes = append([]Host{}, s.Masters...), append([]Host{}, s.Nodes...)
	return json.Marshal(plain(s))
}

// withoutEmbeddedSecrets masks or drops the secrets that sit inside other values.
func (s Spec) withoutEmbeddedSecrets(masked bool) Spec {
	s.Proxy.HTTP, s.Proxy.HTTPS = hideInURL(s.Proxy.HTTP, masked), hideInURL(s.Proxy.HTTPS, masked)
	if len(s.Artifacts.Mirrors) > 0 {
		mirrors := map[string]string{}
		for origin, base := range s.Artifacts.Mirrors {
			mirrors[origin] = hideInURL(base, masked)
		}
		s.Artifacts.Mirrors = mirrors
	}
	var config map[string]any
	if toml.Unmarshal([]byte(s.Containerd.Config), &config) == nil && hideInTOML(config, masked) {
		text, _ := toml.Marshal(config) // It was just read from TOML.
		s.Containerd.Config = string(text)
	}
	return s
}

func hideInURL(text string, masked bool) string {
	u, err := url.Parse(text)
	if err != nil {
		return mask
	}
	if _, has := u.User.Password(); !has {
		return text
	}
	if masked {
		return u.Redacted()
	}
	u.User = url.User(u.User.Username())
	return u.String()
}

// hideInTOML hides the registry credentials that containerd's configuration can hold.
func hideInTOML(table map[string]any, masked bool) (found bool) {
	for key, value := range table {
		if inner, ok := value.(map[string]any); ok {
			found = hideInTOML(inner, masked) || found
		} else if slices.Contains([]string{"password", "auth", "identitytoken", "authorization"}, strings.ToLower(key)) {
			if found, table[key] = true, mask; !masked {
				delete(table, key)
			}
		}
	}
	return found
}

// withSecrets returns the settings with each literal replaced. name says what kind of secret it is.
func (s SSH) withSecrets(replace func(name string, literal Secret) Secret) SSH {
	swap := func(name string, secret *Secret) {
		if secret.isLiteral() {
			*secret = replace(name, *secret)
		}
	}
	swap("SSH_PASSWORD", &s.Password)
	swap("SSH_PASSPHRASE", &s.Passphrase)
	swap("SUDO_PASSWORD", &s.SudoPassword)
	if s.Bastion != nil {
		bastion := *s.Bastion
		swap("BASTION_PASSWORD", &bastion.Password)
		s.Bastion = &bastion
	}
	return s
}

func prompted(string, Secret) Secret { return Secret{Prompt: true} }
