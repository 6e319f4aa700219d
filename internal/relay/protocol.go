// Package relay is the program that holds content on a host for the length of one run, and passes it on to the run's other
// hosts; see docs/transfers.md. The installer directs it with HTTP/2 on its standard input and output, and hosts ask each
// other for blobs as they would ask an OCI registry.
package relay

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/netip"
	"time"
)

// Port is where a relay listens, unless that is taken.
const Port = 10270

const (
	// silence is how long either end waits before it pings the other, and then for the answer.
	silence = 15 * time.Second
	// window is what sshd lets a session have under way.
	window = 2 << 20

	serverName = "relay"
	blobsPath  = "/v2/installer/blobs/sha256:"
	// orderHeader has an Order, since the body may be the content.
	orderHeader = "Order"
)

// What became of an Order. Any other error is the relay's own.
var (
	ErrAbsent    = errors.New("it does not have that content")
	ErrUnreached = errors.New("it cannot be reached")
	ErrCorrupt   = errors.New("it served other bytes than the digest says")
)

func statuses() map[int]error {
	return map[int]error{http.StatusNotFound: ErrAbsent, http.StatusBadGateway: ErrUnreached, http.StatusUnprocessableEntity: ErrCorrupt}
}

// Pass is what the hosts of one run know each other by. It opens nothing else, and is never on a disk.
type Pass struct {
	Certificate []byte
	Key         ed25519.PrivateKey
	// Token gets a host only this program, before it can speak TLS.
	Token string
}

// NewPass makes one that no host's clock can find too early or too late.
func NewPass() (Pass, error) {
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Pass{}, err
	}
	template := &x509.Certificate{DNSNames: []string{serverName}, NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	return Pass{certificate, key, rand.Text()}, err
}

// tls is for both ends, each of which must show the pass.
func (p Pass) tls() (*tls.Config, error) {
	certificate, err := x509.ParseCertificate(p.Certificate)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{p.Certificate}, PrivateKey: p.Key}}, MinVersion: tls.VersionTLS13,
		RootCAs: trusted, ServerName: serverName, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}

// opening tells a relay to listen, at the address if it is one of the host's, or else at that of its default route.
type opening struct {
	Pass    Pass
	Address netip.Addr
}

// Order tells a relay to hold a blob. With neither From nor KeptAt, the content comes with it.
type Order struct {
	SHA256 string
	Size   int64
	// From is another relay.
	From netip.AddrPort
	// KeptAt are files of the host's that may be the blob.
	KeptAt []string
	// Folder, which need not exist, says on which file system the blob is to lie. Room is how much of that the host is about to fill.
	Folder string
	Room   int64
}

// Piece is a stretch of a stream: text, or a blob that the relay holds.
type Piece struct {
	Text   []byte `json:",omitempty"`
	SHA256 string `json:",omitempty"`
}

func onlyHTTP2() (*http.Protocols, *http.HTTP2Config) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols, &http.HTTP2Config{
		SendPingTimeout: silence, PingTimeout: silence, MaxReadFrameSize: 128 << 10, MaxReceiveBufferPerConnection: window, MaxReceiveBufferPerStream: window,
	}
}
