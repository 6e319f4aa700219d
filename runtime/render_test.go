package runtime_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestRenderedFilesMatchTheirGoldenFiles(t *testing.T) {
	// A file that an earlier host or case has shown is only named, which keeps the golden files short.
	shown := map[string]bool{}
	for _, name := range []string{"default", "full", "site"} {
		file, err := clusterfile.Load("testdata/" + name + ".yaml")
		if err != nil {
			t.Fatal(err)
		}
		files, err := runtime.Render(file)
		if err != nil {
			t.Fatal(err)
		}
		var text strings.Builder
		for _, f := range files {
			_, path, _ := strings.Cut(f.Path, "/")
			switch key := path + string(f.Data); {
			case string(f.Data) == "made at install time\n":
				fmt.Fprintf(&text, "-- %s %o, made at install time --\n", f.Path, f.Mode)
			case shown[key]:
				fmt.Fprintf(&text, "-- %s %o, as before --\n", f.Path, f.Mode)
			default:
				shown[key] = true
				fmt.Fprintf(&text, "-- %s %o --\n%s", f.Path, f.Mode, f.Data)
			}
		}
		if strings.Contains(text.String(), "hunter2") {
			t.Errorf("%s: a password was rendered", name)
		}
		compare(t, "testdata/"+name+".golden", text.String())
	}
}

func compare(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	gotLines, wantLines := strings.Split(got+"\n(end)", "\n"), strings.Split(string(want)+"\n(end)", "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Errorf("%s:%d: got %q, want %q\nif that is meant, run the test with -update", path, i+1, gotLines[i], wantLines[i])
			return
		}
	}
}
