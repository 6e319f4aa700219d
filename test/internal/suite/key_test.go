package suite

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/test/internal/process"
)

const (
	scenarioFile = "test/e2e/a_test.go"
	helperFile   = "test/e2e/helpers_test.go"
)

func sampleFiles() map[string]string {
	return map[string]string{
		".gitignore": "/bin/\n", "Makefile": "build:\nlab:\n", "README.md": "old", "docs/lab.md": "old",
		"cmd/installer/main.go": "old", "cmd/installer/main_test.go": "old", "cmd/installer/testdata/golden": "old",
		"templates/scripts/wipe.sh": "old", "test/go.mod": "module sample\n", "test/e2e/testdata/motd": "old",
		scenarioFile: `package e2e

import "testing"

func TestOne(t *testing.T) { lab{}.first("one") }
func TestTwo(t *testing.T) { second() }
`,
		helperFile: `package e2e

import (
	"crypto/rand"
	_ "embed"
	"testing"
)

const limit = 1

//go:embed testdata/motd
var motd string

type lab struct{}

func (lab) first(string)   { deep() }
func (lab) String() string { return "lab" }
func deep() int            { return limit }
func second()              { rand.Read(nil) }
func unused() int          { return 7 }
func TestMain(m *testing.M) { m.Run() }
`,
	}
}

type tree struct {
	t    *testing.T
	root string
}

func newTree(t *testing.T, files map[string]string) tree {
	t.Helper()
	// The user's own settings could ignore files, or sign commits.
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	w := tree{t, t.TempDir()}
	for name, text := range files {
		w.write(name, text)
	}
	w.git("init")
	w.git("add", ".")
	return w
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w tree) git(args ...string) {
	w.t.Helper()
	must(w.t, process.Run(w.t.Context(), "git", append([]string{"-C", w.root, "-c", "user.name=a", "-c", "user.email=a@example.com"}, args...)...))
}

func (w tree) write(name, text string) {
	w.t.Helper()
	path := filepath.Join(w.root, name)
	must(w.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(w.t, os.WriteFile(path, []byte(text), 0o644))
}

func (w tree) code() Code {
	w.t.Helper()
	code, err := ReadCode(w.t.Context(), w.root)
	must(w.t, err)
	return code
}

func (w tree) scenarios() []Scenario {
	w.t.Helper()
	settings, err := Settings(w.t.Context(), w.root)
	must(w.t, err)
	scenarios, err := w.code().Scenarios(settings)
	must(w.t, err)
	return scenarios
}

func TestAChangeInvalidatesOnlyTheScenariosThatItCanAffect(t *testing.T) {
	write := func(name string) func(tree) { return func(w tree) { w.write(name, "new") } }
	edit := func(name, old, text string) func(tree) {
		return func(w tree) {
			if !strings.Contains(sampleFiles()[name], old) {
				w.t.Fatalf("%s lacks %q", name, old)
			}
			w.write(name, strings.Replace(sampleFiles()[name], old, text, 1))
		}
	}
	const both, none = "TestOne TestTwo", "none"
	for name, c := range map[string]struct {
		change func(tree)
		want   string
	}{
		"the manual":          {write("docs/lab.md"), none},
		"the README":          {write("README.md"), none},
		"a stray log":         {write("e2e.log"), none},
		"an ignored file":     {write("bin/installer"), none},
		"a unit test":         {write("cmd/installer/main_test.go"), none},
		"a golden file":       {write("cmd/installer/testdata/golden"), none},
		"a commit":            {func(w tree) { w.git("commit", "-m", "all") }, none},
		"keeping the lab":     {func(w tree) { w.t.Setenv("LAB_KEEP", "1") }, none},
		"an unused helper":    {edit(helperFile, "return 7", "return 8"), none},
		"a new scenario":      {edit(scenarioFile, `"testing"`, "\"testing\"\nimport \"os\"\nfunc TestNew(*testing.T) { os.Exit(0) }"), none},
		"one scenario":        {edit(scenarioFile, `"one"`, `"uno"`), "TestOne"},
		"a helper's constant": {edit(helperFile, "limit = 1", "limit = 2"), "TestOne"},
		"a helper's import":   {edit(helperFile, "crypto/rand", "math/rand"), "TestTwo"},
		"a blank import":      {edit(helperFile, `_ "embed"`, `_ "time/tzdata"`), both},
		"a build constraint":  {edit(helperFile, "package", "//go:build linux\n\npackage"), both},
		"an embedded path":    {edit(helperFile, "testdata/motd", "testdata/other"), both},
		"a String method":     {edit(helperFile, `"lab"`, `"other"`), both},
		"TestMain":            {edit(helperFile, "m.Run()", "m.Run(); m.Run()"), both},
		"scenarios' data":     {write("test/e2e/testdata/motd"), both},
		"the program":         {write("cmd/installer/main.go"), both},
		"a template":          {write("templates/scripts/wipe.sh"), both},
		"embedded Markdown":   {write("templates/scripts/README.md"), both},
		"an untracked file":   {write("test/internal/lab/new.go"), both},
		"the Makefile":        {write("Makefile"), both},
		"the modules":         {write("go.sum"), both},
		"a deleted file":      {func(w tree) { must(w.t, os.Remove(w.root+"/cmd/installer/main.go")) }, both},
		"a file's name":       {func(w tree) { w.git("mv", "templates/scripts/wipe.sh", "templates/scripts/other.sh") }, both},
		"a file's mode":       {func(w tree) { must(w.t, os.Chmod(w.root+"/templates/scripts/wipe.sh", 0o755)) }, both},
		"another release":     {func(w tree) { w.t.Setenv("LAB_KUBERNETES", "1.99.0") }, both},
		"a build tag":         {func(w tree) { w.t.Setenv("GOFLAGS", "-tags=other") }, both},
	} {
		t.Run(name, func(t *testing.T) {
			w := newTree(t, sampleFiles())
			before := w.scenarios()
			c.change(w)
			after := w.scenarios()
			if got := names(slices.DeleteFunc(before, func(s Scenario) bool { return slices.Contains(after, s) })); got != c.want {
				t.Errorf("it invalidates %s, want %s", got, c.want)
			}
		})
	}
}

func TestTwoCheckoutsOfTheSameCodeHaveTheSameKeys(t *testing.T) {
	first, second := newTree(t, sampleFiles()).scenarios(), newTree(t, sampleFiles()).scenarios()
	if names(first) != "TestOne TestTwo" || !slices.Equal(first, second) {
		t.Errorf("got %v and %v", first, second)
	}
}

func TestACopyHoldsTheCodeAsItWasReadAndNothingElse(t *testing.T) {
	w, target := newTree(t, sampleFiles()), newTree(t, map[string]string{"cmd/stale.go": "stale"})
	must(t, os.Chmod(w.root+"/templates/scripts/wipe.sh", 0o755))
	code := w.code()
	w.write("cmd/installer/main.go", "later")
	must(t, code.copyTo(target.root))
	target.git("init")
	same := func(a, b File) bool { return slices.Equal(a.Content, b.Content) && a.Executable == b.Executable }
	if got := target.code(); !maps.EqualFunc(got, code, same) || string(got["cmd/installer/main.go"].Content) != "old" {
		t.Errorf("the copy differs; it has %v", slices.Sorted(maps.Keys(got)))
	}
}
