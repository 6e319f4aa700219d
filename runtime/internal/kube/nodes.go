package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Annotations by which the installer knows its own changes to a Node from everyone else's.
const (
	managedAnnotation  = "installer/managed"
	drainingAnnotation = "installer/draining"
	controlPlaneRole   = "node-role.kubernetes.io/control-plane"
)

// ErrNoNode says that no Node has the name.
var ErrNoNode = errors.New("kubelet has not registered the node")

// Nodes reads and changes Node objects, and the pods on one node.
type Nodes struct{ client *Client }

// Nodes gives the part of the client that is about nodes.
func (c *Client) Nodes() Nodes { return Nodes{c} }

// List lists the Nodes by name.
func (ns Nodes) List(ctx context.Context) (map[string]snapshot.Node, error) {
	list, err := ns.client.typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	nodes := map[string]snapshot.Node{}
	for i := range list.Items {
		nodes[list.Items[i].Name] = describe(&list.Items[i])
	}
	return nodes, nil
}

// Get gives one Node.
func (ns Nodes) Get(ctx context.Context, name string) (snapshot.Node, error) {
	node, err := ns.node(ctx, name)
	if err != nil {
		return snapshot.Node{}, err
	}
	return describe(node), nil
}

// AskKubelet fails unless the node's kubelet tells an API server that it is healthy.
func (ns Nodes) AskKubelet(ctx context.Context, name string) error {
	return ns.client.typed.CoreV1().RESTClient().Get().Resource("nodes").Name(name).SubResource("proxy").Suffix("healthz").Do(ctx).Error()
}

func (ns Nodes) node(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := ns.client.typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, ErrNoNode
	}
	return node, err
}

func describe(node *corev1.Node) snapshot.Node {
	n := snapshot.Node{
		Name: node.Name, Version: node.Status.NodeInfo.KubeletVersion, Marks: snapshot.Marks{Labels: node.Labels},
		Ready:   condition(node, corev1.NodeReady).Status == corev1.ConditionTrue,
		Managed: strings.Fields(node.Annotations[managedAnnotation]), Draining: node.Annotations[drainingAnnotation] != "",
	}
	n.Cordoned = node.Spec.Unschedulable
	n.Maintenance, n.BootID = node.Annotations[maintenanceAnnotation] != "", node.Status.NodeInfo.BootID
	n.Silent = condition(node, corev1.NodeReady).Status == corev1.ConditionUnknown
	for _, t := range node.Spec.Taints {
		n.Marks.Taints = append(n.Marks.Taints, clusterfile.Taint{Key: t.Key, Value: t.Value, Effect: string(t.Effect)})
	}
	for _, a := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(a.Address); err == nil && a.Type == corev1.NodeInternalIP {
			n.IPs = append(n.IPs, ip)
		}
	}
	for _, cidr := range node.Spec.PodCIDRs {
		if subnet, err := netip.ParsePrefix(cidr); err == nil {
			n.PodSubnets = append(n.PodSubnets, subnet)
		}
	}
	return n
}

// condition points into the node, or at an empty condition if it has none of that type.
func condition(node *corev1.Node, kind corev1.NodeConditionType) *corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if node.Status.Conditions[i].Type == kind {
			return &node.Status.Conditions[i]
		}
	}
	return &corev1.NodeCondition{}
}

func (ns Nodes) edit(ctx context.Context, name string, change func(*corev1.Node)) error {
	node, err := ns.node(ctx, name)
	if err != nil {
		return err
	}
	change(node)
	_, err = ns.client.typed.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{FieldManager: fieldManager})
	return err
}

// Mark gives a node the wanted labels and taints, takes off those that the installer set and no longer wants,
// and lifts a cordon of the installer's own.
func (ns Nodes) Mark(ctx context.Context, name string, wanted snapshot.Marks, annotations map[string]string) error {
	return ns.edit(ctx, name, func(node *corev1.Node) {
		mark(node, wanted)
		maps.Copy(node.Annotations, annotations)
	})
}

func mark(node *corev1.Node, wanted snapshot.Marks) {
	ours := append(strings.Fields(node.Annotations[managedAnnotation]), wanted.Keys()...)
	maps.DeleteFunc(node.Labels, func(key, _ string) bool { return slices.Contains(ours, snapshot.LabelKey(key)) })
	for key, value := range wanted.Labels {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return slices.Contains(ours, snapshot.TaintKey(t.Key, string(t.Effect)))
	})
	for _, t := range wanted.Taints {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, managedAnnotation, strings.Join(wanted.Keys(), " "))
	uncordon(node)
}

// DoubtReadiness marks a Node's state unknown, as the cluster would in time. kubeadm will not join beside a Ready Node
// of the same name, and deleting the Node would lose what others have set on it.
func (ns Nodes) DoubtReadiness(ctx context.Context, name string) error {
	node, err := ns.node(ctx, name)
	if err != nil {
		return err
	}
	ready := condition(node, corev1.NodeReady)
	ready.Status, ready.Reason, ready.Message = corev1.ConditionUnknown, "Reinstalling", "installer is starting kubelet anew"
	ready.LastTransitionTime = metav1.Now()
	_, err = ns.client.typed.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	return err
}

