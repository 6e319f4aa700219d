package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// socket is the kernel's name for a TCP socket. The library's SocketDestroy
// knows only IPv4 and leaves out the cookie, which tells a socket from a later one on the same port.
type socket struct {
	family uint8
	id     [48]byte // struct inet_diag_sockid: two ports, two addresses, interface, cookie
}

// request builds a struct inet_diag_req_v2.
func (s socket) request(command, flags int) *nl.NetlinkRequest {
	const established = 1 << 1
	body := binary.NativeEndian.AppendUint32([]byte{s.family, unix.IPPROTO_TCP, 0, 0}, established)
	req := nl.NewNetlinkRequest(command, flags)
	req.AddRawData(append(body, s.id[:]...))
	return req
}

func (s socket) ends() (local, remote netip.AddrPort) {
	end := func(port, address []byte) netip.AddrPort {
		a := netip.AddrFrom4([4]byte(address))
		if s.family == unix.AF_INET6 {
			a = netip.AddrFrom16([16]byte(address)).Unmap()
		}
		return netip.AddrPortFrom(a, binary.BigEndian.Uint16(port))
	}
	return end(s.id[0:], s.id[4:]), end(s.id[2:], s.id[20:])
}

// establishedSockets returns this node's connections to service, by local
// address. Those still connecting are left out: their next SYN gets a new master.
func establishedSockets(service netip.AddrPort) (map[netip.AddrPort]socket, error) {
	found := map[netip.AddrPort]socket{}
	// An IPv6 socket can hold an IPv4 connection too.
	for _, af := range []uint8{unix.AF_INET, unix.AF_INET6} {
		req := socket{family: af}.request(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
		err := req.ExecuteIter(unix.NETLINK_INET_DIAG, nl.SOCK_DIAG_BY_FAMILY, func(message []byte) bool {
			if s := (socket{family: af}); len(message) >= 4+len(s.id) {
				copy(s.id[:], message[4:])
				if local, remote := s.ends(); remote == service {
					found[local] = s
				}
			}
			return true
		})
		if err != nil && !errors.Is(err, nl.ErrDumpInterrupted) && af == family(service.Addr()) {
			return nil, fmt.Errorf("cannot list sockets (it needs the module tcp_diag): %w", err)
		}
	}
	return found, nil
}

// abort fails the socket's reads and writes at once. A kernel without
// CONFIG_INET_DIAG_DESTROY cannot, and the client is reset at its next packet instead.
func (s socket) abort() error {
	_, err := s.request(nl.SOCK_DESTROY, unix.NLM_F_ACK).Execute(unix.NETLINK_INET_DIAG, 0)
	if err == nil || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESTALE) || errors.Is(err, unix.EOPNOTSUPP) {
		return nil
	}
	return fmt.Errorf("cannot abort a socket: %w", err)
}
