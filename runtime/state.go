package runtime

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"filippo.io/age"

	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

func (s *session) stateFolder() (state.Folder, error) {
	if s.StateDir != "" {
		return state.Folder(s.StateDir), nil
	}
	dir, err := StateDir(s.file.Metadata.Name)
	return state.Folder(dir), err
}

// clusterID is empty until a host or a step has said which cluster this is.
func (s *session) clusterID() string {
	if s.claimed != "" {
		return s.claimed
	}
	return s.observer.Identity().ID
}

// claimState gives the folder for this cluster's files.
func (s *session) claimState(ctx context.Context, cluster *record.Cluster) (string, error) {
	folder, err := s.stateFolder()
	if err != nil {
		return "", err
	}
	s.claimed = cluster.Cluster.ID
	return folder.Claim(s.describeCluster(cluster), func(masters []string, ca string) bool {
		return stillServed(ctx, masters, render.APIPort, ca)
	})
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

// releaseState follows a reset.
func (s *session) releaseState() error {
	folder, err := s.stateFolder()
	if identity := s.observer.Identity(); err == nil && identity.ID != "" {
		err = folder.Release(s.describeCluster(&record.Cluster{Cluster: identity}))
	}
	return err
}

// describeCluster goes by the file for a cluster whose record has no members yet.
func (s *session) describeCluster(cluster *record.Cluster) state.Cluster {
	spec := s.file.Spec
	c := state.Cluster{ID: cluster.Cluster.ID, CA: cluster.Cluster.CA, OwnCA: spec.Certificates.CA != clusterfile.OwnCA{}}
	if secrets := s.observer.Secrets; secrets != nil && secrets.Authority != nil {
		c.CACert = string(secrets.CACert())
	}
	if spec.SSH.Bastion != nil {
		c.Bastion = spec.SSH.Bastion.Address
	}
	for _, m := range cluster.Active() {
		if c.Addresses = append(c.Addresses, m.ID); m.Role == record.Master {
			c.Masters = append(c.Masters, m.ID)
		}
		for _, ip := range m.NodeIP {
			c.Addresses = append(c.Addresses, ip.String())
		}
		if h := s.snap.Host(m.ID); h != nil && h.Facts != nil && m.Role == record.Master {
			if _, held := h.Facts.Holds(h.Peer); held {
				c.Addresses = append(c.Addresses, h.Peer.String())
			}
		}
	}
	if c.Masters == nil {
		c.Masters = state.IDs(s.file.Spec.Masters)
		c.Addresses = append(c.Addresses, c.Masters...)
	}
	if public := (&url.URL{Host: spec.API.PublicAddress}).Hostname(); public != "" {
		c.Addresses = append(c.Addresses, public)
	}
	slices.Sort(c.Addresses)
	c.Addresses = slices.Compact(c.Addresses)
	return c
}

// guardState keeps a step that prunes backups or snapshots from those of any other cluster.
func (s *session) guardState(ctx context.Context, step plan.Step, do func() error) error {
	kind, inside := state.Snapshots, func(string) string { return "" }
	switch {
	case step.Action == plan.BackUp && step.Path == "":
		kind, inside = state.Backups, func(path string) string { return clusterOfBackup(ctx, path, s.claimed) }
	case step.Action != plan.SnapshotEtcd:
		return do()
	}
	folder, err := s.stateFolder()
	if err != nil {
		return err
	}
	return folder.Prunable(s.claimed, kind, inside, func(from, to string) {
		s.note(from + " is not known to be this cluster's, and is now kept as " + to)
	}, do)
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
