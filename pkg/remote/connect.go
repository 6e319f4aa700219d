package remote

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	connectTimeout   = 5 * time.Second
	handshakeTimeout = 15 * time.Second
	loginTimeout     = time.Minute // PAM and reverse DNS can be slow
	// maxHandshakes stays under the 10 at which sshd starts to drop connections by default.
	maxHandshakes = 8
	maxDrops      = 7
	maxResumes    = 16
)

// setback is a failed attempt that another might get past.
type setback struct {
	cause error
	kind  setbackKind
}

type setbackKind int

const (
	down     setbackKind = iota // refused, timed out or still booting
	dropped                     // accepted and then closed, as under MaxStartups
	outOfTry                    // closed under MaxAuthTries, with more to offer
)

func (s *setback) Error() string { return s.cause.Error() }

// connect makes a new connection, trying again for as long as that makes sense.
func (h *Host) connect(ctx context.Context, r *route) (*link, error) {
	login, err := newLogin(ctx, h, r)
	if err != nil {
		return nil, err
	}
	pause, drops, resumes := 100*time.Millisecond, 0, 0
	for {
		l, err := h.attempt(ctx, r, login)
		if err == nil {
			return l, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		s, ok := errors.AsType[*setback](err)
		if !ok {
			return nil, err
		}
		h.log.WithError(errors.New(Clean(s.Error()))).Debug("SSH connection attempt failed")
		switch s.kind {
		case outOfTry:
			resumes++
			if resumes > maxResumes {
				return nil, login.refusal()
			}
			continue
		case dropped:
			drops++
		case down:
		}
		if s.kind == down || drops > maxDrops {
			return nil, fail(ErrUnreachable, "cannot reach %s: %v\ncheck that the host is up and that sshd listens there", r.address(), s)
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
			pause = min(2*pause, time.Second)
		case <-ctx.Done():
			return nil, fmt.Errorf("%w while waiting for %s: %s", ctx.Err(), r.address(), Clean(s.Error()))
		}
	}
}

func (h *Host) attempt(ctx context.Context, r *route, login *login) (*link, error) {
	algorithms, err := h.dialer.known.algorithms(r)
	if err != nil {
		return nil, err
	}
	conn, done, err := h.transport(ctx, r)
	if err != nil {
		return nil, err
	}
	defer done()
	w := newWire(conn)
	defer w.pause()
	defer context.AfterFunc(ctx, func() { _ = w.Close() })()
	login.begin(w)

	// GCM is the fastest wherever AES is in hardware.
	ciphers := []string{ssh.CipherAES128GCM, ssh.CipherAES256GCM, ssh.CipherChaCha20Poly1305, ssh.CipherAES128CTR, ssh.CipherAES192CTR, ssh.CipherAES256CTR}
	c, channels, requests, err := ssh.NewClientConn(w, r.address(), &ssh.ClientConfig{
		Config:            ssh.Config{Ciphers: ciphers},
		User:              r.user,
		HostKeyAlgorithms: algorithms,
		HostKeyCallback:   func(_ string, _ net.Addr, key ssh.PublicKey) error { return h.dialer.known.check(r, key) },
		AuthCallback:      func(state *ssh.ClientAuthContext) (ssh.AuthMethod, error) { return login.next(ctx, state) },
		BannerCallback:    func(text string) error { login.banner = text; return nil },
	})
	if err != nil {
		return nil, diagnose(err, w, login)
	}
	if login.current != nil && login.current.method == "publickey" {
		h.dialer.keys.worked(login.current.key.public)
	}
	peer, _ := netip.ParseAddr(r.host)
	if tcp, ok := conn.(*net.TCPConn); ok {
		peer = tcp.RemoteAddr().(*net.TCPAddr).AddrPort().Addr()
	}
	h.mu.Lock()
	h.peer = peer.Unmap()
	if login.password != "" {
		h.loginPassword = login.password
	}
	h.mu.Unlock()
	h.log.Debugf("connected as %s", r)
	return newLink(ssh.NewClient(c, channels, requests), w, r, h.dialer.heartbeat), nil
}

// diagnose tells a failed handshake that must not be repeated from one that may be.
func diagnose(err error, w *wire, login *login) error {
	said := func(words ...string) bool {
		return slices.ContainsFunc(words, func(s string) bool { return strings.Contains(strings.ToLower(err.Error()), s) })
	}
	if refused, ok := errors.AsType[*failure](err); ok {
		return refused
	}
	if _, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok {
		return fail(ErrLogin, "cannot log in as %s: %v\nenable a current algorithm in its sshd_config", login.route, err)
	}
	switch {
	case strings.Contains(login.banner, "System is booting up"): // pam_nologin
		for _, s := range login.steps {
			s.refused = false
		}
		return &setback{errors.New("it is still booting"), down}
	case strings.Contains(login.banner, "System is going down"):
		return &setback{errors.New("it is shutting down"), down}
	case said("too many authentication"): // x/crypto has no type for a disconnect
		if login.resume() {
			return &setback{err, outOfTry}
		}
		return login.refusal()
	case errors.Is(err, errNothingLeft):
		return login.refusal()
	case login.answered || login.current != nil && said("ssh: disconnect"):
		login.note(fmt.Errorf("it then closed the connection: %w", err))
		return login.refusal()
	case w.expired.Load():
		return &setback{errors.New("it accepts connections, but the SSH handshake timed out"), down}
	}
	if proxy, ok := w.Conn.(*tunnel); ok && proxy.complaints != nil {
		if text := proxy.complaints(); text != "" {
			err = fmt.Errorf("ProxyCommand: %s", text)
		}
	}
	if banner := lastLines(login.banner); banner != "" {
		err = fmt.Errorf("%w; it said: %s", err, banner)
	}
	return &setback{err, dropped}
}

// transport opens the stream that SSH will run over. The caller calls done
// after the handshake, to let another through the same bastion or proxy.
func (h *Host) transport(ctx context.Context, r *route) (conn net.Conn, done func(), err error) {
	switch {
	case r.via != nil:
		return h.dialer.Host(*r.via).jump(ctx, r)
	case r.proxyCommand != "":
		if err := h.dialer.proxies.acquire(ctx); err != nil {
			return nil, nil, err
		}
		if conn, err = startProxy(r); err != nil {
			h.dialer.proxies.release()
		}
		return conn, h.dialer.proxies.release, err
	}
	if conn, err = (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", r.address()); err != nil {
		if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
			return nil, nil, fail(ErrUnreachable, "cannot reach %s: no such name in DNS or ssh_config", r.host)
		}
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err // the rest repeats the address
		}
		return nil, nil, &setback{err, down}
	}
	return conn, func() {}, nil
}

// jump opens a stream from this host, as a bastion, to the one behind it.
func (h *Host) jump(ctx context.Context, to *route) (net.Conn, func(), error) {
	h.isBastion.Store(true)
	l, err := h.primary(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("jump host: %w", err)
	}
	if err := h.handshakes.acquire(ctx); err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := l.forward(ctx, to.host, to.port)
	if err == nil {
		return conn, h.handshakes.release, nil
	}
	h.handshakes.release()
	if prohibited(err) {
		return nil, nil, fail(ErrUnreachable, "the jump host %s will not forward to %s; see AllowTcpForwarding and PermitOpen in its sshd_config", l.route.address(), to.address())
	}
	kind := down
	if errors.Is(err, ErrUnreachable) { // the bastion's own connection broke, and can be made again
		kind = dropped
	}
	return nil, nil, &setback{fmt.Errorf("from %s: %w", l.route.address(), err), kind}
}
