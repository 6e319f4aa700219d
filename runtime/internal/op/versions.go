package op

import (
	"fmt"
	"maps"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// recordedVersions are the cluster's versions of containerd, runc and etcd. A new one has none.
func recordedVersions(c *cluster.View) artifacts.Versions {
	if c.Snap.Live == nil {
		return nil
	}
	return c.Snap.Record.Runs(c.Snap.Live.Spec.Kubernetes)
}

// chooseVersions settles those that the plan installs, and those that the record has once the cluster has advanced to them.
func chooseVersions(c *cluster.View, b *plan.Builder, recorded artifacts.Versions, advances bool) {
	pinned, defaults := render.Pinned(c.Settings.Spec.Versions), c.Files.Release.Versions()
	installed := artifacts.Versions{}
	c.NextVersions = artifacts.Versions{}
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		if !c.Files.Programs().Brings(name) {
			continue
		}
		choice := artifacts.Choice{Name: name, Pinned: pinned[name], Recorded: recorded[name], Default: defaults[name]}
		if c.Inputs != nil {
			choice.Bundled = c.Inputs.Bundled[name]
		}
		installed[name], c.NextVersions[name] = choice.Installed(advances), choice.Next()
		if wanted := choice.Wanted(advances); installed[name] != wanted {
			b.Warn("the bundle lacks %s %s, so a host that needs it gets %s; build a new one with: installer bundle build", name, wanted, installed[name])
		}
	}
	c.Files.Release = c.Files.Release.With(installed)
}

// versionDiff continues the difference between the settings.
func versionDiff(c *cluster.View) (lines []string) {
	recorded := recordedVersions(c)
	for _, name := range slices.Sorted(maps.Keys(c.NextVersions)) {
		if was, now := recorded[name], c.NextVersions[name]; was != now {
			lines = append(lines, fmt.Sprintf("- versions.%s: %q", name, was), fmt.Sprintf("+ versions.%s: %q", name, now))
		}
	}
	return lines
}

// restoredPins are the file's, but for an etcd that goes with another release than the data's.
func restoredPins(file clusterfile.Versions, data clusterfile.Version) clusterfile.Versions {
	// A release that is not supported is refused where the settings are rendered.
	if release, _ := artifacts.ReleaseOf(data.Minor, data.Patch); artifacts.Minor(release.EtcdTag) != artifacts.Minor(file.Etcd) {
		file.Etcd = ""
	}
	return file
}

// noteVersion has a step say that it changes a program's version. One that goes back says so wherever the operator looks,
// since an old copy of the file may be all that asks for it.
func noteVersion(b *plan.Builder, s *plan.Step, name, has, wanted string) {
	if has == "" || has == wanted {
		return
	}
	s.Drift = append(s.Drift, fmt.Sprintf("%s is %s, not %s", name, has, wanted))
	if artifacts.Older(wanted, has) {
		s.Disrupts += fmt.Sprintf("; downgrades %s to %s", name, wanted)
		if warning := fmt.Sprintf("this downgrades %s from %s to %s; if that is not meant, correct spec.versions.%[1]s", name, has, wanted); !slices.Contains(b.Warnings, warning) {
			b.Warn("%s", warning)
		}
	}
}

// patchesEtcd says whether a member changes its etcd apart from an upgrade of Kubernetes.
func patchesEtcd(c *cluster.View) bool {
	return !c.Upgrading() && slices.ContainsFunc(c.Masters(), func(h *cluster.Host) bool {
		return h.Running() && h.Facts.EtcdTag != "" && h.Facts.EtcdTag != h.Disk().EtcdTag()
	})
}

// saveDigests has the masters remember what the downloads were before any host gets them, unless the plan sees to that itself.
func saveDigests(c *cluster.View, b *plan.Builder, downloads []step.Download, later []plan.Stage) []plan.Step {
	if !c.Created() || b.Record.Restoring != nil || len(b.Keepers) == 0 {
		return nil
	}
	for s := range (&plan.Plan{Stages: later}).All() {
		if _, needs := s.Action.(step.Downloader); needs {
			break
		}
		if plan.Is[step.SaveRecord](s) {
			return nil
		}
	}
	mayLearn := func(name string) bool {
		return b.Record.Digests[name] == "" || len(c.Settings.Spec.Artifacts.AcceptDigests) > 0
	}
	learns := slices.ContainsFunc(downloads, func(d step.Download) bool { return slices.ContainsFunc(d.Names(c.Files.Release), mayLearn) })
	return plan.When(learns, plan.OnCluster(step.SaveRecord{}))
}
