package op

import (
	"context"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Restore rebuilds the control plane on the file's masters, from the backup among the inputs or else from a survivor.
type Restore struct {
	// Survivor is the master as the operator named it, and SurvivorID its ID, which Observe finds.
	Survivor   *clusterfile.Host
	SurvivorID string
}

// Needs leaves out the add-ons. They come back with the data, so their sources may be out of reach.
func (*Restore) Needs() Needs {
	return Needs{Name: "restore", Bundle: ToInstall, Hooks: installHooks(), Registries: true}
}

// Observe also looks at the members that only a record names: masters may still serve, and workers must learn the new ones.
func (o *Restore) Observe(ctx context.Context, w Observer, in Input) error {
	present := func(m record.Member) bool {
		return cluster.Active(m) || m.State == record.Abandoned && m.Role == record.Master
	}
	if err := w.Hosts(ctx, cluster.Listed(in.File), present); err != nil {
		return err
	}
	if o.Survivor != nil {
		if err := o.findSurvivor(in); err != nil {
			return err
		}
		return w.Quorum(ctx, true)
	}
	if old := in.Inputs.Backup.Record; old.Cluster.Name == in.File.Metadata.Name {
		unlisted := cluster.Unlisted(in.File, old, func(m record.Member) bool {
			_, known := in.Snap.Member(m.ID)
			return cluster.Active(m) && (!known || in.Snap.Record.Generation < old.Generation)
		})
		if err := w.Hosts(ctx, unlisted, present); err != nil {
			return err
		}
	}
	// A backup brings its own keys, so those on the masters may be past reading.
	_ = w.Quorum(ctx, in.Snap.Record != nil && in.Snap.Record.Restoring != nil)
	return context.Cause(ctx)
}

func (o *Restore) findSurvivor(in Input) error {
	h, err := cluster.Find(in.File, in.Snap.Record, *o.Survivor)
	switch {
	case err != nil:
		return err
	case h.Role != record.Master:
		return cluster.NoSuchHost(h.ID() + " is a worker, and holds no data of etcd\n  name a master as the survivor")
	case in.Snap.Host(h.ID()) == nil:
		return cluster.NoSuchHost(o.Survivor.Address + " was removed from the cluster")
	}
	o.SurvivorID = h.ID()
	return nil
}

// Installs is true only of blank hosts: the others are in use, which is no fault.
func (*Restore) Installs(h *snapshot.Host) bool {
	return h.Listed && h.Facts != nil && h.Facts.Record == nil
}

// Survey serves the preflight.
func (o *Restore) Survey(c *cluster.View, b *plan.Builder) {
	survey(c, b, admitBystanders, (&source{survivor: o.SurvivorID}).load, chooseAllHosts)
}

// Plan makes a one-member etcd on one master, the seed, and lets the others join it as any new master does.
// What the data holds is unknown until then, so each step that depends on it finds out for itself.
func (o *Restore) Plan(c *cluster.View, b *plan.Builder) {
	r := restoration{newGrowth(c, b), &source{survivor: o.SurvivorID}}
	inPhases(c, b, admitRecovery, r.from.load, chooseAllHosts, r.admit, admitNamedFiles, admitFloating, warnOfKernels, r.stage, downloadFirst)
}

func chooseAllHosts(c *cluster.View, b *plan.Builder) { chooseHosts(c, b, cluster.All, cluster.None) }
