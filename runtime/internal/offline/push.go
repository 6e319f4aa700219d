package offline

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/session"
)

// Push copies the images of the session's bundle, or only those named, and gives their names in the registry.
// A dry run dials nothing, and gives their names in the bundle.
func Push(ctx context.Context, s *session.Session, to *registry.Target, address string, only []string) (pushed []string, err error) {
	if err := s.OpenInputs(ctx, s.Bundle, true); err != nil {
		return nil, session.Refused(err)
	}
	b := s.Inputs.Bundle
	refs, platforms, err := chooseImages(b, only)
	if err != nil {
		return nil, session.Refused(err)
	} else if s.DryRun {
		return refs, nil
	}
	s.Progress.Stage("Push")
	for _, ref := range refs {
		err := s.Task(ctx, address, "push "+ref, func(ctx context.Context, _ *progress.Task) error {
			name, err := to.Push(ctx, platforms[ref], b.Open)
			if err != nil {
				return fmt.Errorf("cannot push %s: %w", ref, err)
			}
			if _, digest, pinned := strings.Cut(ref, "@"); pinned && !strings.HasSuffix(name, digest) {
				s.Warn(fmt.Sprintf("%s has platforms that the bundle lacks, so there it is %s", ref, name))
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
		ref = artifacts.Normalize(ref)
		if !slices.Contains(refs, ref) {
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
