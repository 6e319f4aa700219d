package templates

import (
	"io/fs"
	"strings"
	"testing"
)

// sudo logs a script's whole text, and a site's scanner would take such a line for a leaked key.
func TestNoScriptLooksLikeAPrivateKeyInALog(t *testing.T) {
	scripts, err := fs.Glob(files, "scripts/*.sh")
	if err != nil || len(scripts) == 0 {
		t.Fatalf("found %d scripts: %v", len(scripts), err)
	}
	for _, name := range scripts {
		if strings.Contains(Text(name), "PRIVATE KEY-----") {
			t.Errorf("%s has the marker of a private key", name)
		}
	}
}
