package op

import (
	"context"
	"maps"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// Apply makes the cluster match the file.
type Apply struct {
	// Prune removes the members that the file no longer lists.
	Prune bool
	// MaxUnavailable is how many workers are updated at once.
	MaxUnavailable int
	Drain          Drain
	// Only, unless it is the zero value, are the hosts to change.
	Only cluster.Selection
	// named is true of their IDs. Observe finds them.
	named func(id string) bool
}

// Needs is everything.
func (*Apply) Needs() Needs {
	return Needs{Name: "apply", Bundle: ToInstall, Hooks: slices.Concat(installHooks(), removeHooks()), Registries: true, Addons: true, HealthWhenDry: true}
}

// Observe looks at every listed host, and at the other members if they are to be pruned or their firewalls must follow.
func (o *Apply) Observe(ctx context.Context, w Observer, in Input) error {
	look := func() error {
		if !o.Only.All() {
			return o.lookAtChosen(ctx, w, in)
		}
		unlistedToo := o.Prune || in.File.Spec.Preflight.OpenFirewall
		return w.Hosts(ctx, cluster.Listed(in.File), func(m record.Member) bool { return unlistedToo && cluster.Active(m) })
	}
	if err := observeGrowth(ctx, w, look); err != nil {
		return err
	}
	w.ExternalEtcd(ctx, true)
	return w.Losses(ctx, func(h *snapshot.Host) bool {
		if !o.Installs(h) {
			return o.Prune && !h.Listed || o.chosen(h) && awaitsMaintenance(in.Snap, h)
		}
		return h.Facts != nil && h.Facts.Stamps.Started() && h.Facts.Stamps.Release(string(render.KubeletComponent)) != in.File.Spec.Kubernetes.String()
	})
}

// Installs leaves out the hosts in maintenance.
func (o *Apply) Installs(h *snapshot.Host) bool { return o.chosen(h) && !h.Spec.Maintenance }

// chosen is true of every listed host, or of those that the operator named.
func (o *Apply) chosen(h *snapshot.Host) bool {
	return h.Listed && (o.Only.All() || o.named(h.ID()))
}

// Survey serves the preflight, and the command check.
func (o *Apply) Survey(c *cluster.View, b *plan.Builder) {
	survey(c, b, o.admit, o.useSettings, o.choose)
}

// Plan creates, repairs or changes the cluster.
func (o *Apply) Plan(c *cluster.View, b *plan.Builder) {
	inPhases(c, b, o.admit, refuseDataLoss, refuseKeyFaults, o.useSettings, o.choose, admitTakeover, checkUpgradePath, admitEtcd, admitKernels, admitNamedFiles, admitFloating, renewEtcdClient, o.change, downloadFirst, o.refuseUnchosen)
}

func (o *Apply) useSettings(c *cluster.View, b *plan.Builder) {
	switch {
	case o.Only.All():
		useFileSettings(c, b)
	case o.Prune:
		b.Refuse(refusal.Settings.Because("an apply to chosen hosts removes nothing, so it cannot prune").Fix(applyToAll))
	default:
		useCanarySettings(c, b)
	}
}

func (o *Apply) change(c *cluster.View, b *plan.Builder) {
	switch {
	case len(interrupted(c)) > 0:
		settleUpdates(c, b)
	case c.Answers() && c.Partial:
		o.changeChosen(c, b)
	case c.Answers():
		o.changeLive(c, b)
	case revivesByEtcdClient(c, b):
		b.Again = true
	case revivesByFirewall(c, b), revive(c, b):
	case c.Created():
		b.Refuse(outage(c))
	default:
		inPhases(c, b, admitCreation, o.create)
	}
}

func (o *Apply) create(c *cluster.View, b *plan.Builder) {
	creation{newInstaller(c, b)}.stage()
	scheduleSnapshots(c, b)
	setFloatingAddress(c, b, c.Masters())
	fillRegistry(c, b)
	addons{planning{c, b}, o.Prune}.stage()
	stageVerify(c, b, true, c.Wanted)
}

// changeLive adds before it removes, so that a replacement is in place before the host it replaces goes.
func (o *Apply) changeLive(c *cluster.View, b *plan.Builder) {
	grow := newGrowth(c, b)
	adopted := takeover{grow.installer, o.Drain}
	grow.prepare(func() { adopted.stage(max(o.MaxUnavailable, 1)) })
	roll := newRollout(grow.installer, o.Drain)
	roll.admit()
	if (c.UpgradeAhead() || patchesEtcd(c)) && !b.Any(plan.Is[step.BackUp]) {
		// An upgrade that resumes takes none, which might displace the one from before the first change.
		grow.etcd.backUpFirst()
	}
	renameImages(c, b)
	catchUpWorkers(c, b, max(o.MaxUnavailable, 1))
	grow.stage(func(h *cluster.Host) bool { return !roll.holdsBack(h) }, roll.changes)
	catchUpPods(c, b, max(o.MaxUnavailable, 1))
	renewOutdated(c, b)
	// The certificates have just lost any earlier address, and the rollout may take hours.
	late := lists.Filter(c.Masters(), roll.holdsBack)
	setFloatingAddress(c, b, lists.Filter(c.Masters(), func(h *cluster.Host) bool { return !slices.Contains(late, h) }))
	roll.stage(max(o.MaxUnavailable, 1))
	adopted.encrypt()
	grow.stage(roll.holdsBack, roll.changes)
	setNetworkPolicy(c, b)
	scheduleSnapshots(c, b)
	addFloaters(c, b, late)
	fillRegistry(c, b)
	addons{planning{c, b}, o.Prune}.stage()
	stageMaintenance(c, b, o.Drain, o.chosen)
	newRemoval(c, b, o.Drain).stage()
	forgetPools(c, b)
	grow.firewalls.narrow()
	verify(c, b)
	adopted.end()
	o.reportStrangers(c, b)
	warnOfHardening(c, b)
	warnOfRotation(c, b)
}

func (o *Apply) prunes(c *cluster.View) cluster.Pick {
	return func(h *snapshot.Host) bool {
		member, _ := c.Snap.Member(h.ID())
		return o.Prune && !h.Listed && member.State == record.Active && !c.Relisted(member)
	}
}

func (o *Apply) choose(c *cluster.View, b *plan.Builder) { chooseHosts(c, b, o.Installs, o.prunes(c)) }

func (o *Apply) admit(c *cluster.View, b *plan.Builder) {
	prunes := o.prunes(c)
	identified := admitHosts(c, b, func(a absent) {
		switch {
		case prunes(a.Host):
			a.refuseRemoval()
		case c.Snap.InMaintenance(a.Host):
		case o.chosen(a.Host):
			a.leaveOut()
		default:
			a.bystander()
		}
	})
	refuseMarkedStrangers(c, b)
	if !identified || !slices.ContainsFunc(c.Snap.Hosts, prunes) {
		return
	}
	// A silent newcomer may be the replacement of a host to be pruned, or that very host.
	for _, h := range c.Snap.Hosts {
		if member, _ := c.Snap.Member(h.ID()); h.Listed && h.Facts == nil && !h.Refused && member.State != record.Active {
			b.Refuse(silence(c, h).Fix("nothing is pruned while a new host is silent; bring it up, or take it out of the file"))
		}
	}
}

// reportStrangers names what is in the cluster and not in the file.
func (o *Apply) reportStrangers(c *cluster.View, b *plan.Builder) {
	for _, m := range c.Snap.Record.Active() {
		if seen := c.Snap.Host(m.ID); (seen == nil || !seen.Listed) && !o.Prune && !c.Relisted(m) {
			b.Unlisted = append(b.Unlisted, m.ID)
			b.Warn("%s is in the cluster but not in the file; it stays unless you run: installer apply --prune", snapshot.Label(m.Name, m.ID))
		}
	}
	if strangers := strangeNodes(c); len(strangers) > 0 {
		b.Warn("installer did not join these nodes, and leaves them alone: %s", lists.Join(strangers))
	}
}

// strangeNodes names the Nodes that others have joined.
func strangeNodes(c *cluster.View) []string {
	return lists.Filter(slices.Sorted(maps.Keys(c.Snap.API.Nodes)), func(name string) bool { return !c.Recorded(name) })
}
