package op_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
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
	c.file = parse(fileText(c.listed()) + sections)
	c.inputs = &cluster.Inputs{
		Images: []registry.Item{{Ref: "example.com/app:1", Arch: "amd64", Digest: "a"}},
		Addons: []record.Addon{
			{Name: "base", Namespace: "default", Digest: "1", Objects: []record.Object{{Kind: "Namespace", Name: "base"}, configMap("a"), configMap("b")}},
			{Name: "web", Namespace: "default", Digest: "1", Chart: true},
		},
	}
	for _, hook := range c.file.Spec.Hooks {
		c.inputs.Hooks = append(c.inputs.Hooks, hookOf(hook, "1"))
	}
	return c
}

func bare(c command) command { c.inputs = new(cluster.Inputs); return c }

func push(listed, ref string) command {
	c := ask("push", listed, "")
	c.inputs = &cluster.Inputs{Images: []registry.Item{{Ref: ref, Arch: "amd64", Digest: "b"}}}
	return c
}

func settle(listed string) func(reporter, *world) {
	return func(t reporter, w *world) { w.do(t, onSite(apply(listed))) }
}

// hookOf gives a hook the content of its digest.
func hookOf(hook clusterfile.Hook, digest string) step.Hook {
	loaded := step.Hook{Hook: hook, Digest: digest}
	for _, f := range hook.Files {
		loaded.Placed = append(loaded.Placed, render.File{Path: f.Target, Data: []byte(digest)})
	}
	return loaded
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
			w := built(t, c.before)
			if c.mishap != nil {
				c.mishap(t, w)
			}
			killEverywhere(t, w, must(w.plan(c.command)), func(at reporter, w *world, _ plan.Step) {
				w.do(at, c.command)
				for name, want := range c.ran {
					if got := strings.Join(w.Ran[name], " "); got != want {
						at.Fatalf("%s ran %q, want %q", name, got, want)
					}
				}
				if c.after != "" {
					w.wantSettled(at, onSite(apply(c.after)))
				}
				for _, name := range allNames {
					m, in := w.host(name), strings.Contains(c.after, name)
					if !in && len(m.Files) > 0 {
						at.Fatalf("%s is not blank: %v", name, slices.Sorted(maps.Keys(m.Files)))
					} else if in && name[0] == 'm' && !m.held().Has(c.command.inputs.Images[0]) {
						at.Fatalf("%s lacks an image", name)
					}
				}
			})
		})
	}
}

func TestWhatWouldLoseOrOverwriteSomethingOnASiteIsRefused(t *testing.T) {
	asChart := onSite(apply(three))
	asChart.inputs.Addons[0].Chart = true
	for _, c := range []struct {
		mishap  func(reporter, *world)
		command command
		want    string
	}{
		{off("m2"), push(three, "example.com/app:2"), "all masters at once"},
		{flatten, push(three, "other.example.com/app:1"), "would both be app:1"},
		{func(_ reporter, w *world) {
			w.host("m1").put(string(must(json.Marshal(w.host("m1").held().With(nil)))), heldList)
		}, onSite(remove(three, "m1")), "no remaining master has"},
		{func(_ reporter, w *world) { w.host("w2").put("theirs", "/etc/motd") }, onSite(join(three+" w2", "w2")), "/etc/motd is in the way"},
		{func(_ reporter, w *world) { w.host("w2").put("theirs", render.HostsFile("registry.example.com:5443")) }, onSite(apply(three + " w2")), "hosts.toml is in the way"},
		{func(_ reporter, w *world) { w.Addons[0].Format = 99 }, onSite(apply(three)), "newer installer"},
		{nil, asChart, "cannot change between"},
	} {
		w := newWorld(t)
		settle(three)(t, w)
		if c.mishap != nil {
			c.mishap(t, w)
		}
		if _, err := w.plan(c.command); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want a refusal with %q", err, c.want)
		}
	}
}

func TestWhatTheFileDropsFromAddonsGoesOnlyWithPrune(t *testing.T) {
	w := newWorld(t)
	settle("m1")(t, w)
	c := onSite(apply("m1"))
	c.inputs.Addons = []record.Addon{{Name: "base", Namespace: "default", Digest: "2", Objects: []record.Object{configMap("a")}}}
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
