package atrest

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/lists"
)

// Survey tries a configuration on a cluster's Secrets, and tells a missing key from a few damaged values.
type Survey struct {
	keys   []key
	prefix string
	// opened and unreadable are by the key that a value names.
	opened     map[string]bool
	unreadable map[string][]string
}

// Survey begins one for the Secrets whose etcd keys start with prefix, such as /registry/secrets/.
func (c *Config) Survey(prefix string) *Survey {
	return &Survey{c.file.keysFor(secrets), prefix, map[string]bool{}, map[string][]string{}}
}

// Add tries one Secret, and keeps nothing of its value.
func (s *Survey) Add(etcdKey string, value []byte) {
	name := keyNamedBy(value)
	if opens(s.keys, etcdKey, value) {
		s.opened[name] = true
	} else {
		s.unreadable[name] = append(s.unreadable[name], strings.TrimPrefix(etcdKey, s.prefix))
	}
}

// valuePrefix is strict, so that no message shows the content of a damaged value.
var valuePrefix = regexp.MustCompile(`^` + encrypted + `([a-z]+):v\d:([ -9;-~]+):`)

func keyNamedBy(value []byte) string {
	if !bytes.HasPrefix(value, []byte(encrypted)) {
		return "no encryption (identity)"
	}
	if match := valuePrefix.FindSubmatch(value[:min(len(value), 256)]); match != nil {
		return fmt.Sprintf("the %s key %q", match[1], match[2])
	}
	return "an unknown key"
}

// Err names the keys in use of which no value opened. Its text follows the name of the file.
func (s *Survey) Err() error {
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(s.unreadable)) {
		if !s.opened[name] {
			missing = append(missing, fmt.Sprintf("%s (%s)", name, someOf(s.unreadable[name])))
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("opens none of the Secrets stored with %s", strings.Join(missing, ", or with "))
}

// Unreadable lists the Secrets that did not open, as namespace/name.
func (s *Survey) Unreadable() []string {
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(s.unreadable))...)))
}

// Warning names the Secrets that did not open. It is empty if all did.
func (s *Survey) Warning() string {
	names := s.Unreadable()
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("no key in encryption.yaml opens these Secrets: %s\n"+
		"  add the key that wrote them, or remove each with etcdctl del %sNAMESPACE/NAME and create it again", someOf(names), s.prefix)
}

func someOf(names []string) string { return lists.Some(slices.Sorted(slices.Values(names)), 10) }
