package op

import (
	"context"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/step"
)

// Reset destroys the cluster: it wipes every listed host and every member.
type Reset struct {
	// Force goes on without the hosts that cannot be reached.
	Force bool
}

// Needs is only the hooks.
func (*Reset) Needs() Needs { return Needs{Name: "reset", Bundle: ForHooks, Hooks: removeHooks()} }

// Observe needs neither etcd nor the API.
func (*Reset) Observe(ctx context.Context, w Observer, in Input) error {
	return w.Hosts(ctx, cluster.Listed(in.File), cluster.NotRemoved)
}

// Plan wipes.
func (o *Reset) Plan(c *cluster.View, b *plan.Builder) { inPhases(c, b, o.admit, o.wipe) }

func (o *Reset) admit(c *cluster.View, b *plan.Builder) {
	admitHosts(c, b, func(a absent) {
		switch {
		case a.leavesUntouched(o.Force):
		case a.foreign != "":
			a.refuse()
		case !o.Force || a.Refused:
			b.Refuse(silence(c, a.Host).Fix("bring it back, or leave it as it is with --force"))
		}
	})
}

// wipe takes the workers first, while the masters' record can still say who they are.
// For the same reason, the masters that the file lists go last.
func (*Reset) wipe(c *cluster.View, b *plan.Builder) {
	c.List()
	hooks, etcd := hooks{planning: planning{c, b}}, membershipOf(c, b)
	var workers, unlisted, masters []plan.Lane
	for _, h := range c.Hosts {
		if h.Seen.Facts == nil {
			b.Warn("%s is left as it is: %s", h.Label(), h.Seen.Failure)
		}
		if !h.Ours() {
			continue
		}
		group, erased := &masters, etcd.describeReset()
		if !h.Master {
			group, erased = &workers, "erases its pods and data"
		} else if !h.Seen.Listed {
			group = &unlisted
		}
		*group = append(*group, h.Lane(slices.Concat(hooks.beforeRemoval(h), hooks.afterWipe(h, step.Wipe{}, erased))...))
	}
	b.Stage("Wipe workers", workers...)
	b.Stage("Wipe unlisted masters", unlisted...)
	b.Stage("Wipe masters", masters...)
	b.Destroys = b.Changes()
	if b.Destroys {
		etcd.warnOfReset()
	}
}
