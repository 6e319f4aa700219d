package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/plan"
)

const (
	// peersTried bounds the pods that one node calls, so that the cost grows only with the nodes.
	peersTried = 2
	pathLimit  = 45 * time.Second
)

// dns is the cluster's DNS. Its pods stand for the pods on other nodes too: they always exist, and answer any pod.
type dns struct {
	service netip.Addr
	pods    []kube.DNSPod
}

func (c *Cluster) findDNS(ctx context.Context, ready func(node string) bool) (d dns, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	if d.service, err = c.Gateway.API.DNSService(ctx); err == nil {
		d.pods, err = c.Gateway.API.DNSPods(ctx, d.service.Is4())
	}
	if err != nil {
		return d, fmt.Errorf("the DNS Service: %w", err)
	}
	d.pods = slices.DeleteFunc(d.pods, func(p kube.DNSPod) bool { return !p.Ready || !ready(p.Node) })
	if len(d.pods) == 0 {
		return d, errors.New("no CoreDNS pod is ready\n  see: kubectl describe pods -n kube-system -l k8s-app=kube-dns")
	}
	return d, nil
}

// podPaths sends packets from each node as a pod does. Under another pod network than the installer's, only that network can
// give a pod an address, so the node's own is used.
func (r *round) podPaths(ctx context.Context) []Problem {
	if r.registered == nil || !r.Files.Networked() {
		return nil
	}
	d, err := r.findDNS(ctx, func(node string) bool { return r.registered[node].Ready })
	if err != nil {
		return ofCluster(err)
	}
	ready := r.where(func(n plan.Node) bool { return r.registered[n.Name].Ready })
	return r.each(ctx, ready, "", r.once("pod path", func(ctx context.Context, n plan.Node) error {
		from, subnets := "host:", r.registered[n.Name].PodSubnets
		i := slices.IndexFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Addr().Is4() == d.service.Is4() })
		if r.Files.PodNetwork().Managed() && i >= 0 {
			from = "subnet:" + subnets[i].String()
		}
		return r.pathAndEnforcer(ctx, n, from, d)
	}))
}

// pathAndEnforcer judges both, and the container runtime, from one command.
func (r *round) pathAndEnforcer(ctx context.Context, n plan.Node, from string, d dns) error {
	targets := d.targets(n)
	if !r.Files.ChecksPods() {
		from, targets = "host:", nil
	}
	out, err := r.tryPath(ctx, n, from, targets)
	if err == nil && r.enforces(n) && targets != nil && judgePath(out, targets) != nil {
		// The enforcer takes an address for that of a finished pod which had it, and applies that pod's policies. The next try gets another.
		out, err = r.tryPath(ctx, n, from, targets)
	}
	if err == nil && r.enforces(n) {
		err = judgeEnforcer(out)
	}
	if err != nil {
		return err
	}
	switch err := judgePath(out, targets); {
	case slices.Contains(strings.Split(out, "\n"), "broken containerd"):
		return fmt.Errorf("%w%s", err, ifItHangs(n, "containerd"))
	case targets == nil:
		return err
	default:
		return r.blamePolicies(ctx, err)
	}
}

// FromPod fails unless the running pod with this UID reaches DNS, and a pod on another node if there is one.
func (c *Cluster) FromPod(ctx context.Context, n plan.Node, uid string) error {
	// Each new node asks, so a list of all would grow with the square of the hosts.
	var unread error
	d, err := c.findDNS(ctx, func(name string) bool {
		node, err := c.Gateway.API.Nodes().Get(ctx, name)
		if !errors.Is(err, kube.ErrNoNode) {
			unread = cmp.Or(unread, err)
		}
		return node.Ready
	})
	if err := cmp.Or(unread, err); err != nil {
		return err
	}
	targets := d.targets(n)
	out, err := c.tryPath(ctx, n, "pod:"+uid, targets)
	if err != nil {
		return err
	}
	return c.blamePolicies(ctx, judgePath(out, targets))
}

// targets are what a pod on this node must reach.
func (d dns) targets(n plan.Node) []target {
	peers := slices.DeleteFunc(slices.Clone(d.pods), func(p kube.DNSPod) bool { return p.Node == n.Name })
	targets := []target{{d.service, "DNS at " + d.service.String()}}
	for _, p := range peers[:min(len(peers), peersTried)] {
		targets = append(targets, target{p.IP, fmt.Sprintf("the pod %s on %s", p.IP, p.Node)})
	}
	return targets
}

// tryPath gives what pod-path.sh prints.
func (c *Cluster) tryPath(ctx context.Context, n plan.Node, from string, targets []target) (string, error) {
	args := []string{from, "kubernetes.default.svc." + c.Files.Spec.Network.DNSDomain + "."}
	for _, t := range targets {
		args = append(args, t.ip.String())
	}
	ctx, cancel := context.WithTimeout(ctx, pathLimit)
	defer cancel()
	out, err := c.Fleet.Host(n.ID).Read(ctx, "pod-path", args...)
	if err != nil {
		return "", fmt.Errorf("cannot try a pod's network: %w", err)
	}
	return remote.Clean(string(out)), nil
}

type target struct {
	ip   netip.Addr
	name string
}

// judgePath reads what pod-path.sh printed. A target that it does not mention was not reached.
func judgePath(out string, targets []target) error {
	lines := strings.Split(out, "\n")
	var faults, silent []string
	for _, line := range lines {
		if setting, wrong := strings.CutPrefix(line, "setting "); wrong {
			faults = append(faults, "the kernel's "+setting+", which cuts its pods off")
		} else if program, broken := strings.CutPrefix(line, "broken "); broken {
			faults = append(faults, "it can start no pod, since "+program+" does not answer")
		} else if path, other := strings.CutPrefix(line, "network "); other {
			faults = append(faults, "its new pods get another pod network, from "+path)
		}
	}
	for _, t := range targets {
		if !slices.Contains(lines, "answered "+t.ip.String()) {
			silent = append(silent, t.name)
		}
	}
	if len(silent) > 0 {
		faults = append(faults, "its pods get no answer from "+strings.Join(silent, ", or from "))
	}
	if len(faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(faults, "; "))
}
