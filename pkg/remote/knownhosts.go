package remote

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/installer/installer/internal/shell"
)

// knownHosts is the known_hosts files, each read once, and the keys learnt since. The matching is ours because
// x/crypto's, which skeema/knownhosts wraps, misses a name in another case and a wildcard port. The changed key of
// such a host would pass as a new host's.
type knownHosts struct {
	notice func(string)

	mu    sync.Mutex
	files map[string][]knownKey
}

type knownKey struct {
	marker string // "", "cert-authority" or "revoked"
	hosts  []string
	key    ssh.PublicKey
	file   string
}

func (k knownKey) matches(name string) bool {
	hashed, ok := strings.CutPrefix(k.hosts[0], "|1|")
	if !ok {
		return matchList(k.hosts, name)
	}
	salt, sum, _ := strings.Cut(hashed, "|")
	key, err := base64.StdEncoding.DecodeString(salt)
	mac := hmac.New(sha1.New, key)
	mac.Write([]byte(name))
	return err == nil && base64.StdEncoding.EncodeToString(mac.Sum(nil)) == sum
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

// knownNames gives the name that known_hosts files a host under, and that name without its port.
func (r *route) knownNames() (name, bare string) {
	if r.hostKeyAlias != "" {
		return strings.ToLower(r.hostKeyAlias), strings.ToLower(r.hostKeyAlias)
	}
	bare = strings.ToLower(r.host)
	if r.port == 22 {
		return bare, bare
	}
	return fmt.Sprintf("[%s]:%d", bare, r.port), bare
}

// about returns the lines that match name. The caller holds the lock.
func (k *knownHosts) about(r *route, name string) (found []knownKey, _ error) {
	if k.files == nil {
		k.files = map[string][]knownKey{}
	}
	// The nameless file holds what was learnt with nowhere to save it.
	for _, path := range slices.Concat(r.userKnown, r.otherKnown, []string{""}) {
		if _, read := k.files[path]; !read {
			text, err := os.ReadFile(path)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, fail(ErrHostKey, "cannot check the host key of %s: %v", r.address(), err)
			}
			k.files[path] = parseKnownHosts(text, path)
		}
		for _, line := range k.files[path] {
			if line.marker == "revoked" || line.matches(name) {
				found = append(found, line)
			}
		}
	}
	return found, nil
}

// parseKnownHosts skips the lines that it cannot read, as ssh does.
func parseKnownHosts(text []byte, file string) (keys []knownKey) {
	for line := range bytes.Lines(text) {
		if marker, hosts, key, _, _, err := ssh.ParseKnownHosts(line); err == nil {
			keys = append(keys, knownKey{marker, hosts, key, file})
		}
	}
	return keys
}

// algorithms puts first the kinds of host key that can be checked, so that a
// host with several keys shows the one on file.
func (k *knownHosts) algorithms(r *route) ([]string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	name, bare := r.knownNames()
	var certificates, known []string
	rsa := []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	for _, name := range slices.Compact([]string{name, bare}) {
		lines, err := k.about(r, name)
		if err != nil {
			return nil, err
		}
		for _, line := range lines {
			switch {
			case line.marker == "cert-authority":
				certificates = []string{
					ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01,
					ssh.CertAlgoECDSA521v01, ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
				}
			case line.marker != "":
			case line.key.Type() == ssh.KeyAlgoRSA:
				known = append(known, rsa...)
			default:
				known = append(known, line.key.Type())
			}
		}
	}
	rest := []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521}
	var order []string
	for _, algorithm := range slices.Concat(certificates, known, rest, rsa) {
		if !slices.Contains(order, algorithm) {
			order = append(order, algorithm)
		}
	}
	return order, nil
}

// check accepts a known or certified key, and learns a new host's unless r is strict.
func (k *knownHosts) check(r *route, key ssh.PublicKey) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	name, bare := r.knownNames()
	lines, err := k.about(r, name)
	if err != nil {
		return err
	}
	// As in ssh, a line without the port can vouch for a key but not contradict it.
	portless, err := k.about(r, bare)
	if err != nil {
		return err
	}
	cert, _ := key.(*ssh.Certificate)
	if cert != nil {
		key = cert.Key
	}
	find := func(marker string, key ssh.PublicKey) bool {
		return slices.ContainsFunc(slices.Concat(lines, portless), func(l knownKey) bool { return l.marker == marker && sameKey(l.key, key) })
	}
	switch {
	case find("revoked", key) || cert != nil && (find("revoked", cert.SignatureKey) || find("revoked", cert)):
		return fail(ErrHostKey, "the host key of %s, %s, is marked as revoked in known_hosts; give the host a new key", name, fingerprint(key))
	case find("", key):
		return nil
	case cert != nil && find("cert-authority", cert.SignatureKey):
		checker := ssh.CertChecker{IsHostAuthority: func(ssh.PublicKey, string) bool { return true }}
		principal := route{host: bare, port: r.port}
		if err := checker.CheckHostKey(principal.address(), nil, cert); err != nil {
			return fail(ErrHostKey, "the host certificate of %s is not valid: %v\nissue a new one, or add the host's key to known_hosts", name, err)
		}
		return nil
	}
	lines = slices.DeleteFunc(lines, func(l knownKey) bool { return l.marker != "" })
	if len(lines) > 0 {
		old := lines[max(0, slices.IndexFunc(lines, func(l knownKey) bool { return l.key.Type() == key.Type() }))]
		return fail(ErrHostKey, "the host key of %s has changed\n  known:   %s\n  offered: %s\n"+
			"someone may be intercepting the connection; if the host was reinstalled, forget its old key:\n  ssh-keygen -R %s -f %s",
			name, fingerprint(old.key), fingerprint(key), shell.Quote(name), shell.Quote(old.file))
	}
	if r.strict {
		return fail(ErrHostKey, "the host key of %s, %s, is not in known_hosts, and host keys are checked strictly\n"+
			"compare the fingerprint with the host's own, then add this line to known_hosts:\n  %s", name, fingerprint(key), knownLine(name, key))
	}
	k.learn(r, name, key)
	return nil
}

func (k *knownHosts) learn(r *route, name string, key ssh.PublicKey) {
	path, saved := "", "for this run only"
	if len(r.userKnown) > 0 {
		path = r.userKnown[0]
		written := name
		if r.hashKnown {
			written = knownhosts.HashHostname(name)
		}
		if err := appendLine(path, knownLine(written, key)); err != nil {
			saved += ": " + err.Error()
		} else {
			saved = "in " + path
		}
	}
	k.files[path] = append(k.files[path], knownKey{hosts: []string{name}, key: key, file: path})
	k.notice(Clean(fmt.Sprintf("new host %s has the key %s; remembered %s", name, fingerprint(key), saved)))
}

func fingerprint(key ssh.PublicKey) string { return key.Type() + " " + ssh.FingerprintSHA256(key) }

func knownLine(name string, key ssh.PublicKey) string {
	return name + " " + strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// appendLine adds a line in one write, which other writers cannot split.
func appendLine(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if info, err := f.Stat(); err == nil && info.Size() > 0 {
		last := make([]byte, 1)
		if _, err := f.ReadAt(last, info.Size()-1); err == nil && last[0] != '\n' {
			line = "\n" + line
		}
	}
	_, err = f.WriteString(line + "\n")
	return errors.Join(err, f.Close())
}
