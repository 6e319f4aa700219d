package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// watchSignals gives a context that the first signal ends. A second one ends the program at once.
func watchSignals() (context.Context, context.CancelFunc) {
	// Asking for a signal would undo nohup, or a shell's &, which start the program with it ignored.
	heeded := slices.DeleteFunc([]os.Signal{os.Interrupt, syscall.SIGHUP}, signal.Ignored)
	ctx, stop := signal.NotifyContext(context.Background(), append(heeded, syscall.SIGTERM)...)
	context.AfterFunc(ctx, stop)
	if detached() {
		// A tee or sshd that reads the output goes with the terminal. Unlike Ignore, this is not passed on to children.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}
	return ctx, stop
}

// detached says whether the program was started to outlive its terminal.
func detached() bool { return signal.Ignored(syscall.SIGHUP) }

// unread says whether a write failed only because the terminal has gone, as the operator said it might.
func unread(err error) bool {
	return detached() && (errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EPIPE))
}

// interruptible abandons work when ctx ends. It is for work that takes no context and changes nothing.
func interruptible[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}
