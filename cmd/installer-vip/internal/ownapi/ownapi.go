// Package ownapi is a master's way to its own API server.
package ownapi

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/master"
)

// Answers that say no more than that someone else has been quicker.
var (
	ErrChanged = errors.New("the object has changed")
	ErrGone    = errors.New("the object is gone")
)

// Client issues itself a certificate for each connection, which never leaves memory. So it depends on no file that can expire,
// follows a new CA, and the audit log tells it from people.
type Client struct {
	server    netip.AddrPort
	ca        string
	subject   pkix.Name
	transport *http.Transport
}

// New takes the path of the cluster's CA without .crt and .key.
func New(server netip.AddrPort, ca, user, group string) *Client {
	c := &Client{server: server, ca: ca, subject: pkix.Name{CommonName: user, Organization: []string{group}}}
	c.transport = &http.Transport{DialTLSContext: c.dial}
	return c
}

// LoadCA reads a CA and its key, from a path without .crt and .key.
func LoadCA(path string) (tls.Certificate, error) {
	ca, err := tls.LoadX509KeyPair(path+".crt", path+".key")
	if err != nil {
		return ca, fmt.Errorf("reading the CA %s.crt and its key: %w; run installer apply", path, err)
	}
	return ca, nil
}

func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	login, err := c.issue()
	if err != nil {
		return nil, err
	}
	roots, err := master.LoadCA(c.ca + ".crt")
	if err != nil {
		return nil, err
	}
	// The transport lets a dial outlive its request.
	dialer := tls.Dialer{
		NetDialer: &net.Dialer{Timeout: 15 * time.Second},
		Config:    &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{login}, MinVersion: tls.VersionTLS12},
	}
	return dialer.DialContext(ctx, network, address)
}

func (c *Client) issue() (login tls.Certificate, err error) {
	ca, err := LoadCA(c.ca)
	if err != nil {
		return login, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return login, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: c.subject, NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().Add(time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca.Leaf, key.Public(), ca.PrivateKey)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// Close ends the connections that are kept.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Open gives the body of a successful answer. The request's own is a merge patch, or empty.
func (c *Client) Open(ctx context.Context, method, path, body string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, "https://"+c.server.String()+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/merge-patch+json")
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body) // The status decides.
	switch resp.StatusCode {
	case http.StatusConflict:
		return nil, ErrChanged
	case http.StatusNotFound:
		return nil, ErrGone
	case http.StatusUnauthorized:
		c.Close() // The connection has outlived its certificate, or that one's CA.
	}
	return nil, fmt.Errorf("the API answered %d: %.200q", resp.StatusCode, answer)
}

// Call is Open for an answer that ends.
func (c *Client) Call(ctx context.Context, method, path, body string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	answer, err := c.Open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	return io.ReadAll(answer)
}
