//go:build !linux

package relay

import (
	"context"
	"errors"
	"io"
)

// Serve needs Linux.
func Serve(context.Context, io.Reader, io.Writer) error { return errors.ErrUnsupported }
