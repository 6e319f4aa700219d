// Package state keeps apart what the operator's machine holds of clusters that share a name.
//
// One cluster at a time has the name's folder, so that its paths are the documented ones. Each of the others has
// clusters/ID below it. A ledger says which is which.
package state

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/installer/installer/internal/atomicfile"
)

// What a cluster's folder holds.
const (
	Kubeconfig = "kubeconfig"
	Backups    = "backups"
	Snapshots  = "snapshots"
	logs       = "logs"
)

const (
	ledgerName   = "clusters.json"
	ledgerFormat = 1
)

// Folder is the state folder of a name.
type Folder string

// Cluster is what tells a cluster from others of its name.
type Cluster struct {
	// ID is empty for a cluster that is known only by a kubeconfig.
	ID string `json:"id"`
	// CA is a fingerprint. With OwnCA the user supplied it, and other clusters may have it too.
	CA    string `json:"ca"`
	OwnCA bool   `json:"ownCA,omitempty"`
	// CACert is that CA as PEM, if it is known.
	CACert string `json:"caCert,omitempty"`
	// Masters are as the Clusterfile names them, and Bastion is the way there: two sites may use the same addresses.
	Masters []string `json:"masters"`
	Bastion string   `json:"bastion,omitempty"`
	// Addresses are all the names and addresses of its hosts and its API.
	Addresses []string `json:"addresses"`
}

type entry struct {
	Cluster
	// Apart says that it has clusters/ID, and Gone that it was reset or its hosts were installed anew.
	Apart bool `json:"apart,omitempty"`
	Gone  bool `json:"gone,omitempty"`
}

type ledger struct {
	Format   int      `json:"format"`
	Clusters []*entry `json:"clusters"`
	// Files has the ID of the cluster that wrote each backup and snapshot in the name's folder.
	Files map[string]string `json:"files"`
}

func (l *ledger) find(id string) *entry {
	if i := slices.IndexFunc(l.Clusters, func(e *entry) bool { return e.ID == id }); i >= 0 && id != "" {
		return l.Clusters[i]
	}
	return nil
}

// is says whether two descriptions are of one cluster. Without both IDs, the CA has to tell.
func (c Cluster) is(other Cluster) bool {
	if c.ID != "" && other.ID != "" {
		return c.ID == other.ID
	}
	return c.CA == other.CA && (!c.OwnCA && !other.OwnCA || c.meets(other))
}

func (c Cluster) meets(other Cluster) bool {
	return slices.ContainsFunc(c.Addresses, func(a string) bool { return slices.Contains(other.Addresses, a) })
}

// replaces says whether c was installed on the masters of old. If it took only some, the others may still serve old.
func (c Cluster) replaces(old Cluster, serves Serves) bool {
	if old.ID == "" {
		return c.meets(old)
	}
	left := slices.DeleteFunc(slices.Clone(old.Masters), func(m string) bool { return slices.Contains(c.Addresses, m) })
	return c.Bastion == old.Bastion && len(left) < len(old.Masters) && (len(left) == 0 || !serves(left, old.CACert))
}

// Serves says whether any of the masters still answers for the cluster with this CA.
type Serves func(masters []string, caCert string) bool

// Claim gives the cluster's folder. That is the name's own, unless another cluster had it first and is not gone.
func (f Folder) Claim(c Cluster, serves Serves) (dir string, err error) {
	err = f.update(func(l *ledger) error {
		own := l.find(c.ID)
		if i := slices.IndexFunc(l.Clusters, func(e *entry) bool { return e.ID == "" && e.is(c) }); own == nil && i >= 0 {
			own = l.Clusters[i]
		}
		if own == nil {
			own = &entry{Gone: true}
			l.Clusters = append(l.Clusters, own)
		}
		if own.Gone {
			for _, e := range l.Clusters {
				if !e.Gone && c.replaces(e.Cluster, serves) {
					if err := f.retire(e); err != nil {
						return err
					}
				}
			}
			own.Apart = slices.ContainsFunc(l.Clusters, func(e *entry) bool { return !e.Gone && !e.Apart })
		}
		c.CACert = cmp.Or(c.CACert, own.CACert)
		own.Cluster, own.Gone = c, false
		dir = f.dirOf(own)
		return nil
	})
	return dir, err
}

// Release follows a reset. It removes the cluster's kubeconfig and frees the name. Backups, snapshots and logs stay,
// since they may be all that is left.
func (f Folder) Release(c Cluster) error {
	return f.update(func(l *ledger) (err error) {
		for _, e := range l.Clusters {
			if !e.Gone && e.is(c) {
				e.ID = c.ID
				err = errors.Join(err, f.retire(e))
			}
		}
		if l.find(c.ID) == nil {
			l.Clusters = append(l.Clusters, &entry{Cluster: c, Gone: true})
		}
		return err
	})
}

func (f Folder) retire(e *entry) error {
	e.Gone = true
	if err := os.Remove(filepath.Join(f.dirOf(e), Kubeconfig)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f Folder) dirOf(e *entry) string {
	if e == nil || !e.Apart {
		return string(f)
	}
	return f.apart(e.ID)
}

func (f Folder) apart(id string) string { return filepath.Join(string(f), "clusters", fileWord(id)) }

// fileWord keeps an ID, which a host supplies, from leading anywhere else.
func fileWord(id string) string {
	switch {
	case id == "":
		return "unknown"
	case len(id) > 64 || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789-") != "":
		return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))
	}
	return id
}

// read takes a folder with no ledger, or a damaged one, to belong to the cluster of its kubeconfig.
func (f Folder) read() (*ledger, error) {
	path := filepath.Join(string(f), ledgerName)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l := &ledger{}
	damaged := json.Unmarshal(data, l) != nil || l.Format < 1 || slices.Contains(l.Clusters, nil)
	if l.Format > ledgerFormat {
		return nil, fmt.Errorf("%s was written by a newer installer\n  use that one, or set XDG_STATE_HOME to another folder", path)
	}
	if damaged {
		l = &ledger{Format: ledgerFormat}
		if c, ok := clusterOfKubeconfig(filepath.Join(string(f), Kubeconfig)); ok {
			l.Clusters = []*entry{{Cluster: c}}
		}
	}
	if l.Files == nil {
		l.Files = map[string]string{}
	}
	return l, nil
}

// update locks the ledger, since two clusters may be installed at the same time.
func (f Folder) update(change func(*ledger) error) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(string(f), ".lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	l, err := f.read()
	if err != nil {
		return err
	}
	if err := change(l); err != nil {
		return err
	}
	data, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	path := filepath.Join(string(f), ledgerName)
	if old, _ := os.ReadFile(path); bytes.Equal(old, data) {
		return nil
	}
	return atomicfile.WriteFile(path, data)
}
