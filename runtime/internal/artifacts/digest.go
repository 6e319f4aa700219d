package artifacts

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/installer/installer/runtime/internal/checksum"
)

// A cluster remembers the digest of each program and image under a name. Both are a stored format. A digest is of the
// content alone, so that it is the same from the official place, a mirror or a bundle, however each packs it.

// PackageName is the name under which a cluster remembers a package. It is empty for the VIP's program, which is built
// with the installer, and has other bytes from each compiler.
func (r Release) PackageName(p Package, arch Arch) string {
	if p == VIP {
		return ""
	}
	return fmt.Sprintf("%s %s (%s)", p, r.VersionOf(p), arch)
}

// ImageName is the same for an image. It is empty for the VIP's, and for users' own, whose tags are theirs to move.
func ImageName(ref string, arch Arch) string {
	if Built(ref) || Tag(ref) == "latest" || !System(ref) && ref != Registry(RegistryVersion) {
		return ""
	}
	return fmt.Sprintf("%s (%s)", ref, arch)
}

// ImageDigest gives the image's ID: the digest of its config, which has that of each layer as it is unpacked.
func (s *Store) ImageDigest(ctx context.Context, ref string, arch Arch) (string, error) {
	img, err := s.Image(ctx, ref, arch)
	if err != nil {
		return "", err
	}
	return "sha256:" + img.blobs[1].SHA256, nil
}

// PackageDigest gives the SHA-256 of a package's one program, or else that of sha256sum's lines for its programs, by name.
func (s *Store) PackageDigest(ctx context.Context, r Release, p Package, arch Arch) (string, error) {
	packed, err := s.Package(ctx, r, p, arch)
	if err != nil {
		return "", err
	}
	if s.opts.Bundle != nil {
		return s.contentDigest(ctx, packed) // A run from a bundle writes no cache.
	}
	noted, err := s.derive(ctx, "content digest of sha256:"+packed.SHA256, func() (Blob, error) {
		digest, err := s.contentDigest(ctx, packed)
		if err != nil {
			return Blob{}, err
		}
		return s.cache.put([]byte(digest))
	})
	if err != nil {
		return "", err
	}
	digest, ok := s.cache.read(noted)
	if !ok {
		return s.contentDigest(ctx, packed)
	}
	return string(digest), nil
}

func (s *Store) contentDigest(ctx context.Context, packed Blob) (string, error) {
	f, err := s.Open(packed)
	if err != nil {
		return "", err
	}
	defer f.Close()
	lines, err := programSums(cancellable{ctx, f})
	// Only a read to the end shows that the blob is damaged, which is then the cause.
	if _, damage := io.Copy(io.Discard, f); damage != nil {
		return "", damage
	}
	if err != nil {
		return "", fmt.Errorf("cannot unpack sha256:%s: %w", packed.SHA256, err)
	}
	const sumLength = 2 * sha256.Size
	if len(lines) == 1 {
		return "sha256:" + lines[0][:sumLength], nil
	}
	slices.SortFunc(lines, func(a, b string) int { return strings.Compare(a[sumLength:], b[sumLength:]) })
	return "sha256:" + checksum.Of([]byte(strings.Join(lines, ""))), nil
}

// programSums gives sha256sum's line for each file of a tar.gz.
func programSums(tarball io.Reader) (lines []string, err error) {
	unzipped, err := gzip.NewReader(tarball)
	if err != nil {
		return nil, err
	}
	for in := tar.NewReader(unzipped); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return lines, nil
		}
		sum := sha256.New()
		if err == nil {
			_, err = io.Copy(sum, in)
		}
		if err != nil {
			return nil, err
		}
		lines = append(lines, checksum.Hex(sum)+"  "+path.Base(header.Name)+"\n")
	}
}
