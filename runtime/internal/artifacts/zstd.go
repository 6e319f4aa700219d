package artifacts

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/runtime/internal/checksum"
)

// Inflating gzip is most of what a host does before Kubernetes starts. So what many hosts get is compressed again,
// once, with zstd. A bundle's content goes as it is, since a run from a bundle writes no cache.

// parallelEncoders bounds the memory that compressing takes.
const parallelEncoders = 4

// ZstdPackage is Package for a host that has the program zstd: the same tar, in whichever form unpacks sooner.
func (s *Store) ZstdPackage(ctx context.Context, r Release, p Package, arch Arch) (b Blob, isZstd bool, err error) {
	if b, err = s.Package(ctx, r, p, arch); err != nil || s.opts.Bundle != nil {
		return b, false, err
	}
	b, err = s.recompress(ctx, b)
	return b, true, err
}

// HostImage is Image for import on a host. A system image gets zstd layers, and so a manifest of its own. Its names
// and its config stay, and containerd checks each unpacked layer against that config. Users' images go unchanged.
func (s *Store) HostImage(ctx context.Context, ref string, arch Arch) (Image, error) {
	img, err := s.Image(ctx, ref, arch)
	if err != nil || s.opts.Bundle != nil || !System(img.Ref) {
		return img, err
	}
	doc, err := decode[document](s.cache, img.blobs[0])
	if err != nil {
		return Image{}, err
	}
	gzipped := func(layer v1.Descriptor) bool {
		return layer.MediaType == types.DockerLayer || layer.MediaType == types.OCILayer
	}
	if slices.ContainsFunc(doc.Layers, func(layer v1.Descriptor) bool { return !gzipped(layer) }) {
		return img, nil
	}
	img.blobs = slices.Clone(img.blobs)
	layers := img.blobs[2:]
	var group errgroup.Group
	for i := range layers {
		group.Go(func() (err error) {
			layers[i], err = s.recompress(ctx, layers[i])
			doc.Layers[i] = v1.Descriptor{
				MediaType: types.OCILayerZStd, Size: layers[i].Size, Digest: v1.Hash{Algorithm: "sha256", Hex: layers[i].SHA256},
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Image{}, fmt.Errorf("image %s: %w", img.Ref, err)
	}
	doc.MediaType, doc.Config.MediaType = types.OCIManifestSchema1, types.OCIConfigJSON
	manifest, err := json.Marshal(doc)
	if err != nil {
		return Image{}, err
	}
	img.blobs[0], err = s.derive(ctx, "manifest sha256:"+checksum.Of(manifest), func() (Blob, error) { return s.cache.put(manifest) })
	img.Digest, img.mediaType = "sha256:"+img.blobs[0].SHA256, doc.MediaType
	return img, err
}

func (s *Store) recompress(ctx context.Context, gzipped Blob) (Blob, error) {
	return s.derive(ctx, "zstd of sha256:"+gzipped.SHA256, func() (Blob, error) {
		if err := s.encoders.Acquire(ctx, 1); err != nil {
			return Blob{}, err
		}
		defer s.encoders.Release(1)
		source, err := s.Open(gzipped)
		if err != nil {
			return Blob{}, err
		}
		defer source.Close()
		return s.cache.create(func(w io.Writer) error { return gzipToZstd(w, cancellable{ctx, source}) })
	})
}

func gzipToZstd(w io.Writer, r io.Reader) error {
	plain, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	packed, err := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	if _, err := io.Copy(packed, plain); err != nil {
		return err
	}
	return packed.Close()
}
