package session

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"filippo.io/age"

	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// State is the cluster's folder on the operator's machine.
type State struct {
	session *Session
	// claimed is the ID of the cluster for which Claim was called, and dir what that gave.
	claimed, dir string
}

// Folder gives that of all the clusters with the file's name.
func (st *State) Folder() (state.Folder, error) {
	dir, err := st.session.StateDir(st.session.File.Metadata.Name)
	return state.Folder(dir), err
}

// Identify notes the ID of a cluster that the run has created or restored.
func (st *State) Identify(id string) { st.claimed = id }

// ClusterID is empty until a host or a step has said which cluster this is.
func (st *State) ClusterID() string {
	if st.claimed != "" {
		return st.claimed
	}
	return st.session.Observer.Identity().ID
}

// Claim gives the folder for this cluster's files.
func (st *State) Claim(ctx context.Context, cluster *record.Cluster) (string, error) {
	folder, err := st.Folder()
	if err != nil {
		return "", err
	}
	st.claimed = cluster.Cluster.ID
	st.dir, err = folder.Claim(st.describe(cluster), func(masters []string, ca string) bool {
		return stillServed(ctx, masters, render.APIPort, ca)
	})
	return st.dir, err
}

// stillServed says whether an API server on one of the masters has a certificate from this CA.
func stillServed(ctx context.Context, masters []string, port int, caCert string) bool {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(caCert)) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: "kubernetes", MinVersion: tls.VersionTLS12}}
	var served atomic.Bool
	wait.Each(ctx, len(masters), masters, func(ctx context.Context, host string) {
		if name, _, err := net.SplitHostPort(host); err == nil {
			host = name // The port is SSH's.
		}
		if conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			served.Store(true)
			conn.Close()
		}
	})
	return served.Load()
}

// Release follows a reset. It keeps the logs and the snapshots, which may be all that is left of the cluster.
func (st *State) Release() error {
	folder, err := st.Folder()
	if identity := st.session.Observer.Identity(); err == nil && identity.ID != "" {
		err = folder.Release(st.describe(&record.Cluster{Cluster: identity}))
	}
	return err
}

// describe goes by the file for a cluster whose record has no members yet.
func (st *State) describe(cluster *record.Cluster) state.Cluster {
	spec := st.session.File.Spec
	c := state.Cluster{ID: cluster.Cluster.ID, CA: cluster.Cluster.CA, OwnCA: spec.Certificates.CA != clusterfile.OwnCA{}}
	if secrets := st.session.Observer.Secrets; secrets != nil && secrets.Authority != nil {
		c.CA, c.CACert = secrets.Fingerprint(), string(secrets.CACert())
	}
	if spec.SSH.Bastion != nil {
		c.Bastion = spec.SSH.Bastion.Address
	}
	for _, m := range cluster.Active() {
		c.Addresses = append(c.Addresses, m.ID)
		if m.Role == record.Master {
			c.Masters = append(c.Masters, m.ID)
		}
		for _, ip := range m.NodeIP {
			c.Addresses = append(c.Addresses, ip.String())
		}
		if h := st.session.Snap.Host(m.ID); h != nil && h.Facts != nil && m.Role == record.Master {
			if _, held := h.Facts.Holds(h.Peer); held {
				c.Addresses = append(c.Addresses, h.Peer.String())
			}
		}
	}
	if c.Masters == nil {
		c.Masters = state.IDs(st.session.File.Spec.Masters)
		c.Addresses = append(c.Addresses, c.Masters...)
	}
	if public := (&url.URL{Host: spec.API.PublicAddress}).Hostname(); public != "" {
		c.Addresses = append(c.Addresses, public)
	}
	if floating := spec.API.FloatingAddress; floating.IsValid() {
		c.Addresses = append(c.Addresses, floating.String())
	}
	slices.Sort(c.Addresses)
	c.Addresses = slices.Compact(c.Addresses)
	return c
}

// Backups lends the claimed cluster's folder for backups, once those of any other cluster are out of it.
func (st *State) Backups(ctx context.Context, use func(dir string) error) error {
	return st.lend(state.Backups, func(path string) string { return clusterOfBackup(ctx, path, st.claimed) }, use)
}

// Snapshots is Backups for etcd's snapshots, which do not say whose they are.
func (st *State) Snapshots(_ context.Context, use func(dir string) error) error {
	return st.lend(state.Snapshots, func(string) string { return "" }, use)
}

func (st *State) lend(kind string, inside func(path string) string, use func(dir string) error) error {
	folder, err := st.Folder()
	if err != nil {
		return err
	}
	return folder.Prunable(st.claimed, kind, inside, func(from, to string) {
		st.session.Note(from + " is not known to be this cluster's, and is now kept as " + to)
	}, func() error { return use(filepath.Join(st.dir, kind)) })
}

// clusterOfBackup gives the ID in a backup's record, or "" if it is encrypted or damaged.
func clusterOfBackup(ctx context.Context, path, likely string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return ""
	}
	// This reads only the file's start.
	if _, err := backup.Target(path, record.Identity{ID: likely}, false); err == nil {
		return likely
	}
	locked := func(bool) ([]age.Identity, error) { return nil, errors.New("it is encrypted") }
	if b, err := backup.Read(ctx, io.NewSectionReader(file, 0, info.Size()), locked); err == nil {
		return b.Record.Cluster.ID
	}
	return ""
}
