package kube

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// DNSService gives the address of the cluster's DNS.
func (c *Client) DNSService(ctx context.Context) (netip.Addr, error) {
	service, err := c.typed.CoreV1().Services(metav1.NamespaceSystem).Get(ctx, "kube-dns", metav1.GetOptions{})
	if err != nil {
		return netip.Addr{}, err
	}
	return netip.ParseAddr(service.Spec.ClusterIP)
}

// DNSReady returns nil once a pod is ready behind the DNS Service.
func (c *Client) DNSReady(ctx context.Context) error {
	service, err := c.DNSService(ctx)
	if err != nil {
		return err
	}
	pods, err := c.DNSPods(ctx, service.Is4())
	if err == nil && !slices.ContainsFunc(pods, func(p DNSPod) bool { return p.Ready }) {
		return errors.New("no CoreDNS pod is ready")
	}
	return err
}

// QuickenDNS has CoreDNS asked every second whether it is ready. At kubeadm's 10 s, a pod that misses its first probe
// serves nobody for that long. A pod still has 30 s before it counts as unready.
func (c *Client) QuickenDNS(ctx context.Context) error {
	const patch = `{"spec": {"template": {"spec": {"containers": [
		{"name": "coredns", "readinessProbe": {"periodSeconds": 1, "failureThreshold": 30}}]}}}}`
	_, err := c.typed.AppsV1().Deployments(metav1.NamespaceSystem).Patch(ctx, "coredns", types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// SpreadDNS returns nil once CoreDNS's pods on live nodes are ready. If they all share one node while another could
// take one, it deletes one, up to *moves times: they land together on whichever node is Ready first.
func (c *Client) SpreadDNS(ctx context.Context, moves *int) error {
	nodes, err := c.typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	live, open := map[string]bool{}, 0
	for _, node := range nodes.Items {
		live[node.Name] = condition(&node, corev1.NodeReady).Status == corev1.ConditionTrue
		repels := func(t corev1.Taint) bool {
			return t.Key != controlPlaneRole && t.Key != corev1.TaintNodeNotReady && t.Effect != corev1.TaintEffectPreferNoSchedule
		}
		if live[node.Name] && !slices.ContainsFunc(node.Spec.Taints, repels) {
			open++
		}
	}
	client := c.typed.CoreV1().Pods(metav1.NamespaceSystem)
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-dns"})
	if err != nil {
		return err
	}
	pods := slices.DeleteFunc(list.Items, func(p corev1.Pod) bool {
		return p.DeletionTimestamp != nil || p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded ||
			p.Spec.NodeName != "" && !live[p.Spec.NodeName]
	})
	elsewhere := func(p corev1.Pod) bool { return p.Spec.NodeName == "" || p.Spec.NodeName != pods[0].Spec.NodeName }
	unready := slices.IndexFunc(pods, func(p corev1.Pod) bool { return !podReady(p) })
	if *moves > 0 && open > 1 && len(pods) > 1 && !slices.ContainsFunc(pods, elsewhere) {
		*moves--
		return errors.Join(errors.New("moving a CoreDNS pod"), client.Delete(ctx, pods[max(unready, 0)].Name, metav1.DeleteOptions{}))
	}
	if unready >= 0 {
		return fmt.Errorf("pod kube-system/%s is not ready %s", pods[unready].Name, notRunning(&pods[unready]))
	}
	return nil
}

func podReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
