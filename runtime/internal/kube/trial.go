package kube

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/installer/installer/runtime/internal/wait"
)

// sandboxTries is how often kubelet may fail to give a pod its network before that counts as lasting.
const sandboxTries = 4

func trialName(node string) string { return "installer-trial-" + node }

// trialPod passes the strictest Pod Security level. Its Node is its controller, so that one which a killed run left
// holds up no drain, and goes with the Node.
func trialPod(node *corev1.Node, image string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:            trialName(node.Name),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{
			NodeName: node.Name, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			AutomountServiceAccountToken: new(false), TerminationGracePeriodSeconds: new(int64(0)),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(65535)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "pause", Image: image, ImagePullPolicy: corev1.PullNever,
				SecurityContext: &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}},
			}},
		},
	}
}

// RunTrialPod makes a pod on the node's pod network unless there is one, and gives its UID once it runs.
func (ns Nodes) RunTrialPod(ctx context.Context, name, image string) (types.UID, error) {
	pods := ns.client.typed.CoreV1().Pods(metav1.NamespaceSystem)
	pod, err := pods.Get(ctx, trialName(name), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		var node *corev1.Node
		if node, err = ns.node(ctx, name); err == nil {
			pod, err = pods.Create(ctx, trialPod(node, image), metav1.CreateOptions{})
		}
	}
	switch {
	case err != nil:
		return "", err
	case pod.Status.Phase == corev1.PodFailed:
		return "", errors.Join(fmt.Errorf("kubelet turned the pod away: %s", pod.Status.Message), ns.DeleteTrialPod(ctx, name))
	case notRunning(pod) == "":
		return pod.UID, nil
	}
	return "", ns.whyNotStarted(ctx, pod)
}

func (ns Nodes) whyNotStarted(ctx context.Context, pod *corev1.Pod) error {
	events, err := ns.client.typed.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=FailedCreatePodSandBox,involvedObject.uid=" + string(pod.UID)})
	if err != nil || len(events.Items) == 0 {
		return fmt.Errorf("the pod does not run: %s", notRunning(pod))
	}
	tries := 0
	for _, e := range events.Items {
		tries += int(max(e.Count, 1))
	}
	if err = errors.New(events.Items[len(events.Items)-1].Message); tries >= sandboxTries {
		return wait.Final(err)
	}
	return err
}

// DeleteTrialPod deletes the node's trial pod, if it has one.
func (ns Nodes) DeleteTrialPod(ctx context.Context, node string) error {
	return unlessGone(ns.client.typed.CoreV1().Pods(metav1.NamespaceSystem).Delete(ctx, trialName(node), *metav1.NewDeleteOptions(0)))
}
