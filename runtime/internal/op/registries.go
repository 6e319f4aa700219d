package op

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// registries plans hosts' files about registries, and the pods of the masters' replicas.
type registries planning

// isForPulls tells the files that every host has from those of a master's replica.
func (r registries) isForPulls(file string) bool {
	return strings.HasPrefix(file, render.CertsDir+"/") || file == r.c.Files.Registry().KubeletLogins()
}

// routed lists the registries that need a route: the local one holds images of theirs, or is to get these, and the settings
// give them no file.
func (r registries) routed(added []registry.Item) []string {
	configured := r.c.Files.Registry().HostFiles(render.Credentials{})
	names := registry.Registries(slices.Concat(replicas(r).held().Items, added))
	for _, h := range lists.Filter(r.c.AllMasters(), isActiveMaster) {
		// Storage has the names in lower case.
		names = lists.Union(names, lists.Filter(h.Facts.Stored, func(stored string) bool {
			return !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, stored) })
		}))
	}
	return lists.Filter(names, func(name string) bool {
		return !slices.ContainsFunc(configured, func(f render.File) bool { return f.Path == render.HostsFile(name) })
	})
}

// routes leaves out the registries for which the host has settings of someone else's, which then bypass the local one.
func (r registries) routes(h *cluster.Host, added []registry.Item) []string {
	return lists.Filter(r.routed(added), func(name string) bool {
		dirs := render.HostsDirs(name)
		if slices.ContainsFunc(r.placedByHooks(h), func(file string) bool { return slices.Contains(dirs, path.Dir(file)) }) {
			return false
		}
		file := render.HostsFile(name)
		taken := h.Facts.Has(file) || slices.ContainsFunc(dirs, func(dir string) bool { return h.Facts.Has(dir) })
		return !taken || slices.Contains(h.Record.Registries, file)
	})
}

func (r registries) placedByHooks(h *cluster.Host) (files []string) {
	for _, hook := range r.c.File.Spec.Hooks {
		for _, f := range hook.Files {
			if h.Takes(hook) {
				files = append(files, f.Target)
			}
		}
	}
	return files
}

// wanted gives the step that writes the host's files for pulls, and the sums that they should have, where those are known.
func (r registries) wanted(h *cluster.Host) (set step.SetRegistries, sums map[string]string) {
	reg, logins := r.c.Files.Registry(), r.c.Inputs.Logins
	var own []byte
	if logins == nil {
		set.From, sums = r.model()
	} else {
		set.Flat, sums = replicas(r).staysFlat(h), map[string]string{}
		for _, f := range set.Files(reg, *logins) {
			sums[f.Path] = checksum.Of(f.Data)
			if f.Path == reg.OwnHosts() {
				own = f.Data
			}
		}
	}
	set.Paths = slices.Sorted(maps.Keys(sums))
	if reg.Name() == "" || !slices.Contains(set.Paths, reg.OwnHosts()) || slices.Contains(set.Paths, render.DefaultHosts) {
		return set, sums
	}
	var added []registry.Item
	if r.c.Converges {
		added = r.c.Inputs.Images
	}
	set.Routes = r.routes(h, added)
	for _, name := range set.Routes {
		if own != nil {
			sums[render.HostsFile(name)] = checksum.Of(reg.Route(name, own).Data)
		}
	}
	return set, sums
}

// model gives the master whose files a new host copies when they cannot be made, and their sums. Routes are made all the same.
func (r registries) model() (from plan.Node, sums map[string]string) {
	if len(r.c.Files.Registry().HostFiles(render.Credentials{})) == 0 {
		return from, nil
	}
	routes := lists.Map(r.routed(nil), render.HostsFile)
	for _, h := range r.c.AllMasters() {
		if paths := h.Record.Registries; h.Serves() && !h.Wanted() && len(paths) > 0 && h.Facts.Has(paths...) {
			sums = map[string]string{}
			for _, file := range paths {
				if r.isForPulls(file) && !slices.Contains(routes, file) {
					sums[file] = h.Facts.Sums[file]
				}
			}
			return h.Node, sums
		}
	}
	r.b.Refuse(refusal.Registry.Because("no master that answers has all the files of spec.registry, which a new host copies").Fix("put them back with: installer apply"))
	return from, nil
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
	return paths, r.c.Due(expiry) || hasOldReplica(r.c, h) || sum != r.c.Files.Registry().Replica(h.Node.Node, r.tag(h), nil).Sum() || !h.Facts.Has(paths...)
}

// hasOldReplica says that the certificate of a master's replica is not from the CA that signs now.
func hasOldReplica(c *cluster.View, h *cluster.Host) bool {
	return h.Facts.RegistryCert != nil && c.Snap.Keys.CA != "" && !pki.IssuedByFirst(c.Snap.Keys.CACert, h.Facts.RegistryCert)
}

// tag is that of the image which a master's replica should run. An old bundle takes none back.
func (r registries) tag(h *cluster.Host) string {
	has, wanted := h.Facts.Stamps.RegistryTag(), r.c.Files.Release.RegistryTag
	if artifacts.Older(wanted, has) && !h.Facts.LacksImage(artifacts.Registry(has)) {
		return has
	}
	return wanted
}

