package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// trackedFlow is a conntrack entry for the VIP.
type trackedFlow struct {
	flow
	message []byte // as dumped; sent back, it names this very entry
}

func conntrackRequest(command, flags int, body []byte) *nl.NetlinkRequest {
	req := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|command, flags)
	req.AddRawData(body)
	return req
}

// trackedFlows streams the table. The library's own listing would hold all of a
// busy node's entries at once, which is many times this program's memory.
func trackedFlows(service netip.AddrPort) ([]trackedFlow, error) {
	var flows []trackedFlow
	req := conntrackRequest(nl.IPCTNL_MSG_CT_GET, unix.NLM_F_DUMP, []byte{family(service.Addr()), unix.NFNETLINK_V0, 0, 0})
	err := req.ExecuteIter(unix.NETLINK_NETFILTER, 0, func(message []byte) bool {
		if len(message) < nl.SizeofNfgenmsg {
			return true
		}
		attributes := message[nl.SizeofNfgenmsg:]
		if client, target := tcpTuple(attribute(attributes, nl.CTA_TUPLE_ORIG)); target == service {
			master, _ := tcpTuple(attribute(attributes, nl.CTA_TUPLE_REPLY))
			flows = append(flows, trackedFlow{flow{client, master.Addr()}, slices.Clone(message)})
		}
		return true
	})
	if err != nil && !errors.Is(err, nl.ErrDumpInterrupted) {
		return nil, fmt.Errorf("cannot list conntrack (it needs the module nf_conntrack_netlink): %w", err)
	}
	return flows, nil
}

func (f trackedFlow) forget() error {
	_, err := conntrackRequest(nl.IPCTNL_MSG_CT_DELETE, unix.NLM_F_ACK, f.message).Execute(unix.NETLINK_NETFILTER, 0)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("cannot delete the conntrack entry of %s: %w", f.client, err)
	}
	return nil
}

// tcpTuple returns zero values for any other protocol.
func tcpTuple(tuple []byte) (source, target netip.AddrPort) {
	ip, proto := attribute(tuple, nl.CTA_TUPLE_IP), attribute(tuple, nl.CTA_TUPLE_PROTO)
	if !slices.Equal(attribute(proto, nl.CTA_PROTO_NUM), []byte{unix.IPPROTO_TCP}) {
		return source, target
	}
	end := func(v4, v6, portKind uint16) netip.AddrPort {
		a, ok := netip.AddrFromSlice(attribute(ip, v4))
		if !ok {
			a, ok = netip.AddrFromSlice(attribute(ip, v6))
		}
		if port := attribute(proto, portKind); ok && len(port) == 2 {
			return netip.AddrPortFrom(a, binary.BigEndian.Uint16(port))
		}
		return netip.AddrPort{}
	}
	return end(nl.CTA_IP_V4_SRC, nl.CTA_IP_V6_SRC, nl.CTA_PROTO_SRC_PORT), end(nl.CTA_IP_V4_DST, nl.CTA_IP_V6_DST, nl.CTA_PROTO_DST_PORT)
}

// attribute finds one netlink attribute without allocating, as it runs for every entry in conntrack.
func attribute(b []byte, kind uint16) []byte {
	for len(b) >= unix.SizeofNlAttr {
		size := int(binary.NativeEndian.Uint16(b))
		if size < unix.SizeofNlAttr || size > len(b) {
			return nil
		}
		if binary.NativeEndian.Uint16(b[2:])&nl.NLA_TYPE_MASK == kind {
			return b[unix.SizeofNlAttr:size]
		}
		b = b[min((size+3)&^3, len(b)):]
	}
	return nil
}
