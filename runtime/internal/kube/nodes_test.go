package kube

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/snapshot"
)

func TestMarkTouchesOnlyWhatTheInstallerSet(t *testing.T) {
	node := &corev1.Node{}
	node.Labels, node.Spec.Taints = map[string]string{"theirs": "1"}, []corev1.Taint{{Key: "gpu", Effect: "NoExecute"}}
	gpu := func(value string) []clusterfile.Taint {
		return []clusterfile.Taint{{Key: "gpu", Value: value, Effect: "NoSchedule"}}
	}
	for _, c := range []struct {
		wanted snapshot.Marks
		want   string
	}{
		{snapshot.Marks{Labels: map[string]string{"a": "1", "b": ""}, Taints: gpu("x")}, "{map[a:1 b: theirs:1] [gpu:NoExecute gpu=x:NoSchedule]}"},
		{snapshot.Marks{Labels: map[string]string{"a": "2"}, Taints: gpu("y")}, "{map[a:2 theirs:1] [gpu:NoExecute gpu=y:NoSchedule]}"},
		{snapshot.Marks{}, "{map[theirs:1] [gpu:NoExecute]}"},
	} {
		if len(node.Annotations) > 0 && describe(node).Bears(c.wanted) {
			t.Errorf("it bears %v too soon", c.wanted)
		}
		mark(node, c.wanted)
		if n := describe(node); fmt.Sprint(n.Marks) != c.want || !n.Bears(c.wanted) {
			t.Errorf("got %v, want %s", n.Marks, c.want)
		}
	}
}

func TestMarkLiftsOnlyTheInstallersCordon(t *testing.T) {
	for _, ours := range []string{"", "true"} {
		node := &corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}
		node.Annotations = map[string]string{drainingAnnotation: ours}
		mark(node, snapshot.Marks{})
		if node.Spec.Unschedulable != (ours == "") || describe(node).Draining {
			t.Errorf("draining %q left %+v", ours, node)
		}
	}
}

func TestLossesAreWhatADrainCannotGiveBack(t *testing.T) {
	pod := func(name, owner string, phase corev1.PodPhase) corev1.Pod {
		p := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}, Status: corev1.PodStatus{Phase: phase}}
		p.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		if owner != "" {
			p.OwnerReferences = []metav1.OwnerReference{{Kind: owner, Controller: new(true)}}
		}
		return p
	}
	volume := func(name string, nodes ...string) corev1.PersistentVolume {
		v := corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}}
		v.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "ns", Name: "data"}
		v.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Operator: corev1.NodeSelectorOpIn, Values: nodes}},
		}}}}
		return v
	}
	static, stateless := pod("static", "", corev1.PodRunning), pod("stateless", "ReplicaSet", corev1.PodRunning)
	static.Annotations, stateless.Spec.Volumes = map[string]string{corev1.MirrorPodAnnotationKey: "x"}, nil
	got := fmt.Sprint(losses("w1", []corev1.Pod{
		pod("bare", "", corev1.PodRunning), pod("cache", "ReplicaSet", corev1.PodRunning),
		pod("agent", "DaemonSet", corev1.PodRunning), pod("done", "", corev1.PodSucceeded), static, stateless,
	}, []corev1.PersistentVolume{volume("here", "w1"), volume("there", "w2"), volume("shared", "w1", "w2"), {}}))
	want := "[pod with no controller ns/bare emptyDir data of pod ns/bare emptyDir data of pod ns/cache local volume here (claim ns/data)]"
	if got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestFlannelCountsAsUpThoughItFailedToSaySo(t *testing.T) {
	for _, c := range []struct {
		unavailable  corev1.ConditionStatus
		leased, want bool
	}{
		{"", false, false}, {"", true, true}, {corev1.ConditionFalse, true, true}, {corev1.ConditionTrue, true, false},
	} {
		var node corev1.Node
		if c.unavailable != "" {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeNetworkUnavailable, Status: c.unavailable}}
		}
		if c.leased {
			node.Annotations = map[string]string{"flannel.alpha.coreos.com/kube-subnet-manager": "true"}
		}
		if got := flannelIsUp(&node); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestOnlyPodsThatCannotWorkOnANewNodeAreOutdated(t *testing.T) {
	registered := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		name, namespace, ip string
		age                 time.Duration
		announced, want     bool
	}{
		{name: "flannel that has not announced the Node", namespace: "kube-flannel", age: time.Hour, want: true},
		{name: "flannel that has", namespace: "kube-flannel", age: time.Hour, announced: true},
		{name: "flannel that was made for this Node", namespace: "kube-flannel", age: -time.Second},
		{name: "another pod on the host's network", namespace: "kube-system", age: time.Hour},
		{name: "a pod in the old subnet", ip: "10.244.1.5", age: time.Hour, want: true},
		{name: "a pod in the Node's subnet", ip: "10.244.2.5", age: time.Hour},
	} {
		node := &corev1.Node{Spec: corev1.NodeSpec{PodCIDR: "10.244.2.0/24", PodCIDRs: []string{"10.244.2.0/24"}}}
		node.CreationTimestamp = metav1.NewTime(registered)
		if c.announced {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeNetworkUnavailable, Status: corev1.ConditionFalse}}
		}
		pod := &corev1.Pod{Spec: corev1.PodSpec{HostNetwork: c.ip == ""}, Status: corev1.PodStatus{Phase: corev1.PodRunning, PodIP: c.ip}}
		pod.Namespace, pod.CreationTimestamp = c.namespace, metav1.NewTime(registered.Add(-c.age))
		if got := outdated(pod, node); got != c.want {
			t.Errorf("%s: outdated is %t", c.name, got)
		}
	}
}

func TestAPodWithNoNodeGivesTheSchedulersReason(t *testing.T) {
	pod := corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "1 Insufficient cpu"},
	}}}
	if got := notRunning(&pod); got != "Unschedulable 1 Insufficient cpu" {
		t.Errorf("got %q", got)
	}
}
