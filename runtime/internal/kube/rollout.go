package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Workload is a DaemonSet or a Deployment.
type Workload struct {
	Namespace, Name string
	Deployment      bool
	// MayLackImage passes over the nodes that cannot pull its image. The installer has brought that only to the hosts in its plan.
	MayLackImage bool
}

// RolloutState is how far a workload's pods have followed its template. Waiting is empty once all on live nodes have.
type RolloutState struct {
	// Crashing is a new pod that keeps exiting, if there is one.
	Crashing *corev1.Pod
	Updated  int
	Waiting  string
}

// Restart replaces a DaemonSet's pods, unless they were started for this sum. A pod must stay up for a moment before
// the next goes, since neither kube-proxy nor flannel has a probe that would show a bad configuration.
func (c *Client) Restart(ctx context.Context, w Workload, sum string) error {
	set, err := c.typed.AppsV1().DaemonSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, volume := range set.Spec.Template.Spec.Volumes {
		if hasOwnConfig(volume) {
			if err := c.pin(ctx, w.Namespace, volume.ConfigMap, sum); err != nil {
				return err
			}
		}
	}
	return roll(ctx, c, set, "installer/config", sum)
}

// hasOwnConfig tells the ConfigMap of kube-proxy or flannel from any that a user has mounted.
func hasOwnConfig(volume corev1.Volume) bool {
	return volume.ConfigMap != nil && slices.Contains([]string{"kube-proxy", "kube-flannel-cfg"}, volume.ConfigMap.Name)
}

// roll stores a DaemonSet with an annotation in its template.
func roll(ctx context.Context, c *Client, set *appsv1.DaemonSet, annotation, value string) error {
	nodes, err := c.Nodes().List(ctx)
	if err != nil {
		return err
	}
	// A tenth of the nodes go at once. Those that are down count as unavailable, and would use up that allowance.
	allowed := intstr.FromInt((len(nodes)+9)/10 + countSilent(nodes))
	set.Spec.MinReadySeconds = 3
	set.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: &allowed}}
	metav1.SetMetaDataAnnotation(&set.Spec.Template.ObjectMeta, annotation, value)
	_, err = c.typed.AppsV1().DaemonSets(set.Namespace).Update(ctx, set, metav1.UpdateOptions{})
	return err
}

// pin adds a key named by the sum to a ConfigMap, and makes the volume demand that key. A kubelet whose cached copy is
// from before the change then cannot mount it, and waits. The ConfigMap keeps its name, so that editing it still works.
func (c *Client) pin(ctx context.Context, namespace string, volume *corev1.ConfigMapVolumeSource, sum string) error {
	const prefix = "installer-"
	mark := prefix + checksum.Of([]byte(sum))[:12]
	patch := fmt.Sprintf(`{"data": {%q: "pods start only from a copy that has this key"}}`, mark)
	config, err := c.typed.CoreV1().ConfigMaps(namespace).Patch(ctx, volume.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	if err != nil {
		return err
	}
	volume.Items = nil
	for _, key := range slices.Sorted(maps.Keys(config.Data)) {
		if key == mark || !strings.HasPrefix(key, prefix) {
			volume.Items = append(volume.Items, corev1.KeyToPath{Key: key, Path: key})
		}
	}
	return nil
}

// keepsEnding says whether kubelet has backed off from a container of a new pod.
func keepsEnding(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.RestartCount >= 3 && c.State.Running == nil })
}

func lacksImage(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.State.Waiting != nil && (c.State.Waiting.Reason == "ErrImagePull" || c.State.Waiting.Reason == "ImagePullBackOff")
	})
}

func countSilent(nodes map[string]snapshot.Node) (silent int) {
	for _, node := range nodes {
		if node.Silent {
			silent++
		}
	}
	return silent
}

