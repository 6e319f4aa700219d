package render

import (
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
)

// Pinned gives the versions that the settings choose. The others are empty.
func Pinned(v clusterfile.Versions) artifacts.Versions {
	return artifacts.Versions{artifacts.ContainerdName: v.Containerd, artifacts.RuncName: v.Runc, artifacts.EtcdName: v.Etcd}
}

// Brings says whether the installer brings the program with this name in artifacts.Versions. The others are the site's own.
func (ps Programs) Brings(name string) bool {
	c := ps.cluster
	if name == artifacts.RegistryName {
		return c.Spec.Registry.Local.Enabled
	}
	if name == artifacts.EtcdName {
		return slices.Contains(c.Images(true), artifacts.Etcd(c.Release.EtcdTag))
	}
	return slices.Contains(c.Packages(true), artifacts.Package(name))
}
