package assets

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/installer/installer/test/internal/process"
)

// module is a throwaway Go module in which other modules' programs are built.
type module struct {
	dir string
	// arch is empty for amd64.
	arch string
	// cgo links the programs, statically, with C.
	cgo  bool
	tags string
	// stamps are the linker's NAME=VALUE settings.
	stamps []string
	// toolchain is the release of Go to fetch, for a module that needs a later one than the project's.
	toolchain string
}

// require starts the module afresh with these requirements, each PATH@VERSION.
func (m module) require(requirements ...string) error {
	text := "module build\n\ngo 1.26.0\n"
	for _, requirement := range requirements {
		text += "require " + strings.Replace(requirement, "@", " ", 1) + "\n"
	}
	return os.WriteFile(filepath.Join(m.dir, "go.mod"), []byte(text), 0o644)
}

func (m module) run(ctx context.Context, args ...string) (string, error) {
	cmd := process.Command(ctx, "go", args...)
	cmd.Dir = m.dir
	cmd.Env = append(os.Environ(), "GOWORK=off", "GOFLAGS=-mod=mod -buildvcs=false", "GOOS=linux", "GOARCH="+cmp.Or(m.arch, "amd64"), "CGO_ENABLED=0")
	if m.cgo {
		cmd.Env = append(cmd.Env, "CGO_ENABLED=1")
	}
	if m.toolchain != "" {
		cmd.Env = append(cmd.Env, "GOTOOLCHAIN="+m.toolchain)
	}
	return process.Output(cmd)
}

// download returns the read-only folder of a module's source.
func (m module) download(ctx context.Context, pathAtVersion string) (string, error) {
	out, err := m.run(ctx, "mod", "download", "-json", pathAtVersion)
	var result struct{ Dir, Error string }
	if json.Unmarshal([]byte(out), &result) != nil || err != nil {
		return "", fmt.Errorf("cannot download %s: %s %w", pathAtVersion, result.Error, err)
	}
	return result.Dir, nil
}

// build compiles stripped programs to out, which is a folder if it ends in a slash.
func (m module) build(ctx context.Context, out string, packages ...string) error {
	return m.compile(ctx, []string{"build"}, out, packages)
}

// buildTest compiles a package's tests into a program.
func (m module) buildTest(ctx context.Context, out, pkg string) error {
	return m.compile(ctx, []string{"test", "-c", "-vet=off"}, out, []string{pkg})
}

func (m module) compile(ctx context.Context, command []string, out string, packages []string) error {
	link := "-s -w"
	for _, stamp := range m.stamps {
		link += " -X " + stamp
	}
	if m.cgo {
		link += " -linkmode external -extldflags -static"
	}
	// Debug information would be stripped anyway, and making it slows the compiler.
	flags := []string{"-gcflags=all=-dwarf=false", "-ldflags=" + link, "-tags=" + m.tags, "-o", out}
	_, err := m.run(ctx, slices.Concat(command, flags, packages)...)
	return err
}

func prefixed(prefix string, names ...string) []string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = prefix + name
	}
	return all
}
