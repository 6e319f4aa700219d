package kubeconfig

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/installer/installer/internal/atomicfile"
	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// Refresh rewrites the stored admin kubeconfig only if it has stopped being good.
func Refresh(ctx context.Context, s *session.Session) (string, error) {
	return Store(ctx, s, s.Snap.Record, s.Snap.Live, false)
}

// RefreshIfStored issues none to a machine that has had none: a monitor that starts afresh each time would leave a binding each time.
func RefreshIfStored(ctx context.Context, s *session.Session) error {
	dir, err := s.State.Claim(ctx, s.Snap.Record)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, state.Kubeconfig)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	_, err = Refresh(ctx, s)
	return err
}

// storedInstead gives the stored kubeconfig while no other can be issued. It will work again when the API does.
func storedInstead(ctx context.Context, s *session.Session, why error) ([]byte, error) {
	if !s.Snap.HasPKI || s.Snap.Keys.Expired {
		return nil, why
	}
	dir, err := s.State.Claim(ctx, s.Snap.Record)
	if err != nil {
		return nil, err
	}
	stored, _ := os.ReadFile(filepath.Join(dir, state.Kubeconfig)) // None has no expiry.
	if expiry, err := pki.Expiry(stored); err != nil || expiry.Before(time.Now()) {
		return nil, why
	}
	s.Warn("the API does not answer, so this is no new kubeconfig, but the one in the state folder")
	return stored, nil
}

// Store gives the path of the cluster's admin kubeconfig. With renew it replaces even a good one. It keeps its name until it is revoked.
func Store(ctx context.Context, s *session.Session, stored *record.Cluster, settings *clusterfile.Cluster, renew bool) (string, error) {
	servers, err := liveServers(s, settings)
	if err != nil {
		return "", err
	}
	dir, err := s.State.Claim(ctx, stored)
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, state.Kubeconfig)
	if s.DryRun {
		return path, nil
	}
	old := readStored(path)
	if old.name != "" {
		// What cannot be told is no reason for another identity.
		admins := kube.Admins{Client: s.Gateway.API}
		if bound, err := wait.Value(ctx, 0, func(ctx context.Context) (bool, error) { return admins.Has(ctx, old.name) }); err == nil && !bound {
			old = storedFile{}
		}
	}
	var fresh []byte
	switch {
	case old.name == "":
		fresh, _, err = issue(ctx, s, settings, servers[0], Holder{}.newName(), 0)
	case renew || time.Until(old.expiry) < time.Duration(settings.Spec.Certificates.Lifetime)/3 || !bytes.Equal(old.cluster.CertificateAuthorityData, s.Observer.Secrets.CACert()):
		fresh, _, err = issue(ctx, s, settings, servers[0], old.name, 0)
	case slices.Contains(servers, server{old.cluster.Server, old.cluster.TLSServerName}):
		return path, nil
	default:
		old.cluster.Server, old.cluster.TLSServerName = servers[0].url, servers[0].name
		fresh, err = clientcmd.Write(*old.config)
	}
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = atomicfile.WriteFile(path, fresh)
	}
	if err != nil {
		return "", err
	}
	return path, nil
}

// storedFile is the zero value unless the file holds an admin kubeconfig with an identity of its own.
type storedFile struct {
	config  *api.Config
	cluster *api.Cluster
	name    string
	expiry  time.Time
}

func readStored(path string) (none storedFile) {
	data, _ := os.ReadFile(path) // A file that cannot be read is not good either.
	config, err := clientcmd.Load(data)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return none
	}
	current := config.Contexts[config.CurrentContext]
	name, isAdmin := strings.CutPrefix(current.AuthInfo, snapshot.AdminPrefix)
	expiry, err := pki.Expiry(data)
	if err != nil || !isAdmin || config.Clusters[current.Cluster] == nil {
		return none
	}
	return storedFile{config, config.Clusters[current.Cluster], name, expiry}
}
