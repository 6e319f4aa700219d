package remote

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

//go:embed relay.sh
var relayScript string

// DialContext opens a TCP connection from the host. Where sshd forbids
// forwarding, a program on the host relays it. ctx bounds only the dialling.
func (h *Host) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if network != "tcp" && network != "tcp4" && network != "tcp6" {
		return nil, net.UnknownNetworkError(network)
	}
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := parsePort(portText)
	if err != nil || !plainWord.MatchString(host) {
		return nil, fmt.Errorf("%q is not a host and a port", address)
	}
	conn, err := h.forward(ctx, host, port)
	if prohibited(err) {
		conn, err = h.relay(ctx, host, port)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s from %s: %w", address, h.target.Address, err)
	}
	return conn, nil
}

var errProhibited = errors.New("sshd forbids forwarding")

func prohibited(err error) bool { return errors.Is(err, errProhibited) }

func (h *Host) forward(ctx context.Context, host string, port uint16) (net.Conn, error) {
	if h.noForwarding.Load() {
		return nil, errProhibited
	}
	for redialled := false; ; redialled = true {
		l, err := h.primary(ctx)
		if err != nil {
			return nil, err
		}
		conn, err := l.forward(ctx, host, port)
		if prohibited(err) {
			h.noForwarding.Store(true)
		}
		if redialled || !errors.Is(err, ErrUnreachable) {
			return conn, err
		}
	}
}

func (l *link) forward(ctx context.Context, host string, port uint16) (net.Conn, error) {
	channel, requests, err := l.open(ctx, "direct-tcpip", ssh.Marshal(struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}{host, uint32(port), "127.0.0.1", 0}))
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		// OpenSSH calls DisableForwarding a failure to connect, but gives no errno for it.
		if refusal.Reason != ssh.ConnectionFailed || refusal.Message == "open failed" {
			return nil, errProhibited
		}
		return nil, errors.New(Clean(refusal.Message))
	} else if err != nil {
		return nil, err
	}
	go ssh.DiscardRequests(requests)
	return newTunnel(host, port, channel, channel, func() { _ = channel.Close() }), nil
}

// relay needs no privileges, so it runs without sudo.
func (h *Host) relay(ctx context.Context, host string, port uint16) (net.Conn, error) {
	p, err := h.start(ctx, []string{"/bin/sh", "-c", relayScript, "relay", host, fmt.Sprint(port)}, true, false)
	if err != nil {
		return nil, err
	}
	ready := make(chan error, 1)
	go func() {
		if _, err := p.stdout.ReadString('\n'); err == nil {
			ready <- nil
			_, _ = io.Copy(io.Discard, p.stderr)
			return
		}
		said, _ := io.ReadAll(io.LimitReader(p.stderr, tailBytes))
		<-p.ended
		if p.code < 0 {
			ready <- p.link.lost()
		} else {
			ready <- errors.New(lastLines(string(said)))
		}
	}()
	select {
	case err = <-ready:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		p.abandon()
		return nil, err
	}
	return newTunnel(host, port, p.stdout, p, func() {
		_ = p.CloseWrite()
		select { // let it pass on the last bytes; nc does not stop by itself
		case <-p.ended:
		case <-time.After(time.Second):
			p.abandon()
		}
	}), nil
}

// startProxy runs ssh_config's ProxyCommand.
func startProxy(r *route) (net.Conn, error) {
	said := &tail{}
	cmd := shelter(exec.Command("/bin/sh", "-c", "exec "+r.proxyCommand))
	cmd.Stderr, cmd.WaitDelay = said, time.Second
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the ProxyCommand for %s: %w", r.address(), err)
	}
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	t := newTunnel(r.host, r.port, stdout, stdin, stop)
	t.complaints = func() string {
		stop()
		return lastLines(said.String())
	}
	return t, nil
}

// tunnel makes a net.Conn of two streams. SSH channels have no deadlines and
// close only when the peer agrees; the pipe in between fixes both.
type tunnel struct {
	net.Conn
	remote     net.Addr
	complaints func() string // of a ProxyCommand that failed
}

func newTunnel(host string, port uint16, r io.Reader, w io.Writer, end func()) *tunnel {
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(far, r)
		_ = far.Close()
	}()
	go func() {
		// After a failed write there may still be a reply to read.
		if _, err := io.Copy(w, far); err != nil {
			_, _ = io.Copy(io.Discard, far)
		}
		end()
	}()
	ip, _ := netip.ParseAddr(host)
	return &tunnel{Conn: near, remote: net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, port))}
}

func (t *tunnel) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.IPv4zero} }
func (t *tunnel) RemoteAddr() net.Addr { return t.remote }

// A pipe refuses deadlines once its other end has closed, which a socket does not.

func (t *tunnel) SetDeadline(at time.Time) error      { _ = t.Conn.SetDeadline(at); return nil }
func (t *tunnel) SetReadDeadline(at time.Time) error  { _ = t.Conn.SetReadDeadline(at); return nil }
func (t *tunnel) SetWriteDeadline(at time.Time) error { _ = t.Conn.SetWriteDeadline(at); return nil }
