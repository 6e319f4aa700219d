package runtime

import (
	"context"
	"errors"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
)

// readSite reads all that the verb needs and the file only refers to. It comes before any host is dialled.
func (s *session) readSite(ctx context.Context, verb plan.Verb) (*plan.Site, error) {
	site, err := s.gatherSite(ctx, verb)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, refused(err)
	}
	for _, hook := range s.inputs.Hooks {
		site.Hooks = append(site.Hooks, plan.Hook{Hook: hook.Hook, Digest: hook.Digest})
		for _, f := range hook.Placed {
			s.observer.Paths = append(append(s.observer.Paths, f.Path), render.Parents(f.Path)...)
		}
	}
	return site, nil
}

func (s *session) gatherSite(ctx context.Context, verb plan.Verb) (*plan.Site, error) {
	site, leaving := &plan.Site{}, []clusterfile.HookTime{clusterfile.BeforeRemove, clusterfile.AfterRemove}
	if verb == plan.Renew {
		return site, s.openSources(ctx, "", false)
	}
	if verb == plan.Delete || verb == plan.Reset {
		// A host can leave with no bundle at hand, unless a hook's file is only there.
		if err := s.openSources(ctx, "", false); err != nil {
			return nil, err
		}
		err := s.inputs.LoadHooks(leaving...)
		if err != nil && s.bundlePath() != "" {
			if err = s.openSources(ctx, s.bundlePath(), false); err == nil {
				err = s.inputs.LoadHooks(leaving...)
			}
		}
		return site, err
	}
	// A run that installs nothing need not read the whole bundle.
	if err := s.openSources(ctx, s.bundlePath(), verb != plan.Status); err != nil {
		return nil, err
	}
	in := s.inputs
	if in.Bundle != nil {
		for _, image := range in.Bundle.Images {
			if !artifacts.Built(image.Ref) {
				site.Stock = append(site.Stock, registry.ItemOf(image))
			}
			if image.Addon && verb == plan.Join {
				site.Preload = append(site.Preload, image.Ref)
			}
		}
	}
	switch verb {
	case plan.Push:
		return site, nil
	case plan.Join:
		return site, in.LoadHooks(clusterfile.BeforeInstall, clusterfile.AfterInstall)
	}
	if err := s.matchesBundle(s.file); err != nil {
		return nil, err
	}
	if err := errors.Join(in.LoadHooks(everyHookTime()...), in.LoadCAs(), in.LoadPasswords(s.Prompt), in.LoadAddons(ctx)); err != nil {
		return nil, err
	}
	return site, s.describeSite(ctx, site)
}

func everyHookTime() []clusterfile.HookTime {
	return []clusterfile.HookTime{clusterfile.BeforeInstall, clusterfile.AfterInstall, clusterfile.BeforeRemove, clusterfile.AfterRemove}
}

// describeSite adds what only apply changes.
func (s *session) describeSite(ctx context.Context, site *plan.Site) error {
	files, err := render.New(s.file)
	if err != nil {
		return err
	}
	site.Registries = s.registrySums(files)
	for _, a := range s.inputs.Addons {
		site.Addons = append(site.Addons, a.Record)
	}
	if s.inputs.Bundle == nil && !s.file.Spec.Registry.Local.Enabled {
		return nil // Hosts pull the add-ons' images themselves.
	}
	if site.Preload, err = s.inputs.AddonImages(ctx); err != nil || s.inputs.Bundle != nil {
		return err
	}
	for _, ref := range allImages(files, site.Preload) {
		if ref != artifacts.VIPImage() {
			site.Stock = append(site.Stock, registry.Item{Ref: ref})
		}
	}
	return nil
}

// registrySums gives, by path, the sum of each file that tells containerd of a registry.
func (s *session) registrySums(files *render.Cluster) map[string]string {
	sums := map[string]string{}
	for _, f := range files.Registries(s.inputs.Credentials) {
		sums[f.Path] = checksum.Of(f.Data)
	}
	return sums
}
