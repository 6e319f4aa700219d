// Package record defines what the installer stores: records of each host, of the cluster, of each add-on, and of who
// owns an external etcd.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/format"
)

// The versions of the records that this release writes, and the newest that it reads.
const (
	// Format is that of every record but the cluster's.
	Format        = 1
	ClusterFormat = 3
)

// Where the records lie. The cluster's is on every master.
const (
	HostPath    = "/etc/installer/host.json"
	ClusterPath = "/etc/installer/cluster.json"
)

// Identity tells one cluster from every other, whatever their names. It never changes: CA is the fingerprint of the first.
type Identity struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	CA   string `json:"ca"`
}

// Is says whether other names this cluster. An earlier try of its first install has the same ID, and another CA.
func (i Identity) Is(other Identity) bool { return i.ID == other.ID && i.CA == other.CA }

// Role is a host's part in the cluster.
type Role string

// The roles.
const (
	Master Role = "master"
	Worker Role = "node"
)

// Host is written before anything else on a host, and lists all that a wipe may remove.
type Host struct {
	Format  int          `json:"format"`
	Cluster Identity     `json:"cluster"`
	Role    Role         `json:"role"`
	Name    string       `json:"name"`
	NodeIP  []netip.Addr `json:"nodeIP"`

	// Files are removed, Contents are emptied, and Folders are removed if nothing is left in them.
	Files    []string `json:"files"`
	Contents []string `json:"contents"`
	Folders  []string `json:"folders"`
	// Registries are those of Files that follow spec.registry, and go when it no longer asks for them.
	Registries []string `json:"registries,omitempty"`
	// Borrowed names the packages that the host already had.
	Borrowed []string `json:"borrowed,omitempty"`

	KubeletDir    string `json:"kubeletDir"`
	OwnContainerd bool   `json:"ownContainerd"`
	Flannel       bool   `json:"flannel"`
	// ProxyImage is set when kube-proxy makes state that only kube-proxy can remove.
	ProxyImage string `json:"proxyImage,omitempty"`
}

// Encode gives a record's stored form.
func Encode[R Host | Cluster](r R) []byte {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		panic(err) // Both types hold only strings, numbers and addresses.
	}
	return append(data, '\n')
}

// Decode opens a stored record, and refuses one that a newer release wrote.
func Decode[R stored](data []byte) (*R, error) {
	var head struct {
		Format  int      `json:"format"`
		Cluster Identity `json:"cluster"`
	}
	r := new(R)
	err := json.Unmarshal(data, &head)
	switch newer := format.Check("it", head.Format, (*r).newest()); {
	case newer != nil:
		return nil, newer
	case err != nil:
		return nil, fmt.Errorf("it is damaged: %w", err)
	case head.Format < 1 || head.Cluster.ID == "":
		return nil, errors.New("it is damaged: it has no format or no cluster ID")
	}
	if err = json.Unmarshal(data, r); err == nil {
		err = (*r).check()
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return r, nil
}

// stored is either record. Its check refuses what a plan or a wipe could not safely act on.
type stored interface {
	Host | Cluster
	check() error
	newest() int
}

func (Host) newest() int    { return Format }
func (Cluster) newest() int { return ClusterFormat }

func (h Host) check() error {
	// wipe.sh splits its lists at spaces and expands patterns. The folder of an IPv6 registry has brackets, which it takes as text.
	for _, p := range slices.Concat(h.Files, h.Contents, h.Folders, []string{h.KubeletDir}) {
		if strings.HasPrefix(p, "/etc/containerd/certs.d/[") && !slices.Contains(h.Contents, p) {
			p = strings.Replace(p, "[", "", 1)
		}
		if !path.IsAbs(p) || path.Clean(p) == "/" || strings.ContainsAny(p, " \t\n*?[") {
			return fmt.Errorf("%q is not a path that the installer writes", p)
		}
	}
	return checkNode(h.Name, h.Role, h.NodeIP)
}

func (c Cluster) check() error {
	for _, m := range c.Members {
		if m.ID == "" || !slices.Contains([]State{Active, Abandoned, Removed}, m.State) {
			return fmt.Errorf("member %q has no ID or no known state", m.Name)
		}
		if err := checkNode(m.Name, m.Role, m.NodeIP); err != nil {
			return err
		}
	}
	return c.Keys.check()
}

func checkNode(name string, role Role, ips []netip.Addr) error {
	if name == "" || role != Master && role != Worker || len(ips) == 0 || slices.Contains(ips, netip.Addr{}) {
		return fmt.Errorf("node %q lacks its name, role or address", name)
	}
	return nil
}
