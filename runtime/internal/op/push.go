package op

import (
	"context"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
)

// Push adds a bundle's images to the local registry, on every master or on none.
type Push struct{}

// Needs is the bundle.
func (Push) Needs() Needs { return Needs{Name: "push", Bundle: ToInstall} }

// Observe needs neither etcd nor the API.
func (Push) Observe(ctx context.Context, w Observer, in Input) error {
	return w.Hosts(ctx, cluster.ListedMasters(in.File), cluster.NoOthers)
}

// Plan evens out the replicas, and fills them.
func (o Push) Plan(c *cluster.View, b *plan.Builder) {
	inPhases(c, b, admitBystanders, requireCluster, useLiveSettings, chooseNoHosts, o.evenOut, fillRegistry)
}

func (Push) evenOut(c *cluster.View, b *plan.Builder) {
	if !c.Settings.Spec.Registry.Local.Enabled {
		b.Refuse(refusal.Registry.Because("cluster %s has no local registry", c.Identity.Name).
			Fix("enable spec.registry.local and run installer apply, or name another registry with --to"))
	}
	b.Record, c.Wanted = *c.Snap.Record, lists.Filter(c.Hosts, isActiveMaster)
	plan.Together(b, "Even out the registry", c.Wanted, registries{c, b}.catchUp)
}
