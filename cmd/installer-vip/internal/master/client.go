// Package master talks to the masters' API servers, directly and without credentials.
package master

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/installer/installer/internal/vip"
)

// requestTimeout bounds a connection attempt, and a request up to its first answer.
const requestTimeout = 5 * time.Second

// Client reaches one master. It keeps its connection between requests, because
// a TLS handshake for each probe would be most of this program's work.
type Client struct {
	cfg       vip.Config
	address   string
	transport *http.Transport
	probing   *tls.Conn
}

// NewClient returns a client for the master at address.
func NewClient(cfg vip.Config, address netip.Addr) *Client {
	c := &Client{cfg: cfg, address: netip.AddrPortFrom(address, cfg.Port).String()}
	c.transport = &http.Transport{
		DialTLSContext:         c.dial,
		DisableCompression:     true,
		ResponseHeaderTimeout:  requestTimeout,
		MaxResponseHeaderBytes: 64 << 10,
	}
	return c
}

// Disconnect closes the kept connections. The next request makes a new one.
func (c *Client) Disconnect() {
	c.transport.CloseIdleConnections()
	if c.probing != nil {
		c.probing.Close()
		c.probing = nil
	}
}

// get uses the transport alone, so no redirect or proxy can lead away from the master.
func (c *Client) get(ctx context.Context, path string) (*http.Response, error) {
	req, err := c.request(ctx, path)
	if err != nil {
		return nil, err
	}
	return c.transport.RoundTrip(req)
}

func (c *Client) request(ctx context.Context, path string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+c.address+path, nil)
	if err == nil {
		req.Header.Set("User-Agent", "installer-vip/"+vip.Version)
	}
	return req, err
}

func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	config, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: requestTimeout}, Config: config}
	return dialer.DialContext(ctx, network, address)
}

// tlsConfig is made for each connection, so that a replaced CA needs no restart.
func (c *Client) tlsConfig() (*tls.Config, error) {
	roots, err := LoadCA(c.cfg.CAFile)
	if err != nil {
		return nil, err
	}
	return &tls.Config{RootCAs: roots, ServerName: c.cfg.ServerName, MinVersion: tls.VersionTLS12}, nil
}

// LoadCA reads the certificates that masters are checked against.
func LoadCA(path string) (*x509.CertPool, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the cluster's CA: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s holds no PEM certificate: caFile must name the cluster's CA", path)
	}
	return roots, nil
}
