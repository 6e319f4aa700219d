package artifacts

import (
	"cmp"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/bundle"
)

// Versions has versions of the programs that can change apart from Kubernetes, by name. A cluster's record stores them.
type Versions = map[string]string

// The names in Versions. The versions of etcd and the local registry are their images' tags.
const (
	ContainerdName = string(Containerd)
	RuncName       = string(Runc)
	EtcdName       = "etcd"
	RegistryName   = "registry"
)

// Versions gives the release's.
func (r Release) Versions() Versions {
	return Versions{ContainerdName: r.Containerd, RuncName: r.Runc, EtcdName: r.EtcdTag, RegistryName: r.RegistryTag}
}

// With gives the release with those of these versions that are not empty.
func (r Release) With(v Versions) Release {
	r.Containerd, r.Runc, r.EtcdTag = cmp.Or(v[ContainerdName], r.Containerd), cmp.Or(v[RuncName], r.Runc), cmp.Or(v[EtcdName], r.EtcdTag)
	r.RegistryTag = cmp.Or(v[RegistryName], r.RegistryTag)
	return r
}

// BundledVersions lists the versions that a bundle holds, by the names of Versions.
func BundledVersions(c bundle.Catalog) map[string][]string {
	held := map[string][]string{}
	for _, p := range c.Packages {
		held[p.Name] = append(held[p.Name], p.Version)
	}
	for _, image := range c.Images {
		if tag, isEtcd := strings.CutPrefix(image.Ref, Etcd("")); isEtcd {
			held[EtcdName] = append(held[EtcdName], tag)
		}
		// A bundle may also hold a later distribution, for the site's own pods.
		if tag, isRegistry := strings.CutPrefix(image.Ref, Registry("")); isRegistry && (tag == RegistryVersion || Older(tag, RegistryVersion)) {
			held[RegistryName] = append(held[RegistryName], tag)
		}
	}
	return held
}

// Choice is all that decides the version of one of those programs.
type Choice struct {
	Name string
	// Pinned is the settings' own, and Recorded the cluster's. Either may be empty.
	Pinned, Recorded, Default string
	// Bundled are those in the run's bundle.
	Bundled []string
}

// suits is false of an etcd that goes with another minor of Kubernetes.
func (c Choice) suits(version string) bool {
	return version != "" && (c.Name != EtcdName || Minor(version) == Minor(c.Default))
}

func (c Choice) newest(versions ...string) (newest string) {
	for _, version := range versions {
		if c.suits(version) && (newest == "" || Older(newest, version)) {
			newest = version
		}
	}
	return newest
}

// Wanted is the version that hosts should have. Only an operation that advances takes a newer default.
func (c Choice) Wanted(advances bool) string {
	if !advances {
		return cmp.Or(c.Pinned, c.newest(c.Recorded), c.Default)
	}
	return cmp.Or(c.Pinned, c.newest(c.Recorded, c.Default))
}

// Installed is the version that hosts get: the wanted one, or else the bundle's, unless the settings insist.
func (c Choice) Installed(advances bool) string {
	wanted := c.Wanted(advances)
	if c.Pinned != "" || slices.Contains(c.Bundled, wanted) {
		return wanted
	}
	return cmp.Or(c.newest(c.Bundled...), wanted)
}

// Next is what the cluster records once it has advanced. Neither a default nor a bundle takes it back.
func (c Choice) Next() string { return cmp.Or(c.Pinned, c.newest(c.Recorded, c.Installed(true))) }
