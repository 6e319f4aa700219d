package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/record"
)

// During a rotation each shared file holds the old and the new key. Every program signs with the first that it finds.

// ErrCAExpired marks the failure to sign with a CA whose time is over.
var ErrCAExpired = errors.New("a CA has expired")

// PathsOf lists those of SharedPaths that hold keys of this kind.
func PathsOf(kind record.KeyKind) []string {
	return slices.DeleteFunc(SharedPaths(), func(name string) bool {
		isToken := strings.HasPrefix(name, tokenKey+".")
		return kind != record.CAs && !isToken || kind != record.TokenKey && isToken
	})
}

// WithNewCAs adds a successor to each CA, and gives their fingerprints, the cluster CA's first. If own is set, it is that one.
func (a *Authority) WithNewCAs(own *CA, ownKey []byte) (next *Authority, fingerprints []string, err error) {
	files := a.Shared()
	for _, stem := range []string{clusterCA, frontProxyCA, etcdCA} {
		var cert, key []byte
		if stem == clusterCA && own != nil {
			cert, key, err = own.files(ownKey, a.policy.now())
		} else {
			// Clients find an issuer by its name, and some try only the first that has it.
			cert, key, err = newCA(stem, a.policy.now().UTC().Format("20060102-")+rand.Text()[:6], a.policy)
		}
		if err != nil {
			return nil, nil, err
		}
		made, err := Fingerprint(cert)
		if err != nil {
			return nil, nil, err
		}
		files.add(stem+".crt", cert)
		files.add(stem+".key", key)
		fingerprints = append(fingerprints, made)
	}
	next, err = Load(files, a.policy)
	return next, fingerprints, err
}

// WithNewTokenKey adds a successor to the key that signs tokens, and gives its ID.
func (a *Authority) WithNewTokenKey() (next *Authority, id string, err error) {
	key, public, err := newTokenKey(a.policy)
	if err != nil {
		return nil, "", err
	}
	files := a.Shared()
	files.add(tokenKey+".key", key)
	files.add(tokenKey+".pub", public)
	next, err = Load(files, a.policy)
	return next, keyID(blocks(public)[0].Bytes), err
}

func (f Files) add(name string, block []byte) {
	f[name] = slices.Concat(bytes.TrimSpace(f[name]), []byte("\n"), block)
}

// keyID is the kid in the header of the tokens that a key signs.
func keyID(publicDER []byte) string {
	sum := sha256.Sum256(publicDER)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// TokenKeyID is that of the key which signs tokens.
func (a *Authority) TokenKeyID() string {
	key, _ := parseKey(a.shared[tokenKey+".key"]) // Load has checked it.
	public, _ := x509.MarshalPKIXPublicKey(key.Public())
	return keyID(public)
}

// Arrange gives a pair of SharedPaths as a rotation's stage has it, from the pair of any stage. name is that of either file.
// It is false if they lack the new key.
func Arrange(name string, files Files, r record.Rotation) (Files, bool) {
	stem, public := strings.TrimSuffix(name, path.Ext(name)), ".crt"
	if stem == tokenKey {
		public = ".pub"
	}
	var old, fresh []*pem.Block
	for _, block := range blocks(files[stem+public]) {
		switch id, _ := identify(block); {
		case id == "":
		case slices.Contains(r.New, id):
			fresh = append(fresh, block)
		default:
			old = append(old, block)
		}
	}
	if len(fresh) == 0 || privateHalf(files[stem+".key"], fresh[0]) == nil {
		return nil, false
	}
	arranged := Files{}
	for _, block := range record.Arrange(r.Stage, old, fresh[0]) {
		arranged[stem+public] = append(arranged[stem+public], pem.EncodeToMemory(block)...)
		arranged[stem+".key"] = append(arranged[stem+".key"], privateHalf(files[stem+".key"], block)...)
	}
	return arranged, true
}

// identify gives a certificate's fingerprint or a public key's ID, and the key. Both are empty for anything else.
func identify(block *pem.Block) (string, crypto.PublicKey) {
	if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
		return fingerprint(cert), cert.PublicKey
	}
	if public, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
		return keyID(block.Bytes), public
	}
	return "", nil
}

func privateHalf(keys []byte, of *pem.Block) []byte {
	_, public := identify(of)
	for _, block := range blocks(keys) {
		text := pem.EncodeToMemory(block)
		if key, err := parseKey(text); err == nil && pairs(key, public) {
			return text
		}
	}
	return nil
}

// At gives the authority as a stage of its rotation has it. It is false if it lacks a new key.
func (a *Authority) At(r record.Rotation) (*Authority, bool) {
	files := a.Shared()
	for pair := range slices.Chunk(PathsOf(r.Of), 2) {
		arranged, held := Arrange(pair[0], a.shared, r)
		if !held {
			return nil, false
		}
		maps.Copy(files, arranged)
	}
	next, err := Load(files, a.policy)
	return next, err == nil
}

// Expired says whether a CA that signs has.
func (a *Authority) Expired() bool {
	return slices.ContainsFunc([]*signer{a.cluster, a.frontProxy, a.etcd}, func(s *signer) bool { return !a.policy.now().Before(s.cert.NotAfter) })
}

// FrontProxyCACert is pki/front-proxy-ca.crt.
func (a *Authority) FrontProxyCACert() []byte { return bytes.Clone(a.shared[a.frontProxy.path]) }

// Fingerprints has that of each certificate in a file.
func Fingerprints(bundle []byte) (all []string) {
	for _, block := range blocks(bundle) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, fingerprint(cert))
		}
	}
	return all
}

// IssuedByFirst says whether the first CA of a file has signed the first certificate of another.
func IssuedByFirst(bundle, certPEM []byte) bool {
	ca, caErr := parseCertificate(bundle)
	cert, certErr := parseCertificate(certPEM)
	return caErr == nil && certErr == nil && bytes.Equal(cert.RawIssuer, ca.RawSubject) && cert.CheckSignatureFrom(ca) == nil
}
