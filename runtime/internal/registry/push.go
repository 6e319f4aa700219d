package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
)

// Target is a registry that takes pushes. Its login comes from Docker's config and helpers.
type Target struct {
	registry name.Registry
	prefix   string
	pusher   *remote.Pusher
}

// NewTarget takes HOST[:PORT][/PREFIX], and a CA to trust besides this machine's.
func NewTarget(address string, ca []byte, plainHTTP bool) (*Target, error) {
	host, prefix, _ := strings.Cut(address, "/")
	scheme, options := "https", []name.Option{name.StrictValidation}
	if plainHTTP {
		scheme, options = "http", append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(host, options...)
	if err != nil || strings.Contains(address, "://") || strings.Contains(address, "@") {
		return nil, errors.New("the registry must be HOST[:PORT][/PREFIX], with no scheme or login; log in with docker login")
	}
	inner := remote.DefaultTransport.(*http.Transport).Clone()
	if ca != nil {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM(ca) {
			return nil, errors.New("the CA file holds no PEM certificate")
		}
		inner.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	fixed := artifacts.FixScheme(inner, registry.RegistryStr(), scheme)
	pusher, err := remote.NewPusher(remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(fixed))
	return &Target{registry, prefix, pusher}, err
}

// Push copies the platforms of one image, and returns its name there. A registry refuses an index whose platforms
// it lacks, so an image that is not whole gets a new index, and with it another digest.
func (t *Target) Push(ctx context.Context, platforms []bundle.Image, open Opener) (string, error) {
	pushed, err := t.push(ctx, platforms, open)
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch refusal.StatusCode {
		case http.StatusMethodNotAllowed:
			err = errors.New("the registry is read-only\n  a cluster's local registry takes images on all masters at once: leave out --to")
		case http.StatusUnauthorized, http.StatusForbidden:
			err = fmt.Errorf("%w\n  log in with: docker login %s", err, t.registry)
		}
	}
	return pushed, err
}

func (t *Target) push(ctx context.Context, platforms []bundle.Image, open Opener) (string, error) {
	repository, tag, err := flat(platforms[0].Ref)
	if err != nil {
		return "", err
	}
	repo := t.registry.Repo(path.Join(t.prefix, repository))
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, image := range platforms {
		for _, part := range image.Parts {
			layer, err := partial.CompressedToLayer(blob{part, open})
			if err == nil {
				err = t.pusher.Upload(ctx, repo, layer)
			}
			if err != nil {
				return "", err
			}
		}
		manifest, err := load(image.Manifest, open)
		if err == nil {
			err = t.pusher.Put(ctx, repo.Digest("sha256:"+image.Manifest.SHA256), manifest)
		}
		if err != nil {
			return "", err
		}
		entry := image.Manifest.Descriptor(types.OCIManifestSchema1)
		entry.Platform = &v1.Platform{OS: "linux", Architecture: image.Arch}
		index.Manifests = append(index.Manifests, entry)
	}
	top, err := load(platforms[0].Manifests()[0], open)
	if err != nil {
		return "", err
	}
	var original v1.IndexManifest
	if err := json.Unmarshal(top.data, &original); err != nil {
		return "", err
	}
	if slices.ContainsFunc(original.Manifests, func(want v1.Descriptor) bool {
		return !slices.ContainsFunc(index.Manifests, func(have v1.Descriptor) bool { return have.Digest == want.Digest })
	}) {
		top.kind = index.MediaType
		if top.data, err = json.Marshal(index); err != nil {
			return "", err
		}
	}
	var ref name.Reference = repo.Digest("sha256:" + bundle.BlobOf(top.data).SHA256)
	if tag != "" {
		ref = repo.Tag(tag)
	}
	return ref.Name(), t.pusher.Put(ctx, ref, top)
}

type blob struct {
	described bundle.Blob
	open      Opener
}

func (b blob) Digest() (v1.Hash, error)            { return b.described.Descriptor("").Digest, nil }
func (b blob) Size() (int64, error)                { return b.described.Size, nil }
func (b blob) MediaType() (types.MediaType, error) { return types.OCILayer, nil }
func (b blob) Compressed() (io.ReadCloser, error)  { return b.open(b.described) }

type document struct {
	data []byte
	kind types.MediaType
}

func (d document) RawManifest() ([]byte, error)        { return d.data, nil }
func (d document) MediaType() (types.MediaType, error) { return d.kind, nil }

func load(b bundle.Blob, open Opener) (document, error) {
	content, err := open(b)
	if err != nil {
		return document{}, err
	}
	defer content.Close()
	data, err := io.ReadAll(io.LimitReader(content, 4<<20))
	return document{data, b.Descriptor(types.OCIManifestSchema1).MediaType}, err
}
