package runtime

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

	"github.com/installer/installer/internal/whole"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
)

// BuildBundle packs all that the file needs on these architectures, apart from passwords. It touches no host.
// The file at path appears whole or not at all, and the same inputs give the same bytes.
func BuildBundle(ctx context.Context, file *clusterfile.Cluster, path string, architectures []string, o Options) (*Bundle, error) {
	ctx, s, err := open(ctx, file, o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if len(architectures) == 0 {
		return nil, errors.New("a bundle needs an architecture: amd64, arm64 or both")
	}
	if err := replaceable(path); err != nil {
		return nil, refused(err)
	}
	if err := s.openSources(ctx, "", false); err != nil {
		return nil, err
	}
	s.Progress.Stage("Download")
	catalog, err := s.collect(ctx, slices.Compact(slices.Sorted(slices.Values(architectures))))
	if s.bars.stop(); err != nil {
		return nil, err
	}
	s.Progress.Stage("Pack")
	if err := s.task(ctx, "bundle", "write "+filepath.Base(path), func(ctx context.Context, _ *progress.Task) error {
		return s.pack(ctx, path, catalog)
	}); err != nil {
		return nil, err
	}
	return InspectBundle(ctx, path, false)
}

// replaceable keeps a slip in --out from costing a file that is no bundle.
func replaceable(path string) error {
	if info, err := os.Stat(path); err == nil && !bundle.Is(path) && (info.Size() > 0 || !info.Mode().IsRegular()) {
		return fmt.Errorf("%s exists and is not a bundle\n  move it away, or name another file", path)
	}
	return nil
}

func (s *session) collect(ctx context.Context, architectures []string) (bundle.Catalog, error) {
	c := bundle.Catalog{Kubernetes: s.file.Spec.Kubernetes.String(), Architectures: architectures}
	files, addons, err := s.needs(ctx)
	if err = errors.Join(err, s.inputs.LoadHooks(everyHookTime()...), s.inputs.LoadCAs()); err != nil {
		return c, err
	}
	packages, refs := allPackages(files), allImages(files, slices.Concat(addons, s.upgradeImages(ctx, files, architectures)))
	c.Packages, c.Images = make([]bundle.Package, len(architectures)*len(packages)), make([]bundle.Image, len(architectures)*len(refs))
	var group errgroup.Group
	group.SetLimit(3) // Each one that compresses holds tens of megabytes.
	for a, arch := range architectures {
		for i, p := range packages {
			group.Go(func() error {
				blob, err := s.inputs.Store.Package(ctx, files.Release, p, artifacts.Arch(arch))
				c.Packages[a*len(packages)+i] = bundle.Package{Name: string(p), Version: files.Release.VersionOf(p), Arch: arch, Blob: blob.Described()}
				return err
			})
		}
		for i, ref := range refs {
			group.Go(func() error {
				image, err := s.inputs.Store.Image(ctx, ref, artifacts.Arch(arch))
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
func (s *session) pack(ctx context.Context, path string, catalog bundle.Catalog) error {
	held := map[bundle.Blob][]byte{}
	for name, data := range s.inputs.Files {
		blob := bundle.BlobOf(data)
		held[blob], catalog.Files = data, append(catalog.Files, bundle.File{Name: name, Blob: blob})
	}
	content := func(b bundle.Blob) (io.ReadCloser, error) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if data, ok := held[b]; ok {
			return io.NopCloser(bytes.NewReader(data)), nil
		}
		return s.inputs.Store.OpenDescribed(b)
	}
	// The mode is 0600, since values and hooks may hold secrets.
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err == nil {
		err = whole.Replace(path, temp, func(w io.Writer) error { return bundle.Write(w, catalog, content) })
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}
