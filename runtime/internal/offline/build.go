// Package offline builds bundles, and pushes their images to a registry outside the cluster. It touches no host.
package offline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/internal/atomicfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/session"
)

// Build packs all that the file needs on these architectures, apart from passwords.
func Build(ctx context.Context, s *session.Session, path string, architectures []string) error {
	if len(architectures) == 0 {
		return errors.New("a bundle needs an architecture: amd64, arm64 or both")
	}
	if err := replaceable(path); err != nil {
		return session.Refused(err)
	}
	if err := s.OpenInputs(ctx, "", false); err != nil {
		return err
	}
	s.Progress.Stage("Download")
	catalog, err := collect(ctx, s, lists.Union(architectures))
	s.EndDownloads()
	if err != nil {
		return err
	}
	s.Progress.Stage("Pack")
	return s.Task(ctx, "bundle", "write "+filepath.Base(path), func(ctx context.Context, _ *progress.Task) error { return pack(ctx, s, path, catalog) })
}

// replaceable keeps a slip in --out from costing a file that is no bundle.
func replaceable(path string) error {
	if info, err := os.Stat(path); err == nil && !bundle.Is(path) && (info.Size() > 0 || !info.Mode().IsRegular()) {
		return fmt.Errorf("%s exists and is not a bundle\n  move it away, or name another file", path)
	}
	return nil
}

func collect(ctx context.Context, s *session.Session, architectures []string) (bundle.Catalog, error) {
	c := bundle.Catalog{Kubernetes: s.File.Spec.Kubernetes.String(), Architectures: architectures}
	files, addons, err := addonImages(ctx, s)
	if err = errors.Join(err, s.Inputs.LoadHooks(new(op.Apply).Needs().Hooks...), s.Inputs.LoadCAs()); err != nil {
		return c, err
	}
	packages := lists.Union(files.Packages(true), files.Packages(false), []artifacts.Package{artifacts.Crictl})
	refs := files.AllImages(slices.Concat(addons, upgradeImages(ctx, s, files, architectures)))
	c.Packages, c.Images = make([]bundle.Package, len(architectures)*len(packages)), make([]bundle.Image, len(architectures)*len(refs))
	var group errgroup.Group
	group.SetLimit(3) // Each one that compresses holds tens of megabytes.
	for a, arch := range architectures {
		for i, p := range packages {
			group.Go(func() error {
				blob, err := s.Inputs.Store.Package(ctx, files.Release, p, artifacts.Arch(arch))
				c.Packages[a*len(packages)+i] = bundle.Package{Name: string(p), Version: files.Release.VersionOf(p), Arch: arch, Blob: blob.Described()}
				return err
			})
		}
		for i, ref := range refs {
			group.Go(func() error {
				image, err := s.Inputs.Store.Image(ctx, ref, artifacts.Arch(arch))
				if err == nil {
					described := image.Described()
					described.Addon = slices.Contains(addons, ref)
					c.Images[a*len(refs)+i] = described
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return c, err
	}
	for i, image := range c.Images {
		if first := c.Images[i%len(refs)]; image.Ref != artifacts.VIPImage() && image.Manifests()[0] != first.Manifests()[0] {
			return c, fmt.Errorf("the tag %s has moved between its downloads for %s and %s\n  name the image by digest, or empty the download cache", image.Ref, first.Arch, image.Arch)
		}
	}
	return c, nil
}

// pack writes the catalog's contents, and the files that the inputs have read.
func pack(ctx context.Context, s *session.Session, path string, catalog bundle.Catalog) error {
	held := map[bundle.Blob][]byte{}
	for name, data := range s.Inputs.Files {
		blob := bundle.BlobOf(data)
		held[blob], catalog.Files = data, append(catalog.Files, bundle.File{Name: name, Blob: blob})
	}
	content := func(b bundle.Blob) (io.ReadCloser, error) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if data, ok := held[b]; ok {
			return io.NopCloser(bytes.NewReader(data)), nil
		}
		return s.Inputs.Store.OpenDescribed(b)
	}
	// The mode is 0600, since values and hooks may hold secrets.
	if err := atomicfile.Write(path, func(w io.Writer) error { return bundle.Write(w, catalog, content) }); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}
