package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/installer/installer/test/internal/process"
)

// previousCommit is the installer that has no health checks. The two versions are its defaults, which a lab has only when asked.
const previousCommit, previousContainerd, previousRunc = "c5052bf", "2.3.7", "1.4.4"

func (b *bench) previousProgram() string {
	return filepath.Join(b.Bin, previousCommit, "installer")
}

// preparePrevious adds what that installer downloads to the mirror, and builds it unless an earlier session has.
func (b *bench) preparePrevious(ctx context.Context) error {
	if _, err := b.lab.ask(ctx, "prepare", "--kubernetes", b.Kubernetes, "--containerd", previousContainerd, "--runc", previousRunc); err != nil {
		return err
	}
	if _, err := os.Stat(b.previousProgram()); err == nil {
		return nil
	}
	b.say("building the installer of %s", previousCommit)
	return buildCommit(ctx, filepath.Dir(b.Bin), previousCommit, filepath.Dir(b.previousProgram()))
}

// buildCommit makes the folder out, with the installer and installer-vip. The folder appears only once it is complete.
func buildCommit(ctx context.Context, repository, commit, out string) error {
	source, err := os.MkdirTemp(filepath.Dir(out), ".source")
	if err != nil {
		return err
	}
	defer os.RemoveAll(source)
	archive := filepath.Join(source, "source.tar")
	if err := process.Run(ctx, "git", "-C", repository, "archive", "--output", archive, commit); err != nil {
		return fmt.Errorf("%w\nif the clone is shallow, run git fetch --unshallow; or pass --skip %s", err, Previous)
	}
	if err := process.Run(ctx, "tar", "-xf", archive, "-C", source); err != nil {
		return err
	}
	build := process.Command(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/", "./cmd/installer", "./cmd/installer-vip")
	build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if _, err := process.Output(build); err != nil {
		return err
	}
	return os.Rename(filepath.Join(source, "bin"), out)
}

// apply gives the arguments for the next apply of ours or of the previous installer.
func (b *bench) apply(side Side, args ...string) []string {
	if side != Previous {
		return b.installer("apply", args...)
	}
	// The lab's cache is today's installer's, which an earlier one need not be able to read.
	ownCache := []string{"env", "XDG_CACHE_HOME=" + filepath.Join(b.lab.home, "previous-cache")}
	return append(ownCache, b.commandOf(b.previousProgram(), "apply", args...)...)
}
