package op

import (
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// replicas plans what the masters' replicas of the local registry hold.
type replicas planning

func hasReplica(c *cluster.View, h *cluster.Host) bool {
	return h.Master && c.Settings.Spec.Registry.Local.Enabled
}

func isActiveMaster(h *cluster.Host) bool { return h.Master && h.Active() }

// fullest finds the master whose replica has all that any has. It is nil if no master of the cluster answers.
func (r replicas) fullest() (best *cluster.Host) {
	for _, h := range r.c.AllMasters() {
		if isActiveMaster(h) && (best == nil || h.Facts.Held.Serial > best.Facts.Held.Serial) {
			best = h
		}
	}
	return best
}

// held is the fullest replica's list.
func (r replicas) held() registry.Held {
	if from := r.fullest(); from != nil {
		return from.Facts.Held
	}
	return registry.Held{}
}

// absent lists the masters whose replicas the plan cannot reach.
func (r replicas) absent() []record.Member {
	return lists.Filter(r.c.Snap.Record.Active(), func(m record.Member) bool {
		reached := func(h *cluster.Host) bool { return h.ID == m.ID && (h.Wanted() || !h.Stays()) }
		return m.Role == record.Master && !slices.ContainsFunc(r.c.Hosts, reached) && !r.c.Relisted(m)
	})
}

// catchUp copies to a replica what it lacks, before it can get any pull.
func (r replicas) catchUp(h *cluster.Host) []plan.Step {
	from := r.fullest()
	if !hasReplica(r.c, h) || from == nil || h.Facts.Held.Serial >= from.Facts.Held.Serial {
		return nil
	}
	return []plan.Step{h.Step(step.CopyImages{From: from.Node})}
}

func isFlat(h *cluster.Host) bool { return isActiveMaster(h) && h.Facts.Held.Flat() }

func pullsFlat(h *cluster.Host) bool {
	return slices.Contains(h.Record.Registries, render.DefaultHosts)
}

// staysFlat says whether the host must go on asking for images without their registry's name, as some replica may know no other.
func (r replicas) staysFlat(h *cluster.Host) bool {
	return r.c.Settings.Spec.Registry.Local.Enabled &&
		(r.held().Flat() || pullsFlat(h) && (len(r.absent()) > 0 || slices.ContainsFunc(r.c.AllMasters(), isFlat)))
}

// renameImages gives the images of flat replicas their registries' names. Every replica has them before any host asks for one.
func renameImages(c *cluster.View, b *plan.Builder) {
	r := replicas{c, b}
	from, due := r.fullest(), slices.ContainsFunc(c.Hosts, isFlat) || slices.ContainsFunc(c.Hosts, pullsFlat)
	if c.Inputs == nil || from == nil || !hasReplica(c, from) || !due {
		return
	}
	if absent := r.absent(); len(absent) > 0 {
		b.Warn("the local registry goes on serving its images under every registry's name until %s answers or is deleted", snapshot.Label(absent[0].Name, absent[0].ID))
		return
	}
	if from.Facts.Held.Serial == 0 && hasServed(from) {
		b.Warn("no master has a list of the local registry's images, so those that were pushed cannot get their registries' names; afterwards run installer bundle push again")
	}
	if held := from.Facts.Held; held.Flat() {
		b.Stage("Rename the registry's images", from.Lane(from.Step(step.RenameImages{Held: held})))
		planHeld(from, held.Renamed())
	}
	masters := lists.Filter(c.Hosts, isActiveMaster)
	plan.Together(b, "Even out the registry", masters, r.catchUp)
	for _, h := range masters {
		planHeld(h, from.Facts.Held)
	}
}

// planHeld makes the rest of the plan see the list that the replica will have.
func planHeld(h *cluster.Host, held registry.Held) {
	facts := *h.Facts
	facts.Held = held
	h.Facts = &facts
}

// fillRegistry adds images to every replica, or to none.
func fillRegistry(c *cluster.View, b *plan.Builder) {
	if c.Inputs == nil || !c.Settings.Spec.Registry.Local.Enabled {
		return
	}
	r := replicas{c, b}
	fill := step.FillRegistry{Held: r.held()}
	if fill.Held.Serial == 0 && slices.ContainsFunc(c.Masters(), pullsFlat) {
		fill.Held = registry.EmptyFlat()
	}
	for _, item := range c.Inputs.Images {
		candidates := []registry.Item{item}
		if item.Arch == "" {
			candidates = lists.Map(c.Wanted, func(h *cluster.Host) registry.Item { return registry.Item{Ref: item.Ref, Arch: string(h.Arch)} })
		}
		for _, candidate := range candidates {
			if !fill.Held.Has(candidate) && !slices.Contains(fill.Items, candidate) {
				fill.Items = append(fill.Items, candidate)
			}
		}
	}
	if len(fill.Items) == 0 {
		return
	}
	if err := fill.Held.With(fill.Items).CheckNames(); err != nil {
		b.Refuse(refusal.Registry.Of(err))
	}
	for _, m := range r.absent() {
		b.Refuse(refusal.Registry.On(snapshot.Label(m.Name, m.ID), "the local registry takes images only on all masters at once, and this one does not answer, is in maintenance or is not in the file").
			Fix("bring it back, or remove it with: installer delete --force --masters %s", m.ID))
	}
	plan.Together(b, "Fill the registry", c.Masters(), func(h *cluster.Host) []plan.Step { return []plan.Step{h.Step(fill)} })
}
