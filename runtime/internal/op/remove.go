package op

import (
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// removal takes the leaving hosts out of the cluster.
type removal struct {
	planning
	hooks hooks
	drain Drain
}

func newRemoval(c *cluster.View, b *plan.Builder, drain Drain) removal {
	return removal{planning{c, b}, hooks{planning: planning{c, b}}, drain}
}

// stage takes the workers together, and then one master a stage, the dead first: each of those that goes makes quorum safer.
func (r removal) stage() {
	plan.Together(r.b, "Remove workers", lists.Filter(r.c.Leaving, (*cluster.Host).IsWorker), func(h *cluster.Host) []plan.Step {
		return slices.Concat(r.hooks.beforeRemoval(h), r.drain.toRemove(r.planning, h), r.erase(h))
	})
	masters := lists.FirstThose(lists.Filter(r.c.Leaving, (*cluster.Host).IsMaster), func(h *cluster.Host) bool {
		member, _ := h.EtcdMember()
		return !member.Healthy || member.Learner
	})
	plan.OneByOne(r.b, "Remove master", masters, func(h *cluster.Host) []plan.Step {
		steps := slices.Concat(r.hooks.beforeRemoval(h), r.withdraw(h), r.erase(h))
		r.keepImages(h)
		r.keepKeys(h)
		return steps
	})
	survives := func(h *cluster.Host) bool { return h.Master && h.Stays() && (h.Serves() || h.Wanted()) }
	if len(masters) > 0 && !r.b.Refused() && !slices.ContainsFunc(r.c.Hosts, survives) {
		r.b.Refuse(refusal.Health.Because("no master that would remain answers over SSH with a healthy API server").Fix("see: installer status"))
	}
}

// withdraw takes a master out of the VIP and etcd, and drains it.
func (r removal) withdraw(h *cluster.Host) []plan.Step {
	if h.InCluster() {
		refuseMovedMember(r.c, r.b, h)
	}
	member, inEtcd := h.EtcdMember()
	if member.Healthy && !h.Ours() && !r.drain.Force {
		r.b.Refuse(refusal.Identity.On(h.Label(), "its etcd member works, yet the host that SSH leads to is blank").
			Fix("correct the address, or remove it untouched: installer delete --force --masters %s", h.ID))
	}
	drain := append(r.drain.toRemove(r.planning, h), moveAddress(r.c, h)...)
	if inEtcd {
		return membershipOf(r.c, r.b).remove(h, drain)
	}
	publish := plan.OnCluster(step.PublishMasters{Masters: r.c.Etcd.Voters()})
	return append(plan.When(!slices.Equal(r.c.Snap.API.Published, r.c.Snap.Etcd.Voters()), publish), drain...)
}

// erase ends with the record: as long as that lists the host, a second run knows whom to finish.
func (r removal) erase(h *cluster.Host) []plan.Step {
	return slices.Concat(r.wipe(h), r.deleteNode(h), r.forget(h))
}

func (r removal) wipe(h *cluster.Host) []plan.Step {
	if !h.Ours() {
		return nil
	}
	sameMachine := func(m record.Member) bool { return m.Name == h.Name && slices.Equal(m.NodeIP, h.IPs) }
	answersElsewhere := slices.ContainsFunc(r.c.MembersNamed(h.Name), func(m record.Member) bool { return cluster.Active(m) && m.ID != h.ID && sameMachine(m) })
	if h.Member.State == record.Active && !sameMachine(h.Member) {
		r.b.Refuse(refusal.Identity.On(h.ID, "this address was %s's, but SSH now leads to %s at %s", h.Member.Name, h.Name, h.IPs).Fix("nothing was touched; correct the address"))
	} else if h.Member.ID == "" && h.Replaced() || answersElsewhere {
		r.b.Refuse(refusal.Identity.On(h.ID, "this is the member %s under another address", h.Name).Fix("delete it by that name"))
	}
	return r.hooks.afterWipe(h, membershipOf(r.c, r.b).wipe(h, h.InCluster()), "erases its pods and data")
}

func (r removal) deleteNode(h *cluster.Host) []plan.Step {
	s := h.Step(step.DeleteNode{}).Disrupting("deletes the Node")
	if !h.Ours() {
		s.Disrupts, s.Losses = "deletes the Node and its pods, with no drain", r.c.Snap.API.Losses[h.Name]
	}
	return plan.When(h.Registered() && h.InCluster(), s)
}

func (r removal) forget(h *cluster.Host) []plan.Step {
	gone := h.Member
	gone.State = record.Removed
	if h.Seen.Facts == nil && h.Member.ID != "" && h.Member.State != record.Removed {
		gone.State = record.Abandoned
		r.b.Warn("%s keeps the installer's files and keys; if it comes back, run the same delete to wipe it", h.Label())
	}
	return plan.When(h.Member.ID != "" && h.Member.State != gone.State, h.Step(step.SaveRecord{Members: []record.Member{gone}}))
}

// survivorHas says whether a master that stays has something, or is given it by this plan.
func (r removal) survivorHas(has func(*cluster.Host) bool) bool {
	return slices.ContainsFunc(r.c.AllMasters(), func(h *cluster.Host) bool { return h.Stays() && (h.Wanted() || has(h)) })
}

// keepImages refuses to remove the only master that an interrupted push reached.
func (r removal) keepImages(h *cluster.Host) {
	if !hasReplica(r.c, h) || !h.Active() || h.Facts.Held.Serial == 0 || r.b.Refused() {
		return
	}
	if !r.survivorHas(func(other *cluster.Host) bool { return other.Ours() && other.Facts.Held.Serial >= h.Facts.Held.Serial }) {
		r.b.Refuse(refusal.Registry.On(h.Label(), "its registry has images that no remaining master has").Fix("copy them with: installer apply"))
	}
}

// keepKeys refuses to wipe a master whose copy of a shared key may be the last good one. apply repairs the others first.
func (r removal) keepKeys(h *cluster.Host) {
	if !h.Active() || r.b.Refused() {
		return
	}
	refuseKeyFaults(r.c, r.b)
	lone := lists.Filter(render.SharedSecrets(), func(path string) bool {
		return !r.survivorHas(func(other *cluster.Host) bool {
			return other.Active() && !slices.Contains(other.Disk().BadKeys(), path)
		})
	})
	// With no master left at all, the removal is refused for that.
	if len(lone) > 0 && len(lone) < len(render.SharedSecrets()) {
		r.b.Refuse(refusal.Keys.On(h.Label(), "no master that would remain has a good copy of %s", lists.Join(lone)).Fix("give them one with: installer apply"))
	}
}
