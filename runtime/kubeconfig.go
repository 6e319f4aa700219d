package runtime

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
)

// Kubeconfig gives an admin kubeconfig that points at api.publicAddress or a live master, or at the master that is named.
// It also brings the one in the state folder up to date.
func Kubeconfig(ctx context.Context, file *clusterfile.Cluster, master *clusterfile.Host, o Options) ([]byte, error) {
	ctx, s, err := open(ctx, file, o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.reach(ctx, s.listedMasters()); err != nil {
		return nil, err
	}
	path, err := s.refreshKubeconfig(s.snap.Live, s.observer.Secrets, s.observer.Gateway)
	if err != nil {
		return nil, err
	}
	if master == nil {
		return os.ReadFile(path)
	}
	at, err := s.chooseServer(master)
	if err != nil {
		return nil, err
	}
	return adminKubeconfig(s.snap.Live, s.observer.Secrets, at)
}

func adminKubeconfig(settings *clusterfile.Cluster, secrets *gateway.Secrets, at server) ([]byte, error) {
	admin := pki.Identity{User: "kubernetes-admin", Groups: []string{"kubeadm:cluster-admins"}}
	return secrets.Kubeconfig(settings.Metadata.Name, at.url, at.name, admin)
}

// refreshKubeconfig rewrites the admin kubeconfig only if it has stopped being good.
func (s *session) refreshKubeconfig(settings *clusterfile.Cluster, secrets *gateway.Secrets, via *gateway.Gateway) (string, error) {
	return s.writeKubeconfig(context.Background(), s.snap.Record, settings, secrets, via, false)
}

// writeKubeconfig gives the path of the cluster's admin kubeconfig. With renew it replaces even a good one.
func (s *session) writeKubeconfig(
	ctx context.Context, cluster *record.Cluster, settings *clusterfile.Cluster, secrets *gateway.Secrets, via *gateway.Gateway, renew bool,
) (string, error) {
	servers, err := s.servers(settings, via)
	if err != nil {
		return "", err
	}
	dir, err := s.claimState(ctx, cluster)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, state.Kubeconfig)
	// A file that cannot be read is not good either.
	if old, _ := os.ReadFile(path); !renew && stillGood(old, secrets.CACert(), servers, time.Duration(settings.Spec.Certificates.Lifetime)) {
		return path, nil
	}
	fresh, err := adminKubeconfig(settings, secrets, servers[0])
	if err == nil {
		err = writeSecret(path, fresh)
	}
	return path, err
}

func stillGood(kubeconfig, ca []byte, servers []server, lifetime time.Duration) bool {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return false
	}
	cluster := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	expiry, err := pki.Expiry(kubeconfig)
	return err == nil && time.Until(expiry) > lifetime/3 && cluster != nil && bytes.Equal(cluster.CertificateAuthorityData, ca) &&
		slices.Contains(servers, server{cluster.Server, cluster.TLSServerName})
}

// writeSecret does not wait for the disk, since a kubeconfig that a crash loses is made again.
func writeSecret(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// forgetKubeconfig follows a reset. It keeps the logs and the snapshots, which may be all that is left of the cluster.
func (s *session) forgetKubeconfig(p *plan.Plan) error {
	if !p.Changes() {
		return nil
	}
	return s.releaseState()
}
