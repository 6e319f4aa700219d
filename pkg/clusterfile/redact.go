package clusterfile

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// MarshalJSON masks passwords and tokens in URLs and in containerd's configuration, and always writes both lists of hosts.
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
	s.Containerd.Config = hideInConfig(s.Containerd.Config, masked)
	s.Pools = slices.Clone(s.Pools)
	for i, p := range s.Pools {
		s.Pools[i].Containerd.Config = hideInConfig(p.Containerd.Config, masked)
	}
	return s
}

// hideInConfig leaves a configuration of containerd as it was written, unless it holds a secret.
func hideInConfig(text string, masked bool) string {
	var config map[string]any
	if toml.Unmarshal([]byte(text), &config) != nil || !hideInTOML(config, masked) {
		return text
	}
	hidden, _ := toml.Marshal(config) // It was just read from TOML.
	return string(hidden)
}

// hideInURL masks a URL's secret, or drops its whole login: a user name that was left alone would be sent as a token.
func hideInURL(text string, masked bool) string {
	u, err := url.Parse(text)
	if err != nil {
		return mask
	}
	switch password, _ := u.User.Password(); {
	case u.User == nil:
		return text
	case !masked:
		u.User = nil
	case password == "" || password == "x-oauth-basic": // The token stands in the user's place.
		u.User = url.User("xxxxx")
	}
	return u.Redacted()
}

// hideInTOML hides the registry credentials and the logins in URLs that containerd's configuration can hold.
func hideInTOML(table map[string]any, masked bool) (found bool) {
	var hide func(any) any
	hide = func(value any) any {
		switch v := value.(type) {
		case map[string]any:
			found = hideInTOML(v, masked) || found
		case []any:
			for i := range v {
				v[i] = hide(v[i])
			}
		case string:
			hidden := urlLogin.ReplaceAllStringFunc(v, func(login string) string {
				switch {
				case strings.HasSuffix(login, "@sha256:"):
					return login
				case masked:
					return "://xxxxx@"
				}
				return "://"
			})
			found = found || hidden != v
			return hidden
		}
		return value
	}
	for key, value := range table {
		_, isTable := value.(map[string]any)
		if isTable || !slices.Contains([]string{"password", "auth", "identitytoken", "authorization"}, strings.ToLower(key)) {
			table[key] = hide(value)
		} else if found, table[key] = true, mask; !masked {
			delete(table, key)
		}
	}
	return found
}

// urlLogin finds a login anywhere in a text, such as HTTPS_PROXY=https://TOKEN@host. It also matches an image with a digest.
var urlLogin = regexp.MustCompile(`://[^/\s]*@(?:sha256:)?`)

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
