package cluster

import (
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/record"
)

// Versions gives the oldest and the newest of the record's version and those that the masters' manifests name.
func (c *View) Versions() (oldest, newest string) {
	oldest = c.Snap.Live.Spec.Kubernetes.String()
	newest = oldest
	for _, h := range c.index.masters {
		if !h.Ours() || h.Member.State != record.Active {
			continue
		}
		if version := h.Facts.APIVersion; artifacts.Older(version, oldest) {
			oldest = version
		} else if artifacts.Older(newest, version) {
			newest = version
		}
	}
	return oldest, newest
}

// EtcdAhead says whether a master has a later minor of etcd than the release, and none a later API server.
func (c *View) EtcdAhead(release artifacts.Release) bool {
	_, newest := c.Versions()
	return !artifacts.Older(release.Kubernetes, newest) && slices.ContainsFunc(c.Hosts, func(h *Host) bool {
		return h.Ours() && h.Member.State == record.Active && h.Facts.EtcdTag != "" && artifacts.Minor(h.Facts.EtcdTag) > artifacts.Minor(release.EtcdTag)
	})
}

// Upgrading says whether the settings name a version that the whole control plane does not have yet.
func (c *View) Upgrading() bool {
	oldest, _ := c.Versions()
	return oldest != c.Files.Release.Kubernetes
}

// UpgradeAhead says that an upgrade has yet to pass the point at which the file could go back to the old version.
func (c *View) UpgradeAhead() bool {
	_, newest := c.Versions()
	return c.Upgrading() && newest != c.Files.Release.Kubernetes && !c.EtcdAhead(c.Live.Release)
}
