package home_test

import (
	"testing"

	"github.com/installer/installer/internal/home"
)

func TestOnlyAPathBelowTheTildeNeedsAHome(t *testing.T) {
	t.Setenv("HOME", "/home/ops")
	if got, err := home.Expand("~/keys/a"); err != nil || got != "/home/ops/keys/a" {
		t.Errorf("got %q, %v", got, err)
	}
	t.Setenv("HOME", "")
	if got, err := home.Expand("~/keys/a"); err == nil {
		t.Errorf("with no home, got %q", got)
	}
	for _, path := range []string{"", "~", "~ops/a", "/a/~/b"} {
		if got, err := home.Expand(path); err != nil || got != path {
			t.Errorf("%q became %q, %v", path, got, err)
		}
	}
}
