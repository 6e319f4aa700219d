package live

import (
	"context"
	"io"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/content"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/registry"
)

type store struct {
	store   *artifacts.Store
	release artifacts.Release
}

func (s store) Package(ctx context.Context, n plan.Node, pkg artifacts.Package) (packed content.Blob, unpacker string, err error) {
	var blob artifacts.Blob
	isZstd := false
	if n.HasZstd {
		blob, isZstd, err = s.store.ZstdPackage(ctx, s.release, pkg, n.Arch)
	} else {
		blob, err = s.store.Package(ctx, s.release, pkg, n.Arch)
	}
	packed = s.store.Content(blob)
	if isZstd {
		return packed, "zstd", err
	}
	return packed, "gzip", err
}

func (s store) FetchImage(ctx context.Context, ref string, arch artifacts.Arch) error {
	_, err := s.store.HostImage(ctx, ref, arch)
	return err
}

func (s store) PackageDigest(ctx context.Context, pkg artifacts.Package, arch artifacts.Arch) (string, error) {
	return s.store.PackageDigest(ctx, s.release, pkg, arch)
}

func (s store) ImageDigest(ctx context.Context, ref string, arch artifacts.Arch) (string, error) {
	return s.store.ImageDigest(ctx, ref, arch)
}

func (s store) Archive(ctx context.Context, refs []string, arch artifacts.Arch) (content.Stream, error) {
	var images []artifacts.Image
	for _, ref := range refs {
		image, err := s.store.HostImage(ctx, ref, arch)
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	return s.store.Archive(images)
}

func (s store) Describe(ctx context.Context, item registry.Item) (none bundle.Image, err error) {
	image, err := s.store.Image(ctx, item.Ref, artifacts.Arch(item.Arch))
	if err != nil {
		return none, err
	}
	return image.Described(), nil
}

func (s store) OpenBlob(b bundle.Blob) (io.ReadCloser, error) { return s.store.OpenDescribed(b) }
