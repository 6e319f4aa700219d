package runtime

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
)

// If it did wait, this test would never end.
func TestARenewalAwaitsNoHostThatMayStillBeBooting(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, dir)
	}
	t.Setenv("SSH_AUTH_SOCK", "")
	const text = "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\n" +
		"spec: {kubernetes: v1.34.3, ssh: {password: none}, masters: ['127.0.0.1:1']}\n"
	file, err := clusterfile.Parse(strings.NewReader(text), "Clusterfile", dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := RenewCertificates(t.Context(), file, Options{Wait: 24 * time.Hour}); !errors.Is(err, ErrRefused) {
		t.Errorf("got %v, want a refusal", err)
	}
}
