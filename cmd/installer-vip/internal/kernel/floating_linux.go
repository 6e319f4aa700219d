package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Floating is an address that this host holds for a time, on whichever interface has the address's network.
type Floating struct {
	Address  netip.Addr
	Lifetime time.Duration
}

// alone has no prefix, so it brings no route and is never chosen as a source.
func (f Floating) alone() *net.IPNet {
	return &net.IPNet{IP: f.Address.AsSlice(), Mask: net.CIDRMask(f.Address.BitLen(), f.Address.BitLen())}
}

func (f Floating) find(match func(netlink.Addr) bool) (found *netlink.Addr, err error) {
	held, err := netlink.AddrList(nil, int(family(f.Address)))
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, fmt.Errorf("cannot list this host's addresses: %w", err)
	}
	if i := slices.IndexFunc(held, match); i >= 0 {
		found = &held[i]
	}
	return found, nil
}

// link gives the index of the interface.
func (f Floating) link() (int, error) {
	neighbour, err := f.find(func(a netlink.Addr) bool { return a.Contains(f.Address.AsSlice()) && !a.IP.Equal(f.Address.AsSlice()) })
	if err != nil {
		return 0, err
	}
	if neighbour == nil {
		return 0, fmt.Errorf("no interface of this host is on the network of %s", f.Address)
	}
	return neighbour.LinkIndex, nil
}

// Raise adds the address, or begins its lifetime anew.
func (f Floating) Raise() error {
	index, err := f.link()
	if err != nil {
		return err
	}
	foreign, err := f.find(func(a netlink.Addr) bool { return a.IP.Equal(f.Address.AsSlice()) && a.Flags&unix.IFA_F_PERMANENT != 0 })
	if foreign != nil || err != nil {
		return cmp.Or(err, fmt.Errorf("something else has given this host %s for good", f.Address))
	}
	address := &netlink.Addr{IPNet: f.alone(), LinkIndex: index, ValidLft: int(f.Lifetime.Seconds()), PreferedLft: int(f.Lifetime.Seconds())}
	if f.Address.Is6() {
		// It must work at once, and only a deprecated address is sure not to become the source of this host's own connections.
		address.Flags, address.PreferedLft = unix.IFA_F_NODAD|unix.IFA_F_NOPREFIXROUTE, 0
	}
	if err := netlink.AddrReplace(nil, address); err != nil {
		return fmt.Errorf("cannot add %s: %w", f.Address, err)
	}
	return nil
}

// Drop removes the address, unless it is one that someone has added for good.
func (f Floating) Drop() error {
	own, err := f.find(func(a netlink.Addr) bool { return a.IP.Equal(f.Address.AsSlice()) && a.Flags&unix.IFA_F_PERMANENT == 0 })
	if own == nil {
		return err
	}
	if err := netlink.AddrDel(nil, &netlink.Addr{IPNet: f.alone(), LinkIndex: own.LinkIndex}); err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
		return fmt.Errorf("cannot remove %s: %w", f.Address, err)
	}
	return nil
}

// Announce tells the neighbours that the address is here.
func (f Floating) Announce() error {
	index, err := f.link()
	if err != nil {
		return err
	}
	card, err := net.InterfaceByIndex(index)
	if err == nil && f.Address.Is4() {
		err = f.announceByARP(card)
	} else if err == nil {
		err = f.announceByNDP(card)
	}
	if err != nil {
		return fmt.Errorf("cannot announce %s: %w", f.Address, err)
	}
	return nil
}

// announceByARP sends both forms, since some switches and routers heed only one.
func (f Floating) announceByARP(card *net.Interface) error {
	client, err := arp.Dial(card)
	if err != nil {
		return err
	}
	defer client.Close()
	everyone := net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	for _, operation := range []arp.Operation{arp.OperationRequest, arp.OperationReply} {
		packet, err := arp.NewPacket(operation, card.HardwareAddr, f.Address, card.HardwareAddr, f.Address)
		if err == nil {
			err = client.WriteTo(packet, everyone)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f Floating) announceByNDP(card *net.Interface) error {
	conn, _, err := ndp.Listen(card, ndp.Unspecified)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.WriteTo(&ndp.NeighborAdvertisement{
		Override: true, TargetAddress: f.Address, Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: card.HardwareAddr}},
	}, nil, netip.IPv6LinkLocalAllNodes())
}