// Rollout looks at a workload's pods.
func (c *Client) Rollout(ctx context.Context, w Workload) (RolloutState, error) {
	if w.Deployment {
		return c.deploymentRollout(ctx, w)
	}
	set, err := c.typed.AppsV1().DaemonSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if err != nil {
		return RolloutState{}, err
	}
	nodes, err := c.Nodes().List(ctx)
	if err != nil {
		return RolloutState{}, err
	}
	pods, err := c.podsOf(ctx, w, set)
	if err != nil || set.Status.ObservedGeneration < set.Generation {
		return RolloutState{Waiting: "its controller has not seen the change"}, err
	}
	hash, err := c.currentHash(ctx, set)
	if err != nil {
		return RolloutState{}, err
	}
	var state RolloutState
	var broken string
	left := countSilent(nodes)
	for _, pod := range pods {
		// The controller keeps a pod for either, as when a template has been changed and changed back.
		current := pod.Labels[generationLabel] == set.Annotations[appsv1.DeprecatedTemplateGeneration] ||
			hash != "" && pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == hash
		switch {
		case nodes[pod.Spec.NodeName].Silent:
		case w.MayLackImage && lacksImage(pod):
			left++
		case current && podReady(pod) && pod.DeletionTimestamp == nil:
			state.Updated++
		case current:
			broken = describePod(pod)
			if keepsEnding(pod) {
				state.Crashing = &pod
			}
		}
	}
	if wanted := int(set.Status.DesiredNumberScheduled) - left; state.Updated < wanted || int(set.Status.NumberAvailable) < wanted {
		state.Waiting = cmp.Or(broken, fmt.Sprintf("%d pods are wanted", wanted))
	}
	return state, nil
}

// currentHash is that of the DaemonSet's last revision.
func (c *Client) currentHash(ctx context.Context, set *appsv1.DaemonSet) (hash string, _ error) {
	list, err := c.typed.AppsV1().ControllerRevisions(set.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)})
	if err != nil {
		return "", err
	}
	var last int64
	for _, revision := range list.Items {
		if metav1.IsControlledBy(&revision, set) && revision.Revision > last {
			last, hash = revision.Revision, revision.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
		}
	}
	return hash, nil
}

func (c *Client) deploymentRollout(ctx context.Context, w Workload) (RolloutState, error) {
	d, err := c.typed.AppsV1().Deployments(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
	if err != nil || d.Status.ObservedGeneration < d.Generation {
		return RolloutState{Waiting: "its controller has not seen the change"}, err
	}
	state := RolloutState{Updated: int(d.Status.UpdatedReplicas)}
	if wanted := *d.Spec.Replicas; d.Status.UpdatedReplicas == wanted && d.Status.Replicas == wanted && d.Status.AvailableReplicas == wanted {
		return state, nil
	}
	pods, err := c.selected(ctx, w, d.Spec.Selector)
	state.Waiting = "old pods have yet to end"
	for _, pod := range pods {
		if !podReady(pod) && pod.DeletionTimestamp == nil {
			state.Waiting = describePod(pod)
			if keepsEnding(pod) {
				state.Crashing = &pod
			}
		}
	}
	return state, err
}

func (c *Client) selected(ctx context.Context, w Workload, selector *metav1.LabelSelector) ([]corev1.Pod, error) {
	list, err := c.typed.CoreV1().Pods(w.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(selector)})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func describePod(pod corev1.Pod) string {
	return fmt.Sprintf("pod %s/%s on %s: %s", pod.Namespace, pod.Name, cmp.Or(pod.Spec.NodeName, "no node"), cmp.Or(notRunning(&pod), "not ready"))
}

// ReportedSince returns nil if the node's kubelet has reported since a moment on its own clock, and if asked, as Ready.
// A Node stays Ready for a while after its kubelet has gone, so that alone says nothing about one that was restarted.
func (ns Nodes) ReportedSince(ctx context.Context, name string, since time.Time, ready bool) error {
	node, err := ns.node(ctx, name)
	if err != nil {
		return err
	}
	switch state := condition(node, corev1.NodeReady); {
	case state.LastHeartbeatTime.Time.Before(since) || state.Status == corev1.ConditionUnknown:
		return errors.New("kubelet has not reported since its restart")
	case ready && state.Status != corev1.ConditionTrue:
		return fmt.Errorf("the node is not Ready: %s", state.Message)
	}
	return nil
}
