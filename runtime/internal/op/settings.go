package op

import (
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
)

// useFileSettings has the plan bring the cluster to the file.
func useFileSettings(c *cluster.View, b *plan.Builder) { convergeOn(c, b, c.FileSettings()) }

func convergeOn(c *cluster.View, b *plan.Builder, settings *clusterfile.Cluster) {
	c.Converges = true
	asked := useSettings(c, b, settings)
	if asked == nil {
		return
	}
	b.Refuse(c.FixedChanges()...)
	// A first install that never had a working API has nothing to roll a change through, and simply takes it.
	if diff := slices.Concat(c.Files.Diff(c.Live), poolMoves(c), versionDiff(c)); len(diff) > 0 && !c.Creating() {
		b.Earlier, b.Diff = c.LiveSettings(), diff
	}
}

// useLiveSettings leaves the cluster's settings as they are.
func useLiveSettings(c *cluster.View, b *plan.Builder) { keepSettings(c, b, c.LiveSettings()) }

func keepSettings(c *cluster.View, b *plan.Builder, settings *clusterfile.Cluster) {
	asked := useSettings(c, b, settings)
	if asked != nil && (len(c.FixedChanges())+len(asked.Diff(c.Files)) > 0 || asked.Spec.Versions != settings.Spec.Versions) {
		b.Warn("the file's settings differ from the cluster's, which are the ones used; see: installer apply --dry-run")
	}
}

// useSettings gives the rendered file, if there is a live cluster to compare it with.
func useSettings(c *cluster.View, b *plan.Builder, settings *clusterfile.Cluster) (asked *render.Cluster) {
	err := c.Use(settings)
	if err == nil && c.Snap.Live != nil {
		if c.Live, err = render.New(c.StoredSettings()); err == nil {
			asked, err = render.New(c.FileSettings())
		}
	}
	if err != nil {
		b.Refuse(refusal.Settings.Of(err))
		return nil
	}
	chooseVersions(c, b, recordedVersions(c), c.Converges)
	return asked
}
