package artifacts

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/pgzip"

	"github.com/installer/installer/runtime/internal/checksum"
)

// upstream is where a package is published.
type upstream struct {
	host, file, checksums string
	tarball               bool
}

func upstreamOf(p Package, version string, arch Arch) (upstream, error) {
	github := func(repo string) string { return "/" + repo + "/releases/download/v" + version + "/" }
	switch p {
	case Kubeadm, Kubelet, Kubectl:
		file := fmt.Sprintf("/release/%s/bin/linux/%s/%s", version, arch, p)
		return upstream{"dl.k8s.io", file, file + ".sha256", false}, nil
	case Containerd:
		file := github("containerd/containerd") + fmt.Sprintf("containerd-static-%s-linux-%s.tar.gz", version, arch)
		return upstream{"github.com", file, file + ".sha256sum", true}, nil
	case Runc:
		dir := github("opencontainers/runc")
		return upstream{"github.com", dir + "runc." + string(arch), dir + "runc.sha256sum", false}, nil
	case Crictl:
		file := github("kubernetes-sigs/cri-tools") + fmt.Sprintf("crictl-v%s-linux-%s.tar.gz", version, arch)
		return upstream{"github.com", file, file + ".sha256", true}, nil
	case CNI:
		file := github("containernetworking/plugins") + fmt.Sprintf("cni-plugins-linux-%s-v%s.tgz", arch, version)
		return upstream{"github.com", file, file + ".sha256", true}, nil
	}
	return upstream{}, fmt.Errorf("there is no package %q", string(p))
}

// Package gives a tar.gz that holds p.Paths() and nothing else, to be unpacked at /. The same download always
// gives the same bytes.
func (s *Store) Package(ctx context.Context, r Release, p Package, arch Arch) (Blob, error) {
	if err := arch.check(); err != nil {
		return Blob{}, err
	}
	if p == VIP && !s.bundlesVIP(ctx, arch) {
		return s.vipPackage(ctx, arch)
	}
	if s.opts.Bundle != nil {
		return s.bundledPackage(r, p, arch)
	}
	up, err := upstreamOf(p, r.VersionOf(p), arch)
	if err != nil {
		return Blob{}, err
	}
	o, err := s.originOf(up.host)
	if err != nil {
		return Blob{}, err
	}
	file, checksums := s.fileSource(o, up.file), s.fileSource(o, up.checksums)
	label := fmt.Sprintf("%s %s (%s)", p, r.VersionOf(p), arch)
	report := func(done, total int64) { s.opts.Progress(label, done, total) }
	contents := strings.Join(p.Paths(), " ")

	// The mirror is part of the name: what a test mirror served must never reach a cluster that does not use it.
	return s.derive(ctx, contents+" from "+file.url, func() (Blob, error) {
		listing, err := s.fetchSmall(ctx, checksums, smallLimit)
		if err != nil {
			return Blob{}, err
		}
		digest, err := findChecksum(string(listing), path.Base(up.file))
		if err != nil {
			return Blob{}, checksums.explain(err)
		}
		return s.derive(ctx, contents+" from sha256:"+digest, func() (Blob, error) {
			download, err := s.fetchBlob(ctx, file, digest, -1, report)
			if err != nil {
				return Blob{}, err
			}
			report(download.Size, download.Size)
			packed, err := s.repack(ctx, download, p.Paths(), up.tarball)
			if err != nil {
				return Blob{}, fmt.Errorf("cannot unpack %s: %w", file.url, err)
			}
			_ = os.Remove(download.Path) // only the package is ever needed again
			return packed, nil
		})
	})
}

// derive gives the blob of that name, which one goroutine of one process builds if it is missing.
func (s *Store) derive(ctx context.Context, name string, build func() (Blob, error)) (Blob, error) {
	return share(ctx, s, name, func() (Blob, error) {
		if b, ok := s.cache.lookUp(name); ok {
			return b, nil
		}
		unlock, err := s.cache.lock(ctx, name)
		if err != nil {
			return Blob{}, err
		}
		defer unlock()
		if b, ok := s.cache.lookUp(name); ok {
			return b, nil
		}
		b, err := build()
		if err != nil {
			return Blob{}, err
		}
		return b, s.cache.remember(name, b)
	})
}

// findChecksum reads a bare digest, or sha256sum's lines, among which a PGP signature's may stand.
func findChecksum(listing, file string) (string, error) {
	if bare := strings.ToLower(strings.TrimSpace(listing)); isSHA256(bare) {
		return bare, nil
	}
	for line := range strings.Lines(listing) {
		f := strings.Fields(line)
		if len(f) == 2 && isSHA256(strings.ToLower(f[0])) && path.Base(strings.TrimPrefix(f[1], "*")) == file {
			return strings.ToLower(f[0]), nil
		}
	}
	return "", contentError("it holds no SHA-256 checksum for " + file)
}

func (s *Store) repack(ctx context.Context, download Blob, paths []string, tarball bool) (Blob, error) {
	f, err := s.Open(download)
	if err != nil {
		return Blob{}, err
	}
	defer f.Close()
	in := cancellable{ctx, f}
	b, _, err := s.cache.pack(func(out *tar.Writer) error {
		if tarball {
			return pickPrograms(out, in, paths)
		}
		return addProgram(out, paths[0], download.Size, in)
	})
	return b, err
}

type cancellable struct {
	ctx context.Context
	io.Reader
}

func (r cancellable) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// pickPrograms copies the wanted files out of a tar.gz. None of its names reaches a disk or a host.
func pickPrograms(out *tar.Writer, tarball io.Reader, paths []string) error {
	wanted := map[string]string{}
	for _, p := range paths {
		wanted[path.Base(p)] = p
	}
	unzipped, err := gzip.NewReader(tarball)
	if err != nil {
		return err
	}
	for in := tar.NewReader(unzipped); len(wanted) > 0; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("it lacks %s\n  if it comes from artifacts.mirrors, put the official file there",
				strings.Join(slices.Sorted(maps.Keys(wanted)), ", "))
		}
		if err != nil {
			return err
		}
		if target, ok := wanted[path.Base(h.Name)]; ok && h.Typeflag == tar.TypeReg {
			delete(wanted, path.Base(h.Name))
			if err := addProgram(out, target, h.Size, in); err != nil {
				return err
			}
		}
	}
	return nil
}

func fileHeader(name string, mode, size int64) *tar.Header {
	// GNU's format needs no extra header for a large size. GNU tar warns of a time of zero.
	return &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: size, ModTime: time.Unix(sealed, 0), Format: tar.FormatGNU}
}

func addProgram(out *tar.Writer, target string, size int64, content io.Reader) error {
	if err := out.WriteHeader(fileHeader(strings.TrimPrefix(target, "/"), 0o755, size)); err != nil {
		return err
	}
	_, err := io.Copy(out, content)
	return err
}

// pack caches a tar.gz, and also gives the digest of the tar inside, which an image's config needs.
func (c *cache) pack(fill func(*tar.Writer) error) (b Blob, diffID string, err error) {
	inner := sha256.New()
	b, err = c.create(func(w io.Writer) error {
		zipped := pgzip.NewWriter(w)
		// The bytes depend on the block size, but not on how many blocks are compressed at once.
		if err := zipped.SetConcurrency(1<<20, min(runtime.GOMAXPROCS(0), 4)); err != nil {
			return err
		}
		out := tar.NewWriter(io.MultiWriter(zipped, inner))
		err := fill(out)
		if err == nil {
			err = out.Close()
		}
		if closed := zipped.Close(); err == nil {
			err = closed
		}
		return err
	})
	return b, checksum.Hex(inner), err
}
