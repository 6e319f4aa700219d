// Package clusterfile reads, checks and edits Clusterfiles.
//
// Get a [Cluster] from [Load] or [Parse], which fill in the defaults. Each field's doc tag describes it.
package clusterfile

import (
	"net/netip"
	"time"
	"unique"
)

// The tags on these types drive decoding, writing and the JSON Schema: json names a field, doc describes
// it, enum lists its values, and check and keys name an entry of textCheck. A new section needs its type
// here, its defaults in defaults.go and any rule that spans fields in validate.go.

// Cluster is a Clusterfile after defaults and validation.
type Cluster struct {
	APIVersion string   `json:"apiVersion" required:"true" enum:"installer/v1" doc:"The version of this format."`
	Kind       string   `json:"kind" required:"true" enum:"Cluster" doc:"The kind of this document."`
	Metadata   Metadata `json:"metadata" required:"true" doc:"Names the cluster."`
	Spec       Spec     `json:"spec" required:"true" doc:"The wanted state of the cluster."`

	// Warnings name what the file asks for that is legal but unwise, or left to the user.
	Warnings []string `json:"-"`

	overlays map[string]string // the YAML of the kubeadm documents, by kind
}

// Metadata names the cluster.
type Metadata struct {
	Name string `json:"name" required:"true" check:"label" doc:"The name of the cluster: a DNS label."`
}

// Spec is the wanted state of a cluster.
type Spec struct {
	Kubernetes   Version      `json:"kubernetes" required:"true" doc:"The release, such as v1.37.2."`
	Versions     Versions     `json:"versions,omitzero" doc:"Versions of containerd, runc and etcd, in place of the installer's."`
	SSH          SSH          `json:"ssh" doc:"How to log in to every host."`
	Masters      []Host       `json:"masters" required:"true" doc:"The control plane hosts."`
	Nodes        []Host       `json:"nodes" doc:"The workers. With none, masters take pods."`
	Pools        []Pool       `json:"pools,omitempty" doc:"Groups of hosts with settings of their own."`
	API          API          `json:"api" doc:"How the API servers are reached."`
	Network      Network      `json:"network" doc:"The pod and Service network."`
	Certificates Certificates `json:"certificates" doc:"Keys and lifetimes of the PKI."`
	Hardening    Hardening    `json:"hardening" enum:"standard,cis,none" doc:"The security settings: those that break no ordinary workload, all of the CIS Benchmark, or kubeadm's own."`
	Etcd         Etcd         `json:"etcd,omitzero" doc:"Scheduled snapshots, or an etcd outside the cluster."`
	Containerd   Containerd   `json:"containerd" doc:"The container runtime."`
	DataDirs     DataDirs     `json:"dataDirs" doc:"The folders that grow. They are erased when a host leaves."`
	Artifacts    Artifacts    `json:"artifacts" doc:"Where downloads come from."`
	Registry     Registry     `json:"registry,omitzero" doc:"Where hosts pull images from."`
	Addons       []Addon      `json:"addons,omitempty" doc:"Manifests and charts for the cluster, in order."`
	Hooks        []Hook       `json:"hooks,omitempty" doc:"Scripts and files for hosts, in order."`
	Proxy        Proxy        `json:"proxy,omitzero" doc:"The HTTP proxy through which hosts pull images."`
	Preflight    Preflight    `json:"preflight,omitzero" doc:"The checks before a host is changed."`
}

// Version is a Kubernetes release, written v1.34.3.
type Version struct{ Major, Minor, Patch int }

// Host is one machine. Its SSH settings are complete: the host's own, over spec.ssh, over defaults.
type Host struct {
	Address string            `json:"address" required:"true" doc:"Where SSH connects: [user@]host[:port], or a range."`
	Name    string            `json:"name,omitempty" check:"domain" doc:"The node name. Default: the host name in lower case."`
	NodeIP  Addresses         `json:"nodeIP,omitempty" doc:"The address in the cluster, one of each family."`
	Pool    string            `json:"pool,omitempty" check:"label" doc:"The pool whose settings it has."`
	Labels  map[string]string `json:"labels,omitempty" check:"labelValue" keys:"labelKey" doc:"Node labels."`
	Taints  []Taint           `json:"taints,omitempty" doc:"Node taints, as key=value:Effect."`
	SSH     SSH               `json:"ssh" doc:"Overrides spec.ssh."`

	Maintenance bool `json:"maintenance,omitempty" doc:"Drain the host, and let it be away."`
	Schedulable bool `json:"schedulable,omitempty" doc:"Let this master take pods although there are workers."`
}

