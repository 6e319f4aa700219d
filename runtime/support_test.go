package runtime

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
)

// Only the programs of others read a summary, so it is the writing that must stay. The sample is never edited.
func TestSupportWritesItsSummaryInFormat1(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("SSH_AUTH_SOCK", "")
	silent := []string{"127.0.0.1:1", "127.0.0.2:1", "127.0.0.3:1"}
	file, err := clusterfile.Parse(strings.NewReader("apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\n"+
		"spec: {kubernetes: v1.37.2, ssh: {password: hunter2}, masters: ['"+strings.Join(silent, "', '")+"']}\n"), "Clusterfile", "/")
	if err != nil {
		t.Fatal(err)
	}
	var archive bytes.Buffer
	start := time.Now().Truncate(time.Second)
	if _, err := Support(t.Context(), file, &archive, SupportOptions{Options: Options{StateDir: t.TempDir()}, Version: "v1.0.0"}); err != nil {
		t.Fatal(err)
	}
	got := archivedFile(t, &archive, "summary.json")

	sample, err := os.ReadFile("testdata/summary-1.json")
	if err != nil {
		t.Fatal(err)
	}
	// The sample is of another run, so these values differ. Their names, types and places may not.
	ofTheRun := regexp.MustCompile(`("collected": )"[-\d]{10}T[:\d]{8}Z"|("answered": )\d+|("gaps": \[)(?:\n    ".*",?)+`)
	if got, want := ofTheRun.ReplaceAll(got, []byte("$1$2$3")), ofTheRun.ReplaceAll(sample, []byte("$1$2$3")); !bytes.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}

	var summary SupportSummary
	if err := json.Unmarshal(got, &summary); err != nil {
		t.Fatal(err)
	}
	if summary.Answered != 0 || summary.Collected.Before(start) {
		t.Errorf("got %s", got)
	}
	for _, host := range silent {
		if !slices.ContainsFunc(summary.Gaps, func(gap string) bool { return strings.HasPrefix(gap, host+": ") }) {
			t.Errorf("no gap names %s: %q", host, summary.Gaps)
		}
	}
}

func archivedFile(t *testing.T, archive io.Reader, name string) []byte {
	t.Helper()
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		t.Fatal(err)
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if err != nil {
			t.Fatalf("looking for %s: %v", name, err)
		}
		if path.Base(header.Name) == name {
			data, err := io.ReadAll(files)
			if err != nil {
				t.Fatal(err)
			}
			return data
		}
	}
}
