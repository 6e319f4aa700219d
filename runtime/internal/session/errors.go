package session

import (
	"context"
	"errors"
)

// The kinds of error that callers tell apart. Package runtime describes them.
var (
	ErrRefused = errors.New("refused")
	ErrFailed  = errors.New("failed")
)

type marked struct {
	error
	kind error
}

func (m marked) Unwrap() []error { return []error{m.error, m.kind} }

// Mark gives an error a kind without changing its text.
func Mark(err, kind error) error { return marked{err, kind} }

// Refused marks an error after which nothing has changed.
func Refused(err error) error { return Mark(err, ErrRefused) }

// RefusedUnlessEnded is Refused, but gives the cause if ctx has ended, and nil for nil.
func RefusedUnlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil || err == nil {
		return context.Cause(ctx)
	}
	return Refused(err)
}
