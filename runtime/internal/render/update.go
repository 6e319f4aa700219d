package render

import (
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// What kubeadm writes for kubelet.
const (
	kubeletConfig   = "/var/lib/kubelet/config.yaml"
	kubeletFlags    = "/var/lib/kubelet/kubeadm-flags.env"
	kubeletInstance = "/var/lib/kubelet/instance-config.yaml"
	socket          = "unix:///run/containerd/containerd.sock"
)

// Paths lists the files that making the component again replaces.
func (p Component) Paths() []string {
	switch p {
	case EtcdComponent:
		return ControlPlane()[:1]
	case ControlPlaneComponent:
		return ControlPlane()[1:]
	case KubeletComponent:
		return []string{kubeletConfig, kubeletFlags, kubeletInstance}
	}
	return nil
}

type argument struct{ Name, Value string }

// WorkerKubelet gives the files that kubeadm writes only when a worker joins, as it would write them today.
func (k Kubeadm) WorkerKubelet(n Node) ([]File, error) {
	config, err := k.Config(n)
	if err != nil {
		return nil, err
	}
	var join struct {
		NodeRegistration struct{ KubeletExtraArgs []argument }
	}
	if err := yaml.Unmarshal(config.Data, &join); err != nil {
		return nil, err
	}
	var flags []string
	for _, a := range join.NodeRegistration.KubeletExtraArgs {
		flags = append(flags, "--"+a.Name+"="+a.Value)
	}
	files := []File{{kubeletInstance, 0o644, expand("host/kubelet-instance.yaml", socket)}}
	if k.cluster.Spec.Kubernetes.Minor == 33 {
		flags, files = append(flags, "--container-runtime-endpoint="+socket), nil
	}
	return append(files, File{kubeletFlags, 0o644, expand("host/kubeadm-flags.env", strings.Join(flags, " "))}), nil
}

// Required lists those of Paths that a host has under every release.
func (p Component) Required() []string {
	return slices.DeleteFunc(p.Paths(), func(path string) bool { return path == kubeletInstance })
}

// Made lists the files of a started host whose content the settings do not tell, so that the host notes their sums.
func (ps Paths) Made(master bool) []string {
	paths := append(KubeletComponent.Paths(), KubeletConf)
	if master {
		return slices.Concat(paths, ps.cluster.StaticPods(), SharedSecrets())
	}
	return paths
}
