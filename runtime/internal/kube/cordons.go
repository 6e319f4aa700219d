package kube

import (
	"bytes"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// maintenanceAnnotation is on a node that was drained for maintenance. Its value says whose the cordon is.
	maintenanceAnnotation = "installer/maintenance"
	ourCordon             = "cordoned"
	theirCordon           = "drained"
	// unnamedManager owns what the installer writes without naming a manager, since its client sends no name of its own.
	unnamedManager = "Go-http-client"
)

// cordonedByOthers also sees through an annotation that was left when someone lifted our cordon and later set their own.
func cordonedByOthers(node *corev1.Node) bool {
	return slices.ContainsFunc(node.ManagedFields, func(owner metav1.ManagedFieldsEntry) bool {
		ours := owner.Manager == fieldManager || owner.Manager == unnamedManager
		return !ours && owner.FieldsV1 != nil && bytes.Contains(owner.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
}

// uncordon lifts the cordon of a drain.
func uncordon(node *corev1.Node) {
	if node.Annotations[drainingAnnotation] != "" && !cordonedByOthers(node) {
		node.Spec.Unschedulable = false
	}
	delete(node.Annotations, drainingAnnotation)
}

// Uncordon lifts a cordon of the installer's own, unless that is for maintenance.
func (ns Nodes) Uncordon(ctx context.Context, name string) error { return ns.edit(ctx, name, uncordon) }

// BeginMaintenance keeps the cordon of a drained node from being lifted by anything but EndMaintenance.
func (ns Nodes) BeginMaintenance(ctx context.Context, name string) error {
	return ns.edit(ctx, name, beginMaintenance)
}

func beginMaintenance(node *corev1.Node) {
	whose := theirCordon
	if node.Annotations[drainingAnnotation] != "" || node.Annotations[maintenanceAnnotation] == ourCordon {
		whose = ourCordon
	}
	delete(node.Annotations, drainingAnnotation)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, maintenanceAnnotation, whose)
}

// EndMaintenance lifts the cordon, if that is the installer's.
func (ns Nodes) EndMaintenance(ctx context.Context, name string) error {
	return ns.edit(ctx, name, endMaintenance)
}

func endMaintenance(node *corev1.Node) {
	if node.Annotations[maintenanceAnnotation] == ourCordon {
		node.Annotations[drainingAnnotation] = "true"
	}
	delete(node.Annotations, maintenanceAnnotation)
	uncordon(node)
}
