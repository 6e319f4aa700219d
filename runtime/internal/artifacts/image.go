package artifacts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/runtime/internal/bundle"
)

// Image is one platform of an image, wholly in the cache.
type Image struct {
	Ref    string // normalized
	Digest string // sha256:HEX of this platform's manifest, which is what `ctr images ls` shows
	Arch   Arch

	// pinnedRef is REPO@DIGEST with the registry's digest, which for several platforms is the index's.
	pinnedRef string
	mediaType types.MediaType
	blobs     []Blob // the manifest first
	indexes   []bundle.Blob
}

// Image downloads an image, or builds it if ref is VIPImage().
func (s *Store) Image(ctx context.Context, ref string, arch Arch) (Image, error) {
	if err := arch.check(); err != nil {
		return Image{}, err
	}
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return Image{}, fmt.Errorf("%q is not an image reference such as registry.example.com/app:1.0: %w", ref, err)
	}
	p := &pull{store: s, ref: named, arch: arch}
	if named.String() == VIPImage() && !s.bundlesVIP(ctx, arch) {
		return s.vipImage(ctx, p)
	}
	if s.opts.Bundle != nil {
		return s.bundledImage(named, arch)
	}
	if p.repo, err = s.repositoryOf(named); err != nil {
		return Image{}, err
	}
	key := fmt.Sprintf("image %s for %s from %s", named, arch, p.repo.origin.base.String())
	return share(ctx, s, key, func() (Image, error) {
		img, err := p.run(ctx, key)
		if err != nil {
			return Image{}, fmt.Errorf("image %s: %w", named, err)
		}
		return img, nil
	})
}

// pull gathers one image. Without a repository it uses the cache alone.
type pull struct {
	store *Store
	ref   reference.Named
	arch  Arch
	repo  *repository
	// indexes are those that led to the manifest.
	indexes []bundle.Blob
}

var errNotCached = errors.New("not in the cache")

func (p *pull) cached(ctx context.Context, key string) (Image, bool) {
	top, ok := p.store.cache.lookUp(key)
	if !ok {
		return Image{}, false
	}
	img, err := (&pull{store: p.store, ref: p.ref, arch: p.arch}).gather(ctx, top)
	return img, err == nil
}

func (p *pull) run(ctx context.Context, key string) (Image, error) {
	old, warm := p.cached(ctx, key)
	_, asked := p.store.refreshed.LoadOrStore(key, true)
	if warm && (asked || !strings.HasSuffix(p.ref.String(), ":latest")) {
		return old, nil
	}
	resolving := ctx
	if warm {
		var cancel context.CancelFunc
		resolving, cancel = context.WithTimeout(ctx, p.store.refresh)
		defer cancel()
	}
	// The tag is asked again even for a half-cached image: the registry may have dropped what it used to name.
	top, err := p.resolve(resolving)
	if err != nil {
		if warm && ctx.Err() == nil {
			p.store.opts.Log.WithError(err).Debug("asking about a tag")
			p.store.warn("cannot ask whether %s has changed; using the cached image", p.ref)
			return old, nil
		}
		return Image{}, err
	}
	img, err := p.gather(ctx, top)
	if err != nil {
		return Image{}, err
	}
	return img, p.store.cache.remember(key, top)
}

// resolve caches the manifest or index that the reference names.
func (p *pull) resolve(ctx context.Context) (Blob, error) {
	if pinned, ok := p.ref.(reference.Digested); ok {
		d := pinned.Digest()
		return p.fetch(ctx, "manifests", v1.Descriptor{Digest: v1.Hash{Algorithm: d.Algorithm().String(), Hex: d.Encoded()}, Size: -1}, nil)
	}
	data, err := p.store.fetchSmall(ctx, p.repo.source("manifests", p.ref.(reference.Tagged).Tag()), smallLimit)
	if err != nil {
		return Blob{}, err
	}
	return p.store.cache.put(data)
}

func (p *pull) fetch(ctx context.Context, kind string, d v1.Descriptor, report func(done, total int64)) (Blob, error) {
	if d.Digest.Algorithm != "sha256" || !isSHA256(d.Digest.Hex) {
		return Blob{}, fmt.Errorf("digest %q is not supported: only sha256 is", d.Digest)
	}
	if b, ok := p.store.cache.blob(d.Digest.Hex, d.Size); ok {
		return b, nil
	}
	if p.repo == nil {
		return Blob{}, errNotCached
	}
	if report == nil {
		report = func(_, _ int64) {}
	}
	return p.store.fetchBlob(ctx, p.repo.source(kind, d.Digest.String()), d.Digest.Hex, d.Size, report)
}

