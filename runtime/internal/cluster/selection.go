package cluster

import (
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Selection is the hosts that the operator chose: those of a role, those named, and those of some pools.
type Selection struct {
	Masters, Nodes bool
	Hosts          []clusterfile.Host
	Pools          []string
}

// All says that nothing was chosen, which means every host of the file.
func (s Selection) All() bool { return !s.Masters && !s.Nodes && len(s.Hosts)+len(s.Pools) == 0 }

// Find resolves it to hosts that are not yet observed. Without the cluster's record, only the file's node names are known.
func (s Selection) Find(file *clusterfile.Cluster, cluster *record.Cluster) ([]*snapshot.Host, error) {
	chosen := lists.Filter(Listed(file), func(h *snapshot.Host) bool {
		return s.All() || s.Masters && h.Role == record.Master || s.Nodes && h.Role == record.Worker || slices.Contains(s.Pools, h.Spec.Pool)
	})
	for _, pool := range s.Pools {
		if err := file.Spec.CheckPool(pool); err != nil {
			return nil, NoSuchHost(err.Error())
		}
		if !slices.ContainsFunc(chosen, func(h *snapshot.Host) bool { return h.Spec.Pool == pool }) {
			return nil, NoSuchHost("the file has no host in the pool " + pool)
		}
	}
	d, taken := newDirectory(file, cluster), map[string]bool{}
	for _, h := range chosen {
		taken[h.ID()] = true
	}
	for _, typed := range s.Hosts {
		h, err := d.find(typed)
		if err != nil {
			return nil, err
		}
		if member, _ := d.known.Member(h.ID()); !h.Listed && member.State == record.Removed {
			return nil, NoSuchHost(typed.Address + " has left the cluster")
		}
		if !taken[h.ID()] {
			chosen, taken[h.ID()] = append(chosen, h), true
		}
	}
	return chosen, nil
}
