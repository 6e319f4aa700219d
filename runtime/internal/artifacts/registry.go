package artifacts

import (
	"context"
	"net/http"
	"strings"
	"sync"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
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

	mu     sync.Mutex
	client *http.Client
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
	return source{r.origin, url, func(req *http.Request) (*http.Response, error) {
		client, err := r.connect(req.Context())
		if err != nil {
			return nil, err
		}
		if kind == "manifests" {
			req.Header.Set("Accept", string(types.OCIImageIndex+","+types.DockerManifestList+","+
				types.OCIManifestSchema1+","+types.DockerManifestSchema2))
		}
		return client.Do(req)
	}}
}

func (r *repository) connect(ctx context.Context) (*http.Client, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client == nil {
		inner := FixScheme(r.store.transport, r.registry.RegistryStr(), r.origin.base.Scheme)
		t, err := transport.NewWithContext(ctx, r.registry, r.login(ctx), inner, []string{"repository:" + r.path + ":pull"})
		if err != nil {
			return nil, err
		}
		r.client = &http.Client{Transport: t}
	}
	return r.client, nil
}

// login is the one for the server that is asked: a mirror never sees the official registry's.
func (r *repository) login(ctx context.Context) authn.Authenticator {
	if user := r.origin.login; user != nil {
		password, _ := user.Password()
		return &authn.Basic{Username: user.Username(), Password: password}
	}
	auth, err := authn.Resolve(ctx, authn.DefaultKeychain, r.registry.Repo(r.path))
	if err != nil {
		// A broken helper must not keep public images away. Its error may quote a secret.
		r.store.opts.Log.Warnf("cannot read the login for %s from Docker's config or its helper; trying without one", r.registry)
		return authn.Anonymous
	}
	return auth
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
