package artifacts

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"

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
		return []login{{"artifacts.mirrors", &authn.Basic{Username: user.Username(), Password: password}}}
	}
	switch auth, err := authn.Resolve(ctx, authn.DefaultKeychain, r.registry.Repo(r.path)); {
	case err != nil:
		// A broken helper must not keep public images away. Its error may quote a secret.
		r.store.opts.Log.Warnf("cannot read the login for %s from Docker's config or its helper; trying without it", r.registry)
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
		s.opts.Log.Warnf("%v; trying without it", err)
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

// refusalAdvice is for a 401 or a 403.
func (src source) refusalAdvice(status int) string {
	const logIn = "check the name and the login: put USER:PASSWORD@ in the URL in artifacts.mirrors or, for a registry, run docker login or add it to spec.registry.external"
	blocked := fmt.Sprintf("turns some addresses away, and then no login helps: name a mirror of %s in artifacts.mirrors, or use a proxy", src.origin.host)
	advice := logIn
	switch host := src.origin.base.Host; {
	case status == http.StatusForbidden && (host == "registry.k8s.io" || host == "dl.k8s.io"):
		return host + " " + blocked
	case status == http.StatusForbidden:
		advice += "\n  or the server " + blocked
	}
	if src.refused != nil && src.refused() != "" {
		advice = "the login from " + src.refused() + " was refused, and may have expired\n  " + advice
	}
	return advice
}
