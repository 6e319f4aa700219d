package lab

import (
	"context"
	"fmt"
	"net"
	"net/netip"
)

// Operator names the operator's side where a host could stand.
const Operator = "operator"

// Block silently drops the IPv4 calls that one side makes to another, until Unblock. The other can still call it.
func (l *Lab) Block(ctx context.Context, from, to string) error {
	element, err := l.blockElement(from, to)
	if err != nil {
		return err
	}
	return l.hub().nft(ctx, "add "+element)
}

// Unblock lets those calls pass again.
func (l *Lab) Unblock(ctx context.Context, from, to string) error {
	element, err := l.blockElement(from, to)
	if err != nil {
		return err
	}
	return l.hub().nft(ctx, "add "+element+"delete "+element)
}

func (l *Lab) blockElement(from, to string) (string, error) {
	var addresses [2]netip.Addr
	for i, name := range []string{from, to} {
		if name == Operator {
			addresses[i] = netip.MustParseAddr(gateway)
			continue
		}
		h, err := l.Host(name)
		if err != nil {
			return "", err
		}
		addresses[i] = h.IP()
	}
	return fmt.Sprintf("element bridge lab blocked { %s . %s }\n", addresses[0], addresses[1]), nil
}

// DialFrom makes a TCP connection as a program on a container host would, so it needs no link to that host.
func (s Site) DialFrom(ctx context.Context, h Host, address netip.AddrPort) (conn net.Conn, err error) {
	err = s.namespaceOf(h).within(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address.String())
		return err
	})
	return conn, err
}
