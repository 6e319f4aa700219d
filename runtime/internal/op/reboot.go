package op

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// DefaultBootLimit is how long a host may take to reboot. A server's firmware alone can take minutes.
const DefaultBootLimit = 15 * time.Minute

// Reboot drains and reboots hosts in turn.
type Reboot struct {
	On cluster.Selection
	// IDs are those of On. Observe finds them.
	IDs []string
	// Command, if set, runs between the drain and the reboot.
	Command []string
	// IfNeeded reboots only where the distribution asks for it.
	IfNeeded bool
	// StartOver disregards what an unfinished run of the same command has done.
	StartOver bool
	// MaxUnavailable is how many workers take their turn at once.
	MaxUnavailable int
	BootLimit      time.Duration
	Drain          Drain
}

// Needs is nothing.
func (*Reboot) Needs() Needs { return Needs{Name: "reboot"} }

// Observe looks at every member, and at how far an earlier run has got.
func (o *Reboot) Observe(ctx context.Context, w Observer, in Input) (err error) {
	if o.IDs, err = observeMembers(ctx, w, in, o.On); err != nil {
		return err
	}
	chosen := cluster.Named(o.IDs)
	if err := w.Boots(ctx, func(h *snapshot.Host) bool { return o.IfNeeded && chosen(h) }); err != nil {
		return err
	}
	if err := w.Reboots(ctx); err != nil {
		return err
	}
	return w.Losses(ctx, chosen)
}

// Plan goes on with the round that the same command has begun, or else begins one.
func (o *Reboot) Plan(c *cluster.View, b *plan.Builder) { inTurns(c, b, o.walk) }

// key leaves out the flags that an operator changes to get past a failure. A round from before a restore is not this cluster's.
func (o *Reboot) key(c *cluster.View) record.RoundKey {
	hosts := lists.Union(lists.Map(o.On.Hosts, clusterfile.Host.ID))
	return record.RoundKey{
		Job:       checksum.Of(fmt.Appendf(nil, "%d %t %q", c.Snap.Record.Epoch, o.IfNeeded, o.Command)),
		Selection: checksum.Of(fmt.Appendf(nil, "%t %t %q %q", o.On.Masters, o.On.Nodes, hosts, lists.Union(o.On.Pools))),
	}
}

func (o *Reboot) walk(c *cluster.View, b *plan.Builder) {
	round, resumes := c.Snap.API.Reboots.Open(o.key(c), c.Snap.Now)
	if resumes = resumes && !o.StartOver; !resumes {
		round = record.Round{RoundKey: o.key(c), Began: c.Snap.Now}
	}
	r := reboots{newTurns(c, b), o, round}
	if r.awaitAbsent() {
		return
	}
	left := lists.Filter(o.IDs, func(id string) bool { return !round.Turns[c.Snap.Name(c.Snap.Host(id))].Done })
	hosts := lists.Filter(r.admit(left, len(o.On.Hosts) > 0), r.isDue)
	r.well = lists.Filter(r.well, func(h *cluster.Host) bool { return !slices.Contains(hosts, h) || !r.hasRebooted(h) })
	if resumes {
		r.tellOfResuming()
	}
	batches := r.batches(hosts)
	if len(batches) > 0 && !r.hasRebooted(batches[0][0]) && !r.holdsDNS(batches[0]) {
		b.Stage("Check the cluster", plan.ClusterLane(r.checkFirst(batches[0])...))
	}
	b.Stage("Begin", plan.ClusterLane(plan.When(!resumes && len(hosts) > 0, plan.OnCluster(step.BeginRound{Round: round.RoundKey, Began: round.Began}))...))
	for _, batch := range batches {
		r.stage("Reboot", batch, func(h *cluster.Host) []plan.Step { return slices.Concat(r.takeDown(h, batch), r.bringBack(h, batch)) })
	}
	b.Stage("Finish", plan.ClusterLane(plan.When(resumes || len(hosts) > 0, plan.OnCluster(step.EndRound{Round: round.RoundKey}))...))
}

// reboots plans what is left of one round.
type reboots struct {
	*turns
	*Reboot
	round record.Round
}

func (r reboots) limit() time.Duration { return cmp.Or(r.BootLimit, DefaultBootLimit) }

// wasTold says that an earlier run has got as far as the host's reboot.
func (r reboots) wasTold(h *cluster.Host) bool { return r.round.Turns[h.Name].Boot != "" }

func (r reboots) hasRebooted(h *cluster.Host) bool {
	return r.wasTold(h) && r.round.Turns[h.Name].Boot != h.Seen.Boot.ID
}

// awaitAbsent makes the plan a wait, if hosts are in the middle of their reboots. They can be locked and judged only afterwards.
func (r reboots) awaitAbsent() bool {
	away := lists.Filter(r.c.Hosts, func(h *cluster.Host) bool {
		told := r.wasTold(h) && slices.Contains(r.IDs, h.ID)
		// Whoever shuts a master down, its vote is about to go.
		return !h.MayBeAway() && (told && h.Seen.Facts == nil || (told || h.Master) && h.Seen.Boot.Stopping)
	})
	if len(away) == 0 {
		return false
	}
	plan.Together(r.b, "Wait for the hosts that are rebooting", away, func(h *cluster.Host) []plan.Step {
		return []plan.Step{h.Step(step.AwaitBoot{Limit: r.limit()})}
	})
	r.b.Again = true
	r.b.Warn("the reboot of %s is under way; the rest is planned once that is over", lists.Join(lists.Map(away, (*cluster.Host).Label)))
	return true
}

