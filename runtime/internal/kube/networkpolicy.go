package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/installer/installer/runtime/internal/snapshot"
)

func policyObjectPath(object snapshot.PolicyObject) string {
	const rbac, admission = "/apis/rbac.authorization.k8s.io/v1/", "/apis/admissionregistration.k8s.io/v1/"
	return map[snapshot.PolicyObject]string{
		snapshot.EnforcerDaemonSet:         "/apis/apps/v1/namespaces/kube-system/daemonsets/",
		"serviceaccount":                   "/api/v1/namespaces/kube-system/serviceaccounts/",
		"clusterrole":                      rbac + "clusterroles/",
		"clusterrolebinding":               rbac + "clusterrolebindings/",
		"validatingadmissionpolicy":        admission + "validatingadmissionpolicies/",
		"validatingadmissionpolicybinding": admission + "validatingadmissionpolicybindings/",
	}[object] + snapshot.EnforcerName
}

// NetworkPolicies names the cluster's policies, and those of the installer's objects about them that exist.
func (c *Client) NetworkPolicies(ctx context.Context) (found snapshot.NetworkPolicies, err error) {
	objects := slices.Concat(snapshot.EnforcerObjects(), snapshot.WarningObjects())
	exists := make([]bool, len(objects))
	var group errgroup.Group
	for i, object := range objects {
		group.Go(func() error {
			err := c.typed.Discovery().RESTClient().Get().AbsPath(policyObjectPath(object)).Do(ctx).Error()
			exists[i] = err == nil
			return unlessGone(err)
		})
	}
	group.Go(func() (err error) {
		found.Names, err = c.PolicyNames(ctx, metav1.NamespaceAll)
		return err
	})
	err = group.Wait()
	for i, object := range objects {
		if exists[i] {
			found.Objects = append(found.Objects, object)
		}
	}
	return found, err
}

// PolicyNames lists the NetworkPolicies of one namespace, or of all, as NAMESPACE/NAME.
func (c *Client) PolicyNames(ctx context.Context, namespace string) (names []string, err error) {
	// A cluster may have thousands, and their rules are not needed.
	body, err := c.typed.NetworkingV1().RESTClient().Get().Namespace(namespace).Resource("networkpolicies").
		SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").DoRaw(ctx)
	var list metav1.PartialObjectMetadataList
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the NetworkPolicies: %w", err)
	}
	for _, policy := range list.Items {
		names = append(names, policy.Namespace+"/"+policy.Name)
	}
	slices.Sort(names)
	return names, nil
}

// DeletePolicyObjects deletes those of the objects that exist, in order.
func (c *Client) DeletePolicyObjects(ctx context.Context, objects []snapshot.PolicyObject) error {
	for _, object := range objects {
		if err := unlessGone(c.typed.Discovery().RESTClient().Delete().AbsPath(policyObjectPath(object)).Do(ctx).Error()); err != nil {
			return fmt.Errorf("deleting %s: %w", object, err)
		}
	}
	return nil
}
