package render

import (
	"encoding/json"
	"net/netip"

	"github.com/installer/installer/pkg/clusterfile"
)

// FlannelOverhead is how many bytes flannel adds to a pod's packet.
func FlannelOverhead(network clusterfile.Network, ipv6 bool) int {
	switch backend := network.FlannelInUse().Backend; {
	case backend == clusterfile.WireGuard:
		return 80
	case backend == clusterfile.VXLAN && ipv6:
		return 70
	case backend == clusterfile.VXLAN:
		return 50
	}
	return 0
}

type flannelBackend struct {
	Type                           clusterfile.FlannelBackend
	Port, ListenPort, ListenPortV6 uint16 `json:",omitempty"`
	Mode                           string `json:",omitempty"`
}

func backendOf(network clusterfile.Network) flannelBackend {
	options := network.FlannelInUse()
	b := flannelBackend{Type: options.Backend}
	switch kernelsPort := uint16(8472); {
	case b.Type == clusterfile.WireGuard:
		// One tunnel, in the primary family, carries both. flannel's default would need a second port.
		b.ListenPort, b.ListenPortV6, b.Mode = options.Port, options.Port, "ipv4"
		if network.ServiceSubnet[0].Addr().Is6() {
			b.Mode = "ipv6"
		}
	case options.Port != kernelsPort:
		b.Port = options.Port
	}
	return b
}

// FlannelNetwork is flannel's net-conf.json.
func (v view) FlannelNetwork() (string, error) {
	var conf struct {
		EnableIPv4, EnableIPv6, EnableNFTables bool
		Network, IPv6Network                   string `json:",omitempty"`
		Backend                                flannelBackend
	}
	conf.Backend = backendOf(v.Spec.Network)
	for _, subnet := range v.Spec.Network.PodSubnet {
		if subnet.Addr().Is4() {
			conf.EnableIPv4, conf.Network = true, subnet.String()
		} else {
			conf.EnableIPv6, conf.IPv6Network = true, subnet.String()
		}
	}
	data, err := json.Marshal(conf)
	return string(data), err
}

func (v view) PodSubnets() []string { return SubnetNames(v.Spec.Network.PodSubnet) }

// hostRoutes lead all of a pod's packets through its host, also those to its own subnet, whose two halves win over the route of
// the link. The half with the gateway is last, since IPv6 takes no further route through a gateway that is itself routed.
func hostRoutes(subnets []string) (routes []string) {
	for _, name := range subnets {
		subnet, err := netip.ParsePrefix(name)
		if err != nil || subnet.IsSingleIP() {
			continue
		}
		lower, bits := subnet.Masked().Addr(), subnet.Bits()
		bytes := lower.AsSlice()
		bytes[bits/8] |= 0x80 >> (bits % 8)
		upper, _ := netip.AddrFromSlice(bytes)
		all := netip.PrefixFrom(lower, 0).Masked()
		routes = append(routes, all.String(), netip.PrefixFrom(upper, bits+1).String(), netip.PrefixFrom(lower, bits+1).String())
	}
	return routes
}
