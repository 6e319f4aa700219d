package render

import (
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/templates"
)

// Where the tools for diagnosis lie. Nothing of the cluster needs them, so a host may have its own instead.
const (
	CrictlConfig = "/etc/crictl.yaml"
	EtcdctlPath  = "/usr/local/bin/etcdctl"
	// PackagedCrictl and PackagedEtcdctl are a distribution's, which ours would hide.
	PackagedCrictl  = "/usr/bin/crictl"
	PackagedEtcdctl = "/usr/bin/etcdctl"
)

// ToolPaths lists all that planning must know of the tools.
func ToolPaths() []string {
	return append(artifacts.Crictl.Paths(), CrictlConfig, EtcdctlPath, PackagedCrictl, PackagedEtcdctl)
}

// CrictlSettings points crictl at containerd.
func CrictlSettings() File {
	return File{CrictlConfig, 0o644, []byte(templates.Text("host/crictl.yaml"))}
}

func etcdctl() File { return File{EtcdctlPath, 0o755, []byte(templates.Text("host/etcdctl.sh"))} }

// Etcdctl gives the script of that name, if the host runs etcd.
func (ps Programs) Etcdctl(master bool) []File {
	if master && slices.Contains(ps.cluster.StaticPods(), EtcdManifest) {
		return []File{etcdctl()}
	}
	return nil
}

// ownTools lists the tools that must be the installer's, for a host whose record does not tell.
func ownTools(f *snapshot.Facts) (paths []string) {
	files := []File{etcdctl()}
	if f.Stamps.PackageVersion(string(artifacts.Crictl)) != "" {
		paths, files = artifacts.Crictl.Paths(), append(files, CrictlSettings())
	}
	for _, file := range files {
		if f.Sums[file.Path] == checksum.Of(file.Data) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}
