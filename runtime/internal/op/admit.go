package op

import (
	"cmp"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// absent is a host that the plan cannot touch: it is silent, turned us away, or is another's. Its methods are the ways to take that.
type absent struct {
	planning
	*snapshot.Host
	// foreign says why it is another's, if it is.
	foreign string
}

// admitHosts finds the cluster that the file means, and lets judge decide of each absent host. It is false if the hosts disagree.
func admitHosts(c *cluster.View, b *plan.Builder, judge func(absent)) bool {
	var err error
	if c.Identity, err = c.Snap.Identify(c.File.Metadata.Name); err != nil {
		b.Refuse(refusal.Access.Of(err))
		return false
	}
	for _, h := range c.Snap.Hosts {
		if foreign := c.Snap.Foreign(h, c.Identity); foreign != "" || h.Facts == nil {
			judge(absent{planning{c, b}, h, foreign})
		}
	}
	return true
}

// admitBystanders is for an operation that needs no host in particular.
func admitBystanders(c *cluster.View, b *plan.Builder) { admitHosts(c, b, absent.bystander) }

func silence(c *cluster.View, h *snapshot.Host) refusal.Reason {
	return refusal.Access.On(c.Snap.Label(h), "%s", h.Failure)
}

// refuse is for a host that the operation cannot do without.
func (a absent) refuse() {
	if a.foreign == "" {
		a.b.Refuse(silence(a.c, a.Host))
		return
	}
	a.b.Refuse(refusal.Access.On(a.c.Snap.Label(a.Host), "%s", a.foreign).
		Fix("nothing on it was touched; take it out of the file, or clean it with the tool that installed it"))
}

// leaveOut lets the rest go on past a host that is only silent, and the run fail at its end.
func (a absent) leaveOut() {
	if a.foreign != "" || a.Refused {
		a.refuse()
		return
	}
	a.b.Problems = append(a.b.Problems, silence(a.c, a.Host))
}

// bystander only warns of a host that is silent. One that the file no longer lists is looked at just for its etcd member and
// its copy of the record, and a worker just for its firewall.
func (a absent) bystander() {
	switch member, _ := a.c.Snap.Member(a.ID()); {
	case !a.Listed:
	case a.c.Snap.InMaintenance(a.Host):
		a.b.Warn("%s is in maintenance, and is left out", a.c.Snap.Label(a.Host))
	case a.Role == record.Worker && member.State == record.Active:
		a.b.Warn("%s: %s", a.c.Snap.Label(a.Host), cmp.Or(a.foreign, a.Failure))
	case a.foreign != "" || a.Refused:
		a.refuse()
	default:
		a.b.Warn("%s", silence(a.c, a.Host))
	}
}

// leavesUntouched says whether a member can be struck from the cluster as it is.
func (a absent) leavesUntouched(force bool) bool {
	member, known := a.c.Snap.Member(a.ID())
	return known && (force || member.State == record.Removed && !a.Listed)
}

func (a absent) refuseRemoval() {
	if a.foreign != "" {
		a.refuse()
		return
	}
	a.b.Refuse(silence(a.c, a.Host).Fix("bring it back, or remove it untouched: installer delete --force --%ss %s", a.Role, a.ID()))
}

func requireCluster(c *cluster.View, b *plan.Builder) {
	if c.Snap.Record == nil {
		b.Refuse(cluster.NoCluster(c.File, c.Snap))
	}
}

// refuseDataLoss keeps every change away from a cluster whose data is gone.
func refuseDataLoss(c *cluster.View, b *plan.Builder) {
	if loss, lost := cluster.DataLoss(c.Snap); lost {
		b.Refuse(notNow(c, "changed", loss))
	}
}

// refuseKeyFaults comes before whatever would copy the masters' keys.
func refuseKeyFaults(c *cluster.View, b *plan.Builder) { b.Refuse(c.Snap.KeyFaults...) }

func chooseHosts(c *cluster.View, b *plan.Builder, wants, removes cluster.Pick) {
	b.Refuse(c.Choose(wants, removes)...)
	b.Removes = lists.Map(c.Leaving, func(h *cluster.Host) string { return h.ID })
}

func chooseNoHosts(c *cluster.View, b *plan.Builder) { chooseHosts(c, b, cluster.None, cluster.None) }

func everyHost(*cluster.Host) bool { return true }
func noHost(*cluster.Host) bool    { return false }
