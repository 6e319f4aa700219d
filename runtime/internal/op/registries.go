package op

import (
	"maps"
	"slices"
	"strings"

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

// registries plans containerd's files about registries, and the masters' replicas of the local one.
type registries planning

func hasReplica(c *cluster.View, h *cluster.Host) bool {
	return h.Master && c.Settings.Spec.Registry.Local.Enabled
}

func isActiveMaster(h *cluster.Host) bool { return h.Master && h.Active() }

func isContainerds(path string) bool { return strings.HasPrefix(path, render.CertsDir+"/") }

// fullest finds the master whose replica has all that any has. It is nil if no master of the cluster answers.
func (r registries) fullest() (best *cluster.Host) {
	for _, h := range r.c.Hosts {
		if isActiveMaster(h) && (best == nil || h.Facts.Held.Serial > best.Facts.Held.Serial) {
			best = h
		}
	}
	return best
}

// wanted gives the sums of the files that hosts should have, and the master to copy them from if they cannot be made.
func (r registries) wanted() (sums map[string]string, from plan.Node) {
	spec := r.c.Settings.Spec.Registry
	if r.c.Inputs.Registries != nil || !spec.Local.Enabled && len(spec.Mirrors)+len(spec.External) == 0 {
		return r.c.Inputs.Registries, from
	}
	for _, h := range r.c.Hosts {
		if paths := h.Record.Registries; h.Serves() && !h.Wanted() && len(paths) > 0 && h.Facts.Has(paths...) {
			sums = map[string]string{}
			for _, path := range lists.Filter(paths, isContainerds) {
				sums[path] = h.Facts.Sums[path]
			}
			return sums, h.Node
		}
	}
	r.b.Refuse(refusal.Registry.Because("no master that answers has all the files of spec.registry, which a new host copies").Fix("put them back with: installer apply"))
	return nil, from
}

// replica lists a master's files for the local registry, and says whether they must be made again.
func (r registries) replica(h *cluster.Host) (paths []string, outdated bool) {
	if !hasReplica(r.c, h) {
		return nil, false
	}
	paths = []string{render.RegistryConfig, render.RegistryCert, render.RegistryKey, render.RegistryManifest}
	if r.c.Settings.Spec.Registry.Local.Username != "" {
		paths = append(paths, render.RegistryLogins)
	}
	sum, expiry := h.Facts.Stamps.Registry()
	return paths, r.c.Due(expiry) || sum != r.c.Files.Registry().Replica(h.Node.Node, nil).Sum() || !h.Facts.Has(paths...)
}

// set brings a host's files to what the settings say.
func (r registries) set(h *cluster.Host) []plan.Step {
	if r.c.Inputs == nil {
		return nil
	}
	sums, from := r.wanted()
	own, serve := r.replica(h)
	set := step.SetRegistries{From: from, Paths: slices.Sorted(maps.Keys(sums)), Serve: serve}
	paths := slices.Concat(set.Paths, own)
	set.Stale = lists.Filter(h.Record.Registries, func(path string) bool { return !slices.Contains(paths, path) })
	differs := func(path string) bool {
		return h.Facts.Sums[path] != sums[path] || !slices.Contains(h.Record.Registries, path)
	}
	if !serve && len(set.Stale) == 0 && !slices.ContainsFunc(set.Paths, differs) {
		return r.catchUp(h)
	}
	r.b.Refuse(h.Disk().Own(paths)...)
	h.Record.Registries, h.Record.Files = paths, lists.Filter(h.Record.Files, func(path string) bool { return !slices.Contains(set.Stale, path) })
	s := h.Step(set)
	served, _ := h.Facts.Stamps.Registry()
	switch gone := lists.Filter(set.Stale, isContainerds); {
	case slices.Contains(set.Stale, render.RegistryManifest):
		s.Disrupts = "stops the local registry"
	case serve && h.Facts.Has(render.RegistryManifest) && h.Started() && served != "":
		s.Disrupts = "restarts the local registry"
	case len(gone) > 0:
		s.Disrupts = "removes " + lists.Join(gone)
	}
	return append(r.catchUp(h), s)
}

// catchUp copies to a replica what it lacks, before it can get any pull.
func (r registries) catchUp(h *cluster.Host) []plan.Step {
	from := r.fullest()
	if !hasReplica(r.c, h) || from == nil || h.Facts.Held.Serial >= from.Facts.Held.Serial {
		return nil
	}
	return []plan.Step{h.Step(step.CopyImages{From: from.Node})}
}

// renewReplica keeps the master's own files about registries, so that it needs no password.
func renewReplica(c *cluster.View, h *cluster.Host) []plan.Step {
	served, _ := h.Facts.Stamps.Registry()
	renew := step.SetRegistries{From: h.Node, Serve: true, Paths: lists.Filter(h.Record.Registries, isContainerds)}
	return plan.When(hasReplica(c, h) && served != "", h.Step(renew).Disrupting("restarts the local registry"))
}

// fillRegistry adds images to every replica, or to none.
func fillRegistry(c *cluster.View, b *plan.Builder) {
	if c.Inputs == nil || !c.Settings.Spec.Registry.Local.Enabled {
		return
	}
	var fill step.FillRegistry
	if from := (registries{c, b}).fullest(); from != nil {
		fill.Held = from.Facts.Held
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
	if err := registry.CheckNames(fill.Held.With(fill.Items).Items); err != nil {
		b.Refuse(refusal.Registry.Of(err))
	}
	for _, m := range c.Snap.Record.Active() {
		reached := func(h *cluster.Host) bool { return h.ID == m.ID && (h.Wanted() || !h.Stays()) }
		if m.Role == record.Master && !slices.ContainsFunc(c.Hosts, reached) && !c.Relisted(m) {
			b.Refuse(refusal.Registry.On(snapshot.Label(m.Name, m.ID), "the local registry takes images only on all masters at once, and this one does not answer or is not in the file").
				Fix("bring it back, or remove it with: installer delete --force --masters %s", m.ID))
		}
	}
	plan.Together(b, "Fill the registry", c.Masters(), func(h *cluster.Host) []plan.Step { return []plan.Step{h.Step(fill)} })
}
