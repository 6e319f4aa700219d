package cluster

import (
	"cmp"
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
)

// keepsLater says whether a host stays on a later version than the run's. Only spec.versions takes one back.
func (d Disk) keepsLater(name, has string) bool {
	return render.Pinned(d.Files.Spec.Versions)[name] == "" && artifacts.Older(d.Files.Release.Versions()[name], has)
}

// OtherRuntime lists those of containerd and runc that the host has, and must get in another version.
func (d Disk) OtherRuntime() []artifacts.Package {
	return lists.Filter(d.Packages(), func(pkg artifacts.Package) bool {
		return pkg.IsRuntime() && d.host.Facts.Stamps.PackageVersion(string(pkg)) != "" && d.OtherVersion(pkg)
	})
}

// lacksEtcdImage says that the image which the master's manifest names is known not to be there.
func (d Disk) lacksEtcdImage() bool {
	return d.host.Facts.LacksImage(artifacts.Etcd(d.host.Facts.EtcdTag))
}

// EtcdTag is the one that a running master should have. A later minor stays whatever the settings say: it has moved the data on.
func (d Disk) EtcdTag() string {
	has, wanted := d.host.Facts.EtcdTag, d.Files.Release.EtcdTag
	if artifacts.Minor(has) > artifacts.Minor(wanted) || d.keepsLater(artifacts.EtcdName, has) && !d.lacksEtcdImage() {
		return has
	}
	return wanted
}

// OtherEtcd says whether the master runs another etcd than that, once it is repaired.
func (d Disk) OtherEtcd() bool {
	_, runsEtcd := d.sums[render.EtcdComponent]
	return runsEtcd && cmp.Or(d.host.Planned.EtcdTag, d.host.Facts.EtcdTag) != d.EtcdTag()
}

// RepairedEtcdTag is the one that a repair starts. A new patch waits for the rollout and its backup, unless the old one is
// not to be had or trusted, or the member is down and spec.versions may be what corrects that.
func (d Disk) RepairedEtcdTag() string {
	h, has := d.host, d.host.Facts.EtcdTag
	usable := artifacts.Minor(has) == artifacts.Minor(d.EtcdTag()) && !h.Facts.Edited(render.EtcdManifest) && !d.lacksEtcdImage()
	if usable && (h.Votes() || d.Files.Spec.Versions.Etcd == "") {
		return has
	}
	return d.EtcdTag()
}

// withOwnEtcd puts the image of a later patch that the master keeps in the place of the run's.
func (d Disk) withOwnEtcd(images []string) []string {
	i := slices.Index(images, artifacts.Etcd(d.Files.Release.EtcdTag))
	if own := artifacts.Etcd(d.EtcdTag()); i >= 0 && d.host.Running() && slices.Contains(d.host.Facts.Images, own) {
		images[i] = own
	}
	return images
}
