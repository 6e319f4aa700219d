// Package kubeconfig issues kubeconfigs, and keeps the admin's in the state folder.
package kubeconfig

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/installer/installer/internal/atomicfile"
	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/session"
)

// Admin gives an admin kubeconfig that points at the named master, or else where the stored one does. It refreshes that one too.
func Admin(ctx context.Context, s *session.Session, master *clusterfile.Host) ([]byte, error) {
	if err := s.Reach(ctx, cluster.ListedMasters(s.File)); err != nil {
		return nil, err
	}
	path, err := Refresh(ctx, s)
	if err != nil {
		return nil, err
	}
	if master == nil {
		return os.ReadFile(path)
	}
	at, err := chooseServer(s, master)
	if err != nil {
		return nil, err
	}
	return adminKubeconfig(s.Snap.Live, s.Observer.Secrets, at)
}

func adminKubeconfig(settings *clusterfile.Cluster, secrets *gateway.Secrets, at server) ([]byte, error) {
	admin := pki.Identity{User: "kubernetes-admin", Groups: []string{"kubeadm:cluster-admins"}}
	return secrets.Kubeconfig(settings.Metadata.Name, at.url, at.name, admin)
}

// Refresh rewrites the stored admin kubeconfig only if it has stopped being good.
func Refresh(ctx context.Context, s *session.Session) (string, error) {
	return Store(ctx, s, s.Snap.Record, s.Snap.Live, false)
}

// Store gives the path of the cluster's admin kubeconfig. With renew it replaces even a good one.
func Store(ctx context.Context, s *session.Session, stored *record.Cluster, settings *clusterfile.Cluster, renew bool) (string, error) {
	secrets := s.Observer.Secrets
	servers, err := liveServers(s, settings)
	if err != nil {
		return "", err
	}
	dir, err := s.State.Claim(ctx, stored)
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
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = atomicfile.WriteFile(path, fresh)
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
