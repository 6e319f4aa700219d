package runtime

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/pki"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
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

// server is where a kubeconfig points. The name is set when the certificate may not hold the URL's own.
type server struct{ url, name string }

// serverOf prefers the address by which SSH reached the master, since the node address may be on a private network.
func (s *session) serverOf(ip netip.Addr) server {
	at := func(ip netip.Addr) string { return "https://" + netip.AddrPortFrom(ip, render.APIPort).String() }
	for _, h := range s.snap.Hosts {
		if h.Facts == nil {
			continue
		}
		_, isMaster := h.Facts.Holds(ip)
		if _, held := h.Facts.Holds(h.Peer); isMaster && held && h.Peer != ip {
			return server{at(h.Peer), "kubernetes"}
		}
	}
	return server{url: at(ip)}
}

func adminKubeconfig(settings *clusterfile.Cluster, secrets *gateway.Secrets, at server) ([]byte, error) {
	admin := pki.Identity{User: "kubernetes-admin", Groups: []string{"kubeadm:cluster-admins"}}
	return secrets.Kubeconfig(settings.Metadata.Name, at.url, at.name, admin)
}

func (s *session) kubeconfigPath() (string, error) {
	dir, err := s.stateDir()
	return filepath.Join(dir, "kubeconfig"), err
}

// refreshKubeconfig rewrites the admin kubeconfig only if it has stopped being good.
func (s *session) refreshKubeconfig(settings *clusterfile.Cluster, secrets *gateway.Secrets, via *gateway.Gateway) (string, error) {
	files, err := render.New(settings)
	if err != nil {
		return "", err
	}
	servers := []server{{url: files.PublicServer()}}
	if servers[0].url == "" {
		servers = nil
		for _, ip := range via.Addresses() {
			servers = append(servers, s.serverOf(ip))
		}
	}
	if len(servers) == 0 {
		return "", errors.New("no master is live to point the kubeconfig at; see: installer status")
	}
	path, err := s.kubeconfigPath()
	if err != nil {
		return "", err
	}
	// A file that cannot be read is not good either.
	if old, _ := os.ReadFile(path); stillGood(old, secrets.CACert(), servers, time.Duration(settings.Spec.Certificates.Lifetime)) {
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

// forgetKubeconfig keeps the logs and the snapshots, which may be all that is left of the cluster.
func (s *session) forgetKubeconfig(p *plan.Plan) error {
	path, err := s.kubeconfigPath()
	if err != nil || !p.Changes() {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// chooseServer takes the named master, or else the public address, or else a live master.
func (s *session) chooseServer(master *clusterfile.Host) (server, error) {
	if master != nil {
		_, ids, err := s.find(Hosts{Masters: []clusterfile.Host{*master}})
		if err != nil {
			return server{}, err
		}
		member, _ := s.snap.Record.Member(ids[0])
		if member.State != record.Active {
			return server{}, marked{fmt.Errorf("%s is not in the cluster", ids[0]), ErrNoSuchHost}
		}
		return s.serverOf(member.NodeIP[0]), nil
	}
	files, err := render.New(s.snap.Live)
	if err != nil {
		return server{}, err
	}
	if public := files.PublicServer(); public != "" {
		return server{url: public}, nil
	}
	if live := s.observer.Gateway.Addresses(); len(live) > 0 {
		return s.serverOf(live[0]), nil
	}
	return server{}, errors.New("no master is live to point the kubeconfig at; see: installer status")
}
