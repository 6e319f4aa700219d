package op

import (
	"cmp"
	"context"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// Backup writes one file with etcd's data, the CAs and keys, and the cluster's record.
type Backup struct {
	// Path is the file to write. Without one, the backup goes into the state folder.
	Path string
	// Force replaces a file at Path that is not known to be a backup of this cluster.
	Force bool
}

// Needs is nothing.
func (*Backup) Needs() Needs { return Needs{Name: "backup"} }

// Observe needs etcd, but not the API.
func (o *Backup) Observe(ctx context.Context, w Observer, in Input) (err error) {
	if err := w.Hosts(ctx, cluster.ListedMasters(in.File), cluster.NoOthers); err != nil {
		return err
	}
	if err := w.Quorum(ctx, true); err != nil || o.Path == "" || in.Snap.Record == nil {
		return err
	}
	o.Path, err = w.BackupTarget(o.Path, o.Force)
	return err
}

// Plan has one step.
func (o *Backup) Plan(c *cluster.View, b *plan.Builder) {
	inPhases(c, b, admitRecovery, requireCluster, o.admit, o.backUp)
}

// admitRecovery is the first phase of a backup and of a restore.
func admitRecovery(c *cluster.View, b *plan.Builder) {
	admitBystanders(c, b)
	membershipOf(c, b).admitRecovery()
}

func (*Backup) admit(c *cluster.View, b *plan.Builder) {
	if !c.Created() {
		b.Refuse(refusal.EtcdData.Because("cluster %s has nothing to back up yet", c.Identity.Name).Fix("finish its first install with: installer apply"))
	} else if loss, lost := cluster.DataLoss(c.Snap); lost {
		b.Refuse(notNow(c, "backed up", loss))
	}
}

func (o *Backup) backUp(c *cluster.View, b *plan.Builder) {
	refuseKeyFaults(c, b)
	c.List()
	for _, h := range c.Hosts {
		if len(h.Seen.BadKeys) > 0 {
			b.Warn("%s has a bad copy of %s, which the backup does not use; repair it with: installer apply", c.Snap.Label(h.Seen), lists.Join(h.Seen.BadKeys))
		}
	}
	b.Record, b.Via = *c.Snap.Record, cluster.Nodes(lists.Filter(c.Hosts, func(h *cluster.Host) bool {
		if !h.Master || !h.Ours() || c.Snap.Superseded(h.Seen) {
			return false
		}
		member, _ := c.Snap.Etcd.At(h.IP())
		return member.Readable()
	}))
	if len(b.Via) == 0 {
		b.Refuse(notNow(c, "backed up", unanswered(c, cmp.Or(c.Snap.Outage, "no master that answers has a healthy etcd"))))
		return
	}
	// Any master will do: etcd's data takes a newer form only after all have been upgraded.
	b.Stage("Back up", plan.ClusterLane(plan.OnCluster(step.BackUp{Path: o.Path, Release: versionOf(c.Snap.Host(b.Via[0].ID).Facts, artifacts.Kubeadm)})))
}

// versionOf gives the zero version if the host does not tell.
func versionOf(f *snapshot.Facts, pkg artifacts.Package) clusterfile.Version {
	version, _ := clusterfile.ParseVersion(f.Stamps.PackageVersion(string(pkg)))
	return version
}