func (r reboots) tellOfResuming() {
	text := "this goes on with the run of " + r.round.Began.UTC().Format("2006-01-02 15:04 MST")
	if done := lists.Filter(r.c.Hosts, func(h *cluster.Host) bool { return r.round.Turns[h.Name].Done || r.hasRebooted(h) }); len(done) > 0 {
		text += ", and leaves out the reboots of " + few(lists.Map(done, (*cluster.Host).NodeName))
	}
	r.b.Warn("%s; to begin anew, add --start-over", text)
}

// isDue says whether the host takes a turn, and refuses one that would not come back from it.
func (r reboots) isDue(h *cluster.Host) bool {
	switch boot := h.Seen.Boot; {
	case r.hasRebooted(h):
		return true
	case !r.IfNeeded || r.wasTold(h) || boot.Need == snapshot.RebootNeeded:
	case boot.Need != snapshot.RebootNeedless:
		r.b.Refuse(refusal.Health.On(h.Label(), "it cannot tell whether it needs a reboot: %s", boot.Why).Fix("fix that, or leave out --if-needed"))
	case len(r.Command) == 0:
		return false
	}
	switch unfit := refusal.Health.On(h.Label(), "it might not work after a reboot").Fix("repair it first: installer apply"); {
	case h.Facts.Stamps.Updating():
		r.b.Refuse(unfit.Showing("an update of it was interrupted"))
	case len(cluster.Unusable(h.Seen)) > 0:
		r.b.Refuse(unfit.Showing("it has no good copy of " + lists.Join(cluster.Unusable(h.Seen))))
	case h.Master && h.LostData():
		r.b.Refuse(unfit.Showing("its etcd data is gone"))
	}
	return true
}

// carries says that this run reaches other hosts through this one, or runs on it.
func (r reboots) carries(h *cluster.Host) bool {
	return slices.ContainsFunc(r.c.Hosts, func(other *cluster.Host) bool {
		_, through := h.Facts.Holds(other.Seen.Boot.Client)
		return through && other != h
	})
}

// batches has masters alone. So is a bastion, without which no other host's steps could go on. That comes last, since its
// reboot ends a run that was started on it.
func (r reboots) batches(hosts []*cluster.Host) (batches [][]*cluster.Host) {
	hosts = lists.FirstThose(r.inOrder(hosts), func(h *cluster.Host) bool { return !r.carries(h) || !slices.Contains(r.well, h) })
	hosts = lists.FirstThose(hosts, r.hasRebooted)
	open := false
	for _, h := range hosts {
		shares := !h.Master && !r.carries(h)
		if last := len(batches) - 1; open && shares && len(batches[last]) < r.MaxUnavailable {
			batches[last] = append(batches[last], h)
		} else {
			batches, open = append(batches, []*cluster.Host{h}), shares
		}
	}
	return batches
}

// holdsDNS says that CoreDNS may have no node outside the batch, so that no health check can pass while that is cordoned.
func (r reboots) holdsDNS(batch []*cluster.Host) bool {
	return !slices.ContainsFunc(r.besides(batch), func(h *cluster.Host) bool {
		node, _ := h.KubeNode()
		return !node.Cordoned && !slices.ContainsFunc(node.Marks.Taints, func(t clusterfile.Taint) bool {
			return t.Key != controlPlaneRole && t.Effect != "PreferNoSchedule"
		})
	})
}

func (r reboots) takeDown(h *cluster.Host, batch []*cluster.Host) []plan.Step {
	if r.hasRebooted(h) {
		return nil
	}
	steps := r.Drain.toVacate(r.planning, h, lists.Filter(batch, func(h *cluster.Host) bool { return !r.hasRebooted(h) }))
	check, guarded := r.spare(h, "cannot be rebooted")
	steps = append(steps, plan.When(guarded, h.Step(check))...)
	runs := len(r.Command) > 0 && !r.wasTold(h)
	if runs {
		steps = append(steps, h.Step(step.RunCommand{ID: commandID(r.round.Began), Args: r.Command, Drained: true}))
		steps = append(steps, plan.When(guarded, h.Step(step.RecheckMasters{CheckMasters: check}))...)
	}
	reboot := h.Step(step.Reboot{Round: r.round.RoundKey, IfNeeded: r.IfNeeded && runs, Limit: r.limit()}).Disrupting(r.describe(h))
	if h.Seen.Boot.Need == snapshot.RebootNeeded {
		reboot.Drift = []string{h.Seen.Boot.Why}
	}
	return slices.Concat(steps, r.stepDown(h), []plan.Step{reboot})
}

func (r reboots) describe(h *cluster.Host) string {
	text := "stops all that runs on the host"
	if r.pausesAPI(h) {
		text += ", and the API pauses meanwhile"
	}
	if r.carries(h) {
		text += "; this run's logins come from there"
	}
	return text
}

// bringBack proves the host before it takes pods again, where the checks allow that.
func (r reboots) bringBack(h *cluster.Host, batch []*cluster.Host) []plan.Step {
	node, _ := h.KubeNode()
	theirs := node.Cordoned && !node.Draining
	if theirs {
		r.b.Warn("%s was cordoned before, and stays so", h.Label())
	}
	// The step is there also then, since that cordon may be lifted before the drain sets its own.
	uncordon := []plan.Step{h.Step(step.Uncordon{Spares: theirs})}
	prove := append(plan.When(r.c.Files.ChecksPods(), h.Step(step.TryPod{})), checkHost(h))
	if r.holdsDNS(batch) {
		prove, uncordon = uncordon, prove
	}
	return slices.Concat(awaitNode(h), prove, uncordon, []plan.Step{h.Step(step.EndTurn{Round: r.round.RoundKey})})
}
