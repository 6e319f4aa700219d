package backup

import (
	"context"
	"errors"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/render"
)

// Store is etcd's data, live or in a snapshot.
type Store interface {
	// Each visits the keys that start with prefix, with values that last only for the visit.
	Each(ctx context.Context, prefix string, visit func(key string, value []byte)) error
}

// ErrNoCluster is for an etcd that was emptied. API servers fill one with namespaces again, so those prove nothing.
var ErrNoCluster = errors.New("it has neither the ConfigMap kube-system/kubeadm-config nor " + vip.ConfigMapNamespace + "/" + vip.ConfigMapName)

// Layout is how a cluster's API servers store its data.
type Layout struct {
	// Prefix starts every key, and ends with a slash.
	Prefix string
	// OwnEncryption says that the user has pointed the API servers away from encryption.yaml, so that it proves nothing.
	OwnEncryption bool
}

// OwnEncryptionWarning is what to tell the operator of such a cluster.
const OwnEncryptionWarning = "the API servers have an encryption-provider-config of your own, which no backup holds, so the Secrets were not checked\n" +
	"  keep a copy of that file: a restore needs it on every master"

// LayoutOf reads the layout from a cluster's settings.
func LayoutOf(settings *clusterfile.Cluster) (l Layout, err error) {
	files, err := render.New(settings)
	if err != nil {
		return l, err
	}
	if l.Prefix, err = files.EtcdPrefix(); err != nil {
		return l, err
	}
	var config struct {
		APIServer struct {
			ExtraArgs []struct{ Name, Value string } `json:"extraArgs"`
		} `json:"apiServer"`
	}
	merged, err := settings.Merge([]byte("kind: ClusterConfiguration"))
	if err == nil {
		err = yaml.Unmarshal(merged, &config)
	}
	for _, arg := range config.APIServer.ExtraArgs {
		if strings.ReplaceAll(arg.Name, "_", "-") == "encryption-provider-config" {
			l.OwnEncryption = path.Clean(arg.Value) != render.EncryptionPath
		}
	}
	return l, err
}

// Secrets starts the key of every Secret.
func (l Layout) Secrets() string { return l.Prefix + "secrets/" }

// RequireCluster returns ErrNoCluster unless the store holds one. Either ConfigMap will do, since a user may delete one.
func (l Layout) RequireCluster(ctx context.Context, store Store) error {
	for _, name := range []string{"kube-system/kubeadm-config", vip.ConfigMapNamespace + "/" + vip.ConfigMapName} {
		want, found := l.Prefix+"configmaps/"+name, false
		if err := store.Each(ctx, want, func(key string, _ []byte) { found = found || key == want }); err != nil || found {
			return err
		}
	}
	return ErrNoCluster
}
