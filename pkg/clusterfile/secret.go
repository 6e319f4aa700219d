package clusterfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unique"

	"github.com/installer/installer/internal/home"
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
		value = os.Getenv(s.Env)
		if value == "" {
			return "", fmt.Errorf("the environment variable %s is empty or not set; export it and try again", s.Env)
		}
	case s.File != "":
		path, err := home.Expand(s.File)
		if err != nil {
			return "", fmt.Errorf("cannot read the secret in %s: %w", s.File, err)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return "", fmt.Errorf("cannot read the secret: %w", err)
		}
		value = strings.TrimPrefix(string(data), "\ufeff")
		if strings.Trim(value, "\r\n") == "" {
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
