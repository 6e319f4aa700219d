package cluster

import (
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Disk is a host's files, held against what the settings ask of that host.
type Disk struct {
	host *Host
	// Files renders the host's settings. Planning asks here, and never the view, for what may differ between hosts.
	Files *render.Cluster
	sums  render.Sums
}

// Disk gives the host's.
func (h *Host) Disk() Disk { return Disk{h, h.view.Files, h.view.sums[h.Master]} }

// Groups gives the files that the host should have. They are rendered once, so the host must have been settled.
func (d Disk) Groups() (_ []render.Group, err error) {
	if d.host.groups == nil {
		d.host.groups, err = d.Files.Host(d.host.Node.Node)
	}
	return d.host.groups, err
}

// Differs says whether the host lacks the file, or has other content in it.
func (d Disk) Differs(f render.File) bool { return d.lacks(f.Path, checksum.Of(f.Data)) }

func (d Disk) lacks(path, sum string) bool {
	facts := d.host.Facts
	return slices.Contains(facts.Broken, path) || facts.Sums[path] != sum && (path != render.ContainerdConfig || facts.Containerd.Sum != sum)
}

// Has says whether the group was written from the present settings, and is unchanged.
func (d Disk) Has(g render.Group) bool {
	differs := func(f render.File) bool { return d.lacks(f.Path, g.SumOf(f)) }
	return d.host.Facts.Stamps.Sum(string(g.Name)) == g.Sum() && !slices.ContainsFunc(g.Files, differs)
}

// Outdated says whether the host has this component, made from other settings, and no step is yet planned for it.
func (d Disk) Outdated(component render.Component) bool {
	want, has := d.sums[component]
	return has && d.host.Facts.Stamps.Sum(string(component)) != want && !slices.Contains(d.host.Planned.Components, component)
}

// Behind says whether the component was made for another version of Kubernetes.
func (d Disk) Behind(component render.Component) bool {
	return d.host.Facts.Stamps.Release(string(component)) != d.Files.Release.Kubernetes
}

// AtRelease says whether the component was made for the settings' release. If not, it is the upgrade's to make again.
func (d Disk) AtRelease(component render.Component) bool {
	want, has := d.sums[component]
	return has && d.host.Facts.Stamps.SameRelease(string(component), want)
}

// Packages lists the programs that the installer keeps on the host.
func (d Disk) Packages() []artifacts.Package {
	return lists.Filter(d.Files.Packages(d.host.Master), func(pkg artifacts.Package) bool {
		return !slices.Contains(d.host.Record.Borrowed, string(pkg))
	})
}

// OtherVersion says whether the host has another version of the program than it should, or none.
func (d Disk) OtherVersion(pkg artifacts.Package) bool {
	has := d.host.Facts.Stamps.PackageVersion(string(pkg))
	return has != d.Files.Release.VersionOf(pkg) && !d.keepsLater(string(pkg), has)
}

// Images lists those that the host should have.
func (d Disk) Images() []string {
	wanted := d.withOwnEtcd(d.Files.Images(d.host.Master))
	if inputs := d.host.view.Inputs; inputs != nil && !d.Files.Spec.Registry.Local.Enabled {
		wanted = lists.Union(wanted, inputs.Preload)
	}
	return wanted
}

// ChangedGroups gives the groups whose files must be written: those that restart nothing, and those that do.
func (d Disk) ChangedGroups() (quiet, restarts []render.GroupName, err error) {
	h, f := d.host, d.host.Facts
	groups, err := d.Groups()
	for _, g := range groups {
		stopped := g.Name == render.Containerd && f.Stopped("containerd") || g.Name == render.Kubelet && h.Started() && f.Stopped("kubelet") ||
			g.Name == render.System && len(f.WrongSysctls) > 0 || g.Name == render.Renewal && f.Stopped(render.RenewalTimer)
		switch {
		case slices.Contains(h.Planned.Groups, g.Name), g.Name == render.Audit && h.Running() && d.Differs(render.AuditPolicy()):
		case !stopped && d.Has(g):
		case h.Started() && !stopped && g.Name.Restarts():
			restarts = append(restarts, g.Name)
		default:
			quiet = append(quiet, g.Name)
		}
	}
	return quiet, restarts, err
}

// EditedIn describes the files of these groups that have changed since the present settings wrote them.
func (d Disk) EditedIn(names []render.GroupName) (lines []string) {
	groups, _ := d.Groups() // ChangedGroups reports that failure.
	for _, g := range groups {
		if slices.Contains(names, g.Name) && d.host.Facts.Stamps.Sum(string(g.Name)) == g.Sum() {
			lines = append(lines, d.Describe(lists.Map(lists.Filter(g.Files, d.Differs), func(f render.File) string { return f.Path }))...)
		}
	}
	return lines
}

// Damaged lists the files of a component that are not as they were made, and those of its required ones that are gone.
func (d Disk) Damaged(component render.Component) []string {
	return d.damaged(component.Paths(), component.Required())
}

func (d Disk) damaged(paths, required []string) []string {
	f := d.host.Facts
	return lists.Filter(paths, func(path string) bool {
		// These are wrong whatever was noted, or if nothing was.
		useless := !f.Has(path) || f.Sums[path] == checksum.Empty || path == render.EtcdManifest && f.EtcdTag == "" || path == render.APIManifest && f.APIVersion == ""
		return f.Edited(path) || useless && slices.Contains(required, path)
	})
}

func (d Disk) damagedKubeletLogin() []string {
	conf := []string{render.KubeletConf}
	return append(d.damaged(conf, conf), lists.Filter(d.host.Facts.Broken, render.IsKubeletKey)...)
}

// Describe says what is wrong with each file.
func (d Disk) Describe(paths []string) []string {
	return lists.Map(paths, func(path string) string {
		switch {
		case slices.Contains(d.host.Facts.Broken, path):
			return path + " is damaged"
		case !d.host.Facts.Has(path):
			return path + " is missing"
		case slices.Contains(d.host.Seen.BadKeys, path):
			return path + " is damaged, or differs between the masters"
		}
		return path + " has changed"
	})
}

// BadKeys lists the keys, certificates and kubeconfigs that a master must get again.
func (d Disk) BadKeys() []string {
	keys := lists.Filter(slices.Concat(render.SharedSecrets(), render.MasterSecrets()), func(path string) bool {
		bad := slices.Contains(d.host.Seen.BadKeys, path) || !d.host.Facts.Has(path) && path != render.SuperAdminConf
		return bad && !slices.Contains(d.Lent(), path)
	})
	return append(keys, d.damagedKubeletLogin()...)
}

// Unusable lists the keys and programs that would fail a host at its next start, although it may work now.
func Unusable(h *snapshot.Host) []string {
	unusable := slices.Concat(h.BadKeys, lists.Filter(h.Facts.Broken, render.IsKubeletKey))
	for _, pkg := range []artifacts.Package{artifacts.Kubelet, artifacts.Containerd, artifacts.Runc, artifacts.CNI} {
		if h.Facts.Stamps.PackageVersion(string(pkg)) != "" {
			unusable = append(unusable, lists.Filter(pkg.Paths(), func(path string) bool { return !h.Facts.HasWhole(path) })...)
		}
	}
	return unusable
}

// OldKeys is the kind of which a running host has yet to get the present keys, or empty. Workers hold only the cluster's CA.
func (d Disk) OldKeys() record.KeyKind {
	h, keys := d.host, d.host.view.Snap.Keys
	switch {
	case !h.Ours() || !h.Started() || keys.CA == "" || h.Inherited:
		return ""
	case h.Master:
		return h.Seen.OldKeys
	case h.Facts.Stamps.KeysChanging(), h.Facts.CA != "" && slices.ContainsFunc(render.WorkerCA(keys.CACert), d.Differs):
		return record.CAs
	}
	return ""
}

// LostLogin lists the damaged files of a worker that only joining again makes anew.
func (d Disk) LostLogin() []string {
	lost := d.damagedKubeletLogin()
	if d.host.Facts.CA == "" {
		lost = append(lost, render.CAPath)
	}
	return lost
}

// Own adds files to the host's record, which the step that writes them stores first. It refuses those that are someone else's.
func (d Disk) Own(paths []string) (inTheWay refusal.Reasons) {
	h, r := d.host, &d.host.Record
	r.Files, r.Folders = slices.Clone(r.Files), slices.Clone(r.Folders)
	for _, path := range paths {
		if slices.Contains(r.Files, path) {
			continue
		}
		if h.Facts.Has(path) {
			inTheWay = append(inTheWay, refusal.Files.On(h.Label(), "%s is in the way", path).Fix("move it away; the installer overwrites nothing that it did not make"))
		}
		r.Files = append(r.Files, path)
		for _, dir := range render.Parents(path) {
			if !h.Facts.Has(dir) && !slices.Contains(r.Folders, dir) {
				r.Folders = append(r.Folders, dir)
			}
		}
	}
	return inTheWay
}
