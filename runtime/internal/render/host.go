package render

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/netip"
	"path"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/templates"
)

// Paths that several packages name.
const (
	Kubernetes      = "/etc/kubernetes/"
	CAPath          = Kubernetes + "pki/ca.crt"
	EncryptionPath  = Kubernetes + "pki/encryption.yaml"
	EtcdManifest    = Kubernetes + "manifests/etcd.yaml"
	KubeletConf     = Kubernetes + "kubelet.conf"
	AuditPolicyPath = Kubernetes + "audit-policy.yaml"
	// SuperAdminConf may be absent: kubeadm's manual advises keeping it elsewhere.
	SuperAdminConf = Kubernetes + "super-admin.conf"
	PodNetworkPath = "/etc/cni/net.d/10-installer.conflist"
	VIPCAPath      = "/etc/installer/vip/ca.crt"
	VIPConfigPath  = "/etc/installer/vip/config.json"
	SwapMask       = "/etc/systemd/system/swap.target"
	units          = "/etc/systemd/system/"
)

// GroupName names files that take effect together.
type GroupName string

// The groups that every cluster has.
const (
	System     GroupName = "system"
	Containerd GroupName = "containerd"
	Kubelet    GroupName = "kubelet"
	VIP        GroupName = "vip"
	// Audit is the policy that the API server reads as it starts.
	Audit GroupName = "audit-policy"
)

// Restarts says whether a change to the group restarts the program of its name.
func (g GroupName) Restarts() bool { return g == Containerd || g == Kubelet || g == VIP }

// Group is files that take effect together.
type Group struct {
	Name  GroupName
	Files []File
	// summed has the files that the workers of one kind share, by path.
	summed map[string]summedFile
}

// SumOf gives the SHA-256 of one of its files.
func (g Group) SumOf(f File) string {
	if known, has := g.summed[f.Path]; has && bytes.Equal(known.data, f.Data) {
		return known.sum
	}
	return checksum.Of(f.Data)
}

// Sum changes whenever a file of the group does.
func (g Group) Sum() string {
	all := sha256.New()
	for _, f := range g.Files {
		fmt.Fprintf(all, "%s %s\n", g.SumOf(f), f.Path)
	}
	return checksum.Hex(all)
}

// Host gives the files that a host needs before kubeadm runs on it.
// Hosts may share a file's Data, so it must not be changed.
func (c *Cluster) Host(n Node) ([]Group, error) {
	if n.Master {
		return c.everyFile(n)
	}
	return c.worker(n)
}

func (c *Cluster) everyFile(n Node) ([]Group, error) {
	v := view{Cluster: c, Node: n}
	file := func(path, name string) File { return File{path, 0o644, expand(name, v)} }
	plain := func(path, name string) File { return File{path, 0o644, []byte(templates.Text(name))} }

	system := Group{Name: System, Files: []File{
		file("/etc/modules-load.d/installer.conf", "host/modules.conf"),
		file("/etc/sysctl.d/99-zz-installer.conf", "host/sysctl.conf"),
		v.hostEnv(),
		plain(PrepareScript, "host/prepare.sh"),
		plain(units+"installer-hosts.service", "host/installer-hosts.service"),
		plain(units+"installer-hosts.path", "host/installer-hosts.path"),
	}}
	system.Files = append(adaptFiles(n), system.Files...)
	groups := []Group{system, {Name: Kubelet, Files: []File{
		{units + "kubelet.service", 0o600, expand("host/kubelet.service", v)},
		c.Kubeadm().HostKubelet(n),
	}}}

	if n.MasksKubeadm {
		groups[1].Files = append(groups[1].Files, kubeadmMask())
	}
	if !c.Spec.Containerd.Existing {
		config, err := v.containerdConfig()
		if err != nil {
			return nil, err
		}
		groups = append(groups, Group{Name: Containerd, Files: []File{
			file(units+"containerd.service", "host/containerd.service"),
			{ContainerdConfig, 0o600, config},
			v.proxyEnv(),
		}})
	}
	if n.Master {
		groups = append(groups, Group{Name: Audit, Files: []File{AuditPolicy()}}, v.renewal())
	} else {
		groups = append(groups, Group{Name: VIP, Files: v.vipFiles()})
	}
	return groups, nil
}

func (v view) hostEnv() File  { return File{own + "/host.env", 0o644, expand("host/host.env", v)} }
func (v view) proxyEnv() File { return File{own + "/proxy.env", 0o600, expand("host/proxy.env", v)} }

func (v view) vipFiles() []File {
	api := v.Spec.API
	config := indented(vip.Config{
		Format: vip.Format, VIP: api.VIP, Port: APIPort, NodeIP: v.Node.IP(), Mode: string(api.VIPMode),
		ServerName: api.Domain, CAFile: VIPCAPath, StateDir: v.VIPDir(), Listen: api.VIPMetrics, Registry: v.Registry().Name(),
	})
	v.VIPConfigSum = checksum.Of(config)
	return []File{{VIPConfigPath, 0o644, config}, {Kubernetes + "manifests/installer-vip.yaml", 0o644, expand("manifests/vip.yaml", v)}}
}

// AuditPolicy gives the audit policy that API servers have if the file has none.
func AuditPolicy() File {
	return File{AuditPolicyPath, 0o644, []byte(templates.Text("host/audit-policy.yaml"))}
}

// Masters gives the list of masters as the VIP pods read it, from the cluster and from disk.
func Masters(addresses []netip.Addr) []byte {
	return indented(vip.Masters{Format: vip.Format, Addresses: addresses})
}

// VIPMasters gives a worker's own copy of that list.
func (c *Cluster) VIPMasters(addresses []netip.Addr) File {
	return File{path.Join(c.VIPDir(), vip.MastersFile), 0o644, Masters(addresses)}
}

// Encryption gives the API servers' configuration for a base64 key.
func Encryption(key string) File {
	return File{EncryptionPath, 0o600, expand("host/encryption.yaml", key)}
}

// Access gives the RBAC objects that must exist before kubeadm uses the cluster.
func Access() []byte { return []byte(templates.Text("manifests/access.yaml")) }

func indented[T vip.Config | vip.Masters | vip.Renewal | vip.Floating](value T) []byte {
	data, _ := json.MarshalIndent(value, "", "  ") // They hold only strings, numbers and addresses.
	return append(data, '\n')
}
