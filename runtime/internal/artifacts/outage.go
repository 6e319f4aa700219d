package artifacts

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// patience is how long a server may be away: a minute's outage, and the time that it takes to come back.
	patience = 90 * time.Second
	// The pause between tries doubles from the first to the longest.
	firstBackoff   = 250 * time.Millisecond
	longestBackoff = 5 * time.Second
)

// clock lets tests wait in no time.
type clock interface {
	now() time.Time
	sleep(context.Context, time.Duration) error
}

type realClock struct{}

func (realClock) now() time.Time { return time.Now() }

func (realClock) sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func backoff(failures int) time.Duration {
	return min(firstBackoff<<min(failures-1, 8), longestBackoff)
}

type impatientKey struct{}

// Impatient makes the downloads under ctx wait for no outage and no Retry-After. It is for a caller that can do without them.
func Impatient(ctx context.Context) context.Context {
	return context.WithValue(ctx, impatientKey{}, true)
}

func impatient(ctx context.Context) bool { return ctx.Value(impatientKey{}) != nil }

// server is what all downloads from one host know of it. They share an outage, or those that wait for their turn
// would each sit it out anew.
type server struct {
	mu sync.Mutex
	// answered says that it has served this run, so its name is right.
	answered bool
	// The outage lasts from firstFailure, which is zero if there is none.
	firstFailure, lastFailure time.Time
	announced                 bool
}

func (s *Store) serverOf(o origin) *server {
	known, _ := s.servers.LoadOrStore(o.base.Host, new(server))
	return known.(*server)
}

func (s *server) served() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answered, s.firstFailure = true, time.Time{}
}

// failed notes a failure, and says whether waiting may still help.
func (s *server) failed(err error, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Nobody has asked for a while, so the last outage may have ended.
	if s.firstFailure.IsZero() || now.Sub(s.lastFailure) > patience {
		s.firstFailure, s.announced = now, false
	}
	s.lastFailure = now
	lookup, _ := errors.AsType[*net.DNSError](err)
	misspelt := lookup != nil && lookup.IsNotFound && !s.answered
	wrongScheme := errors.Is(err, http.ErrSchemeMismatch) || is[tls.RecordHeaderError](err)
	return !misspelt && !wrongScheme && now.Sub(s.firstFailure) < patience
}

// announces is true once in each outage.
func (s *server) announces() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := !s.announced
	s.announced = true
	return first
}

// retry repeats try, which says how many bytes are in hand, while it gains some, has attempts left, or its server may come back.
func (s *Store) retry(ctx context.Context, src source, try func(context.Context) (int64, error)) error {
	server := s.serverOf(src.origin)
	var most int64
	for failures := 1; ; failures++ {
		listening, pause := withPause(ctx)
		have, err := try(listening)
		if err == nil {
			server.served()
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if have > most {
			most, failures = have, 1
			server.served()
		}
		asked, least := pause.asked(), attempts
		if asked > 0 {
			// GitHub answers 403 with Retry-After when it limits requests.
			err, least = busyError{err, asked}, busyAttempts
		}
		if asked > longestPause || asked > 0 && impatient(ctx) || !worthRetrying(err) {
			return src.explain(err)
		}
		mayReturn := server.failed(err, s.clock.now()) && !impatient(ctx)
		if failures >= least && !mayReturn {
			return src.explain(err)
		}
		delay := max(backoff(failures), asked)
		if (failures >= attempts || delay > longestBackoff) && server.announces() {
			s.warn("cannot download from %s: %v; trying again for at least %.0f s", src.origin.base.Host, cause(err), patience.Seconds())
		}
		s.opts.Log.WithError(src.explain(err)).Debug("trying a download again")
		if err := s.clock.sleep(ctx, delay); err != nil {
			return err
		}
	}
}
