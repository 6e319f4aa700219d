// Package pki makes a cluster's CAs, certificates and kubeconfigs, with the names and contents that kubeadm expects.
// It works in memory and writes nothing.
package pki

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Policy sets the keys and lifetimes of what an Authority makes. Certificates start ten minutes in the past,
// for hosts whose clocks lag, and never outlive their CA.
type Policy struct {
	// KeyType is ECDSA-P256 (the default), ECDSA-P384, RSA-2048, RSA-3072 or RSA-4096.
	KeyType string
	// Lifetime and CALifetime default to kubeadm's 365 and 3650 days.
	Lifetime, CALifetime time.Duration
	// Now stands in for the clock, unless it is zero.
	Now time.Time
	// Bridges are those of the cluster's record.
	Bridges []byte
}

const (
	backdate = 10 * time.Minute
	year     = 365 * 24 * time.Hour
)

func (p Policy) complete() (Policy, error) {
	if p.Lifetime < 0 || p.CALifetime < 0 {
		return p, errors.New("a certificate's lifetime cannot be negative")
	}
	p.KeyType = cmp.Or(p.KeyType, quickKey)
	p.Lifetime = cmp.Or(p.Lifetime, year)
	p.CALifetime = cmp.Or(p.CALifetime, 10*year)
	_, err := generator(p.KeyType)
	return p, err
}

func (p Policy) now() time.Time {
	if p.Now.IsZero() {
		return time.Now()
	}
	return p.Now
}

// Files holds contents by path relative to /etc/kubernetes, such as "pki/ca.crt" or "admin.conf".
type Files map[string][]byte

// The shared files, without their endings.
const (
	clusterCA    = "pki/ca"
	frontProxyCA = "pki/front-proxy-ca"
	etcdCA       = "pki/etcd/ca"
	tokenKey     = "pki/sa"
)

// SharedPaths lists the files that are the same on every master: three CAs with their keys, and the key pair
// that signs service account tokens.
func SharedPaths() []string {
	return []string{
		clusterCA + ".crt", clusterCA + ".key", frontProxyCA + ".crt", frontProxyCA + ".key",
		etcdCA + ".crt", etcdCA + ".key", tokenKey + ".key", tokenKey + ".pub",
	}
}

// Authority holds a cluster's CAs. It is safe for concurrent use.
type Authority struct {
	policy                    Policy
	shared                    Files
	cluster, frontProxy, etcd *signer
}

type signer struct {
	path string
	cert *x509.Certificate
	key  crypto.Signer
}

// New makes the CAs and the token key of a new cluster.
func New(policy Policy) (*Authority, error) {
	policy, err := policy.complete()
	if err != nil {
		return nil, err
	}
	files := Files{}
	for _, stem := range []string{clusterCA, frontProxyCA, etcdCA} {
		if files[stem+".crt"], files[stem+".key"], err = newCA(stem, "", policy); err != nil {
			return nil, err
		}
	}
	if files[tokenKey+".key"], files[tokenKey+".pub"], err = newTokenKey(policy); err != nil {
		return nil, err
	}
	return Load(files, policy)
}

// newCA gives it kubeadm's name, with the serial beside that if there is one.
func newCA(stem, serial string, policy Policy) (certPEM, keyPEM []byte, err error) {
	key, keyPEM, err := newKey(policy.KeyType)
	if err != nil {
		return nil, nil, err
	}
	name := map[string]string{clusterCA: "kubernetes", frontProxyCA: "front-proxy-ca", etcdCA: "etcd-ca"}[stem]
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, SerialNumber: serial},
		DNSNames:  []string{name},
		NotBefore: policy.now().Add(-backdate),
		NotAfter:  policy.now().Add(policy.CALifetime),
		KeyUsage:  x509.KeyUsageCertSign,
		IsCA:      true,
	}
	certPEM, err = sign(template, key, &signer{cert: template, key: key})
	return certPEM, keyPEM, err
}

func newTokenKey(policy Policy) (keyPEM, publicPEM []byte, err error) {
	// Some who check tokens, such as Entra's workload identity, know only RS256.
	keyType := policy.KeyType
	if !strings.HasPrefix(keyType, "RSA") {
		keyType = "RSA-2048"
	}
	key, keyPEM, err := newKey(keyType)
	if err != nil {
		return nil, nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	return keyPEM, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), err
}

// Load takes up a cluster's SharedPaths, ignores other files, and checks that each key is its certificate's.
// An expired CA loads, so that it can be reported, but signs nothing.
func Load(files Files, policy Policy) (*Authority, error) {
	policy, err := policy.complete()
	if err != nil {
		return nil, err
	}
	a := &Authority{policy: policy, shared: copyShared(files)}
	var faults [4]error
	a.cluster, faults[0] = loadSigner(files, clusterCA)
	a.frontProxy, faults[1] = loadSigner(files, frontProxyCA)
	a.etcd, faults[2] = loadSigner(files, etcdCA)
	faults[3] = checkTokenKey(files)
	if err := errors.Join(faults[:]...); err != nil {
		return nil, fmt.Errorf("%w\n  copy the right files from another master or from a backup", err)
	}
	return a, nil
}

func fault(files Files, path string, err error) error {
	if len(files[path]) == 0 {
		return fmt.Errorf("%s is missing or empty", path)
	}
	return fmt.Errorf("%s: %w", path, err)
}

func loadSigner(files Files, path string) (*signer, error) {
	cert, certErr := parseCertificate(files[path+".crt"])
	key, keyErr := parseKey(files[path+".key"])
	switch {
	case certErr != nil:
		return nil, fault(files, path+".crt", certErr)
	case keyErr != nil:
		return nil, fault(files, path+".key", keyErr)
	case !cert.IsCA:
		return nil, fmt.Errorf("%s.crt is not a CA's certificate", path)
	case !pairs(key, cert.PublicKey):
		return nil, fmt.Errorf("%s.key is not the key of %[1]s.crt", path)
	}
	return &signer{path + ".crt", cert, key}, nil
}

func checkTokenKey(files Files) error {
	key, err := parseKey(files[tokenKey+".key"])
	if err != nil {
		return fault(files, tokenKey+".key", err)
	}
	// While a key is rotated, sa.pub holds the old one too.
	if !slices.ContainsFunc(blocks(files[tokenKey+".pub"]), func(b *pem.Block) bool {
		public, err := x509.ParsePKIXPublicKey(b.Bytes)
		return err == nil && pairs(key, public)
	}) {
		return fault(files, tokenKey+".pub", errors.New("it lacks the public half of "+tokenKey+".key"))
	}
	return nil
}

func copyShared(files Files) Files {
	shared := Files{}
	for _, path := range SharedPaths() {
		shared[path] = bytes.Clone(files[path])
	}
	return shared
}

// Shared gives the SharedPaths, byte for byte as they were made or loaded.
func (a *Authority) Shared() Files { return copyShared(a.shared) }

// CACert is pki/ca.crt.
func (a *Authority) CACert() []byte { return bytes.Clone(a.shared[a.cluster.path]) }

// Fingerprint identifies the cluster's CA that signs.
func (a *Authority) Fingerprint() string { return fingerprint(a.cluster.cert) }

// Fingerprint is "sha256:" and the hex digest of the first certificate's DER. It is not kubeadm's discovery
// hash, which covers only the public key.
func Fingerprint(caPEM []byte) (string, error) {
	cert, err := parseCertificate(caPEM)
	if err != nil {
		return "", err
	}
	return fingerprint(cert), nil
}

func fingerprint(cert *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(cert.Raw))
}
