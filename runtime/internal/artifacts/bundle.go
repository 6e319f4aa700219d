package artifacts

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/bundle"
)

// Described gives the blob as a bundle lists it.
func (b Blob) Described() bundle.Blob { return bundle.Blob{SHA256: b.SHA256, Size: b.Size} }

// Described gives the image as a bundle lists it.
func (i Image) Described() bundle.Image {
	described := bundle.Image{Ref: i.Ref, Arch: string(i.Arch), Indexes: i.indexes, Manifest: i.blobs[0].Described()}
	described.Manifest.MediaType = string(i.mediaType)
	for _, b := range i.blobs[1:] {
		described.Parts = append(described.Parts, b.Described())
	}
	return described
}

// OpenDescribed reads a blob of a package or image that this store handed out.
func (s *Store) OpenDescribed(b bundle.Blob) (io.ReadCloser, error) {
	if s.opts.Bundle != nil {
		return s.Open(s.inBundle(b))
	}
	return s.Open(Blob{s.cache.path("blobs", b.SHA256), b.SHA256, b.Size})
}

func (s *Store) inBundle(b bundle.Blob) Blob { return Blob{s.opts.Bundle.Path, b.SHA256, b.Size} }

func findPackage(b *bundle.Bundle, r Release, p Package, arch Arch) (bundle.Package, string) {
	i := slices.IndexFunc(b.Packages, func(have bundle.Package) bool {
		return have.Name == string(p) && (have.Version == r.VersionOf(p) || p == VIP && vipServes(have.Version)) && have.Arch == string(arch)
	})
	if i < 0 {
		return bundle.Package{}, fmt.Sprintf("the program %s %s (%s)", p, r.VersionOf(p), arch)
	}
	return b.Packages[i], ""
}

func findImage(b *bundle.Bundle, ref string, arch Arch) (bundle.Image, string) {
	i := slices.IndexFunc(b.Images, func(have bundle.Image) bool {
		version, isVIP := strings.CutPrefix(have.Ref, vipRepository)
		return (have.Ref == ref || ref == VIPImage() && isVIP && vipServes(version)) && have.Arch == string(arch)
	})
	if i < 0 {
		return bundle.Image{}, fmt.Sprintf("the image %s (%s)", ref, arch)
	}
	return b.Images[i], ""
}

// vipServes says whether a bundle's VIP program can stand in for this installer's. A bundle outlives the installer that made it.
func vipServes(version string) bool {
	major, _, _ := strings.Cut(vip.Version, ".")
	return strings.HasPrefix(version, major+".")
}

// bundlesVIP says whether hosts get the bundle's VIP program. One of another version yields to the installer's own, if that is at hand.
func (s *Store) bundlesVIP(ctx context.Context, arch Arch) bool {
	if s.opts.Bundle == nil {
		return false
	}
	found, missing := findPackage(s.opts.Bundle, Release{}, VIP, arch)
	if missing != "" || found.Version == vip.Version {
		return true
	}
	_, err := s.vipProgram(ctx, arch)
	if err != nil {
		s.warn("hosts get the bundle's %s %s in place of %s, which is not beside the installer", vipProgram, found.Version, vip.Version)
	}
	return err != nil
}

// VIPVersion is that of the VIP program that hosts get.
func (s *Store) VIPVersion(ctx context.Context, arch Arch) string {
	if !s.bundlesVIP(ctx, arch) {
		return vip.Version
	}
	found, _ := findPackage(s.opts.Bundle, Release{}, VIP, arch) // A bundle that has none is refused for that.
	return cmp.Or(found.Version, vip.Version)
}

// Missing names those of the packages and images that a bundle does not hold.
func Missing(b *bundle.Bundle, r Release, arch Arch, packages []Package, images []string) (names []string) {
	for _, p := range packages {
		if _, name := findPackage(b, r, p, arch); name != "" {
			names = append(names, name)
		}
	}
	for _, ref := range images {
		if _, name := findImage(b, Normalize(ref), arch); name != "" {
			names = append(names, name)
		}
	}
	return names
}

func (s *Store) bundledPackage(r Release, p Package, arch Arch) (Blob, error) {
	found, missing := findPackage(s.opts.Bundle, r, p, arch)
	if missing != "" {
		return Blob{}, s.opts.Bundle.Lacks(missing)
	}
	return s.inBundle(found.Blob), nil
}

func (s *Store) bundledImage(named reference.Named, arch Arch) (Image, error) {
	found, missing := findImage(s.opts.Bundle, named.String(), arch)
	if missing != "" {
		return Image{}, s.opts.Bundle.Lacks(missing)
	}
	img := Image{
		Ref: named.String(), Digest: "sha256:" + found.Manifest.SHA256, Arch: arch, indexes: found.Indexes,
		pinnedRef: named.Name() + "@sha256:" + found.Manifests()[0].SHA256,
		mediaType: cmp.Or(types.MediaType(found.Manifest.MediaType), types.OCIManifestSchema1),
	}
	for _, b := range append([]bundle.Blob{found.Manifest}, found.Parts...) {
		img.blobs = append(img.blobs, s.inBundle(b))
	}
	return img, nil
}
