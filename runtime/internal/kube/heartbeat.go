package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Heartbeat gives a value that changes each time that the node's kubelet reports, and is empty until it first does.
func (c *Client) Heartbeat(ctx context.Context, name string) (string, error) {
	lease, err := c.typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", unlessGone(err)
	}
	return lease.ResourceVersion, nil
}
