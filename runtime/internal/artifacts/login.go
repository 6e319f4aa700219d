package artifacts

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
)

// Access is what the Clusterfile says of one registry or mirror.
type Access struct {
	Username, Password string
	// PlainHTTP says that the login may be sent without TLS.
	PlainHTTP bool
	// CA is trusted for that server and its token service, besides this machine's.
	CA []byte
}

// login is one way to ask a registry. from is empty for no login.
type login struct {
	from string
	auth authn.Authenticator
}

// logins lists those for the server that is asked, in the order to try them: a mirror never sees the official registry's.
// The last is none, since ghcr.io turns an expired login away even from public images.
func (r *repository) logins(ctx context.Context, access Access) (all []login) {
	if user := r.origin.login; user != nil {
		password, _ := user.Password()
		return []login{{"artifacts.mirrors", &authn.Basic{Username: user.Username(), Password: password}}, {auth: authn.Anonymous}}
	}
	switch auth, err := authn.Resolve(ctx, authn.DefaultKeychain, r.registry.Repo(r.path)); {
	case err != nil:
		// A broken helper must not keep public images away. Its error may quote a secret.
		r.store.warn("cannot read the login for %s from Docker's config or its helper; trying without it", r.registry)
	case auth != authn.Anonymous:
		all = append(all, login{"Docker's config", auth})
	}
	if access.Username != "" && (r.origin.base.Scheme == "https" || access.PlainHTTP) {
		all = append(all, login{"spec.registry.external", &authn.Basic{Username: access.Username, Password: access.Password}})
	}
	return append(all, login{auth: authn.Anonymous})
}

// access does without what cannot be read: the machine that builds a bundle need not have the hosts' passwords.
func (s *Store) access(host string) Access {
	if s.opts.Access == nil {
		return Access{}
	}
	access, err := s.opts.Access(host)
	if err != nil {
		s.warn("%v; trying without it", err)
	}
	return access
}

func (s *Store) trusting(ca []byte) http.RoundTripper {
	plain, canChange := s.transport.(*http.Transport)
	if ca == nil || !canChange {
		return s.transport
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(ca)
	trusting := plain.Clone()
	trusting.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return trusting
}

func isRefusal(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// loginState tells a refused login from a blocked address.
type loginState struct {
	// matter says that another login might get another answer.
	matter bool
	// refused names those that the server has turned down.
	refused []string
}

// notingLogins sets seen when a login is sent or asked for.
type notingLogins struct {
	inner http.RoundTripper
	seen  *atomic.Bool
}

func (t notingLogins) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.inner.RoundTrip(req)
	if err == nil && (resp.StatusCode == http.StatusUnauthorized || req.Header.Get("Authorization") != "") {
		t.seen.Store(true)
	}
	return resp, err
}

// refusalAdvice is for a 401 or a 403. A server that wants a login says 401 first.
func (src source) refusalAdvice(status int) string {
	advice := "check the name and the login: put USER:PASSWORD@ in the URL in artifacts.mirrors or, for a registry, run docker login or add it to spec.registry.external"
	blocked := fmt.Sprintf("name a mirror of %s in artifacts.mirrors, or use a proxy", src.origin.host)
	if src.origin.base.Host != src.origin.host {
		blocked = fmt.Sprintf("have the mirror of %s let this machine in, or name another in artifacts.mirrors", src.origin.host)
	}
	logins := src.logins()
	switch {
	case status == http.StatusForbidden && !logins.matter:
		return "the server seems to block this machine's address: " + blocked
	case status == http.StatusForbidden:
		advice += "\n  or the server turns some addresses away: " + blocked
	}
	if len(logins.refused) > 0 {
		advice = "the login from " + strings.Join(logins.refused, " and from ") + " was refused, and may have expired\n  " + advice
	}
	return advice
}
