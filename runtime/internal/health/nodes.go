package health

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"slices"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

func (r *round) nodesReady(context.Context) (problems []Problem) {
	for _, n := range r.nodes {
		if node, known := r.registered[n.Name]; r.registered != nil && (!known || node.Silent || !node.Ready && r.Files.Networked()) {
			problems = append(problems, Problem{n, "the node is not Ready", render.KubeletProgram})
		}
	}
	return problems
}

// reports says whether what the API has of the node's pods can be believed.
func (r *round) reports(n plan.Node) bool {
	node, known := r.registered[n.Name]
	return known && !node.Silent
}

// kubelets asks each as kubectl logs does. A node whose kubelet hangs stays Ready for most of a minute.
func (r *round) kubelets(ctx context.Context) []Problem {
	if slices.Contains(r.Files.Spec.Preflight.Ignore, render.KubeletPortCheck) {
		return nil
	}
	nodes := r.where(func(n plan.Node) bool { return r.reports(n) && !n.Inherited })
	return r.each(ctx, nodes, render.KubeletProgram, r.once("kubelet", func(ctx context.Context, n plan.Node) error {
		if err := twice(ctx, func(ctx context.Context) error { return r.Gateway.API.Nodes().AskKubelet(ctx, n.Name) }); err != nil {
			return fmt.Errorf("its kubelet does not answer the API server at TCP 10250: %w%s\n  if a firewall is meant to forbid that, add %s to spec.preflight.ignore",
				err, ifItHangs(n, "kubelet"), render.KubeletPortCheck)
		}
		return nil
	}))
}

// proxies finds a kube-proxy that hangs, and so leaves Services' rules as they were. One that listens elsewhere passes.
func (r *round) proxies(ctx context.Context) []Problem {
	nodes := r.where(func(n plan.Node) bool { return r.reports(n) && r.Files.Spec.Network.ProxyMode != clusterfile.NoProxy })
	return r.each(ctx, nodes, render.ProxyProgram, r.once("kube-proxy", func(ctx context.Context, n plan.Node) error {
		const address = "127.0.0.1:10256"
		return twice(ctx, func(ctx context.Context) error {
			connected := false
			ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected = true }})
			code, err := r.get(ctx, n, address, "http://"+address+"/livez", nil)
			if connected && errors.Is(err, context.DeadlineExceeded) || code == http.StatusServiceUnavailable {
				return errors.New("its kube-proxy does not keep the rules of Services up to date")
			}
			return nil
		})
	}))
}

// nodePods finds the pods whose end no packet shows at first, since their rules and routes outlast them.
func (r *round) nodePods(ctx context.Context) []Problem {
	return slices.Concat(
		r.podsOf(ctx, render.VIPProgram, func(n plan.Node) bool { return !n.Master && !n.Inherited }),
		r.podsOf(ctx, render.ProxyProgram, func(plan.Node) bool { return r.Files.Spec.Network.ProxyMode != clusterfile.NoProxy }),
		r.podsOf(ctx, render.FlannelProgram, func(plan.Node) bool { return r.Files.PodNetwork().Managed() }),
		r.podsOf(ctx, render.EnforcerProgram, r.enforces),
	)
}

func (r *round) podsOf(ctx context.Context, program render.Program, runs func(plan.Node) bool) (problems []Problem) {
	nodes := r.where(func(n plan.Node) bool { return r.reports(n) && runs(n) })
	if len(nodes) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*answerLimit)
	defer cancel()
	states, err := r.Gateway.API.NodePods(ctx, program)
	if err != nil {
		return ofCluster(fmt.Errorf("listing the pods of %s: %w", program, err))
	}
	for _, n := range nodes {
		if why, has := states[n.Name]; !has {
			problems = append(problems, Problem{n, fmt.Sprintf("it has no %s pod", program), ""})
		} else if why != "" {
			problems = append(problems, Problem{n, fmt.Sprintf("its %s pod does not run: %s", program, why), program})
		}
	}
	return problems
}

func (c *Cluster) trustingCA() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.CA)
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}

// vips reaches an API server from each worker as its kubelet does.
func (r *round) vips(ctx context.Context) []Problem {
	address := netip.AddrPortFrom(r.Files.Spec.API.VIP, render.APIPort).String()
	workers := r.where(func(n plan.Node) bool { return !n.Master && !n.Inherited && r.registered != nil })
	return r.each(ctx, workers, render.VIPProgram, r.once("vip", func(ctx context.Context, n plan.Node) error {
		if _, err := r.get(ctx, n, address, "https://kubernetes/livez/ping", r.trustingCA()); err != nil {
			return fmt.Errorf("its VIP leads to no master: %w", err)
		}
		return nil
	}))
}

// registry asks each master's own replica, and the VIP of one worker.
func (r *round) registry(ctx context.Context) []Problem {
	name, nodes := r.Files.Registry().Name(), r.masters()
	if name == "" {
		return nil
	}
	if workers := r.where(func(n plan.Node) bool { return !n.Master }); len(workers) > 0 {
		nodes = append(nodes, workers[0])
	}
	return r.each(ctx, nodes, "", func(ctx context.Context, n plan.Node) error {
		address := netip.AddrPortFrom(r.Files.Spec.API.VIP, vip.RegistryPort)
		if n.Master {
			address = netip.AddrPortFrom(n.IP(), vip.RegistryPort)
		}
		switch code, err := r.get(ctx, n, address.String(), "https://"+name+"/", r.trustingCA()); {
		case err != nil:
			return fmt.Errorf("the local registry does not answer at %s: %w", address, err)
		case code != http.StatusOK:
			return fmt.Errorf("the local registry at %s answers %d %s", address, code, http.StatusText(code))
		}
		return nil
	})
}
