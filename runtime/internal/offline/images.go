package offline

import (
	"context"
	"fmt"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/session"
)

// Images lists every image that the file needs, which is what a bundle of it holds.
func Images(ctx context.Context, s *session.Session) ([]string, error) {
	if err := s.OpenInputs(ctx, s.BundlePath(), false); err != nil {
		return nil, session.Refused(err)
	}
	files, addons, err := addonImages(ctx, s)
	if err != nil {
		return nil, err
	}
	return files.AllImages(addons), nil
}

func addonImages(ctx context.Context, s *session.Session) (files *render.Cluster, images []string, err error) {
	if files, err = render.New(s.File); err == nil {
		err = s.Inputs.LoadAddons(ctx)
	}
	if err == nil {
		images, err = s.Inputs.AddonImages(ctx)
	}
	return files, images, err
}

// upgradeImages gives the image that only an upgrade to this release needs. A bundle does without one that cannot be had.
func upgradeImages(ctx context.Context, s *session.Session, files *render.Cluster, architectures []string) []string {
	floor, exists := files.Release.EtcdFloor()
	if !exists {
		return nil
	}
	ref := artifacts.Etcd(floor.Tag)
	for _, arch := range architectures {
		if _, err := s.Inputs.Store.Image(ctx, ref, artifacts.Arch(arch)); err != nil {
			s.Warn(fmt.Sprintf("the bundle lacks %s, which only an upgrade from the minor before needs: %v", ref, err))
			return nil
		}
	}
	return []string{ref}
}
