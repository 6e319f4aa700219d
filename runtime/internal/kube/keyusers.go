package kube

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"

	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Users lists who depends on the cluster's keys.
func (t Trust) Users(ctx context.Context) (users snapshot.KeyUsers, err error) {
	managed, err := t.managed(ctx)
	if err != nil {
		return users, err
	}
	core, started := t.Client.typed.CoreV1(), map[string]time.Time{}
	pods := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return core.Pods("").List(ctx, o)
	})
	if err := pods.EachListItem(ctx, metav1.ListOptions{FieldSelector: "status.phase=Running"}, func(item runtime.Object) error {
		if pod, is := item.(*corev1.Pod); is && pod.DeletionTimestamp == nil && getsCA(pod) {
			noteStart(started, pod)
		}
		return nil
	}); err != nil {
		return users, err
	}
	for _, name := range slices.Sorted(maps.Keys(started)) {
		restarted := slices.ContainsFunc(managed, func(w Managed) bool { return w.String() == name })
		users.Workloads = append(users.Workloads, snapshot.Workload{Name: name, Started: started[name], Managed: restarted})
	}
	tokens, err := core.Secrets("").List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)})
	if err != nil {
		return users, err
	}
	for _, secret := range tokens.Items {
		token := pki.ReadToken(string(secret.Data[corev1.ServiceAccountTokenKey]))
		users.Tokens = append(users.Tokens, snapshot.StoredToken{Name: secret.Namespace + "/" + secret.Name, KeyID: token.KeyID})
	}
	return users, nil
}

func getsCA(pod *corev1.Pod) bool {
	isCA := func(s corev1.VolumeProjection) bool { return s.ConfigMap != nil && s.ConfigMap.Name == rootCAName }
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.ConfigMap != nil && v.ConfigMap.Name == rootCAName || v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, isCA)
	})
}

// noteStart keeps, for each workload, the start of its oldest container.
func noteStart(started map[string]time.Time, pod *corev1.Pod) {
	kind, name := ownerOf(pod)
	owner := pod.Namespace + "/" + kind + "/" + name
	for _, c := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if first, known := started[owner]; c.State.Running != nil && (!known || c.State.Running.StartedAt.Time.Before(first)) {
			started[owner] = c.State.Running.StartedAt.Time
		}
	}
}

// ownerOf names what kubectl would restart.
func ownerOf(pod *corev1.Pod) (kind, name string) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return "pod", pod.Name
	}
	if name, cut := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); cut && owner.Kind == "ReplicaSet" {
		return "deployment", name
	}
	return strings.ToLower(owner.Kind), owner.Name
}

// aggregated finds the Deployments and DaemonSets behind the APIServices.
func (t Trust) aggregated(ctx context.Context) (servers []Workload, err error) {
	resource := schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	apis, err := t.Client.dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, api := range apis.Items {
		// The API server's own groups have no Service.
		namespace, _, _ := unstructured.NestedString(api.Object, "spec", "service", "namespace")
		name, _, _ := unstructured.NestedString(api.Object, "spec", "service", "name")
		if name == "" {
			continue
		}
		service, err := t.Client.typed.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
		if unlessGone(err) != nil {
			return nil, err
		} else if err != nil || len(service.Spec.Selector) == 0 {
			continue
		}
		pods, err := t.Client.typed.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.FormatLabels(service.Spec.Selector)})
		if err != nil {
			return nil, err
		}
		for _, pod := range pods.Items {
			if kind, name := ownerOf(&pod); kind == "deployment" || kind == "daemonset" {
				servers = append(servers, Workload{Namespace: namespace, Name: name, Deployment: kind == "deployment"})
			}
		}
	}
	return servers, nil
}
