package kube

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/installer/installer/runtime/internal/render"
)

// KubeadmConfig is how Missing names the first object that an install stores.
const KubeadmConfig = "configmap/kubeadm-config"

// systemObject is an object without which a part of the cluster does not work.
type systemObject struct {
	part           render.Component
	folder, object string
}

func systemObjects() []systemObject {
	const core, apps, rbac = "/api/v1/namespaces/", "/apis/apps/v1/namespaces/", "/apis/rbac.authorization.k8s.io/v1"
	return []systemObject{
		{render.StoredComponent, core + "kube-system", KubeadmConfig},
		{render.StoredComponent, core + "kube-system", "configmap/kubelet-config"},
		{render.StoredComponent, core + "kube-public", "configmap/cluster-info"},
		{render.StoredComponent, rbac, "clusterrolebinding/kubeadm:cluster-admins"},
		{render.StoredComponent, rbac + "/namespaces/kube-public", "rolebinding/installer-masters"},
		{render.DNSComponent, apps + "kube-system", "deployment/coredns"},
		{render.DNSComponent, core + "kube-system", "configmap/coredns"},
		{render.DNSComponent, core + "kube-system", "service/kube-dns"},
		{render.ProxyComponent, apps + "kube-system", "daemonset/kube-proxy"},
		{render.ProxyComponent, core + "kube-system", "configmap/kube-proxy"},
		{render.FlannelComponent, apps + "kube-flannel", "daemonset/kube-flannel-ds"},
		{render.FlannelComponent, core + "kube-flannel", "configmap/kube-flannel-cfg"},
		{render.ProxyComponent.OnNFTables(), apps + "kube-system", "daemonset/kube-proxy" + copySuffix},
		{render.ProxyComponent.OnNFTables(), core + "kube-system", "configmap/kube-proxy" + copySuffix},
		{render.FlannelComponent.OnNFTables(), apps + "kube-flannel", "daemonset/kube-flannel-ds" + copySuffix},
		{render.FlannelComponent.OnNFTables(), core + "kube-flannel", "configmap/kube-flannel-cfg" + copySuffix},
	}
}

// Missing names the system's objects that are not there, by part, whether or not this cluster has that part.
func (c *Client) Missing(ctx context.Context) (map[string][]string, error) {
	return c.missing(ctx, systemObjects())
}

func (c *Client) missing(ctx context.Context, objects []systemObject) (map[string][]string, error) {
	gone := make([]bool, len(objects))
	var group errgroup.Group
	for i, o := range objects {
		group.Go(func() error {
			kind, name, _ := strings.Cut(o.object, "/")
			err := c.typed.Discovery().RESTClient().Get().AbsPath(o.folder, kind+"s", name).Do(ctx).Error()
			gone[i] = apierrors.IsNotFound(err)
			return unlessGone(err)
		})
	}
	err := group.Wait()
	missing := map[string][]string{}
	for i, o := range objects {
		if gone[i] {
			missing[string(o.part)] = append(missing[string(o.part)], o.object)
		}
	}
	return missing, err
}

// NodePods gives, for each node with a pod of the program, why that pod does not run, or "" if it does.
// The program is one of those that run on every node, or on every one of a role.
func (c *Client) NodePods(ctx context.Context, program render.Program) (map[string]string, error) {
	namespace, selector := metav1.NamespaceSystem, "k8s-app=kube-proxy"
	switch program {
	case render.FlannelProgram:
		namespace, selector = "kube-flannel", "app=flannel"
	case render.VIPProgram, render.FloatingProgram, render.EnforcerProgram:
		selector = "app.kubernetes.io/name=" + string(program)
	}
	list, err := c.typed.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, err
	}
	states := map[string]string{}
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			states[pod.Spec.NodeName] = notRunning(&pod)
		}
	}
	return states, nil
}

// DNSPod is a pod behind the DNS Service.
type DNSPod struct {
	Node  string
	IP    netip.Addr
	Ready bool
}

// DNSPods lists the pods behind the DNS Service, with their addresses in one family.
func (c *Client) DNSPods(ctx context.Context, v4 bool) (pods []DNSPod, err error) {
	list, err := c.typed.DiscoveryV1().EndpointSlices(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=kube-dns"})
	if err != nil {
		return nil, err
	}
	for _, slice := range list.Items {
		for _, e := range slice.Endpoints {
			if ip, err := netip.ParseAddr(e.Addresses[0]); err == nil && ip.Is4() == v4 && e.NodeName != nil {
				pods = append(pods, DNSPod{*e.NodeName, ip, e.Conditions.Ready == nil || *e.Conditions.Ready})
			}
		}
	}
	slices.SortFunc(pods, func(a, b DNSPod) int { return a.IP.Compare(b.IP) })
	return pods, nil
}

// LastLog gives the last lines that a pod's container wrote before it ended, or "" if they cannot be had.
func (c *Client) LastLog(ctx context.Context, pod *corev1.Pod) string {
	out, _ := c.typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: new(int64(3)), LimitBytes: new(int64(4096))}).DoRaw(ctx)
	var text string
	for line := range strings.Lines(string(out)) {
		text += fmt.Sprintf("\n    %.300s", strings.TrimSpace(line))
	}
	return text
}
