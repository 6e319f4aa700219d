package kernel

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// routeProtocol marks the route as ours. No routing daemon is assigned this number.
const routeProtocol netlink.RouteProtocol = 118

func family(a netip.Addr) uint8 {
	if a.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// hostRoute lets connect pick a source and reach the netfilter hooks with no
// default route. No packet takes it: each is translated and routed again.
func hostRoute(virtual netip.Addr) *netlink.Route {
	return &netlink.Route{
		Dst:      &net.IPNet{IP: virtual.AsSlice(), Mask: net.CIDRMask(virtual.BitLen(), virtual.BitLen())},
		Scope:    netlink.SCOPE_LINK,
		Protocol: routeProtocol,
	}
}

func ensureRoute(virtual, node netip.Addr) (changed bool, err error) {
	// One look-up, not a dump: a node that speaks BGP may have very many routes.
	// The interface needs no check, as the kernel drops a source that leaves it.
	found, err := netlink.RouteGetWithOptions(virtual.AsSlice(), &netlink.RouteGetOptions{FIBMatch: true})
	if err == nil && len(found) == 1 && found[0].Protocol == routeProtocol && found[0].Src.Equal(node.AsSlice()) {
		return false, nil
	}
	addresses, err := netlink.AddrList(nil, int(family(node)))
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return false, fmt.Errorf("cannot list this node's addresses: %w", err)
	}
	for _, a := range addresses {
		if !a.IP.Equal(node.AsSlice()) {
			continue
		}
		route := hostRoute(virtual)
		route.LinkIndex, route.Src = a.LinkIndex, node.AsSlice()
		if err := netlink.RouteReplace(route); err != nil {
			return false, fmt.Errorf("cannot route %s from %s: %w", virtual, node, err)
		}
		return true, nil
	}
	return false, fmt.Errorf("cannot route %s: no interface holds the node's address %s; bring it up, or correct nodeIP", virtual, node)
}

func removeRoute(virtual netip.Addr) error {
	if err := netlink.RouteDel(hostRoute(virtual)); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("cannot remove the route to %s: %w", virtual, err)
	}
	return nil
}
