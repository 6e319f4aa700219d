package relay

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/installer/installer/internal/printable"
)

// Client directs one relay, which ends when its connection does.
type Client struct{ conn *http.ClientConn }

// NewClient takes the relay's standard input and output.
func NewClient(ctx context.Context, conn net.Conn) (*Client, error) {
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
	transport.Protocols, transport.HTTP2 = onlyHTTP2()
	opened, err := transport.NewClientConn(ctx, "http", serverName+":80")
	return &Client{opened}, err
}

// Listen opens the relay to the hosts that have the pass, and gives the address at which they find it.
func (c *Client) Listen(ctx context.Context, pass Pass, address netip.Addr) (netip.AddrPort, error) {
	body, _ := json.Marshal(opening{pass, address}) // It has only bytes and text.
	line, done, err := c.ask(ctx, "/listen", nil, bytes.NewReader(body))
	if err != nil {
		return netip.AddrPort{}, err
	}
	defer done()
	return netip.ParseAddrPort(line)
}

// Hold gives a path at which root can read the blob for as long as the relay runs. The relay has checked it against its digest.
func (c *Client) Hold(ctx context.Context, order Order, content io.Reader) (path string, err error) {
	text, _ := json.Marshal(order) // It has only numbers and text.
	path, done, err := c.ask(ctx, "/hold", http.Header{orderHeader: {string(text)}}, content)
	if err == nil {
		done()
	}
	return path, err
}

// Stream gives the path of a pipe, from which root can read the pieces once, until done is called.
func (c *Client) Stream(ctx context.Context, pieces []Piece) (path string, done func(), err error) {
	body, _ := json.Marshal(pieces) // They have only bytes and text.
	return c.ask(ctx, "/stream", nil, bytes.NewReader(body))
}

// ask gives the first line of the answer, which lasts until done is called.
func (c *Client) ask(ctx context.Context, path string, header http.Header, body io.Reader) (line string, done func(), err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+serverName+path, body)
	if err != nil {
		return "", nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := c.conn.RoundTrip(request) //nolint:bodyclose // done closes it.
	if err != nil {
		return "", nil, err
	}
	line, err = bufio.NewReader(io.LimitReader(response.Body, 4096)).ReadString('\n')
	line = printable.Clean(strings.TrimSpace(line))
	switch known := statuses()[response.StatusCode]; {
	case known != nil:
		err = fmt.Errorf("%w%s", known, strings.TrimPrefix(line, known.Error()))
	case response.StatusCode != http.StatusOK:
		err = errors.New(line)
	}
	if err != nil {
		response.Body.Close()
		return "", nil, err
	}
	return line, func() { response.Body.Close() }, nil
}
