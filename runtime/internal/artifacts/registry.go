package artifacts

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// repository is one repository of a registry or its mirror. The library does the logins; the requests are ours,
// so that layers resume and retry as files do.
type repository struct {
	store    *Store
	origin   origin
	registry name.Registry
	path     string

	// loginSeen says that the registry has asked for a login, or been shown one.
	loginSeen atomic.Bool

	mu sync.Mutex
	// untried starts with the login in use, and refused names those before it. A login that has worked is kept.
	untried []login
	refused []string
	worked  bool
	inner   http.RoundTripper
	client  *http.Client
}

func (s *Store) repositoryOf(ref reference.Named) (*repository, error) {
	o, err := s.originOf(reference.Domain(ref))
	if err != nil {
		return nil, err
	}
	var opts []name.Option
	if o.base.Scheme == "http" {
		opts = append(opts, name.Insecure)
	}
	registry, err := name.NewRegistry(o.base.Host, opts...)
	if err != nil {
		return nil, err
	}
	path := strings.TrimPrefix(o.base.Path+"/"+reference.Path(ref), "/")
	return &repository{store: s, origin: o, registry: registry, path: path}, nil
}

// source addresses "manifests" by tag or digest, or "blobs" by digest.
func (r *repository) source(kind, id string) source {
	url := r.origin.base.Scheme + "://" + r.registry.RegistryStr() + "/v2/" + r.path + "/" + kind + "/" + id
	return source{origin: r.origin, url: url, logins: r.loginState, send: func(req *http.Request) (*http.Response, error) {
		if kind == "manifests" {
			req.Header.Set("Accept", string(types.OCIImageIndex+","+types.DockerManifestList+","+
				types.OCIManifestSchema1+","+types.DockerManifestSchema2))
		}
		return r.send(req)
	}}
}

// send goes on to the next login when one is refused.
func (r *repository) send(req *http.Request) (*http.Response, error) {
	for {
		var resp *http.Response
		client, used, err := r.connect(req.Context())
		if err == nil {
			// The library writes the login into the request.
			resp, err = client.Do(req.Clone(req.Context()))
		}
		switch {
		case err != nil && (is[tunnelError](err) || !r.movesOn(used, statusOf(err))):
			return nil, err
		case err != nil:
		case r.movesOn(used, resp.StatusCode):
			resp.Body.Close()
		default:
			return resp, nil
		}
	}
}

func (r *repository) connect(ctx context.Context) (*http.Client, login, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.untried == nil {
		access := r.store.access(r.origin.base.Host)
		r.untried = r.logins(ctx, access)
		r.inner = FixScheme(notingLogins{notingPauses{r.store.trusting(access.CA)}, &r.loginSeen}, r.registry.RegistryStr(), r.origin.base.Scheme)
	}
	if r.client == nil {
		t, err := transport.NewWithContext(ctx, r.registry, r.untried[0].auth, r.inner, []string{"repository:" + r.path + ":pull"})
		if err != nil {
			return nil, r.untried[0], err
		}
		r.client = &http.Client{Transport: t}
	}
	return r.client, r.untried[0], nil
}

// movesOn takes the answer to a login, and says whether there is another to try.
func (r *repository) movesOn(used login, status int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !r.loginSeen.Load(), !isRefusal(status) && status != http.StatusBadRequest: // Some token services answer 400 to an expired login.
		r.worked = r.worked || status/100 == 2
		return false
	case used.from != r.untried[0].from:
		return true // Another request has already moved on.
	case r.worked || len(r.untried) == 1:
		return false
	}
	r.store.warn("%s refused the login from %s for %s; trying without it", r.registry, used.from, r.path)
	r.untried, r.refused, r.client = r.untried[1:], append(r.refused, used.from), nil
	return true
}

func (r *repository) loginState() loginState {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Layers often lie on other servers, which block by address what the registry has granted.
	return loginState{matter: r.loginSeen.Load() && !r.worked, refused: r.refused}
}

// FixScheme stops the registry library's guessing, which would fall back to plain HTTP on private addresses.
func FixScheme(inner http.RoundTripper, host, scheme string) http.RoundTripper {
	return fixedScheme{inner, host, scheme}
}

type fixedScheme struct {
	inner        http.RoundTripper
	host, scheme string
}

func (t fixedScheme) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL.Host == t.host && req.URL.Scheme != t.scheme {
		req = req.Clone(req.Context())
		req.URL.Scheme = t.scheme
	}
	return t.inner.RoundTrip(req)
}
