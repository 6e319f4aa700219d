package health

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

func floatingChecks() []check { return []check{(*round).floatingPods, (*round).floating} }

// AwaitFloating waits until the floating address works, if there is one.
func (c *Cluster) AwaitFloating(ctx context.Context, nodes []plan.Node, limit time.Duration) error {
	if !c.Files.Spec.API.FloatingAddress.IsValid() {
		return nil
	}
	return c.await(ctx, floatingChecks(), nodes, limit)
}

func (r *round) floatingPods(ctx context.Context) []Problem {
	return r.podsOf(ctx, render.FloatingProgram, func(n plan.Node) bool { return n.Master && r.Files.Spec.API.FloatingAddress.IsValid() })
}

// floating reaches the API at the floating address from each master. One that holds the address reaches itself, so two holders show
// as two certificates.
func (r *round) floating(ctx context.Context) []Problem {
	address := render.FloatingOf(r.Files).Address()
	if !address.IsValid() || r.registered == nil {
		return nil
	}
	var mu sync.Mutex
	var holders []string
	problems := r.each(ctx, r.masters(), render.FloatingProgram, func(ctx context.Context, n plan.Node) error {
		holder, err := r.holderSeenFrom(ctx, n, address)
		if err != nil {
			return fmt.Errorf("the floating address %s leads to no API server from here: %w", address, err)
		}
		mu.Lock()
		defer mu.Unlock()
		holders = append(holders, holder)
		return nil
	})
	if slices.Sort(holders); len(slices.Compact(holders)) > 1 {
		text := fmt.Sprintf("the floating address %s leads to more than one master; see ip address on each, and remove it where it was added by other means", address)
		problems = append(problems, ofCluster(errors.New(text))...)
	}
	return problems
}

// holderSeenFrom tells masters apart by the names in their certificates, which a renewal keeps.
func (r *round) holderSeenFrom(ctx context.Context, n plan.Node, address netip.Addr) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	conn, err := r.Fleet.Host(n.ID).DialContext(ctx, "tcp", netip.AddrPortFrom(address, render.APIPort).String())
	if err != nil {
		return "", err
	}
	config := r.trustingCA()
	config.ServerName = address.String()
	secured := tls.Client(conn, config)
	defer secured.Close()
	if err := secured.HandshakeContext(ctx); err != nil {
		return "", err
	}
	return strings.Join(secured.ConnectionState().PeerCertificates[0].DNSNames, " "), nil
}
