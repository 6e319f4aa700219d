package clusterfile

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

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

// withSecrets returns the settings with each literal replaced.
func (r Registry) withSecrets(replace func(name string, literal Secret) Secret) Registry {
	swap := func(secret *Secret) {
		if secret.isLiteral() {
			*secret = replace("REGISTRY_PASSWORD", *secret)
		}
	}
	r.External = slices.Clone(r.External)
	for i := range r.External {
		swap(&r.External[i].Password)
	}
	swap(&r.Local.Password)
	return r
}

func prompted(string, Secret) Secret { return Secret{Prompt: true} }
