package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/registry"
)

var errNoBundle = refused(errors.New("no bundle is named"))

// PushBundle adds the bundle's images to the cluster's local registry, on every master or on none.
func PushBundle(ctx context.Context, file *clusterfile.Cluster, o Options) (*Result, error) {
	if o.Bundle == "" && file.Spec.Artifacts.Bundle == "" {
		return nil, errNoBundle
	}
	return change(ctx, file, o, Removal{}, plan.Intent{Verb: plan.Push}, func(ctx context.Context, s *session) ([]string, error) {
		return nil, s.look(ctx, s.listedMasters(), noOthers)
	})
}

// Destination is a registry outside the cluster. Its login comes from Docker's config and helpers.
type Destination struct {
	// Address is HOST[:PORT][/PREFIX].
	Address string
	// CA is PEM to trust besides this machine's CAs.
	CA        []byte
	PlainHTTP bool
	// Only, if set, names the images to copy.
	Only []string
}

// PushBundleTo copies the images of Options.Bundle to a registry, and gives their names there.
// With DryRun it dials nothing, and gives their names in the bundle.
func PushBundleTo(ctx context.Context, to Destination, o Options) (pushed []string, err error) {
	target, err := registry.NewTarget(to.Address, to.CA, to.PlainHTTP)
	if err != nil {
		return nil, refused(err)
	}
	ctx, s, err := open(ctx, &clusterfile.Cluster{}, o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if o.Bundle == "" {
		return nil, errNoBundle
	}
	if err := s.openSources(ctx, o.Bundle, true); err != nil {
		return nil, refused(err)
	}
	b := s.inputs.Bundle
	refs, platforms, err := chooseImages(b, to.Only)
	if err != nil {
		return nil, refused(err)
	} else if o.DryRun {
		return refs, nil
	}
	s.Progress.Stage("Push")
	for _, ref := range refs {
		err := s.task(ctx, to.Address, "push "+ref, func(ctx context.Context, _ *progress.Task) error {
			name, err := target.Push(ctx, platforms[ref], b.Open)
			if err != nil {
				return fmt.Errorf("cannot push %s: %w", ref, err)
			}
			if _, digest, pinned := strings.Cut(ref, "@"); pinned && !strings.HasSuffix(name, digest) {
				s.warn(fmt.Sprintf("%s has platforms that the bundle lacks, so there it is %s", ref, name))
			}
			pushed = append(pushed, name)
			return nil
		})
		if err != nil {
			return pushed, err
		}
	}
	return pushed, nil
}

func chooseImages(b *bundle.Bundle, only []string) (refs []string, platforms map[string][]bundle.Image, err error) {
	platforms = map[string][]bundle.Image{}
	for _, image := range b.Images {
		if platforms[image.Ref] == nil && only == nil && !artifacts.Built(image.Ref) {
			refs = append(refs, image.Ref)
		}
		platforms[image.Ref] = append(platforms[image.Ref], image)
	}
	for _, ref := range only {
		if ref = artifacts.Normalize(ref); !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	var items []registry.Item
	for _, ref := range refs {
		if platforms[ref] == nil {
			return nil, nil, b.Lacks("the image " + ref)
		}
		items = append(items, registry.ItemOf(platforms[ref][0]))
	}
	return refs, platforms, registry.CheckNames(items)
}
