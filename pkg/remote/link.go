package remote

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// wire is the stream under an SSH connection. It notes signs of life, and has
// a clock that closes it when a handshake stalls.
type wire struct {
	net.Conn
	clock                  *time.Timer
	heard, failed, expired atomic.Bool
}

func newWire(conn net.Conn) *wire {
	w := &wire{Conn: conn}
	w.clock = time.AfterFunc(handshakeTimeout, w.expire)
	return w
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	w.heard.Store(true)
	if err != nil {
		w.failed.Store(true)
	}
	return n, err
}

func (w *wire) Write(p []byte) (int, error) {
	n, err := w.Conn.Write(p)
	if err != nil {
		w.failed.Store(true)
	}
	return n, err
}

func (w *wire) allow(d time.Duration) { w.clock.Reset(d) }
func (w *wire) pause()                { w.clock.Stop() }

func (w *wire) expire() {
	w.expired.Store(true)
	_ = w.Close()
}

func (w *wire) broken() error {
	if w.failed.Load() {
		return errors.New("the connection closed during the login")
	}
	return nil
}

// link is one logged-in SSH connection.
type link struct {
	client *ssh.Client
	wire   *wire
	route  *route
	dead   chan struct{}

	// Guarded by the Host's mutex:
	sessions int // open, or being opened
	limit    int // the server's MaxSessions, once it has been met
	closed   int // sessions that have ended so far
}

func newLink(client *ssh.Client, w *wire, r *route, heartbeat time.Duration) *link {
	l := &link{client: client, wire: w, route: r, dead: make(chan struct{})}
	go func() {
		_ = client.Wait()
		close(l.dead)
	}()
	go l.keepAlive(heartbeat)
	return l
}

// keepAlive closes the link after three beats of silence. Any traffic counts
// as an answer, since on a slow line a ping can wait long behind an upload.
func (l *link) keepAlive(heartbeat time.Duration) {
	const checksPerBeat, silentBeats = 5, 3
	ticker := time.NewTicker(heartbeat / checksPerBeat)
	defer ticker.Stop()
	for silent := 0; silent < silentBeats*checksPerBeat; {
		select {
		case <-l.dead:
			return
		case <-ticker.C:
		}
		silent++
		if l.wire.heard.Swap(false) {
			silent = 0
		} else if silent == checksPerBeat {
			go func() { _, _, _ = l.client.SendRequest("keepalive@openssh.com", true, nil) }()
		}
	}
	l.wire.expire()
}

func (l *link) alive() bool {
	select {
	case <-l.dead:
		return false
	default:
		return !l.wire.failed.Load()
	}
}

func (l *link) lost() error {
	if l.wire.expired.Load() {
		return fail(ErrUnreachable, "lost the connection to %s: it stopped answering", l.route.address())
	}
	return fail(ErrUnreachable, "lost the connection to %s", l.route.address())
}

// open opens a channel. If ctx ends first, the channel is closed when it comes.
// The error is ctx's, an *ssh.OpenChannelError, or the loss of the link.
func (l *link) open(ctx context.Context, kind string, payload []byte) (ssh.Channel, <-chan *ssh.Request, error) {
	var (
		channel  ssh.Channel
		requests <-chan *ssh.Request
		err      error
	)
	opened := make(chan struct{})
	go func() {
		channel, requests, err = l.client.OpenChannel(kind, payload)
		select {
		case opened <- struct{}{}:
		case <-ctx.Done():
			if err == nil {
				_ = channel.Close()
				ssh.DiscardRequests(requests)
			}
		}
	}()
	select {
	case <-opened:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	if _, refused := errors.AsType[*ssh.OpenChannelError](err); err != nil && !refused {
		l.wire.failed.Store(true)
		_ = l.client.Close()
		return nil, nil, l.lost()
	}
	return channel, requests, err
}
