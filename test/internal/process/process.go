// Package process runs the programs that the lab is made with, and keeps track of its background processes.
package process

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Command prepares a program that ends with ctx or with the lab, so that none goes on writing after a lock is released.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// Output runs cmd and returns its standard output. An error carries the command and its last complaints.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, Tail(stderr.String()))
	}
	return stdout.String(), nil
}

// Run runs a program for its effect.
func Run(ctx context.Context, name string, args ...string) error {
	_, err := Output(Command(ctx, name, args...))
	return err
}

// Feed runs a program with input on its standard input.
func Feed(ctx context.Context, input, name string, args ...string) error {
	cmd := Command(ctx, name, args...)
	cmd.Stdin = strings.NewReader(input)
	_, err := Output(cmd)
	return err
}

// Tail returns the last lines of a log, indented for an error message.
func Tail(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return "  " + strings.Join(lines[max(0, len(lines)-20):], "\n  ")
}

// Lock waits for an exclusive lock on path. The kernel releases it if the holder dies.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = Await(ctx, 2*time.Hour, func() error { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) })
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("another lab command holds %s: %w", path, err)
	}
	return func() { file.Close() }, nil
}

// Await polls check until it succeeds. When time is up it returns check's last reason.
func Await(ctx context.Context, limit time.Duration, check func() error) error {
	deadline := time.After(limit)
	tick := time.NewTicker(50 * time.Millisecond)
	defer tick.Stop()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-deadline:
			return fmt.Errorf("after %s: %w", limit, err)
		case <-tick.C:
		}
	}
}
