package health

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/plan"
)

// RegistryPresents returns nil once the master's replica shows this certificate. It reads one only as it starts, so that
// tells the new process from the old.
func (c *Cluster) RegistryPresents(ctx context.Context, master plan.Node, certificate []byte) error {
	conn, err := c.Fleet.Host(master.ID).DialContext(ctx, "tcp", netip.AddrPortFrom(master.IP(), vip.RegistryPort).String())
	if err != nil {
		return fmt.Errorf("the local registry does not listen: %w", err)
	}
	defer conn.Close()
	config := c.trustingCA()
	config.ServerName = c.Files.Registry().Name()
	client := tls.Client(conn, config)
	if err := client.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("the local registry does not answer: %w", err)
	}
	if block, _ := pem.Decode(certificate); block == nil || !bytes.Equal(block.Bytes, client.ConnectionState().PeerCertificates[0].Raw) {
		return errors.New("kubelet has not yet replaced the local registry's pod")
	}
	return nil
}
