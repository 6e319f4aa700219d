// Package wait polls briskly, up to a deadline, and waits for work on many hosts. It reports what it is waiting for.
package wait

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	firstPause = 50 * time.Millisecond
	longPause  = 500 * time.Millisecond
	// tryLimit keeps one silent peer from using up the whole wait.
	tryLimit = 20 * time.Second
)

type final struct{ error }

// Final wraps an error that waiting will not fix.
func Final(err error) error { return final{err} }

type reporterKey struct{}

// Reporting makes every wait under ctx tell report what it is waiting for.
func Reporting(ctx context.Context, report func(reason string)) context.Context {
	return context.WithValue(ctx, reporterKey{}, report)
}

// Report tells whoever watches ctx what is being waited for.
func Report(ctx context.Context, reason string) {
	if report, ok := ctx.Value(reporterKey{}).(func(string)); ok {
		report(reason)
	}
}

// For tries until try succeeds, returns a Final error, or limit has passed.
func For(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	deadline := time.Now().Add(limit)
	for pause := firstPause; ; pause = min(pause*3/2, longPause) {
		tryCtx, cancel := context.WithTimeout(ctx, tryLimit)
		err := try(tryCtx)
		cancel()
		var stop final
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.As(err, &stop):
			return stop.error
		case time.Now().After(deadline):
			// The cause is quoted, not wrapped: a caller must not take a spent wait for a passing fault.
			return fmt.Errorf("gave up after %s: %s", limit, err.Error())
		}
		Report(ctx, err.Error())
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// Value is For with a result.
func Value[T any](ctx context.Context, limit time.Duration, try func(context.Context) (T, error)) (T, error) {
	var value T
	err := For(ctx, limit, func(ctx context.Context) (err error) {
		value, err = try(ctx)
		return err
	})
	return value, err
}
