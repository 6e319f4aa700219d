package etcd

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/render"
)

// Credentials are what the API servers trust an external etcd by, and show to it.
type Credentials struct {
	// Files are the credentials as a master stores them.
	Files []render.File

	roots *x509.CertPool
	pair  tls.Certificate
}

// NewCredentials checks PEM text. Its errors name the Clusterfile's fields, and quote nothing.
func NewCredentials(ca, cert, key []byte) (*Credentials, error) {
	c := &Credentials{roots: x509.NewCertPool()}
	if !c.roots.AppendCertsFromPEM(ca) || bytes.Contains(ca, []byte("PRIVATE KEY")) {
		return nil, errors.New("caFile must hold PEM certificates, and no key")
	}
	var err error
	if c.pair, err = tls.X509KeyPair(cert, key); err != nil {
		return nil, fmt.Errorf("certFile and keyFile must hold a PEM certificate and its key, with no passphrase (%w)", err)
	}
	// One file may hold both, and the certificate's copy is for all to read.
	var chain []byte
	for _, der := range c.pair.Certificate {
		chain = append(chain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	c.Files = render.EtcdClientFiles(ca, chain, key)
	return c, nil
}

// Expiry is when the client certificate expires.
func (c *Credentials) Expiry() time.Time { return c.pair.Leaf.NotAfter }

// Sums gives the SHA-256 of each of Files, by path.
func (c *Credentials) Sums() map[string]string {
	sums := map[string]string{}
	for _, f := range c.Files {
		sums[f.Path] = checksum.Of(f.Data)
	}
	return sums
}

// config shows the certificate whichever CAs the server asks for, as an API server does.
func (c *Credentials) config(server string) *tls.Config {
	return &tls.Config{
		RootCAs: c.roots, ServerName: server, NextProtos: []string{"h2"},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.pair, nil },
	}
}
