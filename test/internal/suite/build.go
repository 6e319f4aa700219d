package suite

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/installer/installer/test/internal/process"
)

// scenarioLimit leaves time to build Kubernetes first.
const scenarioLimit = 2 * time.Hour

// Copy is where the code is built and run. Its folder should be the same for each run, since Go's cache goes by paths.
type Copy struct {
	Dir string
	// Repository is the work tree, for the scenarios that need git's history.
	Repository string
}

// Lock keeps other runs away, which would replace both the copy and the lab.
func (c Copy) Lock(ctx context.Context) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if unlock, err = process.Lock(ctx, c.Dir+".lock"); err != nil {
		return nil, fmt.Errorf("cannot have the lab: %w\n  run this as root, and only once at a time", err)
	}
	return unlock, nil
}

// Build replaces the copy, and builds its programs and scenarios.
func (c Copy) Build(ctx context.Context, code Code) error {
	if err := code.copyTo(c.Dir); err != nil {
		return err
	}
	if err := process.Run(ctx, "make", "-C", c.Dir, "build", "lab"); err != nil {
		return err
	}
	compile := process.Command(ctx, "go", "-C", filepath.Join(c.Dir, scenarioDir), "test", "-c", "-o", c.program())
	compile.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, err := process.Output(compile)
	return err
}

func (c Copy) program() string { return filepath.Join(c.Dir, "bin", "e2e.test") }

// Test runs one scenario on the lab.
func (c Copy) Test(ctx context.Context, name string, output io.Writer) error {
	cmd := process.Command(ctx, c.program(), "-test.v", "-test.timeout", scenarioLimit.String(), "-test.run", "^"+name+"$")
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Join(c.Dir, scenarioDir), output, output
	cmd.Env = append(cmd.Environ(), "LAB=1", "E2E_REPOSITORY="+c.Repository)
	return cmd.Run()
}
