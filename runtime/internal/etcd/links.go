package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"net/netip"
	"sync"

	"github.com/installer/installer/runtime/internal/quorum"
)

// ErrNoWay says that a connection could not be tried, since the host that was to make it is out of reach.
var ErrNoWay = errors.New("its host cannot be reached")

// dialPeers connects from each member's host to the peer port of each other member.
func (c *Client) dialPeers(ctx context.Context, members quorum.Members) (dials []quorum.Dial) {
	var mu sync.Mutex
	var group sync.WaitGroup
	for _, from := range members {
		for _, to := range members.Without(from.IP) {
			group.Go(func() {
				err := c.shakeHandsWithPeer(ctx, from.IP, to.IP)
				mu.Lock()
				defer mu.Unlock()
				if !errors.Is(err, ErrNoWay) {
					dials = append(dials, quorum.Dial{From: from.IP, To: to.IP, Answered: err == nil})
				}
			})
		}
	}
	group.Wait()
	return dials
}

// shakeHandsWithPeer goes as far as TLS, since a frozen etcd's kernel still accepts connections.
func (c *Client) shakeHandsWithPeer(ctx context.Context, from, to netip.Addr) error {
	conn, err := c.DialFrom(ctx, from, netip.AddrPortFrom(to, 2380))
	if err != nil {
		return err
	}
	config := c.TLS.Clone()
	config.ServerName = to.String()
	secured := tls.Client(conn, config)
	defer secured.Close()
	return secured.HandshakeContext(ctx)
}