// Addresses holds at most one address of each family, written "a" or "a,b".
type Addresses []netip.Addr

// Subnets holds at most one subnet of each family, the primary first, written "a" or "a,b".
type Subnets []netip.Prefix

// Taint is written key=value:Effect or key:Effect.
type Taint struct{ Key, Value, Effect string }

// SSH says how to log in to a host and become root there.
type SSH struct {
	User         string   `json:"user,omitempty" check:"user" doc:"Any user but root means sudo."`
	Port         uint16   `json:"port,omitempty" doc:"The SSH port."`
	KeyFile      string   `json:"keyFile,omitempty" check:"file" doc:"A private key."`
	Passphrase   Secret   `json:"passphrase,omitzero" doc:"Unlocks the key."`
	Password     Secret   `json:"password,omitzero" doc:"The login password."`
	SudoPassword Secret   `json:"sudoPassword,omitzero" doc:"The password for sudo."`
	Bastion      *Bastion `json:"bastion,omitempty" doc:"A host to jump through."`
	HostKeys     HostKeys `json:"hostKeys,omitempty" enum:"accept-new,strict" doc:"What to do with a host that is not in known_hosts."`

	// DefaultUser and DefaultPort say that the file left the value open, so ssh_config may set it.
	DefaultUser bool `json:"-"`
	DefaultPort bool `json:"-"`
}

// Bastion is a host to jump through. An empty user or key is left to ssh_config, then to the target's.
type Bastion struct {
	Address  string `json:"address" required:"true" doc:"[user@]host[:port]"`
	User     string `json:"user,omitempty" check:"user" doc:"The user on the bastion."`
	Port     uint16 `json:"port,omitempty" doc:"Its SSH port."`
	KeyFile  string `json:"keyFile,omitempty" check:"file" doc:"A private key."`
	Password Secret `json:"password,omitzero" doc:"The login password."`
}

// HostKeys says what to do with a host whose key is not in known_hosts.
type HostKeys string

// The values of ssh.hostKeys.
const (
	AcceptNew HostKeys = "accept-new"
	Strict    HostKeys = "strict"
)

// Secret is a literal, or a reference to where the value is kept. A literal never prints.
type Secret struct {
	Env    string `json:"env,omitempty" check:"env" doc:"The environment variable that holds the value."`
	File   string `json:"file,omitempty" check:"file" doc:"The file that holds the value."`
	Prompt bool   `json:"prompt,omitempty" doc:"Ask on the terminal."`

	// A handle compares by value, yet fmt shows only a pointer where it cannot call Format.
	literal unique.Handle[string]
}

// API says how the API servers are reached.
type API struct {
	Domain          string         `json:"domain" check:"apiDomain" doc:"The name that hosts use for the API."`
	VIP             netip.Addr     `json:"vip" doc:"The node-local virtual IP of the API."`
	VIPMode         VIPMode        `json:"vipMode" enum:"auto,ipvs,nftables" doc:"What carries the virtual IP."`
	VIPMetrics      netip.AddrPort `json:"vipMetrics" doc:"Where the VIP pod serves metrics, as ip:port."`
	FloatingAddress netip.Addr     `json:"floatingAddress,omitzero" doc:"A free address on the masters' network, which one healthy master holds."`
	PublicAddress   string         `json:"publicAddress,omitempty" check:"endpoint" doc:"A load balancer before the masters, as host or host:port."`
	ExtraSANs       []string       `json:"extraSANs,omitempty" check:"san" doc:"Further names and addresses for the API certificate."`
}

// VIPMode is the kernel feature that carries the virtual IP: auto, ipvs or nftables.
type VIPMode string

// Network is the pod and Service network.
type Network struct {
	PodSubnet     Subnets        `json:"podSubnet" doc:"One subnet, or one of each family."`
	ServiceSubnet Subnets        `json:"serviceSubnet" doc:"One subnet, or one of each family, the primary first."`
	DNSDomain     string         `json:"dnsDomain" check:"domain" doc:"The DNS domain of Services."`
	CNI           CNI            `json:"cni" enum:"flannel,none" doc:"The pod network to install."`
	Existing      bool           `json:"existing,omitempty" doc:"The cluster has your pod network already, so nodes and DNS must work; needs cni: none."`
	Flannel       FlannelOptions `json:"flannel,omitzero" doc:"How flannel carries packets between hosts."`
	Policy        Policy         `json:"policy,omitempty" enum:"enforce,none" doc:"Whether NetworkPolicy is enforced. Default: enforce, with flannel."`
	ProxyMode     ProxyMode      `json:"proxyMode" enum:"iptables,ipvs,nftables,none" doc:"The mode of kube-proxy, or none."`
}

