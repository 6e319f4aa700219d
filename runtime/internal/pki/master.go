package pki

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

const apiPort = 6443

// Master describes one master, whose API server listens on port 6443.
type Master struct {
	Name string
	// Addresses starts with the advertise address.
	Addresses []netip.Addr
	// The SANs are names or addresses, beyond those that kubeadm would put in.
	APISANs, EtcdServerSANs, EtcdPeerSANs []string
	// ServiceIPs holds the first address of each service subnet.
	ServiceIPs []netip.Addr
	// DNSDomain and ClusterName default to cluster.local and kubernetes.
	DNSDomain, ClusterName string
	// Endpoint is kubeadm's controlPlaneEndpoint, as host:port.
	Endpoint string
}

// Master issues every leaf and kubeconfig of one master, each with a new key. The shared files and
// kubelet.conf are not among them.
func (a *Authority) Master(m Master) (Files, error) {
	if m.Name == "" || len(m.Addresses) == 0 || len(m.ServiceIPs) == 0 {
		return nil, fmt.Errorf("master %q needs a name, an address and the API's service IP", m.Name)
	}
	endpoint, _, err := net.SplitHostPort(m.Endpoint)
	if err != nil {
		return nil, fmt.Errorf("master %q: the endpoint %q is not host:port", m.Name, m.Endpoint)
	}
	self := slices.Concat([]string{m.Name, "localhost"}, texts(m.Addresses), []string{"127.0.0.1", "::1"})
	const service = "kubernetes.default.svc"
	api := []string{"kubernetes", "kubernetes.default", service, service + "." + cmp.Or(m.DNSDomain, "cluster.local"), endpoint}

	client := func(by *signer, user string) leaf { return leaf{Identity: Identity{User: user}, by: by, client: true} }
	member := func(extra []string) leaf {
		return leaf{Identity: Identity{User: m.Name}, by: a.etcd, server: true, client: true, sans: slices.Concat(self, extra)}
	}
	files := Files{}
	for path, l := range map[string]leaf{
		"pki/apiserver": {
			Identity: Identity{User: "kube-apiserver"}, by: a.cluster, server: true,
			sans: slices.Concat(self, api, texts(m.ServiceIPs), m.APISANs),
		},
		// With no group, as in newer kubeadm: a ClusterRoleBinding must give this user system:kubelet-api-admin.
		"pki/apiserver-kubelet-client": client(a.cluster, "kube-apiserver-kubelet-client"),
		"pki/front-proxy-client":       client(a.frontProxy, "front-proxy-client"),
		"pki/apiserver-etcd-client":    client(a.etcd, "kube-apiserver-etcd-client"),
		"pki/etcd/healthcheck-client":  client(a.etcd, "kube-etcd-healthcheck-client"),
		"pki/etcd/server":              member(m.EtcdServerSANs),
		"pki/etcd/peer":                member(m.EtcdPeerSANs),
	} {
		if files[path+".crt"], files[path+".key"], err = a.issue(l); err != nil {
			return nil, fmt.Errorf("master %q: %w", m.Name, err)
		}
	}
	files["pki/apiserver.crt"] = append(files["pki/apiserver.crt"], a.Bridges()...)

	local := netip.AddrPortFrom(m.Addresses[0].Unmap(), apiPort).String()
	for _, c := range []struct {
		path, server string
		id           Identity
	}{
		{"admin.conf", m.Endpoint, Identity{User: "kubernetes-admin", Groups: []string{"kubeadm:cluster-admins"}}},
		{"super-admin.conf", m.Endpoint, Identity{User: "kubernetes-super-admin", Groups: []string{"system:masters"}}},
		{"controller-manager.conf", local, Identity{User: "system:kube-controller-manager"}},
		{"scheduler.conf", local, Identity{User: "system:kube-scheduler"}},
	} {
		if files[c.path], err = a.Kubeconfig(m.ClusterName, "https://"+c.server, "", c.id); err != nil {
			return nil, fmt.Errorf("master %q: %w", m.Name, err)
		}
	}
	return files, nil
}
