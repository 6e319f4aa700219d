package kube

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/installer/installer/runtime/internal/snapshot"
)

func TestOnlyTheInstallersOwnCordonIsLifted(t *testing.T) {
	cordonAs := func(manager string) func(*corev1.Node) {
		return func(n *corev1.Node) {
			n.Spec.Unschedulable = true
			n.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:unschedulable":{}}}`)}}
		}
	}
	moves := map[string]func(*corev1.Node){
		"drain": cordon, "uncordon": uncordon, "begin": beginMaintenance, "end": endMaintenance,
		"mark":        func(n *corev1.Node) { mark(n, snapshot.Marks{}) },
		"they-lift":   func(n *corev1.Node) { n.Spec.Unschedulable, n.ManagedFields = false, nil },
		"they-cordon": cordonAs("kubectl"), "as-ours": cordonAs("installer"), "as-released": cordonAs("Go-http-client"),
	}
	for story, stays := range map[string]bool{
		"drain uncordon":                        false,
		"drain as-ours uncordon":                false,
		"drain as-released mark":                false,
		"they-cordon drain uncordon":            true,
		"drain they-lift they-cordon uncordon":  true,
		"drain they-lift they-cordon mark":      true,
		"drain begin mark drain uncordon":       true,
		"drain begin drain begin end":           false,
		"they-cordon drain begin end":           true,
		"drain begin they-lift drain begin end": false,
		"drain begin they-lift they-cordon end": true,
	} {
		node := new(corev1.Node)
		for move := range strings.FieldsSeq(story) {
			moves[move](node)
		}
		if node.Spec.Unschedulable != stays {
			t.Errorf("after %s, cordoned is %t", story, !stays)
		}
	}
}

func TestAWorkloadIsHandedOverOnlyIfADrainWouldTakeAllItsReadyPods(t *testing.T) {
	// A pod is its node, and then ! if it is not ready, ~ if it is ending, or ? alone if no node has room.
	for pods, want := range map[string]string{
		"a b": "", "a a": "stranded evict", "a c": "stranded evict", "a b!": "stranded", "a b~": "stranded",
		"a~ a": "stranded", "a ?": "stranded no-room", "a! a!": "",
	} {
		var all []corev1.Pod
		for text := range strings.FieldsSeq(pods) {
			pod := corev1.Pod{Spec: corev1.PodSpec{NodeName: strings.TrimRight(text, "!~?")}}
			switch text[len(text)-1] {
			case '!':
			case '?':
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
			case '~':
				pod.DeletionTimestamp = new(metav1.Now())
				fallthrough
			default:
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
			}
			all = append(all, pod)
		}
		v := judgeReplicas(2, all, []string{"a", "c"})
		got := map[bool]string{true: "stranded"}[v.stranded] + map[bool]string{true: " evict"}[v.evict != nil] + map[bool]string{true: " no-room"}[v.noRoom]
		if got != want {
			t.Errorf("pods %q: got %q, want %q", pods, got, want)
		}
	}
}