// CNI is the pod network that the installer sets up.
type CNI string

// The values of network.cni.
const (
	Flannel CNI = "flannel"
	NoCNI   CNI = "none"
)

// ProxyMode is kube-proxy's mode: iptables, ipvs, nftables or none.
type ProxyMode string

// NoProxy leaves Services to the pod network.
const NoProxy ProxyMode = "none"

// Certificates sets the keys and lifetimes of the cluster's PKI.
type Certificates struct {
	KeyType    KeyType  `json:"keyType" enum:"ECDSA-P256,RSA-2048,RSA-3072,RSA-4096" doc:"The type of every key. The one for service accounts is always RSA."`
	Lifetime   Duration `json:"lifetime" doc:"Of certificates, such as 90d or 1y."`
	CALifetime Duration `json:"caLifetime" doc:"Of the CAs, such as 10y."`
	CA         OwnCA    `json:"ca,omitzero" doc:"Your own CA or intermediate, to be the CA of a new cluster."`
}

// Hardening says how far the cluster's settings go beyond kubeadm's own: standard, cis or none.
type Hardening string

// The values of spec.hardening.
const (
	Standard    Hardening = "standard"
	CIS         Hardening = "cis"
	NoHardening Hardening = "none"
)

// KeyType is one of kubeadm's names: ECDSA-P256, RSA-2048, RSA-3072 or RSA-4096.
type KeyType string

// Duration is written as Go writes it, or in days or years: 90m, 365d, 10y.
type Duration time.Duration

// Containerd configures the container runtime.
type Containerd struct {
	// Existing uses the containerd that hosts already run, and leaves its files alone.
	Existing bool `json:"existing,omitempty" doc:"Use the containerd that hosts already run."`
	// Config is TOML that is merged over the installer's config.toml.
	Config string `json:"config,omitempty" check:"toml" doc:"TOML that is merged over config.toml."`
}

// DataDirs are the folders on a host that grow.
type DataDirs struct {
	Containerd string `json:"containerd" check:"dataDir" doc:"Images and containers."`
	Kubelet    string `json:"kubelet" check:"dataDir" doc:"Pod volumes."`
	Etcd       string `json:"etcd" check:"dataDir" doc:"The etcd database."`
	Installer  string `json:"installer" check:"dataDir" doc:"Files of the installer."`
}

// Artifacts says where downloads come from, and which further images every host gets.
type Artifacts struct {
	// Bundle replaces every download.
	Bundle string `json:"bundle,omitempty" check:"file" doc:"A bundle that replaces every download."`
	// Mirrors maps an official host name to the base URL that stands in for it.
	Mirrors map[string]string `json:"mirrors,omitempty" check:"mirror" keys:"origin" doc:"Official host names, and the base URLs that stand in for them."`
	Images  []string          `json:"images,omitempty" check:"image" doc:"Further images for every host."`
	// AcceptDigests lets a download differ from what the cluster remembers under its name.
	AcceptDigests []string `json:"acceptDigests,omitempty" check:"digest" doc:"Digests of downloads that may replace what the cluster knows by their names."`
}

// Proxy is the HTTP proxy through which hosts pull images.
type Proxy struct {
	HTTP    string   `json:"http,omitempty" check:"proxy" doc:"The proxy for http URLs."`
	HTTPS   string   `json:"https,omitempty" check:"proxy" doc:"The proxy for https URLs."`
	NoProxy []string `json:"noProxy,omitempty" check:"noProxy" doc:"Further names and subnets to reach directly."`
}

// Preflight tunes the checks that run before a host is changed.
type Preflight struct {
	Ignore       []string `json:"ignore,omitempty" check:"check" doc:"Checks to skip, by name."`
	OpenFirewall bool     `json:"openFirewall,omitempty" doc:"Open the needed ports in firewalld or ufw, all but the API's to the cluster's hosts alone."`
}

// Etcd says how the cluster's data is kept.
type Etcd struct {
	Backup   EtcdBackup   `json:"backup,omitzero" doc:"Snapshots that each master takes by itself."`
	External ExternalEtcd `json:"external,omitzero" doc:"An etcd that others run, in place of the one on the masters."`
}
