package kube

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func proxySet(volumes ...corev1.Volume) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy", Namespace: "kube-system", UID: "set", Annotations: map[string]string{appsv1.DeprecatedTemplateGeneration: "4"}},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"k8s-app": "kube-proxy"}},
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Volumes: volumes}},
		},
		Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 1, NumberAvailable: 1},
	}
}

func TestAPodIsCurrentAsItsControllerJudgesIt(t *testing.T) {
	set := proxySet()
	owned := func(name, generation, hash string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Name: name, Namespace: set.Namespace, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))},
			Labels: map[string]string{"k8s-app": "kube-proxy", generationLabel: generation, appsv1.DefaultDaemonSetUniqueLabelKey: hash},
		}
	}
	ready := corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	for _, c := range []struct {
		generation, hash string
		current          bool
	}{{"4", "earlier", true}, {"2", "last", true}, {"3", "earlier", false}} {
		client := Client{typed: fake.NewClientset(set, &corev1.Pod{ObjectMeta: owned("pod", c.generation, c.hash), Status: ready},
			&appsv1.ControllerRevision{ObjectMeta: owned("a", "", "last"), Revision: 4}, &appsv1.ControllerRevision{ObjectMeta: owned("b", "", "earlier"), Revision: 3})}
		if state, err := client.Rollout(t.Context(), Workload{Namespace: set.Namespace, Name: set.Name}); err != nil || (state.Waiting == "") != c.current {
			t.Errorf("%+v: got %+v, %v", c, state, err)
		}
	}
}

func TestARestartPinsNoConfigMapOfAUsers(t *testing.T) {
	mounting := func(name string) corev1.Volume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}}
	}
	set := proxySet(mounting("kube-proxy"), mounting("absent"))
	client := Client{typed: fake.NewClientset(set, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy", Namespace: set.Namespace}})}
	if err := client.Restart(t.Context(), Workload{Namespace: set.Namespace, Name: set.Name}, "sum"); err != nil {
		t.Fatal(err)
	}
	set, err := client.typed.AppsV1().DaemonSets(set.Namespace).Get(t.Context(), set.Name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if volumes := set.Spec.Template.Spec.Volumes; len(volumes[0].ConfigMap.Items) != 1 || volumes[1].ConfigMap.Items != nil {
		t.Errorf("got %v", volumes)
	}
}
