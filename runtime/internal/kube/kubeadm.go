package kube

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Kubeadm reads what adopting the cluster must know.
func Kubeadm(ctx context.Context, c *Client) (k snapshot.Kubeadm, err error) {
	system, err := c.typed.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return k, err
	}
	k.UID = string(system.UID)
	stored := func(name, key string) []byte {
		config, failure := c.typed.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		if err = cmp.Or(err, unlessGone(failure)); failure != nil {
			return nil
		}
		return []byte(config.Data[key])
	}
	if k.Nodes, err = c.Nodes().List(ctx); err != nil {
		return k, err
	}
	proxy, err := c.typed.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, "kube-proxy", metav1.GetOptions{})
	proxied := err == nil
	if err = unlessGone(err); proxied {
		pod := proxy.Spec.Template.Spec
		delete(pod.NodeSelector, corev1.LabelOSStable)
		k.ProxyChoosy = len(pod.NodeSelector) > 0 || pod.Affinity != nil && pod.Affinity.NodeAffinity != nil
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			k.ProxyWords = slices.Concat(k.ProxyWords, container.Command, container.Args)
		}
	}
	if k.ClusterConfiguration = stored("kubeadm-config", "ClusterConfiguration"); proxied {
		k.KubeProxy = append([]byte{}, stored("kube-proxy", "config.conf")...)
	}
	if err != nil {
		return k, err
	}
	return k, addPods(ctx, c, &k)
}

func addPods(ctx context.Context, c *Client, k *snapshot.Kubeadm) error {
	for options := (metav1.ListOptions{Limit: 500}); ; {
		page, err := c.typed.CoreV1().Pods("").List(ctx, options)
		if err != nil {
			return err
		}
		var images []string
		for _, pod := range page.Items {
			for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
				images = append(images, container.Image)
			}
			if ip, err := netip.ParseAddr(pod.Status.PodIP); err == nil && !pod.Spec.HostNetwork && pod.Status.Phase == corev1.PodRunning {
				k.PodIPs = append(k.PodIPs, ip)
			}
		}
		k.Images, options.Continue = lists.Union(k.Images, images), page.Continue
		if page.Continue == "" {
			return nil
		}
	}
}
