package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/installer/installer/runtime/internal/render"
)

func TestAReserveNeverDisplacesAPod(t *testing.T) {
	amounts := func(cpu, memory string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
	}
	for _, c := range []struct {
		allocatable, eachOfTwo corev1.ResourceList
		fits                   bool
	}{
		{amounts("2", "4Gi"), amounts("950m", "1792Mi"), true},
		{amounts("2", "4Gi"), amounts("951m", "1Gi"), false},
		{amounts("2", "4Gi"), amounts("0", "1793Mi"), false},
		{amounts("1900m", "3584Mi"), amounts("950m", "1792Mi"), true},
	} {
		pod := corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: c.eachOfTwo}}}}}
		node := corev1.NodeStatus{Capacity: amounts("2", "4196Mi"), Allocatable: c.allocatable}
		if err := checkRoom(node, []corev1.Pod{pod, pod}, render.Reserved{MilliCPUs: 100, MemoryMiB: 512}); (err == nil) != c.fits {
			t.Errorf("two of %v in %v: got %v", c.eachOfTwo, c.allocatable, err)
		}
	}
}
