package relay

import (
	"bufio"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// dialLimit covers one lost packet.
	dialLimit = 2500 * time.Millisecond
	// stallLimit is how long a source may send nothing before another is tried.
	stallLimit = 10 * time.Second
	// tlsHandshake is the first byte of a TLS connection.
	tlsHandshake = 0x16
)

// peers is the relay's side towards the run's other hosts.
type peers struct {
	spool     *spool
	transport atomic.Pointer[http.Transport]
}

func (p *peers) open(life context.Context, o opening) (net.Addr, error) {
	config, err := o.Pass.tls()
	if err != nil {
		return nil, err
	}
	listener, err := listen(o.Address)
	if err != nil {
		return nil, err
	}
	p.transport.Store(&http.Transport{
		DialContext: (&net.Dialer{Timeout: dialLimit}).DialContext, TLSClientConfig: config, IdleConnTimeout: stallLimit, DisableCompression: true,
	})
	secured := newHandoff(life, listener.Addr())
	registry := &http.Server{Handler: http.HandlerFunc(p.serveBlob), ReadHeaderTimeout: stallLimit, ErrorLog: log.New(io.Discard, "", 0)}
	context.AfterFunc(life, func() {
		listener.Close()
		registry.Close()
	})
	go func() { _ = registry.Serve(tls.NewListener(secured, config)) }() // It ends with the relay.
	go func() {
		// Hosts are then refused at once, and do not wait for an answer.
		defer listener.Close()
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go admit(conn, o.Pass.Token, secured)
		}
	}()
	return listener.Addr(), nil
}

// listen takes one address, never all of the host's.
func listen(wanted netip.Addr) (listener net.Listener, err error) {
	err = errors.New("the host has no default route")
	for _, address := range []func() netip.Addr{func() netip.Addr { return wanted }, defaultSource} {
		for _, port := range []uint16{Port, 0} {
			if ip := address(); ip.IsValid() {
				if listener, err = net.Listen("tcp", netip.AddrPortFrom(ip, port).String()); err == nil {
					return listener, nil
				}
			}
		}
	}
	return nil, err
}

// defaultSource asks the kernel for its route to an address that no site uses. No packet is sent.
func defaultSource() netip.Addr {
	for _, nowhere := range []string{"192.0.2.1:9", "[2001:db8::1]:9"} {
		if conn, err := net.Dial("udp", nowhere); err == nil {
			defer conn.Close()
			own, _ := netip.ParseAddrPort(conn.LocalAddr().String()) // It is a socket's.
			return own.Addr()
		}
	}
	return netip.Addr{}
}

// peeked is a connection whose first bytes are in a buffer.
type peeked struct {
	net.Conn
	buffer *bufio.Reader
}

func (p peeked) Read(b []byte) (int, error) { return p.buffer.Read(b) }

// admit gives a host that sends the token this program, since a shell cannot speak TLS.
func admit(conn net.Conn, token string, secured handoff) {
	in := peeked{conn, bufio.NewReader(conn)}
	_ = conn.SetDeadline(time.Now().Add(3 * stallLimit)) // If it fails, so does the read.
	if first, err := in.buffer.Peek(1); err == nil && first[0] == tlsHandshake {
		_ = conn.SetDeadline(time.Time{})
		secured.give(in)
		return
	}
	defer conn.Close()
	line, _ := in.buffer.ReadSlice('\n') // A part of a line is not the token.
	if subtle.ConstantTimeCompare(line, []byte(token+"\n")) == 0 {
		return
	}
	if program, err := os.Open("/proc/self/exe"); err == nil {
		defer program.Close()
		_, _ = io.Copy(conn, program) // The other host checks the sum.
	}
}

func (p *peers) serveBlob(w http.ResponseWriter, r *http.Request) {
	blob, err := p.spool.open(strings.TrimPrefix(r.URL.Path, blobsPath))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer blob.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, blob)
}

func (p *peers) pull(ctx context.Context, o Order) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallLimit, func() { cancel(fmt.Errorf("nothing came for %s", stallLimit)) })
	defer stall.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+o.From.String()+blobsPath+o.SHA256, nil)
	if err != nil {
		return err
	}
	transport := p.transport.Load()
	if transport == nil {
		return errors.New("the relay has no pass yet")
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreached, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return ErrAbsent
	}
	return p.spool.take(o, watched{response.Body, stall})
}

// watched is a source's content. Its failures are the source's, and the time between reads is not.
type watched struct {
	content io.Reader
	stall   *time.Timer
}

func (w watched) Read(b []byte) (int, error) {
	w.stall.Reset(stallLimit)
	defer w.stall.Stop()
	n, err := w.content.Read(b)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", ErrUnreached, err)
	}
	return n, err
}
