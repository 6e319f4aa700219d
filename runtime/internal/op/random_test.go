package op_test

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// history is what a random test remembers besides the world: the operator's file, and a backup.
type history struct {
	listed  []string
	version string
	backup  source
	pools   pools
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
			if err != nil && strings.Contains(err.Error(), "it was not chosen") {
				rt.Fatalf("the plan reached beyond %v: %v", c.targets, err)
			} else if err != nil {
				continue
			}
			for _, s := range p.Steps() {
				drawn[kind(s)]++
				if change := step.ChangeOf(s); change.Canary && change.RestartsKubelet() && s.Node.Pool != "" {
					drawn["a canary in a pool"]++
				}
				if step.ChangeOf(s).OneWay {
					drawn["a new minor of etcd"]++
				}
			}
			waits := strings.Contains(strings.Join(p.Warnings, " "), "kubelet and containerd stay as they are")
			if w.tryWithFault(rt, p) && c.name == "apply" && len(p.Problems) == 0 && !waits {
				w.wantPools(rt, past.pools, cmp.Or(strings.Join(c.targets, " "), c.listed()))
			}
		}
	})
	for _, wanted := range []string{"wipe", "drain", "a new minor of etcd", "renew-certificates", "restore-etcd", "rotate-keys", "a canary in a pool"} {
		if drawn[wanted] == 0 {
			t.Errorf("no plan had %s", wanted)
		}
	}
}

// tryWithFault says whether the command has done all its work.
func (w *world) tryWithFault(t *rapid.T, p planned) bool {
	c := p.from.command
	f := fault{rapid.IntRange(-len(p.Steps()), len(p.Steps())).Draw(t, "step"), rapid.IntRange(0, 8).Draw(t, "effects")}
	_, err := w.try(t, p, f, rapid.SampledFrom([]int{1, 32}).Draw(t, "concurrency"))
	switch creating, repeats := len(p.Record.Founders) > 0, c.name == "renew" || c.name == "restore" || c.name == "rotate"; {
	case creating || repeats:
	case err == nil && !p.Again:
		// A refusal is fine: the command may have wiped the file's only way into the cluster.
		if next, err := w.plan(c); err == nil && next.Changes() {
			t.Fatalf("the next plan is not empty:\n%s", show(next))
		}
	case err != nil && !errors.Is(err, errInjected) && c.name == "apply":
		t.Fatalf("apply cannot finish: %v\n%s", err, show(p))
	}
	return err == nil && !p.Again
}

func drawCluster(t *testing.T, rt *rapid.T) (*world, *history) {
	listed := rapid.SampledFrom([]string{"", "m1", "m1 m2 w1", three, three, "m1 m2 m3 m4 m5 w1 w2"}).Draw(rt, "cluster")
	w, past := built(t, listed), &history{listed: strings.Fields(listed), version: "v1.37.2"}
	switch kind := rapid.SampledFrom([]string{"current", "current", "older", "older", "external", "pools", "pools"}).Draw(rt, "kind"); {
	case kind == "external":
		installedOutside(listed)(rt, w)
		return w, past
	case listed == "":
		return w, past
	case kind == "pools":
		past.pools = somePools()
		w = remembered(t, "pools "+listed, func(w *world) { w.do(rt, past.pools.in(apply(listed))) })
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
	name := rapid.SampledFrom([]string{"apply", "upgrade", "apply", "upgrade", "canary", "canary", "canary", "join", "delete", "delete", "renew", "restore", "reset", "rotate"}).Draw(t, "command")
	canary := name == "canary"
	if canary {
		name = rapid.SampledFrom([]string{"apply", "upgrade"}).Draw(t, "canary")
	}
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
	h.pools.drawEdits(t)
	c := h.pools.in(apply(strings.Join(h.listed, " ")), "v1.37.2", h.version)
	c.name, c.force, c.prune = name, rapid.Bool().Draw(t, "force"), name == "apply" && rapid.Bool().Draw(t, "prune")
	if named {
		c.targets = picked
	}
	if canary {
		c.targets, c.prune = rapid.SliceOfNDistinct(rapid.SampledFrom(h.listed), 1, min(3, len(h.listed)), rapid.ID).Draw(t, "chosen"), false
	}
	if name == "rotate" {
		stop := rapid.SampledFrom([]record.Stage{"", record.Trust, record.Switch}).Draw(t, "stop")
		c = c.rotating(op.Rotate{Of: rapid.SampledFrom(record.KeyKinds()).Draw(t, "keys"), StopAfter: stop})
	}
	if name == "restore" {
		c.source = h.backup
		if c.source.backup == nil || rapid.Bool().Draw(t, "survivor") {
			c.source = survivor(h.listed[0])
		}
	}
	if external {
		return h.pools.in(outside(c), "  masters:", externalSection+"  masters:")
	}
	return c
}

// drawEdits adds, changes and drops pools, moves hosts, and changes the shared KubeletConfiguration.
func (p *pools) drawEdits(t *rapid.T) {
	if p.of == nil {
		p.numbers, p.of = map[string]int{}, map[string]string{}
	}
	for range rapid.IntRange(0, 2).Draw(t, "edits") {
		pool, number := rapid.SampledFrom([]string{"gpu", "web"}).Draw(t, "pool"), rapid.IntRange(30, 32).Draw(t, "number")
		switch rapid.SampledFrom([]string{"move", "move", "change", "drop", "shared"}).Draw(t, "edit") {
		case "move":
			p.numbers[pool], p.of[rapid.SampledFrom(allNames).Draw(t, "mover")] = cmp.Or(p.numbers[pool], number), pool
		case "change":
			p.numbers[pool] = number
		case "drop":
			delete(p.numbers, pool)
			maps.DeleteFunc(p.of, func(_, in string) bool { return in == pool })
		case "shared":
			p.shared = number
		}
	}
}
