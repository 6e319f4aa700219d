// Package suite runs the scenarios of test/e2e one at a time, and remembers which have passed for which code.
package suite

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/installer/installer/test/internal/process"
)

const scenarioDir = "test/e2e"

// Code is what can affect a scenario, by its path in the repository. Scenarios run from a copy of exactly this,
// so neither a file that is left out nor an edit during the run can reach them.
type Code map[string]File

// File is what git would store of a file.
type File struct {
	Content    []byte
	Executable bool
}

// ReadCode reads a work tree as it is, with uncommitted changes and new files, and without what git ignores.
func ReadCode(ctx context.Context, root string) (Code, error) {
	listing, err := process.Output(process.Command(ctx, "git", "-C", root, "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
	if err != nil {
		return nil, err
	}
	code := Code{}
	for name := range strings.SplitSeq(listing, "\x00") {
		if name == "" || !affectsScenarios(name) {
			continue
		}
		info, err := os.Stat(filepath.Join(root, name))
		// git also lists deleted files, and repositories inside this one.
		if errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
			continue
		} else if err != nil {
			return nil, err
		}
		content, err := os.ReadFile(filepath.Join(root, name))
		if err != nil {
			return nil, err
		}
		code[name] = File{content, info.Mode()&0o100 != 0}
	}
	return code, nil
}

// affectsScenarios is true of any file that is not known to be something else.
func affectsScenarios(name string) bool {
	within := func(dir string) bool { return strings.HasPrefix(name, dir+"/") }
	switch {
	case within(scenarioDir):
		return true
	case path.Dir(name) == ".":
		// A log that was left here must not count, or a run would change its own key.
		return slices.Contains([]string{"Makefile", "go.mod", "go.sum", "go.work", "go.work.sum"}, name) || path.Ext(name) == ".go"
	case strings.HasSuffix(name, "_test.go"), strings.Contains(name, "/testdata/"):
		return false
	}
	return !slices.ContainsFunc([]string{"docs", ".ci", ".github", "test/cmd/bench", "test/internal/bench", "test/cmd/chaos", "test/internal/chaos"}, within)
}

// copyTo replaces dir with the code.
func (c Code) copyTo(dir string) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	for name, file := range c {
		target, mode := filepath.Join(dir, name), fs.FileMode(0o644)
		if file.Executable {
			mode = 0o755
		}
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(target, file.Content, mode); err != nil {
			return err
		}
	}
	return nil
}
