package bench

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/installer/installer/test/internal/process"
)

//go:embed scripts
var scripts embed.FS

func script(name string) string {
	text, err := scripts.ReadFile("scripts/" + name)
	if err != nil {
		panic(err) // The names are constants.
	}
	return string(text)
}

// outcome is how a command went.
type outcome struct {
	Sample
	stdout string
}

func (b *bench) logPath(label string) string {
	return filepath.Join(b.logs, fmt.Sprintf("%03d-%s", b.commands, label))
}

// timed runs a command to its end. Its output goes to files, so that no reader takes CPU from it.
func (b *bench) timed(ctx context.Context, label string, args ...string) (outcome, error) {
	b.commands++
	path := b.logPath(label)
	stdout, outErr := os.Create(path + ".out")
	stderr, errErr := os.Create(path + ".err")
	defer stdout.Close()
	defer stderr.Close()
	if err := errors.Join(outErr, errErr); err != nil {
		return outcome{}, err
	}
	cmd := process.Command(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	// A script's background jobs must end with it.
	cmd.SysProcAttr.Setpgid = true
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return outcome{}, err
	}
	err := cmd.Wait()
	o := outcome{Sample: Sample{Seconds: time.Since(start).Seconds()}}
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		o.PeakBytes = usage.Maxrss << 10
	}
	out, readErr := os.ReadFile(stdout.Name())
	o.stdout = string(out)
	if err != nil {
		_ = cmd.Cancel() // Often nothing is left to end.
		complaints, _ := os.ReadFile(stderr.Name())
		return o, fmt.Errorf("%w; see %s.*\n%s", errors.Join(err, ctx.Err()), path, process.Tail(string(complaints)))
	}
	return o, readErr
}

// operate times a command on the operator's side. `lab run` becomes the command, so the peak memory is the command's.
func (b *bench) operate(ctx context.Context, label string, args ...string) (outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, b.lab.patience())
	defer cancel()
	return b.timed(ctx, label, append([]string{b.lab.program, "run", "--"}, args...)...)
}

// installer gives the arguments for the next command of ours.
func (b *bench) installer(command string, args ...string) []string {
	return b.commandOf("installer", command, args...)
}

// commandOf sets the hard limit on files too, since Go raises the soft one.
func (b *bench) commandOf(program, command string, args ...string) []string {
	words := []string{"prlimit", "--nofile=1024:1024", program, command, "--concurrency", strconv.Itoa(b.Concurrency)}
	if b.Trace {
		words = append(words, "--trace", filepath.Join(b.logs, fmt.Sprintf("%03d-%s.trace.json", b.commands+1, command)))
	}
	return slices.Concat(words, args)
}

// exitCode gives -1 unless err is that of a command which exited by itself.
func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) {
		return exit.ExitCode()
	}
	return -1
}
