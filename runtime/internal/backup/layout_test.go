package backup

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
)

type memoryStore map[string][]byte

func (m memoryStore) Each(_ context.Context, prefix string, visit func(string, []byte)) error {
	for key, value := range m {
		if strings.HasPrefix(key, prefix) {
			visit(key, value)
		}
	}
	return nil
}

func TestAClusterIsKnownByEitherConfigMapUnderItsPrefix(t *testing.T) {
	for key, want := range map[string]error{
		"/prod/configmaps/kube-system/kubeadm-config":     nil,
		"/prod/configmaps/kube-public/installer-masters":  nil,
		"/prod/configmaps/kube-system/kubeadm-config-old": ErrNoCluster,
		"/registry/configmaps/kube-system/kubeadm-config": ErrNoCluster,
		"/prod/namespaces/kube-system":                    ErrNoCluster,
	} {
		if err := (Layout{Prefix: "/prod/"}).RequireCluster(t.Context(), memoryStore{key: nil}); !errors.Is(err, want) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestTheLayoutFollowsTheRecordedAPIServerFlags(t *testing.T) {
	const file = "apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec:\n  kubernetes: v1.34.3\n  masters: [192.0.2.11]\n" +
		"---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
	for flags, want := range map[string]Layout{
		"v: '2'":             {Prefix: "/registry/"},
		"etcd-prefix: /prod": {Prefix: "/prod/"},
		"encryption-provider-config: /etc/kubernetes/pki/encryption.yaml": {Prefix: "/registry/"},
		"encryption-provider-config: /etc/kubernetes/pki/mine.yaml":       {Prefix: "/registry/", OwnEncryption: true},
	} {
		settings := must(clusterfile.Parse(strings.NewReader(file+"apiServer: {extraArgs: {"+flags+"}}\n"), "Clusterfile", "/"))
		recorded := must(record.Cluster{}.With(settings, record.Member{ID: "192.0.2.11", Name: "m1", Role: record.Master, State: record.Active}))
		if got, err := LayoutOf(must(recorded.Live())); err != nil || got != want {
			t.Errorf("%s: got %+v and %v", flags, got, err)
		}
	}
}
