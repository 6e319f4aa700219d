package kube

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Heartbeat gives a value that changes each time that the node's kubelet reports, and is empty until it first does.
func (ns Nodes) Heartbeat(ctx context.Context, name string) (string, error) {
	lease, err := ns.client.typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", unlessGone(err)
	}
	return lease.ResourceVersion, nil
}

// Leader says who holds a Lease of the control plane, and when by its own clock it last said so.
func (c *Client) Leader(ctx context.Context, name string) (string, time.Time, error) {
	lease, err := c.typed.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", time.Time{}, err
	}
	if lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity == "" || lease.Spec.RenewTime == nil {
		return "", time.Time{}, errors.New("no " + name + " leads")
	}
	return *lease.Spec.HolderIdentity, lease.Spec.RenewTime.Time, nil
}
