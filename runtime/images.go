package runtime

import (
	"context"
	"fmt"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/render"
)

// Images lists every image that the file needs, which is what a bundle of it holds. It touches no host.
func Images(ctx context.Context, file *clusterfile.Cluster, o Options) ([]string, error) {
	ctx, s, err := open(ctx, file, o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.openSources(ctx, s.bundlePath(), false); err != nil {
		return nil, refused(err)
	}
	files, addons, err := s.needs(ctx)
	if err != nil {
		return nil, err
	}
	return allImages(files, addons), nil
}

func (s *session) needs(ctx context.Context) (files *render.Cluster, addonImages []string, err error) {
	if files, err = render.New(s.file); err == nil {
		err = s.inputs.LoadAddons(ctx)
	}
	if err == nil {
		addonImages, err = s.inputs.AddonImages(ctx)
	}
	return files, addonImages, err
}

func allImages(files *render.Cluster, addons []string) []string {
	refs := slices.Concat(files.Images(true), files.Images(false), addons)
	for _, ref := range files.Spec.Registry.Local.Images {
		refs = append(refs, artifacts.Normalize(ref))
	}
	slices.Sort(refs)
	return slices.Compact(refs)
}

func allPackages(files *render.Cluster) []artifacts.Package {
	packages := append(files.Packages(true), files.Packages(false)...)
	slices.Sort(packages)
	return slices.Compact(packages)
}

// upgradeImages gives the image that only an upgrade to this release needs. A bundle does without one that cannot be had.
func (s *session) upgradeImages(ctx context.Context, files *render.Cluster, architectures []string) []string {
	floor, exists := files.Release.EtcdFloor()
	if !exists {
		return nil
	}
	ref := artifacts.Etcd(floor.Tag)
	for _, arch := range architectures {
		if _, err := s.inputs.Store.Image(ctx, ref, artifacts.Arch(arch)); err != nil {
			s.warn(fmt.Sprintf("the bundle lacks %s, which only an upgrade from the minor before needs: %v", ref, err))
			return nil
		}
	}
	return []string{ref}
}
