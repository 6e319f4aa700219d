package op_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// history is what a random test remembers besides the world: the operator's file, and a backup.
type history struct {
	listed  []string
	version string
	backup  source
}

func TestNoPlanDoesHarmWhateverHasHappened(t *testing.T) {
	t.Parallel()
	drawn := map[string]int{}
	rapid.Check(t, func(rt *rapid.T) {
		w, past := drawCluster(t, rt)
		for range rapid.IntRange(1, 5).Draw(rt, "rounds") {
			for range rapid.IntRange(0, 2).Draw(rt, "mishaps") {
				w.suffer(rt, rapid.SampledFrom(allNames).Draw(rt, "victim"))
			}
			c := past.drawCommand(rt, w.External != nil)
			p, err := w.plan(c)
			if err != nil {
				continue
			}
			for _, s := range p.Steps() {
				drawn[kind(s)]++
				if step.ChangeOf(s).OneWay {
					drawn["a new minor of etcd"]++
				}
			}
			w.tryWithFault(rt, p)
		}
	})
	for _, wanted := range []string{"wipe", "drain", "a new minor of etcd", "renew-certificates", "restore-etcd"} {
		if drawn[wanted] == 0 {
			t.Errorf("no plan had %s", wanted)
		}
	}
}

func (w *world) tryWithFault(t *rapid.T, p planned) {
	c := p.from.command
	f := fault{rapid.IntRange(-len(p.Steps()), len(p.Steps())).Draw(t, "step"), rapid.IntRange(0, 8).Draw(t, "effects")}
	_, err := w.try(t, p, f, rapid.SampledFrom([]int{1, 32}).Draw(t, "concurrency"))
	switch creating, repeats := len(p.Record.Founders) > 0, c.name == "renew" || c.name == "restore"; {
	case creating || repeats:
	case err == nil && !p.Again:
		// A refusal is fine: the command may have wiped the file's only way into the cluster.
		if next, err := w.plan(c); err == nil && next.Changes() {
			t.Fatalf("the next plan is not empty:\n%s", show(next))
		}
	case err != nil && !errors.Is(err, errInjected) && c.name == "apply":
		t.Fatalf("apply cannot finish: %v\n%s", err, show(p))
	}
}

func drawCluster(t *testing.T, rt *rapid.T) (*world, *history) {
	listed := rapid.SampledFrom([]string{"", "m1", "m1 m2 w1", three, three, "m1 m2 m3 m4 m5 w1 w2"}).Draw(rt, "cluster")
	w, past := built(t, listed), &history{listed: strings.Fields(listed), version: "v1.37.2"}
	switch kind := rapid.SampledFrom([]string{"current", "current", "older", "older", "external"}).Draw(rt, "kind"); {
	case kind == "external":
		installedOutside(listed)(rt, w)
		return w, past
	case listed == "":
		return w, past
	case kind == "older":
		past.version = "v1.36.3"
		w = remembered(t, "older "+listed, func(w *world) { installed(past.version, listed)(rt, w) })
	}
	past.backup = w.backup(rt, listed)
	return w, past
}

func (w *world) suffer(t *rapid.T, name string) {
	mishaps := map[string]func(*machine){
		"off":           func(m *machine) { m.Off = true },
		"deaf":          func(m *machine) { m.Deaf = true },
		"back":          func(m *machine) { m.Off, m.Deaf, m.Registering = false, false, true },
		"reimaged":      func(*machine) { w.reimage(name) },
		"foreign":       func(*machine) { foreign(name)(t, w) },
		"data lost":     func(m *machine) { m.loseData(); m.Pods = m.Pods && w.Bootstrapped },
		"Node deleted":  func(*machine) { delete(w.Nodes, name) },
		"kubelet dead":  func(m *machine) { m.stop("kubelet") },
		"manifest lost": removing(render.EtcdManifest),
		"key lost":      removing(render.EncryptionPath),
		"another's": func(*machine) {
			w.reimage(name)
			w.host(name).editRecord(func(r *record.Host) { r.Cluster = record.Identity{ID: "other", Name: "test"} })
		},
	}
	mishaps[rapid.SampledFrom(slices.Sorted(maps.Keys(mishaps))).Draw(t, "mishap")](w.host(name))
	w.settle()
}

// drawCommand also edits the file as an operator would for that command.
func (h *history) drawCommand(t *rapid.T, external bool) command {
	name := rapid.SampledFrom([]string{"apply", "upgrade", "apply", "upgrade", "join", "delete", "delete", "renew", "restore", "reset"}).Draw(t, "command")
	if name == "upgrade" {
		name, h.version = "apply", "v1.37.2"
	}
	var picked []string
	named := name == "join" || name == "delete"
	if named || rapid.IntRange(0, 2).Draw(t, "other hosts") == 2 {
		picked = rapid.SliceOfNDistinct(rapid.SampledFrom(allNames), 1, 2, rapid.ID).Draw(t, "hosts")
	}
	h.listed = lists.Filter(allNames, func(host string) bool {
		was, chosen := slices.Contains(h.listed, host), slices.Contains(picked, host)
		return was != chosen || named && was
	})
	if len(h.listed) == 0 || h.listed[0][0] != 'm' {
		h.listed = slices.Insert(h.listed, 0, "m1")
	}
	c := at(h.version, strings.Join(h.listed, " "))
	c.name, c.force, c.prune = name, rapid.Bool().Draw(t, "force"), name == "apply" && rapid.Bool().Draw(t, "prune")
	if named {
		c.targets = picked
	}
	if name == "restore" {
		c.source = h.backup
		if c.source.backup == nil || rapid.Bool().Draw(t, "survivor") {
			c.source = survivor(h.listed[0])
		}
	}
	if external {
		return outside(c)
	}
	return c
}
