package artifacts

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// longestPause bounds the wait that a server may ask for. Docker Hub's limits last hours, and a run should end rather than hang.
const longestPause = 2 * time.Minute

// pause is what a server asked for during one try. It travels in the context, since the registry library makes requests of its
// own, for tokens, and drops their headers.
type pause struct{ length atomic.Int64 }

// busyError is an answer that came with Retry-After.
type busyError struct {
	error
	pause time.Duration
}

func (e busyError) Error() string {
	return fmt.Sprintf("%v, and the server asks to wait %s", e.error, e.pause.Round(time.Second))
}

func (e busyError) Unwrap() error { return e.error }

type pauseKey struct{}

func withPause(ctx context.Context) (context.Context, *pause) {
	p := new(pause)
	return context.WithValue(ctx, pauseKey{}, p), p
}

func (p *pause) asked() time.Duration { return time.Duration(p.length.Load()) }

// notingPauses reads Retry-After.
type notingPauses struct{ inner http.RoundTripper }

func (t notingPauses) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.inner.RoundTrip(req)
	if p, listens := req.Context().Value(pauseKey{}).(*pause); listens && err == nil && resp.StatusCode >= http.StatusBadRequest {
		p.length.Store(int64(retryAfter(resp.Header, time.Now())))
	}
	return resp, err
}

// retryAfter is 0 if the header is absent or makes no sense. A date is held against the server's own clock.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		now = date
	}
	return max(until.Sub(now), 0)
}
