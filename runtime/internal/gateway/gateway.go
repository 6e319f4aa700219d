// Package gateway reaches the API and etcd through the masters' SSH connections, so the operator needs no other route.
package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/render"
)

// Dialer opens connections from a host.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Master is a way into the cluster.
type Master struct {
	IP   netip.Addr
	Host Dialer
}

func (m Master) dialAPI(ctx context.Context) (net.Conn, error) {
	return m.Host.DialContext(ctx, "tcp", netip.AddrPortFrom(m.IP, render.APIPort).String())
}

// Gateway is the cluster as seen through whichever of its masters are usable at the moment.
type Gateway struct {
	API  *kube.Client
	Etcd *etcd.Client

	apiTLS *tls.Config

	mu      sync.Mutex
	masters []Master
	// hosts holds every master that is known, usable or not.
	hosts map[netip.Addr]Dialer
	// open holds the API client's connections, by master.
	open map[netip.Addr][]net.Conn
}

// New makes a gateway with no masters. Its credentials are short-lived and never leave memory.
func New(authority *pki.Authority) (*Gateway, error) {
	apiTLS, err := authority.APIClientTLS(pki.Identity{User: "installer", Groups: []string{"system:masters"}})
	if err != nil {
		return nil, err
	}
	etcdTLS, err := authority.EtcdClientTLS()
	if err != nil {
		return nil, err
	}
	g := &Gateway{apiTLS: apiTLS, hosts: map[netip.Addr]Dialer{}, open: map[netip.Addr][]net.Conn{}}
	g.Etcd = &etcd.Client{TLS: etcdTLS, Dial: g.Dial, DialFrom: g.dialFrom, Seeds: g.Addresses}
	g.API, err = kube.New(apiTLS, g.dialAPI)
	return g, err
}

// Use replaces the masters, the best first.
func (g *Gateway) Use(masters ...Master) {
	for _, ip := range g.Addresses() {
		if len(masters) == 0 || masters[0].IP != ip {
			g.Drop(ip)
		}
	}
	for _, m := range masters {
		g.Add(m)
	}
}

// Know lets a master's host try its links to the others, whether or not it is usable.
func (g *Gateway) Know(m Master) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hosts[m.IP] = m.Host
}

// Add makes a master usable, after those that are.
func (g *Gateway) Add(m Master) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hosts[m.IP] = m.Host
	if !slices.ContainsFunc(g.masters, func(known Master) bool { return known.IP == m.IP }) {
		g.masters = append(g.masters, m)
	}
}

// Drop stops using a master, at once.
func (g *Gateway) Drop(ip netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.masters = slices.DeleteFunc(g.masters, func(m Master) bool { return m.IP == ip })
	for _, conn := range g.open[ip] {
		conn.Close()
	}
	delete(g.open, ip)
}

// Ready asks one master's own API server whether it is ready.
func (g *Gateway) Ready(ctx context.Context, m Master) error {
	conn, err := m.dialAPI(ctx)
	if err != nil {
		return errors.New("the API server does not listen")
	}
	defer conn.Close()
	client, err := kube.New(g.apiTLS, func(context.Context) (net.Conn, error) { return conn, nil })
	if err != nil {
		return err
	}
	return client.Ready(ctx)
}

// Presents returns nil once a master's API server shows this certificate.
func (g *Gateway) Presents(ctx context.Context, m Master, certPEM []byte) error {
	conn, err := m.dialAPI(ctx)
	if err != nil {
		return errors.New("the API server does not listen")
	}
	defer conn.Close()
	config := g.apiTLS.Clone()
	config.ServerName = "kubernetes"
	client := tls.Client(conn, config)
	if err := client.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("the API server does not answer: %w", err)
	}
	if block, _ := pem.Decode(certPEM); block == nil || !bytes.Equal(block.Bytes, client.ConnectionState().PeerCertificates[0].Raw) {
		return errors.New("the API server has not loaded its new certificate")
	}
	return nil
}

// Dial connects to an address in the cluster: from the master that has it, or else from the best.
func (g *Gateway) Dial(ctx context.Context, address netip.AddrPort) (net.Conn, error) {
	masters := g.usable()
	if len(masters) == 0 {
		return nil, errNoMaster
	}
	i := slices.IndexFunc(masters, func(m Master) bool { return m.IP == address.Addr() })
	return masters[max(i, 0)].Host.DialContext(ctx, "tcp", address.String())
}

func (g *Gateway) dialFrom(ctx context.Context, from netip.Addr, to netip.AddrPort) (net.Conn, error) {
	g.mu.Lock()
	host := g.hosts[from]
	g.mu.Unlock()
	if host == nil {
		return nil, etcd.ErrNoWay
	}
	conn, err := host.DialContext(ctx, "tcp", to.String())
	if errors.Is(err, remote.ErrUnreachable) {
		return nil, etcd.ErrNoWay
	}
	return conn, err
}

var errNoMaster = errors.New("no master can be reached")

// dialAPI sends a master that fails to the back, so that the next connection tries another.
func (g *Gateway) dialAPI(ctx context.Context) (net.Conn, error) {
	failure := errNoMaster
	for _, m := range g.usable() {
		conn, err := m.dialAPI(ctx)
		if err == nil {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.open[m.IP] = append(g.open[m.IP], conn)
			return conn, nil
		}
		failure = err
		g.Drop(m.IP)
		g.Add(m)
	}
	return nil, failure
}

func (g *Gateway) usable() []Master {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.masters)
}

// Addresses lists the usable masters, the best first.
func (g *Gateway) Addresses() []netip.Addr {
	var ips []netip.Addr
	for _, m := range g.usable() {
		ips = append(ips, m.IP)
	}
	return ips
}
