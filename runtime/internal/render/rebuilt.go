package render

import (
	"slices"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Rebuilt stands in for a member's record that is damaged. It lists only what must be the installer's: nothing else could
// have been at those paths when the host joined.
func (ps Paths) Rebuilt(m record.Member, cluster record.Identity, f *snapshot.Facts) (*record.Host, error) {
	n := Node{Name: m.Name, IPs: m.NodeIP, Master: m.Role == record.Master}
	n.MasksKubeadm = f.Sums[KubeadmMask] == checksum.Of(kubeadmMask().Data)
	// The host as it was before the install, as far as its stamps tell.
	before := &snapshot.Facts{Paths: map[string]snapshot.PathKind{}}
	for _, dir := range ps.scratchDirs() {
		before.Paths[dir] = snapshot.FullFolder
	}
	for _, p := range ps.cluster.Packages(n.Master) {
		for _, path := range p.Paths() {
			if f.Has(path) && f.Stamps.PackageVersion(string(p)) == "" {
				before.Paths[path] = snapshot.File
			}
		}
	}
	r, _, err := ps.Owned(n, before)
	r.Cluster, r.Folders = cluster, nil
	for _, file := range ps.cluster.Registry().HostFiles(Credentials{}) {
		r.Registries = append(r.Registries, file.Path)
	}
	r.Registries = append(r.Registries, RegistryConfig, RegistryCert, RegistryKey, RegistryManifest, RegistryLogins)
	if ps.cluster.Spec.Registry.Local.Enabled && !f.Has(ps.cluster.Registry().OwnHosts()) {
		r.Registries = append(r.Registries, DefaultHosts)
	}
	r.Registries = slices.DeleteFunc(lists.Union(r.Registries, f.Stamps.RegistryFiles()), func(path string) bool { return !f.Has(path) })
	r.Files = slices.Concat(r.Files, r.Registries, ownTools(f))
	// An earlier release wrote fewer of these.
	if f.Has(SchedulePaths()[0]) {
		r.Files = append(r.Files, slices.DeleteFunc(SchedulePaths(), func(path string) bool { return !f.Has(path) })...)
	}
	if f.Has(FloatingManifest) {
		r.Files = append(r.Files, FloatingManifest)
	}
	for _, hook := range ps.cluster.Spec.Hooks {
		for _, placed := range hook.Files {
			if f.Stamps.HookDigest(hook) != "" {
				r.Files = append(r.Files, placed.Target)
			}
		}
	}
	return &r, err
}
