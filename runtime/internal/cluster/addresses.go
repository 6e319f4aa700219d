package cluster

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// settleAddresses picks one address for each of the cluster's families, the primary first.
func settleAddresses(h *Host) error {
	f, stated := h.Facts, h.IPs
	if stated == nil {
		stated = h.Seen.Spec.NodeIP
	}
	ssh, err := netip.ParseAddr(h.Seen.Spec.Address)
	if err != nil {
		ssh = h.Seen.Peer
	}
	anchor, anchored := f.Holds(ssh)
	if len(stated) > 0 {
		anchor, anchored = f.Holds(stated[0])
	}

	h.IPs, h.Networks = nil, nil
	for _, subnet := range h.view.Settings.Spec.Network.ServiceSubnet {
		inFamily := func(ip netip.Addr) bool { return ip.Is4() == subnet.Addr().Is4() }
		candidates := lists.Filter(f.Addresses, func(a snapshot.Address) bool {
			switch {
			case h.view.floats(a.IP):
				return false
			case slices.ContainsFunc(stated, inFamily):
				return inFamily(a.IP) && slices.Contains(stated, a.IP)
			case anchored && inFamily(anchor.IP):
				return a == anchor
			}
			return inFamily(a.IP) && (!anchored || a.Interface == anchor.Interface)
		})
		if len(candidates) != 1 {
			h.IPs = nil
			return unclearAddress(f, lists.Filter(stated, inFamily), subnet)
		}
		chosen := candidates[0]
		if chosen.Subnet.IsValid() {
			h.Networks = append(h.Networks, chosen.Subnet)
		}
		if len(h.IPs) == 0 {
			h.Interface, h.MTU = chosen.Interface, chosen.MTU
		}
		h.IPs = append(h.IPs, chosen.IP)
	}
	return nil
}

// floats says whether the address is the floating one, or was until this run.
func (c *View) floats(ip netip.Addr) bool {
	return ip == c.Settings.Spec.API.FloatingAddress || c.Snap.Live != nil && ip == c.Snap.Live.Spec.API.FloatingAddress
}

func unclearAddress(f *snapshot.Facts, stated clusterfile.Addresses, subnet netip.Prefix) refusal.Reason {
	held := lists.Join(lists.Map(f.Addresses, func(a snapshot.Address) string { return fmt.Sprintf("%s on %s", a.IP, a.Interface) }))
	if len(stated) > 0 {
		return refusal.Identity.Because("it does not hold its node address %s; it has %s", stated, held).
			Fix("give that back, or write its new address or nodeIP in the file")
	}
	family := "IPv6"
	if subnet.Addr().Is4() {
		family = "IPv4"
	}
	return refusal.Identity.Because("cannot tell its %s node address; it has %s", family, held).Fix("set nodeIP for it in the file")
}
