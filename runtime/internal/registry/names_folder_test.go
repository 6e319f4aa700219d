package registry

import (
	"path"
	"testing"
)

func TestAFoldersNameTellsItsRegistry(t *testing.T) {
	for _, name := range []string{"docker.io", "xn--box.example:5000", "192.0.2.5:5000", "[2001:db8::5]", "[2001:db8::5]:443"} {
		if got := OfFolder(path.Base(Prefix(name))); got != name {
			t.Errorf("%s became %s", name, got)
		}
	}
}
