package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubectl/pkg/drain"

	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// DrainOptions are kubectl drain's flags.
type DrainOptions struct {
	Force, DeleteEmptyDirData, DisableEviction bool
	Timeout                                    time.Duration
	// GracePeriod is in seconds. Below zero, each pod has its own.
	GracePeriod, SkipWaitForDeleteTimeout int
	PodSelector                           string
}

// Losses lists what exists only on the node, of its pods only those that the drain's selector takes.
func (ns Nodes) Losses(ctx context.Context, node, selector string) ([]snapshot.Loss, error) {
	pods, err := ns.client.typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node, LabelSelector: selector})
	if apierrors.IsBadRequest(err) {
		return nil, wait.Final(fmt.Errorf("the pod selector %q: %w", selector, err))
	}
	if err != nil {
		return nil, err
	}
	volumes, err := ns.client.typed.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return losses(node, pods.Items, volumes.Items), nil
}

func losses(node string, pods []corev1.Pod, volumes []corev1.PersistentVolume) []snapshot.Loss {
	var found []snapshot.Loss
	for _, pod := range pods {
		name, owner := pod.Namespace+"/"+pod.Name, metav1.GetControllerOf(&pod)
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if finished || pod.DeletionTimestamp != nil || pod.Annotations[corev1.MirrorPodAnnotationKey] != "" || owner != nil && owner.Kind == "DaemonSet" {
			continue
		}
		if owner == nil {
			found = append(found, snapshot.Loss{Kind: snapshot.NoController, Name: name})
		}
		if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) {
			found = append(found, snapshot.Loss{Kind: snapshot.EmptyDir, Name: name})
		}
	}
	for _, volume := range volumes {
		if !pinnedTo(node, volume.Spec.NodeAffinity) {
			continue
		}
		name := volume.Name
		if claim := volume.Spec.ClaimRef; claim != nil {
			name += fmt.Sprintf(" (claim %s/%s)", claim.Namespace, claim.Name)
		}
		found = append(found, snapshot.Loss{Kind: snapshot.LocalVolume, Name: name})
	}
	return found
}

// pinnedTo does not look at the key, since each storage driver has its own for the node's name.
func pinnedTo(node string, affinity *corev1.VolumeNodeAffinity) bool {
	if affinity == nil || affinity.Required == nil {
		return false
	}
	return slices.ContainsFunc(affinity.Required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) bool {
			return r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{node})
		})
	})
}

// Cordon keeps new pods off a node. A cordon that someone else set stays theirs.
func (ns Nodes) Cordon(ctx context.Context, name string) error { return ns.edit(ctx, name, cordon) }

func cordon(node *corev1.Node) {
	if !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, drainingAnnotation, "true")
	}
}

type reporter func(string)

func (r reporter) Write(p []byte) (int, error) {
	if line := string(p); !strings.HasPrefix(line, "Warning") {
		r(strings.TrimSpace(line))
	}
	return len(p), nil
}

// Drain evicts the node's pods within their disruption budgets. If time runs out, it names the pods that stayed.
func (ns Nodes) Drain(ctx context.Context, node string, o DrainOptions) error {
	limited, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	helper := drain.Helper{
		Ctx: limited, Client: ns.client.typed, Force: o.Force, DeleteEmptyDirData: o.DeleteEmptyDirData, DisableEviction: o.DisableEviction,
		GracePeriodSeconds: o.GracePeriod, SkipWaitForDeleteTimeoutSeconds: o.SkipWaitForDeleteTimeout, PodSelector: o.PodSelector,
		IgnoreAllDaemonSets: true, Timeout: o.Timeout, EvictErrorRetryDelay: time.Second,
		Out: io.Discard, ErrOut: reporter(func(line string) { wait.Report(ctx, line) }),
	}
	// Besides budgets, which the helper waits for, an API server that restarts may fail a request.
	failure := wait.For(limited, o.Timeout, func(context.Context) error { return drain.RunNodeDrain(&helper, node) })
	if failure == nil || ctx.Err() != nil {
		return failure
	}
	asking, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	helper.Ctx = asking
	left, errs := helper.GetPodsForDeletion(node)
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	var stuck []string
	for _, pod := range left.Pods() {
		stuck = append(stuck, fmt.Sprintf("pod %s/%s %s", pod.Namespace, pod.Name, cmp.Or(ns.budgetOf(asking, pod), "has not ended")))
	}
	if len(stuck) == 0 {
		return nil
	}
	return fmt.Errorf("not drained after %s: %s", o.Timeout, strings.Join(stuck, "; "))
}

func (ns Nodes) budgetOf(ctx context.Context, pod corev1.Pod) string {
	budgets, err := ns.client.typed.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil || pod.DeletionTimestamp != nil {
		return ""
	}
	for _, budget := range budgets.Items {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			return "is held by disruption budget " + budget.Name
		}
	}
	return ""
}
