package op

import (
	"context"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// Renew gives every member new certificates and kubeconfigs with the file's lifetime, under the same CAs.
type Renew struct{}

// Needs is nothing.
func (Renew) Needs() Needs { return Needs{Name: "certs renew"} }

// Observe looks at every member.
func (Renew) Observe(ctx context.Context, w Observer, in Input) error {
	if err := w.Hosts(ctx, cluster.Listed(in.File), cluster.Active); err != nil {
		return err
	}
	if err := w.Cluster(ctx); err != nil {
		return err
	}
	w.ExternalEtcd(ctx, false)
	return nil
}

// Plan needs neither etcd nor the API, which may be down for the very want of it.
func (o Renew) Plan(c *cluster.View, b *plan.Builder) {
	inPhases(c, b, o.admit, requireCluster, refuseOpenAdoption, requireKeys, o.useSettings, chooseNoHosts, o.choose, o.renew)
}

func (Renew) admit(c *cluster.View, b *plan.Builder) {
	admitHosts(c, b, func(a absent) {
		if a.Listed || a.foreign == "" {
			a.leaveOut()
		}
	})
}

func (Renew) useSettings(c *cluster.View, b *plan.Builder) {
	settings := c.LiveSettings()
	settings.Spec.Certificates.Lifetime = c.File.Spec.Certificates.Lifetime
	keepSettings(c, b, settings)
}

func (Renew) choose(c *cluster.View, b *plan.Builder) {
	for _, h := range c.Hosts {
		switch {
		case !h.Active() || !h.Started():
		case c.Snap.Superseded(h.Seen):
			b.Warn("%s", cluster.DescribeSuperseded(c.Snap, h.Seen))
		case !h.Master && h.Disk().OldKeys() != "":
			b.Warn("%s is left out, since %s; run: installer apply", h.Label(), missedRotation(record.CAs))
		default:
			b.Refuse(c.Want(h)...)
		}
	}
}

func (Renew) renew(c *cluster.View, b *plan.Builder) {
	b.Record, b.Keepers, b.Via = *c.Snap.Record, cluster.Nodes(c.Masters()), cluster.Nodes(lists.Filter(c.Masters(), (*cluster.Host).Serves))
	// Saving the record would close a restore that is yet to be resumed.
	changed := b.Record.Restoring == nil && c.Settings.Spec.Certificates.Lifetime != c.Snap.Live.Spec.Certificates.Lifetime
	b.Stage("Prepare the cluster", plan.ClusterLane(plan.When(changed, plan.OnCluster(step.SaveRecord{}))...))
	stageRenewal(b, c.Wanted, func(h *cluster.Host) []plan.Step { return append(renewReplica(c, h), retime(c, b, h)...) })
	b.Stage("Verify", plan.ClusterLane(plan.OnCluster(step.Verify{Nodes: cluster.Nodes(c.Wanted)})))
}

// retime tells a master's timer of a new lifetime, or it would renew the certificates back to the old one.
func retime(c *cluster.View, b *plan.Builder, h *cluster.Host) []plan.Step {
	changed, _ := newInstaller(c, b).changedGroups(h)
	due := slices.Contains(changed, render.Renewal) && h.Facts.Stamps.Sum(string(render.Renewal)) != ""
	return plan.When(due, h.Step(step.Configure{Groups: []render.GroupName{render.Renewal}}))
}

// renewOutdated renews where the names or the lifetime have changed, or a host has not done so by itself in time.
func renewOutdated(c *cluster.View, b *plan.Builder) {
	due := lists.Filter(c.Wanted, func(h *cluster.Host) bool {
		// An upgrade renews them anyway, and so does a new CA.
		return h.Rolls() && h.Disk().OldKeys() != record.CAs && (h.Disk().Outdated(render.CertificatesComponent) || h.Disk().Overdue() && !h.Disk().Behind(render.KubeletComponent))
	})
	stageRenewal(b, due, func(*cluster.Host) []plan.Step { return nil })
}

// stageRenewal first takes the masters that are down, together, since each may need the others. Those that serve follow in turn.
func stageRenewal(b *plan.Builder, hosts []*cluster.Host, also func(*cluster.Host) []plan.Step) {
	renew := func(h *cluster.Host) []plan.Step {
		restarts := kubeletRestart
		if h.Master {
			restarts = "restarts kubelet, the scheduler and the controller manager"
		}
		return slices.Concat([]plan.Step{h.Step(step.RenewCertificates{}).Disrupting(restarts)}, also(h), []plan.Step{h.Step(step.AwaitRestart{NotReady: !h.Ready()})})
	}
	var previous, down []plan.Ref
	masters := lists.FirstThose(lists.Filter(hosts, (*cluster.Host).IsMaster), func(h *cluster.Host) bool { return !h.Serves() })
	plan.Together(b, "Renew the masters' certificates", masters, func(h *cluster.Host) []plan.Step {
		steps, back := renew(h), h.Ref(step.AwaitRestart{})
		if h.Serves() {
			steps[0].Needs, steps[0].After, previous = previous, down, []plan.Ref{back}
		} else {
			down = append(down, back)
		}
		return steps
	})
	plan.Together(b, "Renew the workers' certificates", lists.Filter(hosts, (*cluster.Host).IsWorker), renew)
}
