package remote

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"
)

// Host is one machine. Every method connects, or reconnects, when it must, but
// no command is ever run twice. It is safe for concurrent use.
type Host struct {
	dialer *Dialer
	target Target
	log    logrus.FieldLogger

	passphrase, password, sudoPassword *answer

	dialing      semaphore
	handshakes   semaphore // through this host, as a bastion
	isBastion    atomic.Bool
	noForwarding atomic.Bool
	sudo         sudoState

	mu            sync.Mutex
	links         []*link // more than one only when sessions ran out
	dials         int     // finished so far
	dialErr       error   // how the last one ended
	peer          netip.Addr
	loginPassword string
	brief         int           // sessions that will end by themselves
	freed         chan struct{} // closed and replaced when a session ends
}

func newHost(d *Dialer, t Target) *Host {
	return &Host{
		dialer: d, target: t, log: d.opts.Log.WithField("host", t.Address),
		passphrase: newAnswer(t.Passphrase), password: newAnswer(t.Password), sudoPassword: newAnswer(t.SudoPassword),
		dialing: make(semaphore, 1), handshakes: make(semaphore, maxHandshakes),
		sudo:  sudoState{trial: make(semaphore, 1)},
		freed: make(chan struct{}),
	}
}

// Connect logs in, unless that is already done. It does not try sudo.
func (h *Host) Connect(ctx context.Context) error {
	_, err := h.primary(ctx)
	return err
}

// Peer returns the IP address that was dialled. It is the zero Addr before the
// first connection, and for a name that only a bastion or proxy resolved.
func (h *Host) Peer() netip.Addr {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.peer
}

// primary returns the oldest live link, making one if there is none.
func (h *Host) primary(ctx context.Context) (*link, error) {
	for {
		h.mu.Lock()
		links, dials := h.liveLinks(), h.dials
		h.mu.Unlock()
		if len(links) > 0 {
			return links[0], nil
		}
		if l, err := h.addLink(ctx, dials); l != nil || err != nil {
			return l, err
		}
	}
}

// liveLinks needs the mutex.
func (h *Host) liveLinks() []*link {
	h.links = slices.DeleteFunc(slices.Clone(h.links), func(l *link) bool { return !l.alive() })
	return h.links
}

// addLink connects. If another caller has finished a dial since this one
// counted them, its outcome is shared instead, and the link returned is nil.
func (h *Host) addLink(ctx context.Context, dials int) (*link, error) {
	if err := h.dialing.acquire(ctx); err != nil {
		return nil, err
	}
	defer h.dialing.release()
	if h.dialer.life.Err() != nil {
		return nil, errClosed
	}
	h.mu.Lock()
	shared, err := h.dials != dials, h.dialErr
	h.mu.Unlock()
	if shared || errors.Is(err, ErrLogin) {
		return nil, err
	}

	dialCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.dialer.life, cancel)()
	var l *link
	r, err := h.dialer.route(dialCtx, h.target, 0)
	if err == nil {
		l, err = h.connect(dialCtx, r)
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.dialer.life.Err() != nil {
		if l != nil {
			_ = l.client.Close()
		}
		return nil, errClosed
	}
	if err == nil {
		h.links = append(h.links, l)
	}
	if err == nil || ctx.Err() == nil { // one caller's impatience is not the others' failure
		h.dials, h.dialErr = h.dials+1, err
	}
	return l, err
}

func (h *Host) disconnect() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, l := range h.links {
		_ = l.client.Close()
	}
	h.links = nil
}
