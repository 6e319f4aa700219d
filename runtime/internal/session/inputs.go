package session

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/installer/installer/internal/home"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/addon"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/spread"
	"github.com/installer/installer/runtime/internal/step"
)

// OpenInputs readies the store of downloads, on the bundle at path if there is one.
func (s *Session) OpenInputs(ctx context.Context, path string, verify bool) (err error) {
	if path, err = home.Expand(path); err != nil {
		return err
	}
	var b *bundle.Bundle
	if path != "" {
		if b, err = bundle.Open(path); err != nil {
			return err
		}
	}
	s.Inputs = &inputs.Inputs{File: s.File, Bundle: b}
	s.Inputs.Store = artifacts.NewStore(artifacts.Options{
		Bundle: b, CacheDir: s.CacheDir, Mirrors: s.File.Spec.Artifacts.Mirrors, Progress: s.bars.update, Log: s.Log, Warn: s.Warn, Access: s.Inputs.Access,
	})
	if b == nil || !verify {
		return nil
	}
	s.Progress.Stage("Check the bundle")
	return s.Task(ctx, "bundle", "verify "+filepath.Base(path), func(ctx context.Context, task *progress.Task) error { return b.Verify(ctx, task.Bytes) })
}

// OpenSite gives what passes content from host to host, which must be closed. OpenInputs comes first.
func (s *Session) OpenSite(ctx context.Context, receivers int, members []spread.Host) *spread.Site {
	return spread.New(ctx, spread.Options{Receivers: receivers, Members: members, Program: s.Inputs.Store.RelayProgram, Log: s.Log, Warn: s.Warn})
}

// BundlePath is empty if neither the options nor the file name a bundle.
func (s *Session) BundlePath() string { return cmp.Or(s.Bundle, s.File.Spec.Artifacts.Bundle) }

// Load reads all that an operation needs and the file only refers to. It comes before any host is dialled.
func (s *Session) Load(ctx context.Context, needs op.Needs) (*cluster.Inputs, error) {
	loaded, err := s.load(ctx, needs)
	if err := RefusedUnlessEnded(ctx, err); err != nil {
		return nil, err
	}
	if needs.OwnCA && s.File.Spec.Certificates.CA != (clusterfile.OwnCA{}) {
		loaded.OwnCA = new(cluster.OwnCA)
		loaded.OwnCA.CA, loaded.OwnCA.Fault = s.Inputs.ReadOwnCA()
	}
	for _, hook := range s.Inputs.Hooks {
		loaded.Hooks = append(loaded.Hooks, step.Hook{Hook: hook.Hook, Digest: hook.Digest, Program: hook.Program, Placed: hook.Placed})
		for _, f := range hook.Placed {
			s.Observer.Paths = append(append(s.Observer.Paths, f.Path), render.Parents(f.Path)...)
		}
	}
	return loaded, nil
}

func (s *Session) load(ctx context.Context, needs op.Needs) (*cluster.Inputs, error) {
	if needs.Bundle == op.NoBundle || needs.Bundle == op.ForHooks {
		err := s.openForHooks(ctx, "", needs)
		if err != nil && s.BundlePath() != "" {
			err = s.openForHooks(ctx, s.BundlePath(), needs)
		}
		return new(cluster.Inputs), err
	}
	if err := s.OpenInputs(ctx, s.BundlePath(), needs.Bundle == op.ToInstall); err != nil {
		return nil, err
	}
	if needs.Addons {
		if err := s.MatchesBundle(s.File); err != nil {
			return nil, err
		}
	}
	err := s.Inputs.LoadHooks(needs.Hooks...)
	if needs.Registries {
		err = errors.Join(err, s.Inputs.LoadCAs(), s.Inputs.LoadPasswords(s.Prompt))
	}
	if needs.Addons {
		err = errors.Join(err, s.Inputs.LoadAddons(ctx))
	}
	if err != nil {
		return nil, err
	}
	return s.summarize(ctx, needs)
}

func (s *Session) openForHooks(ctx context.Context, path string, needs op.Needs) error {
	if err := s.OpenInputs(ctx, path, false); err != nil {
		return err
	}
	return s.Inputs.LoadHooks(needs.Hooks...)
}

// summarize gives planning what it needs of all that was read.
func (s *Session) summarize(ctx context.Context, needs op.Needs) (*cluster.Inputs, error) {
	in, sum := s.Inputs, new(cluster.Inputs)
	if in.Bundle != nil {
		sum.Bundled = artifacts.BundledVersions(in.Bundle.Catalog)
		sum.BundleLacksEnforcer = true
		for _, image := range in.Bundle.Images {
			if image.Ref == artifacts.Enforcer() {
				sum.BundleLacksEnforcer = false
			}
			if !artifacts.Built(image.Ref) {
				sum.Images = append(sum.Images, registry.ItemOf(image))
			}
			if image.Addon {
				sum.Preload = append(sum.Preload, image.Ref)
			}
		}
	}
	if !needs.Registries {
		return sum, nil
	}
	files, err := render.New(s.File)
	if err != nil {
		return nil, err
	}
	sum.Logins = &in.Credentials
	sum.Addons = lists.Map(in.Addons, func(a *addon.Addon) record.Addon { return a.Record })
	if !needs.Addons || in.Bundle == nil && !s.File.Spec.Registry.Local.Enabled {
		return sum, nil // Hosts pull the add-ons' images themselves.
	}
	if sum.Preload, err = in.AddonImages(ctx); err != nil || in.Bundle != nil {
		return sum, err
	}
	for _, ref := range files.AllImages(sum.Preload) {
		if ref != artifacts.VIPImage() {
			sum.Images = append(sum.Images, registry.Item{Ref: ref})
		}
	}
	return sum, nil
}

// MatchesBundle fails if there is a bundle, and it is for another version than these settings.
func (s *Session) MatchesBundle(settings *clusterfile.Cluster) error {
	if b, want := s.Inputs.Bundle, settings.Spec.Kubernetes.String(); b != nil && b.Kubernetes != want {
		return refusal.Inputs.Because("the bundle %s is for Kubernetes %s, and the cluster needs %s", b.Path, b.Kubernetes, want).
			Fix("build one for that version with: installer bundle build")
	}
	return nil
}

// EndDownloads takes the rows of unfinished downloads off the screen.
func (s *Session) EndDownloads() { s.bars.stop() }
