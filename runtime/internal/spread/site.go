// Package spread sends content into a site once, and has its hosts pass it on; see docs/transfers.md. Whatever goes wrong
// between hosts, each still gets its content over SSH.
package spread

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/installer/installer/internal/relay"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/content"
)

// farewell bounds how long a relay may hold up the end of a run. One that was not told ends when its installer falls silent.
const farewell = 3 * time.Second

// Shell is the way to one host.
type Shell interface {
	Stream(ctx context.Context, script string, stdin io.Reader, stdout io.Writer, args ...string) error
	Change(ctx context.Context, script string, stdin io.Reader, args ...string) error
	// ChangeFrom is Change with a file on the host as the input.
	ChangeFrom(ctx context.Context, script, input string, args ...string) error
	Upload(ctx context.Context, files ...remote.File) error
}

// Host is a machine that gets content, or may have some.
type Host struct {
	ID, Label string
	// IP is where the others are likely to reach it.
	IP    netip.Addr
	Shell Shell
}

// Options set up a Site.
type Options struct {
	// Receivers counts the hosts that are to get content.
	Receivers int
	// Members are asked for a blob before this machine sends it.
	Members []Host
	// Program gives the relay's.
	Program func(context.Context, artifacts.Arch) (artifacts.RelayProgram, error)
	Log     logrus.FieldLogger
	Warn    func(string)
}

// Site is the hosts of one run.
type Site struct {
	Options
	life   context.Context
	end    context.CancelFunc
	pass   func() (relay.Pass, error)
	routes routes

	mu      sync.Mutex
	runners map[string]*runner
	// sought has the one search among the members for each blob, and warned the texts.
	sought  map[string]func()
	warned  map[string]bool
	running sync.WaitGroup
}

// New gives a site that must be closed. It starts nothing yet.
func New(ctx context.Context, o Options) *Site {
	s := &Site{Options: o, pass: sync.OnceValues(relay.NewPass), runners: map[string]*runner{}, sought: map[string]func(){}, warned: map[string]bool{}}
	s.life, s.end = context.WithCancel(ctx)
	return s
}

// Close ends every relay, and with it all that it holds.
func (s *Site) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.running.Wait()
}

// spawn runs work for which Close waits, unless that has been called.
func (s *Site) spawn(work func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return false
	}
	s.running.Go(work)
	return true
}

func (s *Site) warn(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	s.mu.Lock()
	told := s.warned[text]
	s.warned[text] = true
	s.mu.Unlock()
	if !told && s.life.Err() == nil {
		s.Warn(text)
	}
}

// runner gives the host's relay, which may not have started yet, or have ended.
func (s *Site) runner(h Host) *runner {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runners[h.ID] == nil {
		s.runners[h.ID] = newRunner(s, h)
	}
	return s.runners[h.ID]
}

// relayFor gives nil if the host is better served over SSH.
func (s *Site) relayFor(h Host, blobs []content.Blob) *runner {
	if len(blobs) == 0 || s.Receivers+len(s.Members) < 2 {
		return nil
	}
	r := s.runner(h)
	// A relay that runs is used even if the hosts are parted, since it may have prefetched the blobs.
	useless := sizeOf(blobs) < worthRelaying || s.parted()
	if useless && !r.started.Load() || r.life.Err() != nil {
		return nil
	}
	return r
}

func (s *Site) parted() bool {
	parted := s.routes.parted()
	if parted {
		s.warn("the hosts cannot reach each other at TCP port %d, so this machine sends each its own copy, which takes longer", relay.Port)
	}
	return parted
}

// seek asks the members for a blob, once.
func (s *Site) seek(blob content.Blob) {
	if len(blob.KeptAt) == 0 {
		return
	}
	s.mu.Lock()
	if s.sought[blob.SHA256] == nil {
		s.sought[blob.SHA256] = sync.OnceFunc(func() {
			var asking sync.WaitGroup
			for _, member := range s.Members {
				asking.Go(func() { s.runner(member).offer(blob) })
			}
			asking.Wait()
		})
	}
	once := s.sought[blob.SHA256]
	s.mu.Unlock()
	once()
}
