package runtime

import (
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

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

func (s *session) matchesBundle(settings *clusterfile.Cluster) error {
	if b, want := s.inputs.Bundle, settings.Spec.Kubernetes.String(); b != nil && b.Kubernetes != want {
		return fmt.Errorf("the bundle %s is for Kubernetes %s, and the cluster needs %s\n  build one for that version with: installer bundle build", b.Path, b.Kubernetes, want)
	}
	return nil
}
