package remote

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	maxLinks = 16
	// starvation is how long a command waits with no session ending before it
	// stops believing that one will.
	starvation = 10 * time.Second
)

// session is a channel that counts towards the server's MaxSessions.
type session struct {
	ssh.Channel
	link *link
	// lasting marks the session as one that nobody should wait for.
	lasting func()
	ended   chan struct{}
	code    int  // valid once ended; -1 if the server gave none
	killed  bool // valid once ended; the server named a signal
	ending  sync.Once
}

// newSession opens a session. When the server has none to spare it waits for
// one, or makes another connection if those in use may never end.
func (h *Host) newSession(ctx context.Context, lasting bool) (*session, error) {
	for redialled := false; ; {
		l, err := h.reserve(ctx)
		if err != nil {
			return nil, err
		}
		s, err := h.openOn(ctx, l)
		switch {
		case s != nil:
			if lasting {
				s.lasting()
			}
			return s, nil
		case errors.Is(err, ErrUnreachable) && !redialled: // nothing has been run yet
			redialled = true
		case err != nil:
			return nil, err
		}
	}
}

// reserve counts a session against the first link that may have room for it.
func (h *Host) reserve(ctx context.Context) (*link, error) {
	for starved := false; ; {
		h.mu.Lock()
		links, dials, freed, hopeless := h.liveLinks(), h.dials, h.freed, h.brief == 0
		if i := slices.IndexFunc(links, func(l *link) bool { return l.limit == 0 || l.sessions < l.limit }); i >= 0 {
			links[i].sessions++
			h.brief++
			h.mu.Unlock()
			return links[i], nil
		}
		h.mu.Unlock()
		if len(links) == 0 || (hopeless || starved) && len(links) < maxLinks {
			if _, err := h.addLink(ctx, dials); err != nil {
				return nil, err
			}
			starved = false
			continue
		}
		select {
		case <-freed:
		case <-time.After(starvation):
			starved = true
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// account changes the counts and wakes whoever waits on them.
func (h *Host) account(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	close(h.freed)
	h.freed = make(chan struct{})
}

// openOn uses a reservation. With no session and no error, the link was full.
func (h *Host) openOn(ctx context.Context, l *link) (*session, error) {
	h.mu.Lock()
	closed := l.closed
	h.mu.Unlock()
	refused := func(err error) bool { _, ok := errors.AsType[*ssh.OpenChannelError](err); return ok }
	channel, requests, err := l.open(ctx, "session", nil)
	if refused(err) { // sshd frees a closed session only after the packets that came with its close
		channel, requests, err = l.open(ctx, "session", nil)
	}
	if err != nil {
		h.account(func() {
			l.sessions--
			h.brief--
			switch {
			case !refused(err):
			case l.closed != closed: // the count has moved, so it says nothing of the limit
				err = nil
			case l.sessions > 0:
				l.limit, err = l.sessions, nil
			default:
				err = fail(ErrLogin, "%s may log in but not run commands: %v\nsee MaxSessions in its sshd_config", l.route, err)
			}
		})
		return nil, err
	}
	s := &session{Channel: channel, link: l, ended: make(chan struct{}), code: -1}
	notBrief := sync.OnceFunc(func() { h.brief-- })
	s.lasting = func() { h.account(notBrief) }
	go func() {
		for request := range requests {
			s.handle(request)
		}
		h.account(func() {
			notBrief()
			l.sessions--
			l.closed++
		})
		close(s.ended)
	}()
	return s, nil
}

func (s *session) handle(request *ssh.Request) {
	var status struct{ Code uint32 }
	var signal struct {
		Name string
		Rest []byte `ssh:"rest"`
	}
	switch {
	case request.Type == "exit-status" && ssh.Unmarshal(request.Payload, &status) == nil:
		s.code = int(status.Code)
	case request.Type == "exit-signal" && ssh.Unmarshal(request.Payload, &signal) == nil:
		s.killed = true
		s.code = 128 + map[string]int{
			"HUP": 1, "INT": 2, "QUIT": 3, "ILL": 4, "ABRT": 6, "FPE": 8, "KILL": 9,
			"USR1": 10, "SEGV": 11, "USR2": 12, "PIPE": 13, "ALRM": 14, "TERM": 15,
		}[signal.Name]
	default:
		_ = request.Reply(false, nil)
	}
}

// abandon ends the session without waiting for the network, and asks sshd to
// end its processes. sshd holds the session until they have gone.
func (s *session) abandon() {
	s.ending.Do(func() {
		select {
		case <-s.ended:
			return
		default:
		}
		s.lasting()
		go func() {
			_, _ = s.SendRequest("signal", false, ssh.Marshal(struct{ Name string }{"TERM"}))
			_ = s.Close()
		}()
	})
}

// kill ends a sudo that is waiting at its prompt. If it saw its input close
// instead, pam_faillock would count a failure for a password never sent.
func (s *session) kill(ctx context.Context) {
	go func() { _, _ = s.SendRequest("signal", false, ssh.Marshal(struct{ Name string }{"KILL"})) }()
	select {
	case <-s.ended:
	case <-ctx.Done():
	case <-time.After(time.Second): // not every sshd passes signals on
	}
}

// cutShort says that the session was cut off or killed, which says nothing of the user's rights. A login shell that outlives
// its child reports HUP, INT, KILL, PIPE and TERM as statuses. Any other status is the host's own answer, as cloud-init's 142 is.
func (s *session) cutShort() bool {
	return s.code < 0 || s.killed || slices.Contains([]int{129, 130, 137, 141, 143}, s.code)
}

// outcome is the result of a session that has ended.
func (s *session) outcome(output *tail) error {
	switch {
	case s.code == 0:
		return nil
	case s.code > 0:
		return &ExitError{Code: s.code, Tail: output.String()}
	}
	return s.link.lost()
}