// DeleteNode deletes a Node and the pods still bound to it, which no kubelet will ever finish.
func (ns Nodes) DeleteNode(ctx context.Context, name string) error {
	pods, err := ns.podsOn(ctx, name)
	if err != nil {
		return err
	}
	if err := unlessGone(ns.client.typed.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})); err != nil {
		return err
	}
	for _, pod := range pods {
		options := metav1.NewDeleteOptions(0)
		options.Preconditions = metav1.NewUIDPreconditions(string(pod.UID))
		if failure := unlessGone(ns.client.typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *options)); !apierrors.IsConflict(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// DeleteOutdatedPods deletes the pods that a Node has inherited from a deleted one of its name, as Kubernetes would have within
// a minute, if they cannot work on it: flannel, which announces a node only as it starts, and those of another pod subnet.
func (ns Nodes) DeleteOutdatedPods(ctx context.Context, name string) error {
	node, err := ns.node(ctx, name)
	if err != nil {
		return err
	}
	pods, err := ns.podsOn(ctx, name)
	for _, pod := range pods {
		if outdated(&pod, node) {
			err = errors.Join(err, unlessGone(ns.client.typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{})))
		}
	}
	return err
}

func outdated(pod *corev1.Pod, node *corev1.Node) bool {
	if pod.DeletionTimestamp != nil || !pod.CreationTimestamp.Before(&node.CreationTimestamp) {
		return false
	}
	if pod.Spec.HostNetwork {
		return pod.Namespace == "kube-flannel" && !flannelIsUp(node)
	}
	ip, err := netip.ParseAddr(pod.Status.PodIP)
	subnets := describe(node).PodSubnets
	return err == nil && pod.Status.Phase == corev1.PodRunning && len(subnets) > 0 &&
		!slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(ip) })
}

func (ns Nodes) podsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	pods, err := ns.client.typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}

// NodeReady returns nil if the node is Ready, and else kubelet's reason.
func (ns Nodes) NodeReady(ctx context.Context, name string) error {
	node, err := ns.node(ctx, name)
	if err != nil {
		return err
	}
	if ready := condition(node, corev1.NodeReady); ready.Status != corev1.ConditionTrue {
		return fmt.Errorf("the node is not Ready: %s", ready.Message)
	}
	return nil
}

// SystemPodsRun returns nil once kubelet reports, and runs the pods that need no pod network.
func (ns Nodes) SystemPodsRun(ctx context.Context, name string, wanted []render.Program) error {
	node, err := ns.node(ctx, name)
	if err != nil {
		return err
	}
	if condition(node, corev1.NodeReady).Status == corev1.ConditionUnknown {
		return errors.New("kubelet does not report")
	}
	pods, err := ns.podsOn(ctx, name)
	if err != nil {
		return err
	}
	for _, prefix := range wanted {
		i := slices.IndexFunc(pods, func(p corev1.Pod) bool {
			return strings.HasPrefix(p.Namespace, "kube-") && strings.HasPrefix(p.Name, string(prefix)+"-") && p.DeletionTimestamp == nil
		})
		if i < 0 {
			return fmt.Errorf("it has no %s pod yet", prefix)
		}
		// kubelet is slow to give the mirror of a running static pod its first status.
		unreported := prefix != render.VIPProgram && pods[i].Annotations[corev1.MirrorPodAnnotationKey] != "" && len(pods[i].Status.ContainerStatuses) == 0
		if why := notRunning(&pods[i]); why != "" && !unreported {
			return fmt.Errorf("pod %s/%s: %s", pods[i].Namespace, pods[i].Name, why)
		}
	}
	if slices.Contains(wanted, render.FlannelProgram) && !flannelIsUp(node) {
		return errors.New("flannel has not set up its routes")
	}
	return nil
}

// flannelIsUp does not insist on the node's condition: flanneld tries to set it once, and runs on if that call fails.
func flannelIsUp(node *corev1.Node) bool {
	unavailable := condition(node, corev1.NodeNetworkUnavailable).Status
	leased := node.Annotations["flannel.alpha.coreos.com/kube-subnet-manager"] == "true"
	return unavailable == corev1.ConditionFalse || unavailable != corev1.ConditionTrue && leased
}

func notRunning(pod *corev1.Pod) string {
	for _, c := range pod.Status.ContainerStatuses {
		if waiting := c.State.Waiting; waiting != nil {
			return strings.TrimSpace(waiting.Reason + " " + waiting.Message)
		}
		if ended := c.State.Terminated; ended != nil {
			return fmt.Sprintf("exited with code %d", ended.ExitCode)
		}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return c.Reason + " " + c.Message
		}
	}
	if pod.Status.Phase != corev1.PodRunning {
		return string(pod.Status.Phase)
	}
	return ""
}
