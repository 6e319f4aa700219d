package render

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

const (
	own = "/etc/installer"
	// halfClaim is all that a claim leaves when the power fails before the record is in place.
	halfClaim = own + "/.host.json.new"
)

// Packages lists what a host of this role needs.
func (c *Cluster) Packages(master bool) []artifacts.Package {
	packages := []artifacts.Package{artifacts.Kubeadm, artifacts.Kubelet, artifacts.CNI}
	if !c.Spec.Containerd.Existing {
		packages = append(packages, artifacts.Containerd, artifacts.Runc)
	}
	if master {
		return append(packages, artifacts.Kubectl, artifacts.VIP)
	}
	return append(packages, artifacts.VIP)
}

// Images lists the images that a host of this role needs, as containerd names them.
func (c *Cluster) Images(master bool) []string {
	images := []string{c.Release.Pause(), c.Release.CoreDNS()}
	if c.Spec.Network.ProxyMode != clusterfile.NoProxy {
		images = append(images, c.Release.Proxy())
	}
	if master && c.Spec.Registry.Local.Enabled {
		images = append(images, artifacts.Registry(c.Release.RegistryTag))
	}
	images = append(images, c.PodNetwork().Images()...)
	if master {
		images = append(images, c.controlPlaneImages()...)
	}
	if !master || c.Spec.API.FloatingAddress.IsValid() {
		images = append(images, artifacts.VIPImage())
	}
	for _, ref := range c.Spec.Artifacts.Images {
		images = append(images, artifacts.Normalize(ref))
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// SharedSecrets lists the files that are the same on every master and exist nowhere else.
func SharedSecrets() []string {
	paths := []string{EncryptionPath}
	for _, name := range pki.SharedPaths() {
		paths = append(paths, Kubernetes+name)
	}
	return paths
}

// MasterSecrets lists the certificates, keys and kubeconfigs that are made for each master.
func MasterSecrets() []string {
	var paths []string
	for _, name := range []string{
		"apiserver", "apiserver-kubelet-client", "apiserver-etcd-client", "front-proxy-client",
		"etcd/server", "etcd/peer", "etcd/healthcheck-client",
	} {
		paths = append(paths, Kubernetes+"pki/"+name+".crt", Kubernetes+"pki/"+name+".key")
	}
	for _, name := range []string{"admin", "super-admin", "controller-manager", "scheduler"} {
		paths = append(paths, Kubernetes+name+".conf")
	}
	return paths
}

// IsKubeletKey says whether a file holds one of kubelet's own keys, under whichever name kubelet has given it.
func IsKubeletKey(file string) bool { return path.Dir(file) == path.Dir(ServingKeyPath) }

// ControlPlane lists a master's static pods.
func ControlPlane() []string {
	dir := Kubernetes + "manifests/"
	return []string{EtcdManifest, dir + "kube-apiserver.yaml", dir + "kube-controller-manager.yaml", dir + "kube-scheduler.yaml"}
}

// Paths lists what the installer owns on hosts.
type Paths struct{ cluster *Cluster }

// Paths gives the cluster's.
func (c *Cluster) Paths() Paths { return Paths{c} }

// files lists what the installer, or kubeadm for it, writes on a host, apart from packages.
func (ps Paths) files(n Node) ([]string, error) {
	groups, err := ps.cluster.ofKind(n)
	paths := []string{KubeletConf, Kubernetes + "bootstrap-kubelet.conf", CAPath}
	for _, g := range groups {
		for _, f := range g.Files {
			paths = append(paths, f.Path)
		}
	}
	paths = append(paths, ps.cluster.PodNetwork().Paths()...)
	if n.MaskSwap {
		paths = append(paths, SwapMask)
	}
	if n.Master {
		paths = slices.Concat(paths, SharedSecrets(), MasterSecrets(), ps.cluster.StaticPods(), ps.cluster.EtcdClientPaths(), []string{SignerPath})
	}
	return paths, err
}

// dataDirs must be empty to begin with, since a wipe empties them.
func (ps Paths) dataDirs(master bool) []string {
	dirs := []string{ps.cluster.Spec.DataDirs.Kubelet, "/var/lib/kubelet", ps.cluster.Spec.DataDirs.Installer}
	if !ps.cluster.Spec.Containerd.Existing {
		dirs = append(dirs, ps.cluster.Spec.DataDirs.Containerd)
	}
	if master {
		dirs = append(dirs, ps.cluster.etcd().DataDirs...)
	}
	return dirs
}

// scratchDirs are filled by what the installer starts. One that already holds something stays another's.
func (ps Paths) scratchDirs() []string {
	dirs := []string{
		"/var/log/pods", "/var/log/containers", "/var/log/kubernetes", Kubernetes + "tmp",
		"/var/lib/cni", "/var/lib/cni/networks/cbr0", "/run/flannel", "/usr/libexec/kubernetes",
	}
	if !ps.cluster.Spec.Containerd.Existing {
		dirs = append(dirs, "/run/containerd", "/opt/containerd", "/run/nri")
	}
	return dirs
}

// Parents lists the folders above a path.
func Parents(file string) (dirs []string) {
	for dir := path.Dir(file); dir != "/"; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

// rivals come with kubeadm's own packages, and would make our unit start their kubelet.
func rivals(n Node) []string {
	if n.MasksKubeadm {
		return nil
	}
	return []string{KubeadmMask, PackagedDropIn}
}

// withParents adds every folder above the paths, and the folders that kubelet and containerd make unasked.
func withParents(paths []string) []string {
	paths = append(slices.Clone(paths), "/etc/cni/net.d", Kubernetes+"manifests", "/lib/modules", "/etc/ssl/certs")
	for _, p := range paths {
		paths = append(paths, Parents(p)...)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Probed lists every path that a plan may ask about, for a host of either role.
func (ps Paths) Probed() ([]string, error) {
	paths := slices.Concat(ps.dataDirs(true), ps.scratchDirs(), rivals(Node{}), []string{halfClaim, KubeadmPath, VIPCAPath, FloatingConfig, FloatingManifest})
	paths = slices.Concat(paths, ToolPaths(), SchedulePaths(), KubeletComponent.Paths())
	paths = append(paths, ps.cluster.Registry().KubeletLogins())
	for _, master := range []bool{true, false} {
		files, err := ps.files(Node{Master: master, MaskSwap: true, Traits: snapshot.Traits{Confines: true}, IPs: clusterfile.Addresses{ps.cluster.Spec.API.VIP}})
		if err != nil {
			return nil, err
		}
		paths = append(paths, files...)
		for _, p := range ps.cluster.Packages(master) {
			paths = append(paths, p.Paths()...)
		}
	}
	return withParents(paths), nil
}

// Writes says whether the path is one that the installer itself keeps on some host.
func (ps Paths) Writes(path string) bool {
	paths, _ := ps.Probed() // The planner reports that failure when it renders the host's files.
	// A hook may place kubelet's logins, unless spec.registry does, and tools of its own.
	paths = lists.Filter(paths, func(probed string) bool {
		return probed != ps.cluster.Registry().KubeletLogins() && !slices.Contains(ToolPaths(), probed)
	})
	for _, f := range ps.cluster.Registry().HostFiles(Credentials{}) {
		paths = append(paths, f.Path)
	}
	return path == RegistryManifest || slices.Contains(paths, path)
}

// Owned decides what will be the installer's on a host that has no record yet.
// It also lists whatever is in the way, since nothing of another's may be overwritten or later removed.
func (ps Paths) Owned(n Node, f *snapshot.Facts) (r record.Host, inTheWay []string, err error) {
	r = record.Host{
		Format: record.Format, Role: record.Worker, Name: n.Name, NodeIP: n.IPs, KubeletDir: ps.cluster.Spec.DataDirs.Kubelet,
		OwnContainerd: !ps.cluster.Spec.Containerd.Existing, Flannel: ps.cluster.Spec.Network.CNI == clusterfile.Flannel,
	}
	if n.Master {
		r.Role = record.Master
	}
	if ps.cluster.ProxyLeavesState() {
		r.ProxyImage = ps.cluster.Release.Proxy()
	}
	if r.Files, err = ps.files(n); err != nil {
		return r, nil, err
	}
	for _, p := range ps.cluster.Packages(n.Master) {
		if (p == artifacts.Kubectl || p == artifacts.CNI) && f.Has(p.Paths()...) {
			r.Borrowed = append(r.Borrowed, string(p))
		} else {
			r.Files = append(r.Files, p.Paths()...)
		}
	}
	r.Files = slices.DeleteFunc(r.Files, func(p string) bool { return strings.HasPrefix(p, own+"/") })
	slices.Sort(r.Files)
	r.Files = slices.Compact(r.Files)
	for _, p := range slices.Concat(r.Files, rivals(n)) {
		if f.Has(p) {
			inTheWay = append(inTheWay, p)
		}
	}

	usable := func(dir string) bool { return !f.Has(dir) || f.Paths[dir] == snapshot.EmptyFolder }
	if !usable(own) && !f.Has(halfClaim) {
		inTheWay = append(inTheWay, own)
	}
	for _, dir := range slices.Compact(ps.dataDirs(n.Master)) {
		if !usable(dir) {
			inTheWay = append(inTheWay, fmt.Sprintf("%s (not empty)", dir))
		}
		r.Contents = append(r.Contents, dir)
	}
	for _, dir := range ps.scratchDirs() {
		if usable(dir) {
			r.Contents = append(r.Contents, dir)
		}
	}
	for _, dir := range withParents(slices.Concat(r.Files, r.Contents)) {
		if !f.Has(dir) && !slices.Contains(r.Files, dir) {
			r.Folders = append(r.Folders, dir)
		}
	}
	return r, inTheWay, nil
}

// Places lists every path through which a wipe reaches what the record lists.
func Places(r record.Host) []string {
	return withParents(slices.Concat(r.Files, r.Contents, r.Folders, []string{own, CertsDir}))
}

// AllImages lists those of both roles, the local registry's, and these others.
func (c *Cluster) AllImages(others []string) []string {
	return lists.Union(c.Images(true), c.Images(false), others, lists.Map(c.Spec.Registry.Local.Images, artifacts.Normalize))
}

// ProxyLeavesState says whether a wipe needs kube-proxy's own image to clean up after it.
func (c *Cluster) ProxyLeavesState() bool {
	return c.Spec.Network.ProxyMode != "iptables" && c.Spec.Network.ProxyMode != clusterfile.NoProxy
}
