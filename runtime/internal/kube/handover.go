package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/installer/installer/runtime/internal/snapshot"
)

// HandOver finds a workload of several replicas that has a ready pod on the node, and none off the leaving nodes, which are
// cordoned. Where no other pod of such a workload is on its way, it evicts one, so that one is.
func (ns Nodes) HandOver(ctx context.Context, node string, leaving []string, o DrainOptions) (stranded snapshot.Stranded, _ error) {
	pods, err := ns.client.typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node, LabelSelector: o.PodSelector})
	if err != nil {
		return stranded, err
	}
	seen := map[types.UID]bool{}
	for _, pod := range pods.Items {
		owner := metav1.GetControllerOf(&pod)
		if owner == nil || seen[owner.UID] || !serving(pod) {
			continue
		}
		seen[owner.UID] = true
		wanted, replicas, err := ns.replicas(ctx, pod.Namespace, owner)
		if err != nil {
			return stranded, err
		}
		verdict := judgeReplicas(wanted, replicas, leaving)
		if !verdict.stranded {
			continue
		}
		if stranded.Workload == "" || stranded.NoRoom {
			stranded = snapshot.Stranded{Workload: pod.Namespace + "/" + owner.Name, NoRoom: verdict.noRoom}
		}
		if err := ns.evictFirst(ctx, node, verdict.evict, o); err != nil {
			return stranded, err
		}
	}
	return stranded, nil
}

func serving(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil && podReady(pod) }

// replicas gives how many pods a ReplicaSet or StatefulSet wants and, if that is several, those that it has.
func (ns Nodes) replicas(ctx context.Context, namespace string, owner *metav1.OwnerReference) (int, []corev1.Pod, error) {
	var wanted *int32
	var selector *metav1.LabelSelector
	switch apps := ns.client.typed.AppsV1(); owner.APIVersion + " " + owner.Kind {
	case "apps/v1 ReplicaSet":
		set, err := apps.ReplicaSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil {
			return 0, nil, unlessGone(err)
		}
		wanted, selector = set.Spec.Replicas, set.Spec.Selector
	case "apps/v1 StatefulSet":
		set, err := apps.StatefulSets(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if err != nil {
			return 0, nil, unlessGone(err)
		}
		wanted, selector = set.Spec.Replicas, set.Spec.Selector
	}
	if wanted == nil || *wanted < 2 {
		return 0, nil, nil
	}
	pods, err := ns.client.selected(ctx, Workload{Namespace: namespace}, selector)
	return int(*wanted), pods, err
}

type replicaVerdict struct {
	stranded, noRoom bool
	// evict is the pod that must go for another to be made, if any must.
	evict *corev1.Pod
}

func judgeReplicas(wanted int, pods []corev1.Pod, leaving []string) (v replicaVerdict) {
	ready := slices.DeleteFunc(slices.Clone(pods), func(p corev1.Pod) bool { return !serving(p) })
	if len(ready) == 0 || slices.ContainsFunc(ready, func(p corev1.Pod) bool { return !slices.Contains(leaving, p.Spec.NodeName) }) {
		return v
	}
	v.stranded, v.noRoom = true, slices.ContainsFunc(pods, unschedulable)
	if len(ready) >= wanted {
		// The API lists pods by name, so the lanes of a batch agree on this one.
		v.evict = &ready[0]
	}
	return v
}

func unschedulable(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	})
}

// evictFirst leaves a pod to the drain if that is another node's, or may have to refuse it, or a budget holds it.
func (ns Nodes) evictFirst(ctx context.Context, node string, pod *corev1.Pod, o DrainOptions) error {
	if pod == nil || pod.Spec.NodeName != node || !o.DeleteEmptyDirData && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) {
		return nil
	}
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	if o.GracePeriod >= 0 {
		eviction.DeleteOptions = metav1.NewDeleteOptions(int64(o.GracePeriod))
	}
	if err := ns.client.typed.PolicyV1().Evictions(pod.Namespace).Evict(ctx, eviction); !apierrors.IsTooManyRequests(err) {
		return unlessGone(err)
	}
	return nil
}
