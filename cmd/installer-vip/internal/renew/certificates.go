package renew

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/ownapi"
	"github.com/installer/installer/cmd/installer-vip/internal/store"
	"github.com/installer/installer/internal/vip"
)

// held is a certificate that a renewal would make last longer.
type held struct {
	vip.Certificate
	file
	ca tls.Certificate
}

// Due is the certificates that a master should renew now.
type Due struct {
	master Master
	held   []held
}

// Due gives them also with an error, since one damaged file must not let the others expire.
func (m Master) Due() (Due, error) {
	members, failure := m.members()
	var cas []tls.Certificate
	for _, path := range m.CAs {
		if ca, err := ownapi.LoadCA(path); err != nil {
			failure = errors.Join(failure, err)
		} else {
			cas = append(cas, ca)
		}
	}
	var all []held
	for _, c := range m.Certificates {
		data, err := os.ReadFile(c.Path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var f file
		if err == nil {
			f, err = parseFile(data)
		}
		if err != nil {
			failure = errors.Join(failure, fmt.Errorf("%s: %w; run installer apply", c.Path, err))
			continue
		}
		// One of another issuer is not ours to renew.
		if i := slices.IndexFunc(cas, func(ca tls.Certificate) bool { return f.issuedBy(ca.Leaf) }); i >= 0 && m.end(cas[i]).After(f.leaf.NotAfter) {
			all = append(all, held{c, f, cas[i]})
		}
	}
	turn := turnsOf(m.Node, members, m.Lifetime)
	return Due{m, slices.DeleteFunc(all, func(h held) bool { return !turn.due(m.Now, h.leaf.NotAfter) })}, failure
}

// end is when a certificate that is renewed now expires. None outlasts its CA.
func (m Master) end(ca tls.Certificate) time.Time {
	if end := m.Now.Add(m.Lifetime).Truncate(time.Second); end.Before(ca.Leaf.NotAfter) {
		return end
	}
	return ca.Leaf.NotAfter
}

// Paths lists their files.
func (d Due) Paths() (paths []string) {
	for _, h := range d.held {
		paths = append(paths, h.Path)
	}
	return paths
}

// Renew replaces them. Each keeps its key, so that no crash or reader can come between the halves of a pair, and its
// start, so that a clock which is ahead cannot make one that is not valid yet.
func (d Due) Renew(log io.Writer) (failure error) {
	for _, h := range d.held {
		if err := d.master.renew(h); err != nil {
			failure = errors.Join(failure, fmt.Errorf("renewing %s: %w", h.Path, err))
			continue
		}
		fmt.Fprintf(log, "renewed %s until %s\n", h.Path, d.master.end(h.ca).UTC().Format(time.RFC3339))
	}
	return failure
}

func (m Master) renew(h held) error {
	template := *h.leaf
	template.SerialNumber, template.SignatureAlgorithm, template.NotAfter = nil, x509.UnknownSignatureAlgorithm, m.end(h.ca)
	der, err := x509.CreateCertificate(rand.Reader, &template, h.ca.Leaf, h.leaf.PublicKey, h.ca.PrivateKey)
	if err != nil {
		return err
	}
	// Any later, and nothing would tell that the pod holds the old certificate. Any sooner, and a full disk would restart it in vain.
	if err := store.Rewrite(h.Path, h.with(der), func() error { return m.noteRestart(h.Pod) }); err != nil || h.Stamp == "" {
		return err
	}
	return store.Rewrite(h.Stamp, fmt.Appendln(nil, template.NotAfter.Unix()), nil)
}

func (m Master) noteRestart(pod string) error {
	if pod == "" {
		return nil
	}
	f, err := os.OpenFile(m.Restarts, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, pod)
	return errors.Join(err, f.Close())
}
