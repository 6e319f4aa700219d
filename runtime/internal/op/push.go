package op

import (
	"context"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
)

// Push adds a bundle's images to the local registry, on every master or on none.
type Push struct{}

// Needs is the bundle.
func (Push) Needs() Needs { return Needs{Name: "push", Bundle: ToInstall} }

// Observe needs neither etcd nor the API. Workers may need a route to the images of a further registry.
func (Push) Observe(ctx context.Context, w Observer, in Input) error {
	return w.Hosts(ctx, cluster.Listed(in.File), cluster.Active)
}

// Plan evens out the replicas, fills them, and leads the hosts to the new images.
func (o Push) Plan(c *cluster.View, b *plan.Builder) {
	inPhases(c, b, o.admit, requireCluster, useLiveSettings, chooseNoHosts, o.evenOut, fillRegistry, o.route)
}

// admit lets no worker stand in the way.
func (Push) admit(c *cluster.View, b *plan.Builder) {
	admitHosts(c, b, func(a absent) {
		member, _ := c.Snap.Member(a.ID())
		switch {
		case a.Role == record.Master:
			a.bystander()
		case member.State == record.Active:
			b.Warn("%s cannot be reached; if the bundle has images of a registry that is new to the cluster, it finds them only after: installer apply", c.Snap.Label(a.Host))
		}
	})
}

func (Push) route(c *cluster.View, b *plan.Builder) {
	plan.Together(b, "Lead hosts to the images", lists.Filter(c.Hosts, (*cluster.Host).Active), registries{c, b}.addRoutes)
}

func (Push) evenOut(c *cluster.View, b *plan.Builder) {
	if !c.Settings.Spec.Registry.Local.Enabled {
		b.Refuse(refusal.Registry.Because("cluster %s has no local registry", c.Identity.Name).
			Fix("enable spec.registry.local and run installer apply, or name another registry with --to"))
	}
	b.Record = *c.Snap.Record
	c.Include(lists.Filter(c.Hosts, isActiveMaster)...)
	plan.Together(b, "Even out the registry", c.Wanted, replicas{c, b}.catchUp)
}