// set brings a host's files to what the settings say.
func (r registries) set(h *cluster.Host) []plan.Step {
	if r.c.Inputs == nil {
		return nil
	}
	set, sums := r.wanted(h)
	own, serve := r.replica(h)
	forPulls := slices.Concat(set.Paths, lists.Map(set.Routes, render.HostsFile))
	paths := slices.Concat(forPulls, own)
	dropped := lists.Filter(h.Record.Registries, func(file string) bool { return !slices.Contains(paths, file) })
	// A hook may take over the file of a route.
	set.Stale = lists.Filter(dropped, func(file string) bool { return !slices.Contains(r.placedByHooks(h), file) })
	set.Serve, set.Await, set.Tag = serve, serve && replicaRuns(h), r.tag(h)
	differs := func(file string) bool {
		sum, known := sums[file]
		return !h.Facts.Has(file) || known && h.Facts.Sums[file] != sum || !slices.Contains(h.Record.Registries, file)
	}
	unnoted := len(set.Routes) > 0 && !slices.Equal(h.Facts.Stamps.RegistryFiles(), h.Record.Registries)
	if !serve && len(dropped) == 0 && !unnoted && !slices.ContainsFunc(forPulls, differs) {
		return replicas(r).catchUp(h)
	}
	r.b.Refuse(h.Disk().Own(paths)...)
	r.warnOfMirrors(h)
	h.Record.Registries, h.Record.Files = paths, lists.Filter(h.Record.Files, func(file string) bool { return !slices.Contains(set.Stale, file) })
	s := h.Step(set).Disrupting(r.disruption(h, set))
	if serve && hasServed(h) {
		noteVersion(r.b, &s, artifacts.RegistryName, h.Facts.Stamps.RegistryTag(), set.Tag)
	}
	return append(replicas(r).catchUp(h), s)
}

func (r registries) disruption(h *cluster.Host, set step.SetRegistries) string {
	if slices.Contains(set.Stale, render.RegistryManifest) {
		return "stops the local registry"
	}
	var effects []string
	if set.Serve && hasServed(h) {
		effects = append(effects, "restarts the local registry")
	}
	gone := lists.Filter(set.Stale, r.isForPulls)
	if i := slices.Index(gone, render.DefaultHosts); i >= 0 && r.c.Settings.Spec.Registry.Local.Enabled {
		effects, gone = append(effects, "an image then comes from the local registry only under its own registry's name"), slices.Delete(gone, i, i+1)
	}
	if len(gone) > 0 {
		effects = append(effects, "removes "+lists.Join(gone))
	}
	return strings.Join(effects, "; ")
}

func hasServed(h *cluster.Host) bool {
	served, _ := h.Facts.Stamps.Registry()
	return served != "" && h.Started() && h.Facts.Has(render.RegistryManifest)
}

// replicaRuns says that a new pod can be waited for. On a master that is down, the wait would hold up its repair.
func replicaRuns(h *cluster.Host) bool {
	return hasServed(h) && h.Serves() && h.Ready() && h.Facts.Runs("kubelet") && h.Facts.Runs("containerd")
}

// warnOfMirrors is for a containerd that is not ours, which cannot be told that a login from kubelet is for one server only.
func (r registries) warnOfMirrors(h *cluster.Host) {
	if !r.c.Settings.Spec.Containerd.Existing {
		return
	}
	for _, e := range r.c.Settings.Spec.Registry.External {
		for _, dir := range append(render.HostsDirs(e.Address), path.Dir(render.DefaultHosts)) {
			if h.Facts.Has(dir + "/hosts.toml") {
				r.b.Warn("%s: its containerd offers the login for %s also to any mirror in %s/hosts.toml that asks for one", h.Label(), e.Address, dir)
				break
			}
		}
	}
}

// addRoutes gives the host those that it lacks for a bundle's images, from its own file with the login. It changes no other.
func (r registries) addRoutes(h *cluster.Host) []plan.Step {
	own := r.c.Files.Registry().OwnHosts()
	switch held := replicas(r).held(); {
	case pullsFlat(h) && (held.Flat() || held.Serial == 0):
		return nil
	case !h.Facts.Has(own) || !slices.Contains(h.Record.Registries, own):
		r.b.Warn("%s finds the images only after: installer apply", h.Label())
		return nil
	}
	missing := lists.Filter(r.routes(h, r.c.Inputs.Images), func(name string) bool { return !h.Facts.Has(render.HostsFile(name)) })
	paths := lists.Map(missing, render.HostsFile)
	r.b.Refuse(h.Disk().Own(paths)...)
	h.Record.Registries = lists.Union(h.Record.Registries, paths)
	return plan.When(len(missing) > 0, h.Step(step.SetRegistries{From: h.Node, Paths: []string{own}, Routes: missing}))
}

// renewReplica keeps the master's own files about registries, so that it needs no password.
func renewReplica(c *cluster.View, h *cluster.Host) []plan.Step {
	served, _ := h.Facts.Stamps.Registry()
	renew := step.SetRegistries{
		From: h.Node, Paths: lists.Filter(h.Record.Registries, registries{c: c}.isForPulls),
		Serve: true, Await: replicaRuns(h), Tag: h.Facts.Stamps.RegistryTag(),
	}
	return plan.When(hasReplica(c, h) && served != "", h.Step(renew).Disrupting("restarts the local registry"))
}
