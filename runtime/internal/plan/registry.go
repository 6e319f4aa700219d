package plan

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

func (p *planner) hasReplica(h *host) bool { return h.Master && p.Settings.Spec.Registry.Local.Enabled }

func isSettledMaster(h *host) bool {
	return h.Master && h.ours() && h.member.State == record.Active && !h.facts.Stamped(snapshot.Wiping)
}

// fullest finds the master whose replica has all that any has. It is nil if no master of the cluster answers.
func (p *planner) fullest() (best *host) {
	for _, h := range p.hosts {
		if isSettledMaster(h) && (best == nil || h.facts.Held.Serial > best.facts.Held.Serial) {
			best = h
		}
	}
	return best
}

// registryModel gives the sums of the files that hosts should have. join copies a master's, so it needs no CA or password.
func (p *planner) registryModel() (sums map[string]string, from Node) {
	if p.intent.Verb == Apply || p.intent.Verb == Restore {
		return p.intent.Site.Registries, Node{}
	}
	r := p.Settings.Spec.Registry
	if !r.Local.Enabled && len(r.Mirrors)+len(r.External) == 0 {
		return nil, Node{}
	}
	for _, h := range p.hosts {
		if paths := h.Record.Registries; p.serves(h) && !slices.Contains(p.wanted, h) && len(paths) > 0 && h.facts.Has(paths...) {
			sums = map[string]string{}
			for _, path := range filter(paths, func(path string) bool { return strings.HasPrefix(path, render.CertsDir+"/") }) {
				sums[path] = h.facts.Sums[path]
			}
			return sums, h.Node
		}
	}
	p.refuse("no master that answers has all the files of spec.registry, which a new host copies\n  put them back with: installer apply")
	return nil, Node{}
}

// registries brings containerd's registry files, and on a master the local registry, to what the settings say.
func (p *planner) registries(h *host) []Step {
	if p.intent.Site == nil {
		return nil
	}
	sums, from := p.registryModel()
	shared := slices.Sorted(maps.Keys(sums))
	paths, serve := slices.Clone(shared), false
	if p.hasReplica(h) {
		paths = append(paths, render.RegistryConfig, render.RegistryCert, render.RegistryKey, render.RegistryManifest)
		if p.Settings.Spec.Registry.Local.Username != "" {
			paths = append(paths, render.RegistryLogins)
		}
		seconds, _ := strconv.ParseInt(h.facts.Stamps[snapshot.RegistryExpiry], 10, 64) // None is long past.
		expiring := p.due(time.Unix(seconds, 0))
		serve = expiring || h.facts.Stamps[snapshot.Registry] != p.files.Replica(h.Node.Node, nil).Sum() || !h.facts.Has(paths[len(shared):]...)
	}
	stale := filter(h.Record.Registries, func(path string) bool { return !slices.Contains(paths, path) })
	altered := func(path string) bool {
		return h.facts.Sums[path] != sums[path] || !slices.Contains(h.Record.Registries, path)
	}
	if !serve && len(stale) == 0 && !slices.ContainsFunc(shared, altered) {
		return p.catchUp(h)
	}
	p.own(h, paths)
	h.Record.Registries, h.Record.Files = paths, filter(h.Record.Files, func(path string) bool { return !slices.Contains(stale, path) })
	step := h.step(SetRegistries)
	step.From, step.Paths, step.Stale, step.Serve = from, shared, stale, serve
	if slices.Contains(stale, render.RegistryManifest) {
		step.Disrupts = "stops the local registry"
	} else if serve && h.facts.Has(render.RegistryManifest) && h.facts.Stamped(snapshot.Started) && h.facts.Stamped(snapshot.Registry) {
		step.Disrupts = "restarts the local registry"
	} else if gone := filter(stale, func(path string) bool { return strings.HasPrefix(path, render.CertsDir+"/") }); len(gone) > 0 {
		step.Disrupts = "removes " + list(gone)
	}
	return append(p.catchUp(h), step)
}

// catchUp copies to a replica what it lacks, before it can get any pull.
func (p *planner) catchUp(h *host) []Step {
	from := p.fullest()
	if !p.hasReplica(h) || from == nil || h.facts.Held.Serial >= from.facts.Held.Serial {
		return nil
	}
	step := h.step(CopyImages)
	step.From = from.Node
	return []Step{step}
}

// stock adds images to every replica, or to none.
func (p *planner) stock() {
	if p.intent.Site == nil || !p.Settings.Spec.Registry.Local.Enabled || p.intent.Verb != Apply && p.intent.Verb != Push {
		return
	}
	p.check = "registry"
	var held registry.Held
	if from := p.fullest(); from != nil {
		held = from.facts.Held
	}
	var items []registry.Item
	for _, item := range p.intent.Site.Stock {
		candidates := []registry.Item{item}
		if item.Arch == "" {
			candidates = nil
			for _, h := range p.wanted {
				candidates = append(candidates, registry.Item{Ref: item.Ref, Arch: string(h.Arch)})
			}
		}
		for _, c := range candidates {
			if !held.Has(c) && !slices.Contains(items, c) {
				items = append(items, c)
			}
		}
	}
	if len(items) == 0 {
		return
	}
	if err := registry.CheckNames(held.With(items).Items); err != nil {
		p.refuse("%v", err)
	}
	for _, m := range p.snap.Record.Active() {
		reached := func(h *host) bool { return h.ID == m.ID && (slices.Contains(p.wanted, h) || !p.stays(h)) }
		if m.Role == record.Master && !slices.ContainsFunc(p.hosts, reached) && !p.relisted(m) {
			p.refuse("%s: the local registry takes images only on all masters at once, and this one does not answer or is not in the file\n"+
				"  bring it back, or remove it with: installer delete --force --masters %s", snapshot.Label(m.Name, m.ID), m.ID)
		}
	}
	var lanes []Lane
	for _, h := range filter(p.wanted, isMaster) {
		step := h.step(FillRegistry)
		step.Stock, step.Held = items, held
		lanes = append(lanes, Lane{h.Label(), []Step{step}})
	}
	p.stage("Fill the registry", lanes...)
}

// push needs neither etcd nor the API.
func (p *planner) push() {
	p.Record = *p.snap.Record
	if !p.Settings.Spec.Registry.Local.Enabled {
		p.refuse("cluster %s has no local registry\n  enable spec.registry.local and run installer apply, or name another registry with --to", p.identity.Name)
		return
	}
	p.wanted = filter(p.hosts, isSettledMaster)
	var lanes []Lane
	for _, h := range p.wanted {
		lanes = append(lanes, Lane{h.Label(), p.catchUp(h)})
	}
	p.stage("Even out the registry", lanes...)
	p.stock()
}

// keepImages refuses to remove the only master that an interrupted push reached.
func (p *planner) keepImages(h *host) {
	if !p.hasReplica(h) || !h.ours() || h.facts.Held.Serial == 0 || h.facts.Stamped(snapshot.Wiping) || h.member.State != record.Active {
		return
	}
	if !slices.ContainsFunc(p.hosts, func(other *host) bool {
		return other.Master && p.stays(other) && (slices.Contains(p.wanted, other) || other.ours() && other.facts.Held.Serial >= h.facts.Held.Serial)
	}) && len(p.refusal) == 0 {
		p.refuse("%s: its registry has images that no remaining master has\n  copy them with: installer apply", h.Label())
	}
}
