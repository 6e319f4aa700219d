package clusterfile

import (
	"cmp"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// FlannelOptions say how flannel carries packets between hosts. A field is empty if the file leaves it open.
type FlannelOptions struct {
	Backend FlannelBackend `json:"backend,omitempty" enum:"vxlan,host-gw,wireguard" doc:"How packets travel between hosts. Default: vxlan."`
	Port    uint16         `json:"port,omitempty" doc:"The UDP port. Default: 8472 for vxlan, 51820 for wireguard."`
}

// FlannelBackend is one of flannel's ways to carry packets.
type FlannelBackend string

// The values of network.flannel.backend.
const (
	VXLAN     FlannelBackend = "vxlan"
	HostGW    FlannelBackend = "host-gw"
	WireGuard FlannelBackend = "wireguard"
)

// FlannelInUse gives network.flannel with its defaults. The backend is empty without flannel, and the port 0 if there is none.
func (n Network) FlannelInUse() FlannelOptions {
	if n.CNI != Flannel {
		return FlannelOptions{}
	}
	backend := cmp.Or(n.Flannel.Backend, VXLAN)
	return FlannelOptions{backend, cmp.Or(n.Flannel.Port, map[FlannelBackend]uint16{VXLAN: 8472, WireGuard: 51820}[backend])}
}

// flannelFault gives the place of a mistake in network.flannel, and what to write instead.
func flannelFault(n Network, place func(...string) *tree.Node) (*tree.Node, string) {
	switch port := n.Flannel.Port; {
	case n.CNI == NoCNI && n.Flannel != FlannelOptions{}:
		return place("spec.network.flannel"), "network.cni is none, so flannel is not installed; remove this"
	case n.Flannel.Backend == HostGW && port != 0:
		return place("spec.network.flannel.port"), "host-gw routes packets as they are, and uses no port; remove this line"
	case port >= 30000 && port <= 32767:
		return place("spec.network.flannel.port"), "a Service's NodePort may take a port from 30000 to 32767; choose another"
	}
	return nil, ""
}
