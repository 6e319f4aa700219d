package render

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/templates"
)

// These stand-ins print what is asked of them. The installer runs at the looks that $RUNS names, and the first $FAILS tries fail.
const scheduledWorld = `
looks=0 tries=0
installer_runs() { case " $RUNS " in *" $((looks += 1)) "*) ;; *) false ;; esac; }
sleep() { printf '%s ' "$1"; }
systemctl() { case $1 in is-failed) false ;; *) printf 'take ' && [ $((tries += 1)) -gt "${FAILS:-0}" ] ;; esac; }
`

func TestAScheduledSnapshotWaitsForItsTurnAndTriesAgain(t *testing.T) {
	functions := regexp.MustCompile(`(?ms)^(?:own_snapshots|scheduled)\(\) \{$.*?^\}`).FindAllString(templates.Text("host/backup.sh"), -1)
	for name, c := range map[string]struct {
		age               time.Duration
		runs, fails, want string
	}{
		"a usual one":                   {age: time.Hour, want: "9 take"},
		"the newest is fresh":           {age: time.Minute},
		"the clock has gone back":       {age: -time.Hour, want: "9 take"},
		"the installer runs":            {age: time.Hour, runs: "1 2", want: "2 2 9 take"},
		"a run begins during the pause": {age: time.Hour, runs: "2 3", want: "9 2 9 take"},
		"one failure":                   {age: time.Hour, fails: "1", want: "9 take 60 9 take"},
		"a lasting failure":             {age: time.Hour, fails: "99", want: "9 take 60 9 take 120 9 take"},
	} {
		dir := t.TempDir()
		newest, written := filepath.Join(dir, "m1-20260101T000000Z.backup"), time.Now().Add(-c.age)
		if err := os.WriteFile(newest, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(newest, written, written); err != nil {
			t.Fatal(err)
		}
		cmd := exec.CommandContext(t.Context(), "sh", "-euc", "folder=$1 own=m1\n"+strings.Join(functions, "\n")+scheduledWorld+"scheduled 9 1800 200", "sh", dir)
		cmd.Env = append(os.Environ(), "RUNS="+c.runs, "FAILS="+c.fails)
		if out, err := cmd.CombinedOutput(); err != nil || strings.TrimSpace(string(out)) != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, out, err, c.want)
		}
	}
}
