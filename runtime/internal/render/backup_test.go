package render

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/templates"
)

// shellPart runs the lines of backup.sh that the pattern matches, on a file with this content, and then the command.
func shellPart(t *testing.T, pattern, content, command string) (string, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "record.json")
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	lines := strings.ReplaceAll(regexp.MustCompile(pattern).FindString(templates.Text("host/backup.sh")), record.HostPath, `"$1"`)
	out, err := exec.CommandContext(t.Context(), "sh", "-euc", lines+"\n"+command, "sh", file).Output()
	return strings.TrimSpace(string(out)), err
}

func TestScheduledSnapshotsAreNamedFromARecordInAnyLayout(t *testing.T) {
	stored := record.Encode(record.Host{Cluster: record.Identity{ID: "abcdefghijk", Name: "prod"}, Name: "m1"})
	var compact bytes.Buffer
	if err := json.Compact(&compact, stored); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{string(stored), compact.String(), "{\"name\":\t\"m1\",\r\n\"cluster\": {\"name\": \"prod\", \"id\": \"abcdefghijk\"}}"} {
		if got, err := shellPart(t, `(?ms)^record=.*?^own=.*?$`, text, `echo "$own"`); err != nil || got != "prod-abcdefgh-m1" {
			t.Errorf("got %q, %v for %s", got, err, text)
		}
	}
}

func TestAScheduledSnapshotDoubtsADamagedClusterRecord(t *testing.T) {
	stored := string(record.Encode(record.Cluster{Clusterfile: "metadata: {name: \"pr}od\"}\n", Members: make([]record.Member, 2)}))
	samples := map[string]bool{stored: true, strings.Join(strings.Fields(stored), ""): true, "{}": false, stored + "\x00\x00": false, stored + "junk": false}
	for i, c := range stored[:len(stored)-2] {
		if c == '}' {
			samples[stored[:i+1]] = false
		}
	}
	for text, want := range samples {
		if _, err := shellPart(t, `(?ms)^whole_record\(\) \{.*?^\}`, text, `whole_record "$1"`); (err == nil) != want {
			t.Errorf("got %v for %q", err, text)
		}
	}
}
