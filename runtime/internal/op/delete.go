package op

import (
	"context"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
)

// Delete drains hosts, takes them out of etcd and the cluster, and wipes them.
type Delete struct {
	Hosts cluster.Targets
	// IDs are those of Hosts. Observe finds them.
	IDs   []string
	Drain Drain
}

// Needs is only the hooks.
func (*Delete) Needs() Needs { return Needs{Name: "delete", Bundle: ForHooks, Hooks: removeHooks()} }

// Observe looks at the masters first, since only their record can say which host a node name means.
func (o *Delete) Observe(ctx context.Context, w Observer, in Input) error {
	if err := w.Hosts(ctx, cluster.ListedMasters(in.File), cluster.NoOthers); err != nil {
		return err
	}
	if in.Snap.Record != nil {
		targets, err := o.Hosts.Find(in.File, in.Snap.Record)
		if err != nil {
			return err
		}
		o.IDs = cluster.IDs(targets)
		if err := w.Hosts(ctx, targets, cluster.NoOthers); err != nil {
			return err
		}
	}
	if err := observeFirewalls(ctx, w, in); err != nil {
		return err
	}
	if err := w.Cluster(ctx); err != nil {
		return err
	}
	return w.Losses(ctx, cluster.Named(o.IDs))
}

// Plan removes the hosts.
func (o *Delete) Plan(c *cluster.View, b *plan.Builder) {
	inPhases(c, b, o.admit, requireCluster, refuseDataLoss, o.refuseOpenRestore, useLiveSettings, o.choose, keepEndpoint, admitEtcd, admitKernels, requireAnswers, o.change)
}

func (o *Delete) change(c *cluster.View, b *plan.Builder) {
	grow := newGrowth(c, b)
	grow.prepare()
	// The masters are freed of their taint before the last worker goes.
	grow.stage(everyHost, noHost)
	newRemoval(c, b, o.Drain).stage()
	grow.firewalls.narrow()
	grow.etcd.warnOfSize()
	verify(c, b)
}

func (o *Delete) choose(c *cluster.View, b *plan.Builder) {
	chooseHosts(c, b, cluster.None, cluster.Named(o.IDs))
}

func (o *Delete) admit(c *cluster.View, b *plan.Builder) {
	admitHosts(c, b, func(a absent) {
		switch {
		case !slices.Contains(o.IDs, a.ID()):
			a.bystander()
		case a.leavesUntouched(o.Drain.Force):
		case o.Drain.Force && a.foreign == "":
			// It never joined, so it only leaves the file.
		default:
			a.refuseRemoval()
		}
	})
}

// refuseOpenRestore gives way to --force, since a host that is lost may be what stops the restore.
func (o *Delete) refuseOpenRestore(c *cluster.View, b *plan.Builder) {
	if !o.Drain.Force {
		refuseOpenRestore(c, b)
	}
}
