package step

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// findNode gives the host's Node, if it has one.
func (t *Target) findNode(ctx context.Context) (node snapshot.Node, registered bool, err error) {
	err = call(ctx, func(ctx context.Context) (err error) {
		node, registered, err = t.Nodes.Find(ctx, t.Node.Name)
		return err
	})
	return node, registered, err
}

// retireKubelet makes sure that a Node left from an earlier life of the host does not pass for Ready.
func (t *Target) retireKubelet(ctx context.Context) error {
	if _, registered, err := t.findNode(ctx); err != nil || !registered {
		return err
	}
	if err := t.Host.Change(ctx, "stop-kubelet", nil); err != nil {
		return err
	}
	return call(ctx, func(ctx context.Context) error { return t.Nodes.DoubtReadiness(ctx, t.Node.Name) })
}

// MarkNode sets the labels and taints that are the installer's to keep, and uncordons a node that it drained.
type MarkNode struct {
	seeKubelet
	Marks snapshot.Marks
}

func (MarkNode) Kind() plan.Kind           { return plan.Kind{Name: "mark-node"} }
func (MarkNode) Describe(plan.Node) string { return "set labels and taints" }

func (a MarkNode) Do(ctx context.Context, t *Target) error {
	annotations := map[string]string{}
	if t.Files.Spec.Kubernetes.Minor == 33 {
		// Later releases of kubeadm keep the socket in a file on the host.
		annotations["kubeadm.alpha.kubernetes.io/cri-socket"] = "unix:///run/containerd/containerd.sock"
	}
	return t.await(ctx, func(ctx context.Context) error { return t.Nodes.Mark(ctx, t.Node.Name, a.Marks, annotations) }, render.KubeletProgram)
}

// ConnectPods lets the node become Ready only once Services work on it. A pod that starts sooner, as CoreDNS would,
// sends its first connection into the void and waits half a minute for it.
type ConnectPods struct {
	// AwaitsEnforcer keeps pods off until the enforcer of NetworkPolicy runs too.
	AwaitsEnforcer bool
}

func (ConnectPods) Kind() plan.Kind           { return plan.Kind{Name: "pod-network"} }
func (ConnectPods) Describe(plan.Node) string { return "connect the pod network" }

func (ConnectPods) Remedy(plan.Node) string {
	return "see the logs of that pod under /var/log/pods, or of kube-controller-manager, and fix the cause" + again
}

func (a ConnectPods) Do(ctx context.Context, t *Target) error {
	var subnets []string
	tidied := false
	pods, blamed := t.Files.Programs().SystemPods(t.Node.Master), nodePrograms(t.Node)
	if a.AwaitsEnforcer {
		pods, blamed = append(pods, render.EnforcerProgram), append(blamed, render.EnforcerProgram)
	}
	err := t.await(ctx, func(ctx context.Context) error {
		node, registered, err := t.Nodes.Find(ctx, t.Node.Name)
		subnets = render.SubnetNames(node.PodSubnets)
		switch {
		case err != nil:
			return err
		case !registered:
			return errors.New("kubelet has not registered the node")
		case len(subnets) == 0:
			return errors.New("the node has no pod subnet yet")
		}
		if !tidied {
			if err := t.Nodes.DeleteOutdatedPods(ctx, t.Node.Name); err != nil {
				return err
			}
			tidied = true
		}
		if err := t.Nodes.SystemPodsRun(ctx, t.Node.Name, pods); err != nil {
			return err
		}
		return a.reachesServices(ctx, t)
	}, blamed...)
	if err != nil {
		return err
	}
	return t.Host.Send(ctx, "pod-network", t.Files.PodNetwork().NodeFiles(t.Node.Node, subnets), strings.Join(subnets, ","))
}

func (ConnectPods) reachesServices(ctx context.Context, t *Target) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	api := netip.AddrPortFrom(t.Files.Spec.Network.ServiceSubnet[0].Masked().Addr().Next(), 443)
	conn, err := t.Host.DialContext(ctx, "tcp", api.String())
	if err != nil {
		return fmt.Errorf("kube-proxy does not route %s yet", api)
	}
	return conn.Close()
}

// AwaitNode waits for the node's system pods, and for Ready if the pod network is the installer's.
type AwaitNode struct{ seeKubelet }

func (AwaitNode) Kind() plan.Kind           { return plan.Kind{Name: "await-node", ReadOnly: true} }
func (AwaitNode) Describe(plan.Node) string { return "wait until the node is ready" }

func (AwaitNode) Do(ctx context.Context, t *Target) error {
	n, managed := t.Node, t.Files.PodNetwork().Managed()
	pods := lists.Filter(t.Files.Programs().SystemPods(n.Master), func(pod render.Program) bool { return pod != render.VIPProgram || !n.Inherited })
	return t.await(ctx, func(ctx context.Context) error {
		if err := t.Nodes.SystemPodsRun(ctx, n.Name, pods); err != nil || !managed {
			return err
		}
		return t.Nodes.NodeReady(ctx, n.Name)
	}, nodePrograms(n)...)
}

// nodePrograms lists what a node needs beside kubelet, in the order in which they need each other.
func nodePrograms(n plan.Node) []render.Program {
	if n.Master {
		return []render.Program{render.ControllerManager, render.Scheduler, render.ProxyProgram, render.FlannelProgram}
	}
	return []render.Program{render.VIPProgram, render.ProxyProgram, render.FlannelProgram}
}
