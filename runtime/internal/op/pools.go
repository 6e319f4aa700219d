package op

import (
	"fmt"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/step"
)

// poolMoves continues the difference between the settings with the members that change their pool.
func poolMoves(c *cluster.View) (lines []string) {
	stored := cluster.PoolsByHost(c.Snap.Live)
	for _, h := range cluster.Listed(c.File) {
		was, member := stored[h.ID()]
		if !member || was == h.Spec.Pool {
			continue
		}
		for _, side := range [][2]string{{"-", was}, {"+", h.Spec.Pool}} {
			if side[1] != "" {
				lines = append(lines, fmt.Sprintf("%s %ss[%s].pool: %q", side[0], h.Role, h.ID(), side[1]))
			}
		}
	}
	return lines
}

// saveSettings gives the steps with which the record takes changed settings: the shared ones once the masters work with
// them, and the pools, which the masters may never try, once the workers do.
func saveSettings(c *cluster.View, b *plan.Builder) (afterMasters, afterWorkers []plan.Step) {
	if b.Earlier == nil {
		return nil, nil
	}
	save := func(settings *clusterfile.Cluster) plan.Step {
		return plan.OnCluster(step.SaveRecord{Settings: settings, Versions: c.NextVersions})
	}
	all := withLivePolicy(c)
	shared := cluster.WithTriedPools(c, all, cluster.NoneYet)
	if cluster.SameDescription(shared, all) {
		return []plan.Step{save(all)}, nil
	}
	// All of a pool's hosts may be away.
	pools, removes := cluster.PoolsByHost(all), lists.Set(b.Removes)
	hasWanted := lists.Set(lists.Map(c.Wanted, func(h *cluster.Host) string { return h.Pool }))
	tried := cluster.WithTriedPools(c, all, func(id string) bool {
		return pools[id] == "" || removes(id) || hasWanted(pools[id])
	})
	return plan.When(!cluster.SameDescription(shared, b.Earlier), save(shared)), plan.When(!cluster.SameDescription(tried, shared), save(tried))
}

// forgetPools takes those out of the record that the file has dropped, and that only hosts which have now left were in.
func forgetPools(c *cluster.View, b *plan.Builder) {
	rest, removes := *c.Settings, lists.Set(b.Removes)
	stays := func(h clusterfile.Host) bool { return !removes(h.ID()) }
	rest.Spec.Masters, rest.Spec.Nodes, rest.Spec.Pools = lists.Filter(rest.Spec.Masters, stays), lists.Filter(rest.Spec.Nodes, stays), c.File.Spec.Pools
	cluster.KeepPools(&rest, c.Settings)
	save := plan.OnCluster(step.SaveRecord{Settings: &rest, Versions: c.NextVersions})
	b.Stage("Forget empty pools", plan.ClusterLane(plan.When(len(rest.Spec.Pools) < len(c.Settings.Spec.Pools), save)...))
}
