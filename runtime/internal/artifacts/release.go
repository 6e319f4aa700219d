// Package artifacts downloads, checks and caches the programs and images that hosts get.
package artifacts

import (
	"fmt"
	"strings"

	"github.com/distribution/reference"

	"github.com/installer/installer/internal/vip"
)

// Arch is a CPU architecture, as Go and OCI name it.
type Arch string

// The architectures that hosts may have.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
)

func (a Arch) check() error {
	if a != AMD64 && a != ARM64 {
		return fmt.Errorf("architecture %q is not supported: use amd64 or arm64 hosts", string(a))
	}
	return nil
}

// The versions that do not follow Kubernetes. spec.versions overrides the first two.
const (
	ContainerdVersion = "2.3.8"
	RuncVersion       = "1.4.5"
	CNIVersion        = "1.9.1"
	RegistryVersion   = "3.1.5"
	CrictlVersion     = "1.37.0"
	FlannelVersion    = "0.28.11"
)

// The default patch of each minor of etcd.
const etcd35, etcd36, etcd37 = "3.5.33-0", "3.6.14-0", "3.7.3-0"

// Release is a Kubernetes version with the image tags and the container runtime that go with it.
type Release struct {
	Kubernetes                    string // v1.34.3
	EtcdTag, CoreDNSTag, PauseTag string
	Containerd, Runc              string
	RegistryTag                   string
}

// ReleaseOf gives the defaults for Kubernetes 1.minor.patch. etcd is of kubeadm's minor, in the newest patch whose image is
// known to be published, so kubeadm must be told these tags rather than left to its own.
func ReleaseOf(minor, patch int) (Release, error) {
	rows := []struct {
		minor                int
		etcd, coreDNS, pause string
	}{
		{33, etcd35, "v1.12.0", "3.10"},
		{34, etcd36, "v1.12.1", "3.10.1"},
		{35, etcd36, "v1.13.1", "3.10.1"},
		{36, etcd36, "v1.14.2", "3.10.2"},
		{37, etcd37, "v1.14.6", "3.10.2"},
		{38, etcd37, "v1.15.0", "3.10.2"},
	}
	version := fmt.Sprintf("v1.%d.%d", minor, patch)
	var found Release
	for _, row := range rows {
		if row.minor == minor && patch >= 0 {
			found = Release{version, row.etcd, row.coreDNS, row.pause, ContainerdVersion, RuncVersion, RegistryVersion}
		}
	}
	if found == (Release{}) {
		return found, fmt.Errorf("this installer does not support Kubernetes %s: choose a version from 1.%d to 1.%d",
			version, rows[0].minor, rows[len(rows)-1].minor)
	}
	return found, nil
}

const kubeRegistry = "registry.k8s.io/"

// ControlPlane lists the images that only masters need.
func (r Release) ControlPlane() []string {
	return []string{
		kubeRegistry + "kube-apiserver:" + r.Kubernetes,
		kubeRegistry + "kube-controller-manager:" + r.Kubernetes,
		kubeRegistry + "kube-scheduler:" + r.Kubernetes,
		Etcd(r.EtcdTag),
	}
}

// Proxy is kube-proxy's image.
func (r Release) Proxy() string { return kubeRegistry + "kube-proxy:" + r.Kubernetes }

// Pause is the sandbox image.
func (r Release) Pause() string { return kubeRegistry + "pause:" + r.PauseTag }

// CoreDNS is the cluster DNS image.
func (r Release) CoreDNS() string { return kubeRegistry + "coredns/coredns:" + r.CoreDNSTag }

// Flannel is flanneld's image.
func Flannel() string { return "ghcr.io/flannel-io/flannel:v" + FlannelVersion }

// Registry is the image of the local registry.
func Registry(tag string) string { return "docker.io/library/registry:" + tag }

const vipRepository = "installer.local/installer-vip:"

// VIPImage is in no registry: Store.Image builds it.
func VIPImage() string { return vipRepository + vip.Version }

// Built says whether ref is the VIP's image, of any version.
func Built(ref string) bool { return strings.HasPrefix(ref, "installer.local/") }

// Normalize gives the name under which containerd looks ref up: with its registry, with :latest for no tag,
// and without the tag beside a digest. Text that is no reference comes back as it is; Store.Image refuses it.
func Normalize(ref string) string {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return ref
	}
	return named.String()
}

// Package is a set of programs that a host gets together.
type Package string

// Every package there is.
const (
	Kubeadm    Package = "kubeadm"
	Kubelet    Package = "kubelet"
	Kubectl    Package = "kubectl"
	Containerd Package = "containerd"
	Runc       Package = "runc"
	CNI        Package = "cni"
	VIP        Package = "vip"
	Crictl     Package = "crictl"
)

// IsRuntime says whether the package runs containers.
func (p Package) IsRuntime() bool { return p == Containerd || p == Runc }

// VersionOf has a leading v for Kubernetes' own programs only.
func (r Release) VersionOf(p Package) string {
	switch p {
	case Kubeadm, Kubelet, Kubectl:
		return r.Kubernetes
	case Containerd:
		return r.Containerd
	case Runc:
		return r.Runc
	case CNI:
		return CNIVersion
	case Crictl:
		return CrictlVersion
	case VIP:
		return vip.Version
	}
	return ""
}

// Paths lists the package's files on a host.
func (p Package) Paths() []string {
	const bin, cni = "/usr/local/bin/", "/opt/cni/bin/"
	switch p {
	case Kubeadm, Kubelet, Kubectl, Runc, Crictl:
		return []string{bin + string(p)}
	case Containerd:
		return []string{bin + "containerd", bin + "ctr", bin + "containerd-shim-runc-v2"}
	case CNI:
		return []string{cni + "bridge", cni + "host-local", cni + "loopback", cni + "portmap"}
	case VIP:
		return []string{bin + vipProgram}
	}
	return nil
}
