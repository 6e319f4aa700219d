package master

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/health"
	"github.com/installer/installer/internal/vip"
)

const (
	answerLimit = 128 << 10
	// stalled is longer than a master can make a probe last, so this process must have stood still. A master may
	// by then have hung up on it.
	stalled = 5 * health.Timeout
)

// Probe asks /readyz, or a registry's front page, once. The error explains any result but OK.
// Only the time for which the master keeps this node waiting counts against it. It is not safe for concurrent use.
func (c *Client) Probe(ctx context.Context) (health.Result, error) {
	path := "/readyz"
	if c.cfg.Registry != "" && c.cfg.Port == vip.RegistryPort {
		path = "/" // The one path that a registry answers without a login.
	}
	for {
		start, reused := time.Now(), c.probing != nil
		status, err := c.ask(ctx, path)
		switch {
		case err == nil && status == http.StatusOK:
			return health.OK, nil
		case err == nil:
			return health.Unready, fmt.Errorf("%s answered %d", path, status)
		case ctx.Err() != nil, errors.Is(err, errSilent), !reused && time.Since(start) < stalled:
			return health.Failed, err
		}
		// A healthy master may close a connection that has been idle, so a new one decides.
	}
}

// ask keeps the connection only if it is fit for another request.
func (c *Client) ask(ctx context.Context, path string) (status int, err error) {
	req, err := c.request(ctx, path)
	if err != nil {
		return 0, err
	}
	conn := c.probing
	if conn == nil {
		config, err := c.tlsConfig()
		if err != nil {
			return 0, err
		}
		plain, err := dialPatiently(ctx, c.address)
		if err != nil {
			return 0, err
		}
		conn = tls.Client(plain, config)
	}
	c.probing = nil
	defer context.AfterFunc(ctx, func() { conn.NetConn().Close() })()
	defer func() {
		if c.probing == nil {
			conn.NetConn().Close()
		}
	}()
	if err := conn.Handshake(); err != nil {
		return 0, err
	}
	if err := req.Write(conn); err != nil {
		return 0, err
	}
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, answerLimit)), req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	// The status decides. The body is read only so that the connection can be used again.
	if _, err := io.Copy(io.Discard, resp.Body); err == nil && !resp.Close {
		c.probing = conn
	}
	return resp.StatusCode, nil
}
