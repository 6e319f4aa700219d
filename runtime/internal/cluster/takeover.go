package cluster

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Adopting says that apply has yet to make an adopted cluster one like any other.
func (c *View) Adopting() bool { return c.Snap.Record != nil && c.Snap.Record.Adoption != nil }

// Inherits says that the host still has this component as adopt found it.
func (d Disk) Inherits(component render.Component) bool {
	return d.host.Facts.Stamps.Inherits(string(component))
}

// Lent lists a master's files that are the site's login to its external etcd, until its API server restarts with a copy.
func (d Disk) Lent() []string {
	if d.Files.ExternalEtcd() && d.Inherits(render.ControlPlaneComponent) {
		return render.SharedWithEtcd()
	}
	return nil
}

// PlanTakeover makes the rest of the plan treat an adopted host as having the installer's programs, certificates, images and these groups.
func (h *Host) PlanTakeover(groups []render.Group, masters []netip.Addr) {
	disk, f, seen := h.Disk(), *h.Facts, *h.Seen
	f.Stamps, f.Paths, f.Sums = maps.Clone(f.Stamps), maps.Clone(f.Paths), maps.Clone(f.Sums)
	for _, pkg := range disk.Packages() {
		f.Stamps[snapshot.PackageStamp(string(pkg))] = disk.Files.Release.VersionOf(pkg)
		for _, path := range pkg.Paths() {
			f.Paths[path] = snapshot.File
		}
	}
	for _, g := range groups {
		f.Stamps[string(g.Name)] = g.Sum()
		for _, file := range g.Files {
			f.Paths[file.Path], f.Sums[file.Path] = snapshot.File, checksum.Of(file.Data)
		}
	}
	for _, component := range []render.Component{render.KubeletComponent, render.CertificatesComponent} {
		f.Stamps[string(component)] = disk.sums[component]
	}
	for _, path := range lists.Filter(render.MasterSecrets(), func(path string) bool { return h.Master && path != render.SuperAdminConf }) {
		f.Paths[path] = snapshot.File
	}
	if !h.Master {
		ca := render.WorkerCA(h.view.Snap.Keys.CACert)[0]
		f.Paths[ca.Path], f.Sums[ca.Path] = snapshot.File, checksum.Of(ca.Data)
	}
	f.Images, f.VIPMasters = lists.Union(f.Images, disk.Images(), []string{f.Sandbox}), masters
	f.ServingExpiry = h.view.Snap.Now.Add(time.Duration(h.view.Settings.Spec.Certificates.Lifetime))
	seen.Expiry, seen.BadKeys = time.Time{}, lists.Filter(seen.BadKeys, func(path string) bool { return !slices.Contains(render.MasterSecrets(), path) })
	h.Facts, h.Seen, h.Inherited = &f, &seen, false
}
