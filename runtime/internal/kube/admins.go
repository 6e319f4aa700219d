package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacv1apply "k8s.io/client-go/applyconfigurations/rbac/v1"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// Admins are the admin kubeconfigs. Each has all its rights from one ClusterRoleBinding, which also describes it.
type Admins struct{ Client *Client }

// A binding's label, whose value is the version of this format, and its annotations.
const (
	adminLabel   = "installer/admin"
	adminFormat  = "1"
	adminExpires = "installer/expires"
	adminCA      = "installer/ca"
)

// List gives them, the oldest first.
func (a Admins) List(ctx context.Context) ([]snapshot.Admin, error) {
	bindings, err := a.Client.typed.RbacV1().ClusterRoleBindings().List(ctx, metav1.ListOptions{LabelSelector: adminLabel})
	if err != nil {
		return nil, err
	}
	var admins []snapshot.Admin
	for _, b := range bindings.Items {
		if admin, is := adminOf(b.ObjectMeta); is {
			admins = append(admins, admin)
		}
	}
	slices.SortFunc(admins, func(a, b snapshot.Admin) int {
		return cmp.Or(a.Issued.Compare(b.Issued), strings.Compare(a.Name, b.Name))
	})
	return admins, nil
}

func adminOf(binding metav1.ObjectMeta) (snapshot.Admin, bool) {
	name, is := strings.CutPrefix(binding.Name, snapshot.AdminPrefix)
	expires, _ := time.Parse(time.RFC3339, binding.Annotations[adminExpires]) // Without one, it is not known to expire.
	return snapshot.Admin{Name: name, Issued: binding.CreationTimestamp.UTC(), Expires: expires, CA: binding.Annotations[adminCA]}, is
}

// Has says whether the binding of this one exists.
func (a Admins) Has(ctx context.Context, name string) (bool, error) {
	_, err := a.Client.typed.RbacV1().ClusterRoleBindings().Get(ctx, snapshot.AdminPrefix+name, metav1.GetOptions{})
	return err == nil, unlessGone(err)
}

// Grant makes or updates the binding, and fails until the API server goes by it.
func (a Admins) Grant(ctx context.Context, admin snapshot.Admin) error {
	binding := rbacv1apply.ClusterRoleBinding(admin.User()).
		WithLabels(map[string]string{adminLabel: adminFormat}).
		WithAnnotations(map[string]string{adminExpires: admin.Expires.UTC().Format(time.RFC3339), adminCA: admin.CA}).
		WithRoleRef(rbacv1apply.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("ClusterRole").WithName("cluster-admin")).
		WithSubjects(rbacv1apply.Subject().WithAPIGroup(rbacv1.GroupName).WithKind(rbacv1.UserKind).WithName(admin.User()))
	if _, err := a.Client.typed.RbacV1().ClusterRoleBindings().Apply(ctx, binding, asInstaller()); err != nil {
		return err
	}
	allowed, err := a.allowed(ctx, admin.User())
	if err == nil && !allowed {
		return errors.New("the API server does not give it the rights of its binding")
	}
	return err
}

func (a Admins) allowed(ctx context.Context, user string) (bool, error) {
	review, err := a.Client.typed.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: user, Groups: []string{snapshot.AdminGroup, "system:authenticated"},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "list", Resource: "secrets"},
		},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// Revoke deletes its binding.
func (a Admins) Revoke(ctx context.Context, name string) error {
	return unlessGone(a.Client.typed.RbacV1().ClusterRoleBindings().Delete(ctx, snapshot.AdminPrefix+name, metav1.DeleteOptions{}))
}

// ShutOut returns nil if no binding names its user or its group, and the API server refuses it the Secrets.
func (a Admins) ShutOut(ctx context.Context, name string) error {
	user, rbac := snapshot.AdminPrefix+name, a.Client.typed.RbacV1()
	names := func(s rbacv1.Subject) bool {
		return s.Kind == rbacv1.UserKind && s.Name == user || s.Kind == rbacv1.GroupKind && s.Name == snapshot.AdminGroup
	}
	wide, err := rbac.ClusterRoleBindings().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	narrow, err := rbac.RoleBindings("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var others []string
	for _, b := range wide.Items {
		if slices.ContainsFunc(b.Subjects, names) {
			others = append(others, "clusterrolebinding/"+b.Name)
		}
	}
	for _, b := range narrow.Items {
		if slices.ContainsFunc(b.Subjects, names) {
			others = append(others, b.Namespace+"/rolebinding/"+b.Name)
		}
	}
	if len(others) > 0 {
		return wait.Final(fmt.Errorf("%s has lost its own binding, but still has rights from bindings that others made: %s", name, lists.Some(others, 10)))
	}
	allowed, err := a.allowed(ctx, user)
	if allowed {
		return fmt.Errorf("%s has lost its binding, but may still read Secrets; look for a binding of system:authenticated, or another authorizer", name)
	}
	return err
}

// ForgetOthers deletes the bindings of those that another CA issued.
func (a Admins) ForgetOthers(ctx context.Context, ca string) error {
	return a.forget(ctx, func(admin snapshot.Admin) bool { return admin.CA != "" && admin.CA != ca })
}

// ForgetExpired deletes the bindings of those that expired over a day ago, which allows for this machine's clock.
func (a Admins) ForgetExpired(ctx context.Context) error {
	return a.forget(ctx, func(admin snapshot.Admin) bool {
		return !admin.Expires.IsZero() && time.Since(admin.Expires) > 24*time.Hour
	})
}

func (a Admins) forget(ctx context.Context, useless func(snapshot.Admin) bool) error {
	admins, err := a.List(ctx)
	for _, admin := range lists.Filter(admins, useless) {
		err = errors.Join(err, a.Revoke(ctx, admin.Name))
	}
	return err
}
