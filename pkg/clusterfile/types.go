// Package clusterfile reads, checks and edits Clusterfiles.
package clusterfile

import (
	"net/netip"
	"time"
)

// Cluster is a Clusterfile after defaults and validation.
type Cluster struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`

	// Warnings name what the file asks for that is legal but unwise, or left to the user.
	Warnings []string `json:"-"`
}

// Metadata names the cluster.
type Metadata struct {
	Name string `json:"name"`
}

// Spec is the wanted state of a cluster.
type Spec struct {
	Kubernetes   Version      `json:"kubernetes"`
	SSH          SSH          `json:"ssh"`
	Masters      []Host       `json:"masters"`
	Nodes        []Host       `json:"nodes"`
	API          API          `json:"api"`
	Network      Network      `json:"network"`
	Certificates Certificates `json:"certificates"`
	Containerd   Containerd   `json:"containerd"`
	DataDirs     DataDirs     `json:"dataDirs"`
	Artifacts    Artifacts    `json:"artifacts"`
	Proxy        Proxy        `json:"proxy,omitzero"`
	Preflight    Preflight    `json:"preflight,omitzero"`
}

// Version is a Kubernetes release, written v1.34.3.
type Version struct{ Major, Minor, Patch int }

// Host is one machine. Its SSH settings are complete: the host's own, over spec.ssh, over defaults.
type Host struct {
	Address string            `json:"address"`
	Name    string            `json:"name,omitempty"`
	NodeIP  Addresses         `json:"nodeIP,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Taints  []Taint           `json:"taints,omitempty"`
	SSH     SSH               `json:"ssh"`
}

// Addresses holds at most one address of each family, written "a" or "a,b".
type Addresses []netip.Addr

// Subnets holds at most one subnet of each family, the primary first, written "a" or "a,b".
type Subnets []netip.Prefix

// Taint is written key=value:Effect or key:Effect.
type Taint struct{ Key, Value, Effect string }

// SSH says how to log in to a host and become root there.
type SSH struct {
	User         string   `json:"user,omitempty"`
	Port         uint16   `json:"port,omitempty"`
	KeyFile      string   `json:"keyFile,omitempty"`
	Passphrase   Secret   `json:"passphrase,omitzero"`
	Password     Secret   `json:"password,omitzero"`
	SudoPassword Secret   `json:"sudoPassword,omitzero"`
	Bastion      *Bastion `json:"bastion,omitempty"`
	HostKeys     HostKeys `json:"hostKeys,omitempty"`

	// DefaultUser and DefaultPort say that the file left the value open, so ssh_config may set it.
	DefaultUser bool `json:"-"`
	DefaultPort bool `json:"-"`
}

// Bastion is a host to jump through. Empty fields are left to ssh_config, then to the target's settings.
type Bastion struct {
	Address  string `json:"address"`
	User     string `json:"user,omitempty"`
	Port     uint16 `json:"port,omitempty"`
	KeyFile  string `json:"keyFile,omitempty"`
	Password Secret `json:"password,omitzero"`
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
	Env    string `json:"env,omitempty"`
	File   string `json:"file,omitempty"`
	Prompt bool   `json:"prompt,omitempty"`

	literal string
}

// API says how the API servers are reached.
type API struct {
	Domain        string         `json:"domain"`
	VIP           netip.Addr     `json:"vip"`
	VIPMode       VIPMode        `json:"vipMode"`
	VIPMetrics    netip.AddrPort `json:"vipMetrics"`
	PublicAddress string         `json:"publicAddress,omitempty"`
	ExtraSANs     []string       `json:"extraSANs,omitempty"`
}

// VIPMode is the kernel feature that carries the virtual IP: auto, ipvs or nftables.
type VIPMode string

// Network is the pod and Service network.
type Network struct {
	PodSubnet     Subnets   `json:"podSubnet"`
	ServiceSubnet Subnets   `json:"serviceSubnet"`
	DNSDomain     string    `json:"dnsDomain"`
	CNI           CNI       `json:"cni"`
	ProxyMode     ProxyMode `json:"proxyMode"`
}

// CNI is the pod network that the installer sets up.
type CNI string

// The values of network.cni.
const (
	Flannel CNI = "flannel"
	NoCNI   CNI = "none"
)

// ProxyMode is kube-proxy's mode: iptables, ipvs or nftables.
type ProxyMode string

// Certificates sets the keys and lifetimes of the cluster's PKI.
type Certificates struct {
	KeyType    KeyType  `json:"keyType"`
	Lifetime   Duration `json:"lifetime"`
	CALifetime Duration `json:"caLifetime"`
}

// KeyType is one of kubeadm's names: ECDSA-P256, RSA-2048, RSA-3072 or RSA-4096.
type KeyType string

// Duration is written as Go writes it, or in days or years: 90m, 365d, 10y.
type Duration time.Duration

// Containerd configures the container runtime.
type Containerd struct {
	// Existing uses the containerd that hosts already run, and leaves its files alone.
	Existing bool `json:"existing,omitempty"`
	// Config is TOML that is merged over the installer's config.toml.
	Config string `json:"config,omitempty"`
}

// DataDirs are the folders on a host that grow.
type DataDirs struct {
	Containerd string `json:"containerd"`
	Kubelet    string `json:"kubelet"`
	Etcd       string `json:"etcd"`
	Installer  string `json:"installer"`
}

// Artifacts says where downloads come from, and which further images every host gets.
type Artifacts struct {
	// Mirrors maps an official host name to the base URL that stands in for it.
	Mirrors map[string]string `json:"mirrors,omitempty"`
	Images  []string          `json:"images,omitempty"`
}

// Proxy is the HTTP proxy through which hosts pull images.
type Proxy struct {
	HTTP    string   `json:"http,omitempty"`
	HTTPS   string   `json:"https,omitempty"`
	NoProxy []string `json:"noProxy,omitempty"`
}

// Preflight tunes the checks that run before a host is changed.
type Preflight struct {
	Ignore       []string `json:"ignore,omitempty"`
	OpenFirewall bool     `json:"openFirewall,omitempty"`
}
