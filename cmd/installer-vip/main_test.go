package main

import (
	"strings"
	"testing"

	"github.com/installer/installer/internal/vip"
)

func TestTheCommandLineExplainsItself(t *testing.T) {
	for _, c := range []struct {
		args string
		code int
		says string
	}{
		{"version", 0, vip.Version},
		{"--help", 0, "Usage"},
		{"run -h", 0, "Usage"},
		{"", exitUsage, "a command is needed"},
		{"start", exitUsage, `unknown command "start"`},
		{"run", exitUsage, "run needs --config"},
		{"sync --force", exitUsage, "-force"},
		{"clear --config a b", exitUsage, `unexpected argument "b"`},
		{"status --config testdata/absent.json", exitUsage, "absent.json"},
		{"float --config testdata/absent.json", exitUsage, "absent.json"},
		{"renew --config testdata/absent.json", exitFailed, "absent.json"},
	} {
		var out strings.Builder
		if code := cli(t.Context(), strings.Fields(c.args), &out, &out); code != c.code || !strings.Contains(out.String(), c.says) {
			t.Errorf("%q: exit %d with %q, want %d with %q", c.args, code, out.String(), c.code, c.says)
		}
	}
}
