package clusterfile

import (
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
)

const networkSection = "  %[1]snetwork:\n  %[1]s  podSubnet: %[2]s\n  %[1]s  serviceSubnet: %[3]s\n"

// addressesInUse are those that no subnet may hold.
type addressesInUse []netip.Addr

func (used addressesInUse) spare(subnet netip.Prefix) bool {
	return !slices.ContainsFunc(used, subnet.Contains)
}

// starterNetwork shows the default subnets as a comment. It sets others if a host lies in one, or if the cluster could not double.
func starterNetwork(c Cluster) (string, error) {
	d := decoder{cluster: c}
	d.defaults()
	spec := d.cluster.Spec
	hosts, used := slices.Concat(spec.Masters, spec.Nodes), addressesInUse{spec.API.VIP}
	for _, h := range hosts {
		ssh, _ := netip.ParseAddr(h.Address) // A name gives the zero address, which no subnet holds.
		used = append(append(used, ssh), h.NodeIP...)
	}
	pods, services := spec.Network.PodSubnet[0], spec.Network.ServiceSubnet[0]
	// Twice the most hosts that a file may have take 14 bits, and the controller manager allows 16.
	nodeMask := defaultNodeMask(familyOf(pods.Addr()))
	size := nodeMask - bits.Len(uint(2*max(len(hosts), 1)-1))
	if size >= pods.Bits() {
		return usualNetwork(pods, services, used), nil
	}
	pods, services = widened(pods, size, used), spareServices(services, used)
	if !pods.IsValid() {
		return "", Faults{{Field: "spec.network.podSubnet", Message: fmt.Sprintf("%d hosts need a /%d, and each that init knows holds one of them; "+
			"run init with the masters alone, then write the subnet and the nodes into the file", len(hosts), size)}}
	}
	return fmt.Sprintf("  # Each host takes a /%d of the pod subnet, which has room for %d.\n", nodeMask, 1<<(nodeMask-size)) +
		fmt.Sprintf(networkSection, "", pods, services), nil
}

// usualNetwork is for a cluster that the default pod subnet is large enough for.
func usualNetwork(pods, services netip.Prefix, used addressesInUse) string {
	if pods.Addr().Is4() && (!used.spare(pods) || !used.spare(services)) {
		for _, pair := range [][2]string{{"172.28.0.0/16", "172.29.0.0/16"}, {"100.64.0.0/16", "100.65.0.0/16"}} {
			if pods, services := netip.MustParsePrefix(pair[0]), netip.MustParsePrefix(pair[1]); used.spare(pods) && used.spare(services) {
				return "  # These are not the defaults, since those hold your hosts.\n" + fmt.Sprintf(networkSection, "", pods, services)
			}
		}
	}
	return fmt.Sprintf(networkSection, "# ", pods, services)
}

// widened gives a spare pod subnet of this size, around the default if it can, or the zero value. Even at its largest, none of
// these leaves the ranges for private use or meets a subnet of spareServices.
func widened(pods netip.Prefix, size int, used addressesInUse) netip.Prefix {
	others := map[family][]string{ipv4: {"100.64.0.0", "10.128.0.0", "10.0.0.0"}, ipv6: {"fd00:100:64::"}}[familyOf(pods.Addr())]
	for _, start := range append([]string{pods.Addr().String()}, others...) {
		if subnet := netip.PrefixFrom(netip.MustParseAddr(start), size).Masked(); used.spare(subnet) {
			return subnet
		}
	}
	return netip.Prefix{}
}

// spareServices gives the default if there is no better, and validation then names the host that is in the way.
func spareServices(services netip.Prefix, used addressesInUse) netip.Prefix {
	others := map[family][]string{ipv4: {"172.29.0.0/16", "172.21.0.0/16"}, ipv6: {"fd00:100:96::/112"}}[familyOf(services.Addr())]
	for _, text := range append([]string{services.String()}, others...) {
		if subnet := netip.MustParsePrefix(text); used.spare(subnet) {
			return subnet
		}
	}
	return services
}
