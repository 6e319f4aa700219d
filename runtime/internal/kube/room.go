package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/resource"

	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// HasRoom fails if the node's pods would not all fit once its kubelet reserves this much.
func (ns Nodes) HasRoom(ctx context.Context, name string, reserved render.Reserved) error {
	node, err := ns.node(ctx, name)
	if err != nil {
		return err
	}
	pods, err := ns.client.typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + name + ",status.phase!=Succeeded,status.phase!=Failed"})
	if err != nil {
		return err
	}
	if err := checkRoom(node.Status, pods.Items, reserved); err != nil {
		return wait.Final(err)
	}
	return nil
}

func checkRoom(node corev1.NodeStatus, pods []corev1.Pod, reserved render.Reserved) error {
	// A node that reserves CPU has a reserve already, within which its pods were admitted.
	if !node.Allocatable.Cpu().Equal(*node.Capacity.Cpu()) {
		return nil
	}
	cpu, memory := node.Allocatable.Cpu().MilliValue(), node.Allocatable.Memory().Value()
	for _, pod := range pods {
		requests := resource.PodRequests(&pod, resource.PodResourcesOptions{})
		cpu, memory = cpu-requests.Cpu().MilliValue(), memory-requests.Memory().Value()
	}
	if free := (render.Reserved{MilliCPUs: int(cpu), MemoryMiB: int(memory >> 20)}); free.MilliCPUs < reserved.MilliCPUs || free.MemoryMiB < reserved.MemoryMiB {
		return fmt.Errorf("its pods' requests leave only %s, so kubelet would end some of them to reserve %s", free, reserved)
	}
	return nil
}
