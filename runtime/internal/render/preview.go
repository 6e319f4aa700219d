package render

import (
	"net/netip"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
)

// Where the installer puts kubelet's certificates.
const (
	ServingCertPath = "/var/lib/kubelet/pki/kubelet.crt"
	ServingKeyPath  = "/var/lib/kubelet/pki/kubelet.key"
	// RotatedCertPath takes the place of those two once kubelet has got a certificate by itself.
	RotatedCertPath = "/var/lib/kubelet/pki/kubelet-server-current.pem"
	KubeletCertPath = "/var/lib/kubelet/pki/kubelet-client-installer.pem"
)

// Preview gives all that a host of a new cluster would get, with placeholders for what is made at install time.
func (c *Cluster) Preview(n Node, founders []record.Peer) ([]File, error) {
	groups, err := c.Host(n)
	if err != nil {
		return nil, err
	}
	config, err := c.Kubeadm().Config(n)
	if err != nil {
		return nil, err
	}
	files, made := []File{config}, []string{record.HostPath, ServingCertPath, ServingKeyPath}
	for _, g := range groups {
		files = append(files, g.Files...)
	}
	files = append(files, c.PodNetwork().NodeFiles(n, []string{"POD-SUBNET-OF-THE-NODE"})...)
	files = append(append(files, CrictlSettings()), c.Programs().Etcdctl(n.Master)...)
	if n.Master {
		local, err := c.Kubeadm().Local(n, Local{Peers: founders, NewCluster: true, Token: "CLUSTER-ID"})
		if err != nil {
			return nil, err
		}
		files = append(files, local, Encryption("KEY-MADE-AT-INSTALL-TIME"), c.Kubeadm().KubeletLogin(n, []byte("CA-MADE-AT-INSTALL-TIME")))
		files = slices.Concat(files, c.Documents.preview(), c.etcd().client)
		floating, _ := FloatingOf(c).Pod(n)
		files = slices.Concat(files, c.Schedule(n).Files, floating)
		made = slices.Concat(made, SharedSecrets()[1:], MasterSecrets(), []string{record.ClusterPath, KubeletCertPath})
	} else {
		var masters []netip.Addr
		for _, peer := range founders {
			masters = append(masters, peer.IP)
		}
		files, made = append(files, c.VIPMasters(masters)), append(made, VIPCAPath)
	}
	credentials := Credentials{Passwords: map[string]string{}, CAs: map[string][]byte{}, Local: "PASSWORD"}
	for _, e := range c.Spec.Registry.External {
		credentials.Passwords[e.Address], credentials.CAs[e.Address] = "PASSWORD", []byte("a copy of "+e.CA+"\n")
	}
	files = append(files, c.Registry().previewFiles(credentials)...)
	if local := c.Spec.Registry.Local; n.Master && local.Enabled {
		files, made = append(files, c.Registry().Replica(n, c.Release.RegistryTag, nil).Files...), append(made, RegistryCert, RegistryKey)
		if local.Username != "" {
			made = append(made, RegistryLogins)
		}
	}
	for _, hook := range c.Spec.Hooks {
		for _, f := range hook.Files {
			if n.Takes(hook) {
				files = append(files, File{f.Target, 0o600, []byte("a copy of " + f.Source + "\n")})
			}
		}
	}
	for _, path := range made {
		files = append(files, File{path, 0o600, []byte("made at install time\n")})
	}
	return files, nil
}

// Takes says whether the hook runs on the node: it is of the hook's role and in its pool, where the hook names those.
func (n Node) Takes(hook clusterfile.Hook) bool {
	return (hook.Role == "" || (hook.Role == string(record.Master)) == n.Master) && (hook.Pool == "" || hook.Pool == n.Pool)
}
