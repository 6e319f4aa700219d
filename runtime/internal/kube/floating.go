package kube

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Floating is the floating address, as the API has it.
type Floating struct{ *Client }

// claimObjects are in the order in which they are made.
func claimObjects() []systemObject {
	const rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/" + vip.LeaseNamespace
	return []systemObject{
		{render.FloatingComponent, rbac, "role/" + vip.LeaseName},
		{render.FloatingComponent, rbac, "rolebinding/" + vip.LeaseName},
		{render.FloatingComponent, "/apis/flowcontrol.apiserver.k8s.io/v1", "flowschema/" + vip.LeaseName},
		{render.FloatingComponent, "/apis/coordination.k8s.io/v1/namespaces/" + vip.LeaseNamespace, "lease/" + vip.LeaseName},
	}
}

// Claim reads the Lease, and looks for the other objects.
func (f Floating) Claim(ctx context.Context) (claim snapshot.Claim, err error) {
	var group errgroup.Group
	group.Go(func() error {
		lease, err := f.typed.CoordinationV1().Leases(vip.LeaseNamespace).Get(ctx, vip.LeaseName, metav1.GetOptions{})
		if err != nil {
			return unlessGone(err)
		}
		claim.Address, _ = netip.ParseAddr(lease.Annotations[vip.AddressAnnotation]) // A damaged one is none, and is written anew.
		claim.Holder = holderOf(lease.Spec.HolderIdentity)
		return nil
	})
	missing, err := f.missing(ctx, claimObjects())
	err = errors.Join(err, group.Wait())
	claim.Lacks = missing[string(render.FloatingComponent)]
	for _, o := range claimObjects() {
		if !slices.Contains(claim.Lacks, o.object) {
			claim.Has = append(claim.Has, o.object)
		}
	}
	return claim, err
}

func holderOf(identity *string) string {
	if identity == nil {
		return ""
	}
	return *identity
}

// Withdraw deletes the objects, the Lease first, so that no master holds the address any more.
func (f Floating) Withdraw(ctx context.Context) error {
	for _, o := range slices.Backward(claimObjects()) {
		kind, name, _ := strings.Cut(o.object, "/")
		if err := unlessGone(f.typed.Discovery().RESTClient().Delete().AbsPath(o.folder, kind+"s", name).Do(ctx).Error()); err != nil {
			return fmt.Errorf("deleting %s: %w", o.object, err)
		}
	}
	return nil
}

// Avoid asks a master to leave the address to the others, and names the one that has the claim.
func (f Floating) Avoid(ctx context.Context, node string) (holder string, err error) {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, vip.AvoidAnnotation, node)
	lease, err := f.typed.CoordinationV1().Leases(vip.LeaseNamespace).Patch(ctx, vip.LeaseName, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return "", err
	}
	return holderOf(lease.Spec.HolderIdentity), nil
}

// PodRuns is nil once the master runs the pod that has this sum.
func (f Floating) PodRuns(ctx context.Context, node, sum string) error {
	pod, err := f.typed.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, string(render.FloatingProgram)+"-"+node, metav1.GetOptions{})
	switch {
	case err != nil:
		return err
	case pod.Annotations["installer/config"] != sum || pod.DeletionTimestamp != nil:
		return errors.New("kubelet has not yet replaced the pod")
	case notRunning(pod) != "":
		return errors.New("the pod does not run: " + notRunning(pod))
	}
	return nil
}
