package render

import (
	"encoding/json"

	"sigs.k8s.io/yaml"
)

// CanaryKubelet gives the config from which kubeadm makes a worker's kubelet files as it makes a master's. Otherwise it
// takes them from the cluster, where every joining host would get them too. It has none of the control plane's settings.
func (k Kubeadm) CanaryKubelet(n Node) (File, error) {
	config, err := k.Config(n)
	if err != nil {
		return File{}, err
	}
	var join struct{ NodeRegistration json.RawMessage }
	if err := yaml.Unmarshal(config.Data, &join); err != nil {
		return File{}, err
	}
	v := view{Cluster: k.cluster, Node: n, Registration: string(join.NodeRegistration)}
	// kubeadm would look for the CA in the certificatesDir of that config.
	const clientCA = "authentication: {x509: {clientCAFile: " + CAPath + "}}\n"
	kubelet, err := k.cluster.settings.Merge(append(expand("kubeadm/kubelet.yaml", v), clientCA...))
	return File{KubeadmLocalPath, 0o600, append(expand("kubeadm/worker-kubelet.yaml", v), kubelet...)}, err
}
