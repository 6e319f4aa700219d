package steps

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// joinLifetime covers one join on a host whose clock is some minutes ahead.
const joinLifetime = 20 * time.Minute

func kubeletIdentity(n plan.Node, lifetime time.Duration) pki.Identity {
	return pki.Identity{User: "system:node:" + n.Name, Groups: []string{"system:nodes"}, Lifetime: lifetime}
}

// joinWorker needs no token. Its short-lived certificate is good only for this node, which swaps it for its own.
func (r *Runner) joinWorker(ctx context.Context, s plan.Step) error {
	discovery, err := r.Secrets.Kubeconfig(r.files.Name, "https://"+r.files.Endpoint(), "", kubeletIdentity(s.Node, joinLifetime))
	if err != nil {
		return err
	}
	config, err := r.files.Kubeadm(s.Node.Node)
	if err != nil {
		return err
	}
	serving, err := r.servingFiles(s.Node)
	if err != nil {
		return err
	}
	if err := r.retireKubelet(ctx, s); err != nil {
		return err
	}
	return r.host(s).Send(ctx, "join-worker", slices.Concat(serving, []render.File{
		config, r.files.VIPMasters(s.Masters),
		{Path: render.VIPCAPath, Mode: 0o644, Data: r.Secrets.CACert()},
		{Path: "/run/installer/discovery.conf", Mode: 0o600, Data: discovery},
	}), r.allStamps(s.Node)...)
}

// retireKubelet makes sure that a Node left from an earlier life of the host does not pass for Ready.
func (r *Runner) retireKubelet(ctx context.Context, s plan.Step) error {
	registered, err := wait.Value(ctx, callLimit, func(ctx context.Context) (bool, error) {
		if _, err := r.Gateway.API.Node(ctx, s.Node.Name); !errors.Is(err, kube.ErrNoNode) {
			return true, err
		}
		return false, nil
	})
	if err != nil || !registered {
		return err
	}
	if err := r.host(s).Change(ctx, "stop-kubelet", nil); err != nil {
		return err
	}
	return wait.For(ctx, callLimit, func(ctx context.Context) error { return r.Gateway.API.DoubtReadiness(ctx, s.Node.Name) })
}

func (r *Runner) markNode(ctx context.Context, s plan.Step) error {
	annotations := map[string]string{}
	if r.files.Spec.Kubernetes.Minor == 33 {
		// Later releases of kubeadm keep the socket in a file on the host.
		annotations["kubeadm.alpha.kubernetes.io/cri-socket"] = "unix:///run/containerd/containerd.sock"
	}
	return r.awaitOn(ctx, s, func(ctx context.Context) error { return r.Gateway.API.Mark(ctx, s.Node.Name, s.Marks, annotations) }, render.KubeletProgram)
}

// podNetwork lets the node become Ready only once Services work on it. A pod that starts sooner, as CoreDNS would,
// sends its first connection into the void and waits half a minute for it.
func (r *Runner) podNetwork(ctx context.Context, s plan.Step) error {
	var subnets []string
	tidied := false
	err := r.awaitOn(ctx, s, func(ctx context.Context) error {
		node, err := r.Gateway.API.Node(ctx, s.Node.Name)
		switch {
		case err != nil:
			return err
		case len(node.PodSubnets) == 0:
			return errors.New("the node has no pod subnet yet")
		}
		if !tidied {
			if err := r.Gateway.API.DeleteOutdatedPods(ctx, s.Node.Name); err != nil {
				return err
			}
			tidied = true
		}
		if err := r.Gateway.API.SystemPodsRun(ctx, s.Node.Name, s.Node.Master, !r.files.ExternalEtcd(), true, true); err != nil {
			return err
		}
		subnets = render.SubnetNames(node.PodSubnets)
		return r.reachesServices(ctx, s)
	}, nodePrograms(s.Node)...)
	if err != nil {
		return err
	}
	return r.host(s).Send(ctx, "pod-network", []render.File{render.PodNetwork(s.Node.Node, subnets)}, strings.Join(subnets, ","))
}

func (r *Runner) reachesServices(ctx context.Context, s plan.Step) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	api := netip.AddrPortFrom(r.files.Spec.Network.ServiceSubnet[0].Masked().Addr().Next(), 443)
	conn, err := r.host(s).DialContext(ctx, "tcp", api.String())
	if err != nil {
		return fmt.Errorf("kube-proxy does not route %s yet", api)
	}
	return conn.Close()
}

func (r *Runner) flannel() bool { return r.files.Spec.Network.CNI == clusterfile.Flannel }

func (r *Runner) awaitNode(ctx context.Context, s plan.Step) error {
	return r.awaitOn(ctx, s, func(ctx context.Context) error {
		if err := r.Gateway.API.SystemPodsRun(ctx, s.Node.Name, s.Node.Master, !r.files.ExternalEtcd(), r.proxied(), r.flannel()); err != nil || !r.flannel() {
			return err
		}
		return r.Gateway.API.NodeReady(ctx, s.Node.Name)
	}, nodePrograms(s.Node)...)
}

// nodePrograms lists what a node needs beside kubelet, in the order in which they need each other.
func nodePrograms(n plan.Node) []render.Program {
	if n.Master {
		return []render.Program{render.ControllerManager, render.Scheduler, render.ProxyProgram, render.FlannelProgram}
	}
	return []render.Program{render.VIPProgram, render.ProxyProgram, render.FlannelProgram}
}
