package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
)

// openSources readies the store and the inputs, on the bundle if there is one.
func (s *session) openSources(ctx context.Context, path string, verify bool) (err error) {
	var b *bundle.Bundle
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return err
		}
		path = filepath.Join(home, rest)
	}
	if path != "" {
		if b, err = bundle.Open(path); err != nil {
			return err
		}
	}
	s.bars = &downloadBars{view: s.Progress, tasks: map[string]*progress.Task{}}
	s.inputs = &inputs.Inputs{File: s.file, Bundle: b, Store: artifacts.NewStore(artifacts.Options{
		Bundle: b, CacheDir: s.CacheDir, Mirrors: s.file.Spec.Artifacts.Mirrors, Progress: s.bars.update, Log: s.Log,
	})}
	if b == nil || !verify {
		return nil
	}
	s.Progress.Stage("Check the bundle")
	return s.task(ctx, "bundle", "verify "+filepath.Base(path), func(ctx context.Context, task *progress.Task) error { return b.Verify(ctx, task.Bytes) })
}

func (s *session) bundlePath() string { return cmp.Or(s.Bundle, s.file.Spec.Artifacts.Bundle) }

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
	if err := s.openSources(ctx, s.bundlePath(), true); err != nil {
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
	site.Registries = map[string]string{}
	for _, f := range files.Registries(s.inputs.Credentials) {
		site.Registries[f.Path] = render.Sum(f.Data)
	}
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

func (s *session) matchesBundle(settings *clusterfile.Cluster) error {
	if b, want := s.inputs.Bundle, settings.Spec.Kubernetes.String(); b != nil && b.Kubernetes != want {
		return fmt.Errorf("the bundle %s is for Kubernetes %s, and the cluster needs %s\n  build one for that version with: installer bundle build", b.Path, b.Kubernetes, want)
	}
	return nil
}

// checkBundle makes sure that the bundle has all that the hosts may need, whatever is left to do today.
func (s *session) checkBundle(intent plan.Intent) error {
	b := s.inputs.Bundle
	if b == nil {
		return nil
	}
	survey := plan.Survey(s.file, s.snap, intent)
	if err := s.matchesBundle(survey.Settings); err != nil {
		return err
	}
	files, err := render.New(survey.Settings)
	if err != nil {
		return err
	}
	var missing []string
	for _, n := range survey.Nodes {
		if n.Arch == "" {
			continue // The run does not install it.
		}
		if !slices.Contains(b.Architectures, string(n.Arch)) {
			return fmt.Errorf("%s is %s, and the bundle %s is for %s\n  build one with: installer bundle build --arch %s",
				n.Label(), n.Arch, b.Path, strings.Join(b.Architectures, " and "), strings.Join(append(slices.Clone(b.Architectures), string(n.Arch)), ","))
		}
		images := files.Images(n.Master)
		if intent.Verb == plan.Apply {
			images = slices.Concat(images, intent.Site.Preload, files.Spec.Registry.Local.Images)
		}
		missing = append(missing, artifacts.Missing(b, files.Release, n.Arch, files.Packages(n.Master), images)...)
	}
	if slices.Sort(missing); len(missing) > 0 {
		return b.Lacks(slices.Compact(missing)...)
	}
	return nil
}