// document has the fields of an index and of a manifest.
type document struct {
	SchemaVersion int             `json:"schemaVersion"`
	MediaType     types.MediaType `json:"mediaType"`
	Manifests     []v1.Descriptor `json:"manifests,omitempty"`
	Config        *v1.Descriptor  `json:"config,omitempty"`
	Layers        []v1.Descriptor `json:"layers,omitempty"`
}

func decode[T document | v1.Platform](c *cache, b Blob) (T, error) {
	var value T
	if b.Size > smallLimit {
		return value, fmt.Errorf("sha256:%s is far too large for a manifest or config", b.SHA256)
	}
	data, ok := c.read(b)
	if !ok {
		return value, errors.New("a damaged cache entry has been dropped\n  run the same command again")
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("the server's answer is no image: %w\n  check that the name, or its entry in artifacts.mirrors, leads to a registry", err)
	}
	return value, nil
}

// manifest follows indexes down to this platform's manifest.
func (p *pull) manifest(ctx context.Context, b Blob) (Blob, document, error) {
	p.indexes = nil
	for range 4 {
		doc, err := decode[document](p.store.cache, b)
		if err != nil {
			return b, doc, err
		}
		if doc.SchemaVersion == 2 && doc.Config != nil {
			return b, doc, nil
		}
		if len(doc.Manifests) == 0 {
			break
		}
		p.indexes = append(p.indexes, bundle.Blob{SHA256: b.SHA256, Size: b.Size, MediaType: string(cmp.Or(doc.MediaType, types.OCIImageIndex))})
		child, err := choose(doc.Manifests, p.arch)
		if err == nil {
			b, err = p.fetch(ctx, "manifests", child, nil)
		}
		if err != nil {
			return b, doc, err
		}
	}
	return b, document{}, errors.New("it is neither an OCI nor a Docker schema 2 image\n  push it again with a current tool")
}

// choose prefers the variant that every CPU of the architecture runs, then an entry that names no platform.
func choose(entries []v1.Descriptor, arch Arch) (v1.Descriptor, error) {
	var unnamed []v1.Descriptor
	var others []string
	for _, d := range entries {
		switch p := d.Platform; {
		case p == nil:
			unnamed = append(unnamed, d)
		case p.OS == "linux" && p.Architecture == string(arch) && slices.Contains([]string{"", "v1", "v8", "v8.0"}, p.Variant):
			return d, nil
		case p.OS != "unknown":
			others = append(others, p.String())
		}
	}
	if len(unnamed) > 0 {
		return unnamed[0], nil
	}
	return v1.Descriptor{}, wrongPlatform(arch, others...)
}

func wrongPlatform(arch Arch, has ...string) error {
	return fmt.Errorf("it is built for %q, not for linux/%s\n  use an image that has every architecture of your hosts", has, arch)
}

func (p *pull) gather(ctx context.Context, top Blob) (Image, error) {
	manifest, doc, err := p.manifest(ctx, top)
	if err != nil {
		return Image{}, err
	}
	config, err := p.fetch(ctx, "blobs", *doc.Config, nil)
	if err != nil {
		return Image{}, err
	}
	platform, err := decode[v1.Platform](p.store.cache, config)
	if err != nil {
		return Image{}, err
	}
	if platform.OS != "linux" || platform.Architecture != string(p.arch) {
		return Image{}, wrongPlatform(p.arch, platform.String())
	}
	layers, err := p.layers(ctx, doc.Layers)
	if err != nil {
		return Image{}, err
	}
	img := Image{
		Ref: p.ref.String(), Digest: "sha256:" + manifest.SHA256, Arch: p.arch,
		pinnedRef: p.ref.Name() + "@sha256:" + top.SHA256,
		mediaType: doc.MediaType, indexes: p.indexes,
		blobs: append([]Blob{manifest, config}, layers...),
	}
	if img.mediaType == "" {
		img.mediaType = types.OCIManifestSchema1 // only OCI lets a manifest leave it out
	}
	return img, nil
}

// layers fetches side by side, and reports them as one download.
func (p *pull) layers(ctx context.Context, layers []v1.Descriptor) ([]Blob, error) {
	var (
		label       = fmt.Sprintf("%s (%s)", p.ref, p.arch)
		blobs       = make([]Blob, len(layers))
		mu          sync.Mutex
		have        = make([]int64, len(layers))
		done, total int64
		reported    bool
	)
	for _, d := range layers {
		total += d.Size
	}
	advance := func(i int, n int64, downloading bool) {
		mu.Lock()
		defer mu.Unlock()
		done += n - have[i]
		have[i] = n
		reported = reported || downloading
		if reported {
			p.store.opts.Progress(label, done, total)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for i, d := range layers {
		group.Go(func() (err error) {
			blobs[i], err = p.fetch(ctx, "blobs", d, func(n, _ int64) { advance(i, n, true) })
			if err == nil {
				advance(i, d.Size, false)
			}
			return err
		})
	}
	return blobs, group.Wait()
}
