package health

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/plan"
)

const publicLimit = 3 * time.Second

// PublicAddress fails unless api.publicAddress leads to this cluster's API from this machine, or from a master: an operator
// behind a bastion may have no way to an address that serves everyone else.
func (c *Cluster) PublicAddress(ctx context.Context, nodes []plan.Node) error {
	address := strings.TrimPrefix(c.Files.PublicServer(), "https://")
	i := slices.IndexFunc(nodes, func(n plan.Node) bool { return n.Master })
	if address == "" || i < 0 {
		return nil
	}
	master := nodes[i]
	ctx, cancel := context.WithTimeout(ctx, publicLimit)
	defer cancel()
	dialers := []gateway.Dialer{new(net.Dialer), c.Fleet.Host(master.ID)}
	results := make(chan error, len(dialers))
	for _, dialer := range dialers {
		go func() { results <- c.shakeHands(ctx, dialer, address) }()
	}
	var err error
	for range dialers {
		if err = <-results; err == nil {
			return nil
		}
	}
	return fmt.Errorf("api.publicAddress %s leads to no API server of this cluster, from here or from %s, so the kubeconfig cannot connect: %w\n"+
		"  point a load balancer at the masters, or correct the address", address, master.Name, err)
}

func (c *Cluster) shakeHands(ctx context.Context, dialer gateway.Dialer, address string) error {
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	config := c.trustingCA()
	config.ServerName, _, _ = net.SplitHostPort(address) // PublicServer has joined the two.
	secured := tls.Client(conn, config)
	defer secured.Close()
	return secured.HandshakeContext(ctx)
}
