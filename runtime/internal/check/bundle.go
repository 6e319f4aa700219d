package check

import (
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

// bundle makes sure that the bundle has all that the hosts may need, whatever is left to do today.
func (c checker) bundle() error {
	b, survey := c.Inputs.Bundle, c.survey
	if b == nil {
		return nil
	}
	if err := c.MatchesBundle(survey.Settings); err != nil {
		return err
	}
	files, err := render.New(survey.Settings)
	if err != nil {
		return err
	}
	files.Release = survey.Release
	var missing []string
	for _, n := range survey.Nodes {
		if n.Arch == "" {
			continue // The run does not install it.
		}
		if !slices.Contains(b.Architectures, string(n.Arch)) {
			return refusal.Inputs.Because("%s is %s, and the bundle %s is for %s", n.Label(), n.Arch, b.Path, strings.Join(b.Architectures, " and ")).
				Fix("build one with: installer bundle build --arch %s,%s", strings.Join(b.Architectures, ","), n.Arch)
		}
		images := files.Images(n.Master)
		if survey.FromFile {
			images = slices.Concat(images, c.in.Inputs.Preload, files.Spec.Registry.Local.Images)
		}
		missing = append(missing, artifacts.Missing(b, files.Release, n.Arch, files.Packages(n.Master), images)...)
	}
	slices.Sort(missing)
	if len(missing) > 0 {
		return b.Lacks(slices.Compact(missing)...)
	}
	return nil
}
