package render

import (
	"path"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/templates"
)

const patchesDir = own + "/patches"

// OnNFTables names the copy of kube-proxy or flannel that runs on the nodes with nftables alone.
func (p Component) OnNFTables() Component { return p + "-nftables" }

// DaemonSetsToFit lists the components whose pods must differ on a node with these traits. kube-proxy is privileged, which
// takes it out of SELinux's reach.
func DaemonSetsToFit(network clusterfile.Network, t snapshot.Traits) (components []Component) {
	if t.NFTablesOnly && network.ProxyMode != clusterfile.NoProxy {
		components = append(components, ProxyComponent)
	}
	if (t.NFTablesOnly || t.Confines) && network.CNI == clusterfile.Flannel {
		components = append(components, FlannelComponent)
	}
	return components
}

// adaptFiles gives the script that deals with the distribution, and the patches with which kubeadm makes a confining master's pods.
func adaptFiles(n Node) []File {
	files := []File{{own + "/adapt.sh", 0o644, []byte(templates.Text("host/adapt.sh"))}}
	if n.Master && n.Traits.Confines {
		for _, manifest := range ControlPlane() {
			files = append(files, File{path.Join(patchesDir, path.Base(manifest)), 0o644, []byte(templates.Text("host/selinux-patch.yaml"))})
		}
	}
	return files
}

func (constants) PatchesDir() string    { return patchesDir }
func (constants) NFTablesLabel() string { return snapshot.NFTablesLabel }

// OwnedDataDirs pairs each of the host's data folders with the name of the usual one in /var/lib.
func (v view) OwnedDataDirs() []string {
	dirs := v.Spec.DataDirs
	pairs := []string{dirs.Kubelet + "=kubelet", dirs.Installer + "=installer"}
	if !v.Spec.Containerd.Existing {
		pairs = append(pairs, dirs.Containerd+"=containerd")
	}
	if v.Node.Master && v.EtcdDir() != "" {
		pairs = append(pairs, dirs.Etcd+"=etcd")
	}
	return pairs
}

// LabelledPrograms lists those that SELinux's policies for containers know by name.
func (v view) LabelledPrograms() []string {
	if v.Spec.Containerd.Existing {
		return artifacts.Kubelet.Paths()
	}
	return slices.Concat(artifacts.Kubelet.Paths(), artifacts.Containerd.Paths(), artifacts.Runc.Paths())
}
