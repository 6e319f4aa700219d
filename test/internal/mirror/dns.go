package mirror

import (
	"net"

	"golang.org/x/net/dns/dnsmessage"
)

// DenyNames answers every DNS query with NXDOMAIN until conn fails, so that look-ups end at once and not by time-out.
func DenyNames(conn net.PacketConn) error {
	buffer := make([]byte, 4096)
	for {
		n, peer, err := conn.ReadFrom(buffer)
		if err != nil {
			return err
		}
		if reply, ok := denial(buffer[:n]); ok {
			_, _ = conn.WriteTo(reply, peer) // The peer may have been cut off since.
		}
	}
}

func denial(packet []byte) ([]byte, bool) {
	var query dnsmessage.Message
	if query.Unpack(packet) != nil || query.Response {
		return nil, false
	}
	reply := dnsmessage.Message{Questions: query.Questions, Header: dnsmessage.Header{
		ID: query.ID, Response: true, Authoritative: true, RCode: dnsmessage.RCodeNameError,
		RecursionDesired: query.RecursionDesired, RecursionAvailable: true,
	}}
	packed, err := reply.Pack()
	return packed, err == nil
}
