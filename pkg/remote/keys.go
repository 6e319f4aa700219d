package remote

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// keyring holds the operator's keys, so that each is read and unlocked once.
type keyring struct {
	mu       sync.Mutex
	files    map[string]*keyFile
	agents   map[string][]ssh.Signer
	conns    []net.Conn
	accepted ssh.PublicKey // the last key to work, which is likely to work next
}

type keyFile struct {
	path   string
	pem    []byte
	public ssh.PublicKey // nil if it can only be had by unlocking
	err    error         // why the private half is of no use

	mu     sync.Mutex
	signer ssh.Signer
	wrong  []string // passphrases that failed; each try is slow by design
}

// identity is one key or certificate to offer.
type identity struct {
	name   string
	public ssh.PublicKey // nil if it can only be had from signer
	signer func() (ssh.Signer, error)
}

func readPublicKey(path string) ssh.PublicKey {
	text, _ := os.ReadFile(path)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text) // a missing or bad file gives nil
	return key
}

func (k *keyring) file(path string) *keyFile {
	if f := k.files[path]; f != nil {
		return f
	}
	f := &keyFile{path: path}
	k.files[path] = f
	f.pem, f.err = os.ReadFile(path)
	if f.err == nil {
		f.signer, f.err = ssh.ParsePrivateKey(f.pem)
	}
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](f.err); ok {
		f.public, f.err = locked.PublicKey, nil
	} else if f.err == nil {
		f.public = f.signer.PublicKey()
	} else { // the file may be a public key that picks one of the agent's
		f.public = readPublicKey(path)
	}
	if f.public == nil {
		f.public = readPublicKey(path + ".pub")
	}
	return f
}

func (f *keyFile) unlock(passphrase func(path string) (string, error)) (ssh.Signer, error) {
	f.mu.Lock()
	signer := f.signer
	f.mu.Unlock()
	if signer != nil {
		return signer, nil
	}
	phrase, err := passphrase(f.path)
	if err != nil {
		return nil, fmt.Errorf("%s is encrypted and needs a passphrase: %w; set one, or load the key with ssh-add", f.path, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.signer == nil && !slices.Contains(f.wrong, phrase) {
		if f.signer, err = ssh.ParsePrivateKeyWithPassphrase(f.pem, []byte(phrase)); err != nil {
			f.wrong = append(f.wrong, phrase)
		}
	}
	if f.signer == nil {
		return nil, fmt.Errorf("the passphrase does not unlock %s", f.path)
	}
	return f.signer, nil
}

// agent lists an agent's keys. One that does not answer has none, as for ssh.
func (k *keyring) agent(socket string) []ssh.Signer {
	if signers, asked := k.agents[socket]; asked || socket == "" {
		return signers
	}
	k.agents[socket] = nil
	conn, err := net.DialTimeout("unix", socket, connectTimeout)
	if err != nil {
		return nil
	}
	k.conns = append(k.conns, conn)
	_ = conn.SetDeadline(time.Now().Add(connectTimeout))
	k.agents[socket], _ = agent.NewClient(conn).Signers()
	_ = conn.SetDeadline(time.Time{}) // signing may wait for a touch
	return k.agents[socket]
}

// identities lists what to offer on a route, the likeliest first, and says
// what is wrong with the key files that were left out.
func (k *keyring) identities(r *route, passphrase func(string) (string, error)) (ids []identity, faults []string, _ error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.files == nil {
		k.files, k.agents = map[string]*keyFile{}, map[string][]ssh.Signer{}
	}
	var held []identity
	for _, signer := range k.agent(r.agent) {
		held = append(held, identity{"the agent's keys", signer.PublicKey(), func() (ssh.Signer, error) { return signer, nil }})
	}
	certificates := slices.Clone(r.certificates)
	var chosen, others []identity
	for i, path := range append([]string{r.keyFile}, r.identityFiles...) {
		if path == "" {
			continue
		}
		f := k.file(path)
		id := identity{path, f.public, func() (ssh.Signer, error) { return f.unlock(passphrase) }}
		if j := slices.IndexFunc(held, func(h identity) bool { return h.is(f.public) }); j >= 0 {
			id.signer = held[j].signer
		} else if f.err != nil {
			if i == 0 {
				return nil, nil, fail(ErrLogin, "cannot use %s as a private key: %v", path, f.err)
			}
			if !r.defaultFiles || !errors.Is(f.err, fs.ErrNotExist) {
				faults = append(faults, fmt.Sprintf("cannot use %s: %v", path, f.err))
			}
			continue
		}
		certificates = append(certificates, strings.TrimSuffix(path, ".pub")+"-cert.pub")
		if i == 0 || !r.defaultFiles {
			chosen = append(chosen, id)
		} else {
			others = append(others, id)
		}
	}
	for _, id := range held {
		cert, _ := parsed(id.public).(*ssh.Certificate)
		if !r.identitiesOnly || cert != nil && slices.ContainsFunc(chosen, func(c identity) bool { return c.is(cert.Key) }) {
			others = append(others, id)
		}
	}
	if i := slices.IndexFunc(others, func(id identity) bool { return id.is(k.accepted) }); i > 0 {
		others = append([]identity{others[i]}, others...)
	}
	for _, id := range slices.Concat(chosen, others) {
		for _, id := range append(id.certified(certificates), id) {
			if !slices.ContainsFunc(ids, func(earlier identity) bool { return earlier.is(id.public) }) {
				ids = append(ids, id)
			}
		}
	}
	return ids, faults, nil
}

// parsed turns the agent's opaque keys into ones whose type can be asked.
func parsed(key ssh.PublicKey) ssh.PublicKey {
	key, _ = ssh.ParsePublicKey(key.Marshal())
	return key
}

func (id identity) is(key ssh.PublicKey) bool {
	return id.public != nil && key != nil && sameKey(id.public, key)
}

// certified pairs a key with those of the certificate files that are for it.
func (id identity) certified(paths []string) (ids []identity) {
	for _, path := range paths {
		if cert, ok := readPublicKey(path).(*ssh.Certificate); ok && id.is(cert.Key) {
			ids = append(ids, identity{path, cert, id.signer})
		}
	}
	return ids
}

func (k *keyring) worked(key ssh.PublicKey) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.accepted = key
}

func (k *keyring) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, conn := range k.conns {
		_ = conn.Close()
	}
}

// lateSigner unlocks its key only once the server has said that it would
// accept it, so that nobody is asked for the passphrase of a useless key.
type lateSigner struct {
	identity
	failed func(error)
}

func (s lateSigner) PublicKey() ssh.PublicKey { return s.public }

func (s lateSigner) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return s.SignWithAlgorithm(rand, data, "")
}

func (s lateSigner) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (signature *ssh.Signature, _ error) {
	signer, err := s.signer()
	if flexible, ok := signer.(ssh.AlgorithmSigner); ok {
		signature, err = flexible.SignWithAlgorithm(rand, data, algorithm)
	} else if err == nil {
		signature, err = signer.Sign(rand, data)
	}
	if err != nil {
		s.failed(err)
	}
	return signature, err
}
