package wait

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWaitEndsWithItsOutcome(t *testing.T) {
	for _, c := range []struct {
		name  string
		limit time.Duration
		third error
		want  string
	}{
		{"success", time.Minute, nil, "3 <nil> [try 1 try 2]"},
		{"a final error", time.Minute, Final(io.EOF), "3 EOF [try 1 try 2]"},
		{"the last reason", 100 * time.Millisecond, io.EOF, "3 gave up after 100ms: EOF [try 1 try 2]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var reasons []string
			ctx, tries := Reporting(t.Context(), func(reason string) { reasons = append(reasons, reason) }), 0
			value, err := Value(ctx, c.limit, func(context.Context) (int, error) {
				tries++
				if tries < 3 {
					return 0, fmt.Errorf("try %d", tries)
				}
				return tries, c.third
			})
			if got := fmt.Sprint(value, err, reasons); got != c.want {
				t.Errorf("%s: got %q, want %q", c.name, got, c.want)
			}
		})
	}
}

func TestASilentTryDoesNotUseUpTheWaitOrPassForItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		err := For(t.Context(), time.Minute, func(ctx context.Context) error {
			tries++
			<-ctx.Done()
			return ctx.Err()
		})
		if tries < 2 || err == nil || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%d tries gave %v", tries, err)
		}
	})
}

func TestACancelledWaitGivesTheCause(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	if err := For(ctx, time.Hour, func(context.Context) error { cancel(io.EOF); return errors.New("not yet") }); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestEachCountsTheHostsOnlyWhenSomeMustQueue(t *testing.T) {
	for limit, want := range map[int]string{1: "[1 of 2 hosts 2 of 2 hosts]", 2: "[]"} {
		var reports []string
		ctx := Reporting(t.Context(), func(reason string) { reports = append(reports, reason) })
		done := make([]bool, 2)
		Each(ctx, limit, []int{0, 1}, func(_ context.Context, i int) { done[i] = true })
		if got := fmt.Sprint(reports); got != want || !done[0] || !done[1] {
			t.Errorf("at most %d at once: reported %s, did %v", limit, got, done)
		}
	}
}
