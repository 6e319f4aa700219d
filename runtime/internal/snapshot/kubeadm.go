package snapshot

import "net/netip"

// Kubeadm is what the API tells of a cluster that the installer did not build.
type Kubeadm struct {
	// UID is that of the namespace kube-system.
	UID   string
	Nodes map[string]Node
	// ClusterConfiguration and KubeProxy are as kubeadm stored them, or nil. The second counts only beside its DaemonSet.
	ClusterConfiguration, KubeProxy []byte
	// ProxyWords are the commands of that DaemonSet's containers, and ProxyChoosy says that it keeps off some Linux nodes.
	ProxyWords  []string
	ProxyChoosy bool
	// PodIPs are those of the running pods in the pod network, and Images those of all pods.
	PodIPs []netip.Addr
	Images []string
}
