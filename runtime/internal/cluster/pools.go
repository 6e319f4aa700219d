package cluster

import (
	"maps"
	"reflect"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
)

// PoolsByHost gives the pool of each host in the settings, by the host's ID. It is empty for a host in none.
func PoolsByHost(settings *clusterfile.Cluster) map[string]string {
	pools := map[string]string{}
	if settings != nil {
		for _, h := range slices.Concat(settings.Spec.Masters, settings.Spec.Nodes) {
			pools[h.ID()] = h.Pool
		}
	}
	return pools
}

// SamePools compares two stored settings' pools, and the hosts in each.
func SamePools(a, b *clusterfile.Cluster) bool {
	return reflect.DeepEqual(a.Spec.Pools, b.Spec.Pools) && maps.Equal(PoolsByHost(a), PoolsByHost(b))
}

// KeepPools takes from the stored settings each pool that a host or a hook still names, and that the settings lack.
func KeepPools(settings, stored *clusterfile.Cluster) {
	s := &settings.Spec
	named := map[string]bool{}
	for _, pool := range PoolsByHost(settings) {
		named[pool] = true
	}
	for _, hook := range s.Hooks {
		named[hook.Pool] = true
	}
	s.Pools = slices.Concat(s.Pools, lists.Filter(stored.Spec.Pools, func(p clusterfile.Pool) bool {
		_, has := s.Pool(p.Name)
		return named[p.Name] && !has
	}))
}

// WithTriedPools gives the settings with the pools as the record may have them while only some hosts have the file's.
// Each other node stays in its stored pool, and that pool as it is stored, so that a join spreads nothing untried.
// A pool with no such node is the file's: the record has nothing about it that is known to work.
func WithTriedPools(c *View, settings *clusterfile.Cluster, hasTheFiles func(id string) bool) *clusterfile.Cluster {
	tried, stored := *settings, c.StoredSettings()
	was, waiting := PoolsByHost(stored), map[string]bool{}
	for _, m := range c.Snap.Record.Active() {
		if api := c.Snap.API; hasTheFiles(m.ID) || api != nil && api.Nodes[m.Name].Name == "" {
			delete(was, m.ID)
		}
	}
	for _, hosts := range []*[]clusterfile.Host{&tried.Spec.Masters, &tried.Spec.Nodes} {
		*hosts = slices.Clone(*hosts)
		for i, h := range *hosts {
			if pool, waits := was[h.ID()]; waits {
				(*hosts)[i].Pool, waiting[pool] = pool, true
			}
		}
	}
	tried.Spec.Pools = lists.Map(c.File.Spec.Pools, func(p clusterfile.Pool) clusterfile.Pool {
		if old, known := stored.Spec.Pool(p.Name); known && waiting[p.Name] {
			return old
		}
		return p
	})
	KeepPools(&tried, stored)
	return &tried
}

// NoneYet is for WithTriedPools before any host has changed.
func NoneYet(string) bool { return false }

// Pool is what the host's pool comes to.
func (d Disk) Pool() render.Pool { return d.Files.Pools[d.host.Pool] }

// HasPool says whether a host that the plan is not about has its pool's settings for kubelet and containerd already.
func (d Disk) HasPool() bool {
	h := *d.host
	if !h.Active() || settleAddresses(&h) != nil || settlePaths(&h) != nil {
		return false
	}
	groups, err := d.Files.Host(h.Node.Node)
	return err == nil && !slices.ContainsFunc(groups, func(g render.Group) bool {
		return (g.Name == render.Kubelet || g.Name == render.Containerd) && !d.Has(g)
	})
}
