package kube

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/snapshot"
)

//go:embed testdata/admin-1.json
var admin1 []byte

func sampleBinding(t *testing.T) *rbacv1.ClusterRoleBinding {
	t.Helper()
	binding := new(rbacv1.ClusterRoleBinding)
	if err := json.Unmarshal(admin1, binding); err != nil {
		t.Fatal(err)
	}
	return binding
}

func TestAnAdminsBindingOfFormat1Opens(t *testing.T) {
	got, err := Admins{&Client{typed: fake.NewClientset(sampleBinding(t))}}.List(t.Context())
	if want := "[{alice@laptop-k3x7qa 2030-01-02 03:04:05 +0000 UTC 2031-01-02 03:04:05 +0000 UTC sha256:00}]"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestOnlyBindingsThatAreKnownToBeUselessAreForgotten(t *testing.T) {
	binding := func(name, ca string, left time.Duration) *rbacv1.ClusterRoleBinding {
		b := sampleBinding(t)
		b.Name, b.Annotations = snapshot.AdminPrefix+name, map[string]string{adminCA: ca, adminExpires: time.Now().Add(left).Format(time.RFC3339)}
		return b
	}
	bare := binding("bare", "", 0)
	bare.Annotations = nil
	foreign := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "another's", Labels: bare.Labels}}
	api := fake.NewClientset(bare, foreign, binding("valid", "new", time.Hour), binding("recent", "new", -time.Hour), binding("expired", "new", -48*time.Hour), binding("old", "old", time.Hour))
	admins := Admins{&Client{typed: api}}
	if err := errors.Join(admins.ForgetExpired(t.Context()), admins.ForgetOthers(t.Context(), "new")); err != nil {
		t.Fatal(err)
	}
	left, err := api.RbacV1().ClusterRoleBindings().List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	names := lists.Union(lists.Map(left.Items, func(b rbacv1.ClusterRoleBinding) string { return b.Name }))
	if got := lists.Join(names); got != "another's, installer:admin:bare, installer:admin:recent, installer:admin:valid" {
		t.Errorf("left: %s", got)
	}
}
