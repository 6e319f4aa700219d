package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/installer/installer/internal/vip"
)

// A node that has an image with this tag keeps it, so changed code under an old version would never arrive.
func TestChangedSourcesHaveANewVersion(t *testing.T) {
	hash := sha256.New()
	for _, root := range []string{".", "../../internal/vip", "../../internal/relay"} {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			data, err := os.ReadFile(path)
			fmt.Fprintf(hash, "%s %x\n", filepath.ToSlash(path), sha256.Sum256(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))))
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	record, err := os.ReadFile("testdata/versions.txt")
	if err != nil {
		t.Fatal(err)
	}
	want := fmt.Sprintf("%s %x", vip.Version, hash.Sum(nil))
	for line := range strings.Lines(string(record)) {
		if strings.HasPrefix(line, vip.Version+" ") {
			if strings.TrimSpace(line) != want {
				t.Fatalf("the sources changed since %s was recorded: raise vip.Version and run this test again\n"+
					"(if that version was never released, replace its line in testdata/versions.txt with: %s)", vip.Version, want)
			}
			return
		}
	}
	t.Fatalf("add this line to testdata/versions.txt: %s", want)
}
