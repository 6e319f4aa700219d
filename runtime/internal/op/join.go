package op

import (
	"context"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Join adds listed hosts at the cluster's live version and settings.
type Join struct {
	Hosts cluster.Targets
	// named picks Hosts. Observe finds them.
	named cluster.Pick
}

// Needs leaves out CAs and passwords: a new host copies a master's files.
func (*Join) Needs() Needs { return Needs{Name: "join", Bundle: ToInstall, Hooks: installHooks()} }

// Observe looks at the masters and the new hosts.
func (o *Join) Observe(ctx context.Context, w Observer, in Input) error {
	look := func() error {
		targets, err := o.Hosts.Find(in.File, in.Snap.Record)
		if err != nil {
			return err
		}
		o.named = cluster.Named(cluster.IDs(targets))
		workers := lists.Filter(targets, func(h *snapshot.Host) bool { return h.Role != record.Master })
		if err := w.Hosts(ctx, append(cluster.ListedMasters(in.File), workers...), cluster.NoOthers); err != nil {
			return err
		}
		return observeFirewalls(ctx, w, in)
	}
	if err := observeGrowth(ctx, w, look); err != nil {
		return err
	}
	w.ExternalEtcd(ctx, false)
	return nil
}

// observeGrowth looks twice, since a host that boots late may be a master, whose record names further hosts.
func observeGrowth(ctx context.Context, w Observer, look func() error) error {
	if err := look(); err != nil {
		return err
	}
	if err := w.AwaitNewHosts(ctx); err != nil {
		return err
	}
	if err := look(); err != nil {
		return err
	}
	return w.Cluster(ctx)
}

// Installs is true of the named hosts.
func (o *Join) Installs(h *snapshot.Host) bool { return h.Listed && o.named(h) }

// Survey serves the preflight.
func (o *Join) Survey(c *cluster.View, b *plan.Builder) {
	survey(c, b, o.admit, useLiveSettings, o.choose)
}

// Plan installs the hosts, and changes nothing that runs.
func (o *Join) Plan(c *cluster.View, b *plan.Builder) {
	inPhases(c, b, o.admit, requireCluster, refuseOpenAdoption, refuseDataLoss, refuseOpenRestore, refuseKeyFaults, useLiveSettings, o.choose, refuseMidUpgrade, admitEtcd, admitKernels, admitNamedFiles, admitFloating, renewEtcdClient, o.change, downloadFirst)
}

func (o *Join) change(c *cluster.View, b *plan.Builder) {
	if !c.Answers() {
		if !revivesByEtcdClient(c, b) {
			b.Refuse(outage(c))
		}
		return
	}
	grow := newGrowth(c, b)
	grow.hooks.once = true
	grow.prepare()
	grow.stage(everyHost, noHost)
	scheduleSnapshots(c, b)
	addFloaters(c, b, c.Masters())
	grow.etcd.warnOfSize()
	verify(c, b)
}

func (o *Join) choose(c *cluster.View, b *plan.Builder) { chooseHosts(c, b, o.Installs, cluster.None) }

func (o *Join) admit(c *cluster.View, b *plan.Builder) {
	admitHosts(c, b, func(a absent) {
		if o.Installs(a.Host) {
			a.refuse()
		} else {
			a.bystander()
		}
	})
}
