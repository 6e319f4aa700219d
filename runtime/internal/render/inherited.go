package render

import (
	"maps"
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/templates"
)

const (
	// KubeadmMask hides PackagedDropIn, whatever a later package puts there.
	KubeadmMask    = units + "kubelet.service.d/10-kubeadm.conf"
	PackagedDropIn = "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf"
	// DescribedPath has the sums of the files from which adopt made the Clusterfile, until apply has taken the host over.
	DescribedPath = own + "/adopted"
	// PrepareScript runs before each start of kubelet.
	PrepareScript = own + "/prepare.sh"
)

func kubeadmMask() File {
	return File{KubeadmMask, 0o600, []byte(templates.Text("host/kubeadm-mask.conf"))}
}

// Plaintext gives the config of API servers that encrypt nothing.
func Plaintext() File {
	return File{EncryptionPath, 0o600, []byte(templates.Text("host/plaintext.yaml"))}
}

// SharedWithEtcd lists those of MasterSecrets at whose paths kubeadm's manual keeps the login to an external etcd.
func SharedWithEtcd() []string {
	return []string{Kubernetes + "pki/apiserver-etcd-client.crt", Kubernetes + "pki/apiserver-etcd-client.key"}
}

// Inherited is Owned for a host that kubeadm has set up. What lies at the installer's paths is taken over, and so is replaced.
func (ps Paths) Inherited(n Node, f *snapshot.Facts, replaced string) (r record.Host, takenOver, inTheWay []string, err error) {
	before := *f
	before.Paths = maps.Clone(f.Paths)
	// kubectl must follow upgrades, and the pods' logs are of no use without them. The plugins are the pod network's, if it has any.
	for _, path := range append(artifacts.Kubectl.Paths(), "/var/log/pods", "/var/log/containers", "/run/containerd") {
		delete(before.Paths, path)
	}
	for _, path := range artifacts.CNI.Paths() {
		if f.Paths["/opt/cni/bin"] == snapshot.FullFolder {
			before.Paths[path] = snapshot.File
		}
	}
	n.MasksKubeadm = true
	r, _, err = ps.Owned(n, &before)
	full := func(dir string) bool { return f.Paths[dir] == snapshot.FullFolder }
	takenOver = append(lists.Filter(r.Files, func(path string) bool { return f.Has(path) }), lists.Filter(r.Contents, full)...)
	if replaced != "" {
		r.Files, takenOver = append(r.Files, replaced), append(takenOver, replaced)
	}
	if f.Record == nil {
		inTheWay = lists.Filter([]string{own, ps.cluster.Spec.DataDirs.Installer}, full)
	}
	slices.Sort(takenOver)
	return r, takenOver, inTheWay, err
}
