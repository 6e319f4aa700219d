package steps

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/wait"
)

const verifyLimit = 2 * time.Minute

func (r *Runner) spreadDNS(ctx context.Context) error {
	if !r.networked() {
		return nil // CoreDNS cannot start before the user's own pod network has.
	}
	moves := 2
	return wait.For(ctx, startLimit, func(ctx context.Context) error { return r.Gateway.API.SpreadDNS(ctx, &moves) })
}

// verify waits until every check passes at once, and reports all that do not.
func (r *Runner) verify(ctx context.Context, s plan.Step) error {
	checks := []func(context.Context, []plan.Node) error{r.checkEtcd, r.checkAPIs, r.checkNodes, r.checkDNS, r.checkRegistry}
	return wait.For(ctx, verifyLimit, func(ctx context.Context) error {
		failures := make([]error, len(checks))
		wait.Each(ctx, len(checks), []int{0, 1, 2, 3, 4}, func(ctx context.Context, i int) { failures[i] = checks[i](ctx, s.Nodes) })
		return errors.Join(failures...)
	})
}

func (r *Runner) checkEtcd(ctx context.Context, nodes []plan.Node) error {
	if r.files.ExternalEtcd() {
		return nil // An API server is ready only while its etcd answers.
	}
	members, err := r.Gateway.Etcd.Members(ctx)
	if err != nil {
		return err
	}
	if err := members.CheckAlarms(); err != nil {
		return err
	}
	for _, n := range nodes {
		if m, _ := members.At(n.IP()); n.Master && (!m.Healthy || m.Learner) {
			err = errors.Join(err, fmt.Errorf("%s: its etcd is not a healthy voter", n.Label()))
		}
	}
	return err
}

func (r *Runner) checkAPIs(ctx context.Context, nodes []plan.Node) (failures error) {
	for _, n := range nodes {
		if !n.Master {
			continue
		}
		if err := r.Gateway.Ready(ctx, r.master(n)); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", n.Label(), err))
		}
	}
	return failures
}

func (r *Runner) checkNodes(ctx context.Context, nodes []plan.Node) error {
	registered, err := r.Gateway.API.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		if node, ok := registered[n.Name]; !ok || !node.Ready && r.networked() {
			err = errors.Join(err, fmt.Errorf("%s: the node is not Ready", n.Label()))
		}
	}
	return err
}

// checkDNS asks the DNS Service from a master, which takes kube-proxy, the pod network and CoreDNS together.
func (r *Runner) checkDNS(ctx context.Context, _ []plan.Node) error {
	if !r.networked() {
		return nil
	}
	service, err := r.Gateway.API.DNSService(ctx)
	if err != nil {
		return fmt.Errorf("the DNS Service: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return r.Gateway.Dial(ctx, netip.AddrPortFrom(service, 53))
	}}
	family := "ip6"
	if service.Is4() {
		family = "ip4"
	}
	name := "kubernetes.default.svc." + r.files.Spec.Network.DNSDomain + "."
	if _, err := resolver.LookupNetIP(ctx, family, name); err != nil {
		// The resolver's own message names this machine's name server, which was not the one asked.
		if failure := (*net.DNSError)(nil); errors.As(err, &failure) {
			err = errors.New(failure.Err)
		}
		return fmt.Errorf("DNS at %s does not resolve %s: %w", service, name, err)
	}
	return nil
}
