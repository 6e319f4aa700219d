package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

const sections = `  registry:
    local: {enabled: true, username: site, password: {env: PASSWORD}}
    external: [{address: "registry.example.com:5443", ca: /site/ca.crt}]
  addons: [{name: base, manifest: /site/base.yaml}, {name: web, chart: /site/web}]
  hooks:
    - {name: last, when: after-install, script: /site/note}
    - {name: first, when: before-install, files: [{source: /site/motd, target: /etc/motd}]}
    - {name: masters, when: before-install, role: master, script: /site/note}
    - {name: leaving, when: before-remove, script: /site/note}
    - {name: left, when: after-remove, script: /site/note}
`

func configMap(name string) record.Object {
	return record.Object{Kind: "ConfigMap", Namespace: "default", Name: name}
}

// onSite gives the command's file a registry, add-ons and hooks.
func onSite(c command) command {
	var names []string
	for _, name := range allNames {
		if slices.ContainsFunc(plan.Listed(c.file), func(h *snapshot.Host) bool { return h.ID() == id(name) }) {
			names = append(names, name)
		}
	}
	c.file = parse(fileText(strings.Join(names, " ")) + sections)
	c.Site = &plan.Site{
		Registries: map[string]string{}, Stock: []registry.Item{{Ref: "example.com/app:1", Arch: "amd64", Digest: "a"}},
		Addons: []record.Addon{
			{Name: "base", Namespace: "default", Digest: "1", Objects: []record.Object{{Kind: "Namespace", Name: "base"}, configMap("a"), configMap("b")}},
			{Name: "web", Namespace: "default", Digest: "1", Chart: true},
		},
	}
	for _, f := range must(render.New(c.file)).Registries(render.Credentials{}) {
		c.Site.Registries[f.Path] = checksum.Of(f.Data)
	}
	for _, hook := range c.file.Spec.Hooks {
		c.Site.Hooks = append(c.Site.Hooks, plan.Hook{Hook: hook, Digest: "1"})
	}
	return c
}

func bare(c command) command { c.Site = &plan.Site{}; return c }

func push(listed, ref string) command {
	c := ask(plan.Push, listed, "")
	c.Site = &plan.Site{Stock: []registry.Item{{Ref: ref, Arch: "amd64", Digest: "b"}}}
	return c
}

func settle(listed string) func(reporter, *world) {
	return func(t reporter, w *world) { w.do(t, onSite(apply(listed))) }
}

func (r *run) siteOnHost(s plan.Step, m *machine) []func() {
	store := func() {
		host := s.Node.Record
		host.Cluster = m.Record.Cluster
		m.Record = must(record.Decode[record.Host](record.Encode(host)))
	}
	put := func(path string) {
		r.never(s, !slices.Contains(m.Record.Files, path), path+" is not in the host's record")
		m.put(path)
	}
	switch s.Action {
	case plan.RunHook:
		return []func(){store, func() {
			for _, f := range s.Hook.Files {
				put(f.Target)
			}
		}, func() {
			if m.Stamps[s.Hook.Stamp()] = s.Hook.Digest; r.Ran == nil {
				r.Ran = map[string][]string{}
			}
			r.Ran[m.Hostname] = append(r.Ran[m.Hostname], s.Hook.Name)
		}}
	case plan.RearmHooks:
		return one(func() {
			maps.DeleteFunc(m.Stamps, func(name, _ string) bool { return strings.Contains(name, "before-remove") })
		})
	case plan.CopyImages:
		return one(func() { m.Held = r.Hosts[s.From.ID].Held })
	case plan.FillRegistry:
		r.never(s, m.Held.Serial != s.Held.Serial, "the replica would list images that it lacks")
		return one(func() { m.Held = s.Held.With(s.Stock) })
	}
	return []func(){func() { m.remove(s.Stale...) }, store, func() {
		sums := r.Site.Registries
		if s.From.ID != "" {
			sums = r.Hosts[s.From.ID].Sums
		}
		for _, path := range s.Node.Record.Registries {
			put(path)
			m.Sums[path] = sums[path]
		}
	}, func() {
		if s.Serve {
			m.Stamps[snapshot.RegistryExpiry], m.Stamps[snapshot.Registry] = fmt.Sprint(now().AddDate(1, 0, 0).Unix()), r.files.Replica(s.Node.Node, nil).Sum()
		}
	}}
}

func (r *run) addon(s plan.Step) []func() {
	r.never(s, s.Action != plan.ApplyAddon && !r.Prune, "nobody asked for it")
	named := func(a record.Addon) bool { return a.Name == s.Addon.Name }
	state := s.Addon
	forget := func() { r.Addons = slices.DeleteFunc(r.Addons, named) }
	save := func() {
		forget()
		r.Addons = append(r.Addons, state)
		slices.SortFunc(r.Addons, func(a, b record.Addon) int { return a.Serial - b.Serial })
	}
	switch s.Action {
	case plan.RemoveAddon:
		return one(forget)
	case plan.TrimAddon:
		return one(save)
	}
	return []func(){
		func() { state.Changing = true; save() },
		func() {
			state.Changing, state.Digest = false, r.Site.Addons[slices.IndexFunc(r.Site.Addons, named)].Digest
			save()
		},
	}
}

