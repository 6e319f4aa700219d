package render

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"net/netip"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
)

// kubeadm's configs on a host. The local one adds what must never be uploaded to the cluster.
const (
	KubeadmPath      = "/etc/installer/kubeadm.yaml"
	KubeadmLocalPath = "/etc/installer/kubeadm-local.yaml"
)

// Local is what one master's static pods are made with, and later masters must not inherit:
// etcd's members at that moment, and the tags of the images that the installer brought.
type Local struct {
	Peers      []record.Peer
	NewCluster bool
	// Token keeps this etcd apart from any earlier one at the same addresses.
	Token string
	// EtcdTag is the release's own if empty.
	EtcdTag string
}

// PeerURL is where etcd's other members reach the one at ip.
func PeerURL(ip netip.Addr) string { return "https://" + netip.AddrPortFrom(ip, 2380).String() }

// Members is etcd's initial-cluster flag.
func (l *Local) Members() string {
	members := make([]string, len(l.Peers))
	for i, p := range l.Peers {
		members[i] = p.Name + "=" + PeerURL(p.IP)
	}
	return strings.Join(members, ",")
}

// Kubeadm renders what kubeadm and kubelet start from.
type Kubeadm struct{ cluster *Cluster }

// Kubeadm gives the cluster's.
func (c *Cluster) Kubeadm() Kubeadm { return Kubeadm{c} }

// Config gives the config that the cluster stores, for a master, and the one to join with, for a worker.
func (k Kubeadm) Config(n Node) (File, error) {
	documents, err := k.documents(view{Cluster: k.cluster, Node: n})
	return File{KubeadmPath, 0o600, bytes.Join(documents, []byte("---\n"))}, err
}

// Local gives the config that a master's static pods are made from.
func (k Kubeadm) Local(n Node, local Local) (File, error) {
	local.EtcdTag = cmp.Or(local.EtcdTag, k.cluster.Release.EtcdTag)
	documents, err := k.documents(view{Cluster: k.cluster, Node: n, Local: &local})
	return File{KubeadmLocalPath, 0o600, bytes.Join(documents, []byte("---\n"))}, err
}

func (k Kubeadm) documents(v view) ([][]byte, error) {
	if v.Node.Master {
		v.Node.Taints = nil // kubeadm never marks our masters; the installer does.
	}
	registration := expand("kubeadm/registration.yaml", v)
	documents := [][]byte{append(expand("kubeadm/join.yaml", v), registration...)}
	if v.Node.Master {
		documents = [][]byte{
			append(expand("kubeadm/init.yaml", v), registration...),
			expand("kubeadm/cluster.yaml", v),
			expand("kubeadm/kubelet.yaml", v),
		}
		if k.cluster.Spec.Network.ProxyMode != clusterfile.NoProxy {
			documents = append(documents, expand("kubeadm/kube-proxy.yaml", v))
		}
	}
	for i, ours := range documents {
		merged, err := k.cluster.settings.Merge(ours)
		if err != nil {
			return nil, fmt.Errorf("merging the file's kubeadm documents: %w", err)
		}
		documents[i] = merged
	}
	return documents, nil
}

// HostKubelet gives those of kubelet's settings that differ by host or by pool. kubelet merges them over the shared ones.
func (k Kubeadm) HostKubelet(n Node) File {
	v := view{Cluster: k.cluster, Node: n}
	data, err := v.Pool().Kubelet.Merge(expand("host/kubelet-host.yaml", v))
	if err != nil {
		panic(err) // The template is ours, and New has merged the pool's fields before.
	}
	return File{own + "/kubelet.d/10-host.conf", 0o644, data}
}

// KubeletLogin gives kubelet.conf as kubeadm leaves it in the end: pointing at the certificate that rotates.
func (k Kubeadm) KubeletLogin(n Node, ca []byte) File {
	v := view{Cluster: k.cluster, Node: n, CAData: base64.StdEncoding.EncodeToString(ca)}
	return File{KubeletConf, 0o600, expand("host/kubelet.conf", v)}
}

// Certificates says what a master's certificates must hold.
func (k Kubeadm) Certificates(n Node) (pki.Master, error) {
	var config struct {
		Etcd struct {
			Local struct {
				ServerCertSANs []string `json:"serverCertSANs"`
				PeerCertSANs   []string `json:"peerCertSANs"`
			} `json:"local"`
		} `json:"etcd"`
	}
	merged, err := k.cluster.settings.Merge([]byte("kind: ClusterConfiguration"))
	if err == nil {
		err = yaml.Unmarshal(merged, &config)
	}
	master := pki.Master{
		Name: n.Name, Addresses: n.IPs, APISANs: k.cluster.SANs(),
		EtcdServerSANs: config.Etcd.Local.ServerCertSANs, EtcdPeerSANs: config.Etcd.Local.PeerCertSANs,
		DNSDomain: k.cluster.Spec.Network.DNSDomain, ClusterName: k.cluster.Name, Endpoint: k.cluster.Endpoint(),
	}
	for _, subnet := range k.cluster.Spec.Network.ServiceSubnet {
		master.ServiceIPs = append(master.ServiceIPs, subnet.Masked().Addr().Next())
	}
	return master, err
}
