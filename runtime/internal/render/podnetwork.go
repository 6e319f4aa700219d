package render

import (
	"net/netip"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/lists"
)

// PodNetwork is what connects pods: flannel, or whatever the user brings.
type PodNetwork interface {
	// Managed says that the installer sets it up, and so can expect a node to become Ready.
	Managed() bool
	// Programs, Images and Paths are what each host gets.
	Programs() []Program
	Images() []string
	Paths() []string
	// NodeFiles connect a node, with the subnets that the cluster gave it.
	NodeFiles(n Node, subnets []string) []File
	// Manifests are its objects in the API, and Sums change whenever those must be applied again.
	Manifests() []byte
	Sums() Sums
	// Conflicts gives those of a host's CNI files that containerd might use in place of its own.
	Conflicts(configs []string) []string
}

// PodNetwork gives the cluster's.
func (c *Cluster) PodNetwork() PodNetwork {
	if c.Spec.Network.CNI == clusterfile.Flannel {
		return flannel{c}
	}
	return usersNetwork{}
}

// SubnetNames writes subnets as NodeFiles takes them.
func SubnetNames(subnets []netip.Prefix) []string { return lists.Map(subnets, netip.Prefix.String) }

type usersNetwork struct{}

func (usersNetwork) Managed() bool                   { return false }
func (usersNetwork) Programs() []Program             { return nil }
func (usersNetwork) Images() []string                { return nil }
func (usersNetwork) Paths() []string                 { return nil }
func (usersNetwork) NodeFiles(Node, []string) []File { return nil }
func (usersNetwork) Manifests() []byte               { return nil }
func (usersNetwork) Sums() Sums                      { return nil }
func (usersNetwork) Conflicts([]string) []string     { return nil }

type flannel struct{ cluster *Cluster }

// podNetwork fills in the template of the CNI file.
type podNetwork struct {
	MTU     int
	Subnets []string
	// Routes take the place of br_netfilter: without it, Services and policies see only what the host routes.
	Routes []string
}

func (flannel) Managed() bool       { return true }
func (flannel) Programs() []Program { return []Program{FlannelProgram} }
func (flannel) Paths() []string     { return []string{PodNetworkPath} }

func (f flannel) Images() []string {
	if f.cluster.Spec.Network.EnforcesPolicy() {
		return []string{artifacts.Flannel(), artifacts.Enforcer()}
	}
	return []string{artifacts.Flannel()}
}

func (f flannel) Manifests() []byte {
	return expand("manifests/flannel.yaml", view{Cluster: f.cluster})
}

func (f flannel) Sums() Sums {
	return Sums{FlannelComponent: artifacts.FlannelVersion + " " + checksum.Of(f.Manifests()), PolicyComponent: NetworkPolicyOf(f.cluster).Sum()}
}

func (f flannel) NodeFiles(n Node, subnets []string) []File {
	network := podNetwork{MTU: n.MTU - FlannelOverhead(f.cluster.Spec.Network, slices.ContainsFunc(n.IPs, netip.Addr.Is6)), Subnets: subnets}
	if n.Traits.NFTablesOnly {
		network.Routes = hostRoutes(subnets)
	}
	return []File{{PodNetworkPath, 0o600, expand("host/pod-network.conflist", network)}}
}

func (flannel) Conflicts(configs []string) []string {
	return lists.Filter(configs, func(path string) bool { return path != PodNetworkPath })
}