func TestOnASiteEveryStepFailsInTurnAndTheRerunDoesExactlyWhatIsLeft(t *testing.T) {
	const master, worker = "first masters last", "first last"
	for _, c := range []struct {
		name, before string
		mishap       func(reporter, *world)
		command      command
		after        string
		ran          map[string]string
	}{
		{"create", "", nil, onSite(apply("m1 w1")), "m1 w1", map[string]string{"m1": master, "w1": worker}},
		{"enable on a live cluster", "m1 m2 w1", nil, onSite(apply("m1 m2 w1")), "m1 m2 w1", map[string]string{"m2": master, "w1": worker}},
		{"join", "", settle("m1"), onSite(join("m1 m2 w1", "m2 w1")), "m1 m2 w1", map[string]string{"m1": master, "m2": master, "w1": worker}},
		{"delete", "", settle("m1 m2 w1"), onSite(remove("m1 m2 w1", "m1 w1")), "m2", map[string]string{"m1": master + " leaving left", "w1": worker + " leaving left"}},
		{"push", "", settle("m1 m2 m3"), push("m1 m2 m3", "example.com/app:2"), "m1 m2 m3", nil},
		{"reset", "", settle("m1 w1"), onSite(reset("m1 w1")), "", map[string]string{"m1": master + " leaving left"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := cluster(t, c.before)
			if c.mishap != nil {
				c.mishap(t, w)
			}
			start, p := w.state(), must(w.plan(c.command))
			for i, step := range p.Steps() {
				for effects, complete := 0, false; !complete; effects++ {
					w := thaw(start)
					r, _ := w.try(t, c.command, p, fault{i, effects}, 1)
					complete = r.complete
					w.do(t, c.command)
					for name, want := range c.ran {
						if got := strings.Join(w.Ran[name], " "); got != want {
							t.Fatalf("after %q failed, %s ran %q, want %q", step, name, got, want)
						}
					}
					if c.after != "" {
						w.wantSettled(t, onSite(apply(c.after)))
					}
					for _, name := range allNames {
						m, in := w.host(name), strings.Contains(c.after, name)
						if !in && (m.Record != nil || len(m.Paths) > 0) {
							t.Fatalf("after %q failed, %s is not blank: %v", step, name, m.Paths)
						} else if in && name[0] == 'm' && !m.Held.Has(c.command.Site.Stock[0]) {
							t.Fatalf("after %q failed, %s lacks an image", step, name)
						}
					}
				}
			}
		})
	}
}

func TestWhatWouldLoseOrOverwriteSomethingOnASiteIsRefused(t *testing.T) {
	asChart := onSite(apply(three))
	asChart.Site.Addons[0].Chart = true
	for _, c := range []struct {
		mishap  func(reporter, *world)
		command command
		want    string
	}{
		{off("m2"), push(three, "example.com/app:2"), "all masters at once"},
		{nil, push(three, "other.example.com/app:1"), "would both be app:1"},
		{func(_ reporter, w *world) { w.host("m1").Held.Serial++ }, onSite(remove(three, "m1")), "no remaining master has"},
		{func(_ reporter, w *world) { w.host("w2").put("/etc/motd") }, onSite(join(three+" w2", "w2")), "/etc/motd is in the way"},
		{func(_ reporter, w *world) { w.host("w2").put(render.CertsDir + "/_default/hosts.toml") }, onSite(apply(three + " w2")), "hosts.toml is in the way"},
		{func(_ reporter, w *world) { w.Addons[0].Format = 99 }, onSite(apply(three)), "newer installer"},
		{nil, asChart, "cannot change between"},
	} {
		w := newWorld()
		if settle(three)(t, w); c.mishap != nil {
			c.mishap(t, w)
		}
		if _, err := w.plan(c.command); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want a refusal with %q", err, c.want)
		}
	}
}

func TestWhatTheFileDropsFromAddonsGoesOnlyWithPrune(t *testing.T) {
	w := newWorld()
	settle("m1")(t, w)
	c := onSite(apply("m1"))
	c.Site.Addons = []record.Addon{{Name: "base", Namespace: "default", Digest: "2", Objects: []record.Object{configMap("a")}}}
	w.do(t, c)
	if p := must(w.plan(c)); p.Changes() || len(p.Warnings) != 2 {
		t.Fatalf("want only two warnings:\n%s", show(p))
	}
	text := show(must(w.plan(c.pruning())))
	if !strings.Contains(text, "remove the add-on web ! uninstalls") || !strings.Contains(text, "prune the add-on base ! deletes configmap/b\n") {
		t.Fatalf("got:\n%s", text)
	}
	w.do(t, c.pruning())
	w.wantSettled(t, c.pruning())
}
