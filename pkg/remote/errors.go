package remote

import (
	"errors"
	"fmt"
	"strings"
)

// The kinds of failure that errors.Is tells apart.
var (
	// ErrUnreachable means that the network failed. A command that was running
	// may or may not have finished.
	ErrUnreachable = errors.New("host is unreachable")
	// ErrLogin means that the login or sudo was refused. It is not tried again.
	ErrLogin = errors.New("login refused")
	// ErrHostKey means that the host's key has changed, is revoked, or is
	// unknown under strict checking.
	ErrHostKey = errors.New("host key refused")
)

var errClosed = errors.New("the SSH connections have been closed")

// ExitError reports a command that ran and failed.
type ExitError struct {
	// Code is the exit status, or 128 plus the number of the fatal signal.
	Code int
	// Tail holds the last lines of standard error, and of standard output if
	// that was not captured, free of escape codes.
	Tail string
}

// Error gives the status and the tail.
func (e *ExitError) Error() string {
	if e.Tail == "" {
		return fmt.Sprintf("exit status %d", e.Code)
	}
	return fmt.Sprintf("exit status %d: %s", e.Code, e.Tail)
}

// failure gives an error a kind without adding to its words. The words may
// quote a host, so they are cleaned.
type failure struct{ kind, err error }

func fail(kind error, format string, args ...any) error {
	return &failure{kind, fmt.Errorf(format, args...)}
}

// Error indents every further line, as remedies are throughout.
func (f *failure) Error() string {
	return strings.ReplaceAll(strings.ReplaceAll(Clean(f.err.Error()), "\n  ", "\n"), "\n", "\n  ")
}

// Unwrap hides the cause, whose time-outs would pass for the caller's own.
func (f *failure) Unwrap() error { return f.kind }
