package artifacts

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"

	"github.com/distribution/reference"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// FileLimit bounds a manifest, a chart or any other file that is held in memory.
const FileLimit = 16 << 20

// Fetch downloads a file that has no checksum, so it is not cached. artifacts.mirrors applies to its host.
func (s *Store) Fetch(ctx context.Context, address string) ([]byte, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	o, err := s.originOf(u.Host)
	if err != nil {
		return nil, err
	}
	if _, mirrored := s.opts.Mirrors[u.Host]; !mirrored {
		o.base.Scheme = u.Scheme
	}
	return s.fetchSmall(ctx, s.fileSource(o, u.RequestURI()), FileLimit)
}

// Chart downloads the archive of a Helm chart that a registry holds as HOST/PATH:VERSION.
func (s *Store) Chart(ctx context.Context, ref string) ([]byte, error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return nil, fmt.Errorf("%q is not a chart's reference: %w", ref, err)
	}
	p := &pull{store: s, ref: named}
	if p.repo, err = s.repositoryOf(named); err != nil {
		return nil, err
	}
	top, err := p.resolve(ctx)
	if err != nil {
		return nil, err
	}
	doc, err := decode[document](s.cache, top)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(doc.Layers, func(d v1.Descriptor) bool {
		return d.MediaType == "application/vnd.cncf.helm.chart.content.v1.tar+gzip" && d.Size <= FileLimit
	})
	if i < 0 {
		return nil, fmt.Errorf("%s is not a Helm chart of up to 16 MiB", ref)
	}
	blob, err := p.fetch(ctx, "blobs", doc.Layers[i], nil)
	if err != nil {
		return nil, err
	}
	content, err := s.Open(blob)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}
