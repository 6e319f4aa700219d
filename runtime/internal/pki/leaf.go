package pki

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Identity is who a client certificate speaks for.
type Identity struct {
	User   string
	Groups []string
	// Lifetime is the policy's if zero.
	Lifetime time.Duration
}

// leaf describes a certificate to issue.
type leaf struct {
	Identity
	by             *signer
	server, client bool
	sans           []string // names and addresses
	keyType        string   // the policy's if empty
}

func (a *Authority) issue(l leaf) (certPEM, keyPEM []byte, err error) {
	now, ca := a.policy.now(), l.by.cert
	switch {
	case l.User == "":
		return nil, nil, errors.New("a certificate needs a user or host name")
	case l.Lifetime < 0:
		return nil, nil, fmt.Errorf("the lifetime of %q's certificate cannot be negative", l.User)
	case !now.Before(ca.NotAfter):
		return nil, nil, fmt.Errorf("the CA %s expired at %s and can sign nothing%.0w\n  check this machine's clock; if it is right, run: installer rotate ca",
			l.by.path, ca.NotAfter.Format(time.RFC3339), ErrCAExpired)
	case now.Before(ca.NotBefore):
		return nil, nil, fmt.Errorf("the CA %s is not valid before %s\n  check this machine's clock", l.by.path, ca.NotBefore.Format(time.RFC3339))
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: l.User, Organization: l.Groups},
		NotBefore: now.Add(-backdate),
		NotAfter:  now.Add(min(cmp.Or(l.Lifetime, a.policy.Lifetime), ca.NotAfter.Sub(now))),
	}
	if l.server {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if l.client {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}
	for _, san := range l.sans {
		if err := addSAN(template, san); err != nil {
			return nil, nil, err
		}
	}
	key, keyPEM, err := newKey(cmp.Or(l.keyType, a.policy.KeyType))
	if err != nil {
		return nil, nil, err
	}
	if certPEM, err = sign(template, key, l.by); err != nil {
		return nil, nil, err
	}
	if err := l.by.vouches(certPEM, now); err != nil {
		return nil, nil, err
	}
	return certPEM, keyPEM, nil
}

func addSAN(cert *x509.Certificate, san string) error {
	if addr, err := netip.ParseAddr(san); err == nil {
		if ip := net.IP(addr.Unmap().AsSlice()); !slices.ContainsFunc(cert.IPAddresses, ip.Equal) {
			cert.IPAddresses = append(cert.IPAddresses, ip)
		}
		return nil
	}
	name := strings.ToLower(san)
	for label := range strings.SplitSeq(strings.TrimPrefix(name, "*."), ".") {
		if label == "" || len(label) > 63 || len(name) > 253 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return fmt.Errorf("%q cannot go into a certificate: write an IP address or a DNS name, with no port or scheme", san)
		}
	}
	if !slices.Contains(cert.DNSNames, name) {
		cert.DNSNames = append(cert.DNSNames, name)
	}
	return nil
}

func texts(addrs []netip.Addr) (all []string) {
	for _, addr := range addrs {
		all = append(all, addr.String())
	}
	return all
}

// Client issues a certificate that the API server accepts.
func (a *Authority) Client(id Identity) (certPEM, keyPEM []byte, err error) {
	return a.issue(leaf{Identity: id, by: a.cluster, client: true})
}

// Serving issues the serving certificate of the named node's kubelet. It cannot be used to log in.
func (a *Authority) Serving(name string, ips []netip.Addr) (certPEM, keyPEM []byte, err error) {
	return a.issue(leaf{
		Identity: Identity{User: "system:node:" + name, Groups: []string{"system:nodes"}},
		by:       a.cluster, server: true, sans: append(texts(ips), name),
	})
}

// session outlasts any one command.
const session = 12 * time.Hour

// APIClientTLS trusts the cluster's CA and logs in as id, for twelve hours unless id says otherwise.
func (a *Authority) APIClientTLS(id Identity) (*tls.Config, error) { return a.clientTLS(a.cluster, id) }

// EtcdClientTLS trusts etcd's CA and is accepted by its members for twelve hours.
func (a *Authority) EtcdClientTLS() (*tls.Config, error) {
	return a.clientTLS(a.etcd, Identity{User: "installer-etcd-client"})
}

func (a *Authority) clientTLS(by *signer, id Identity) (*tls.Config, error) {
	id.Lifetime = cmp.Or(id.Lifetime, session)
	certPEM, keyPEM, err := a.issue(leaf{Identity: id, by: by, client: true, keyType: quickKey})
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(a.shared[by.path])
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, MinVersion: tls.VersionTLS12}, nil
}
