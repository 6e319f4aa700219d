package op_test

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

func (a api) RegistryPresents(ctx context.Context, n plan.Node, certificate []byte) error {
	return a.look(ctx, func() error {
		m := a.Hosts[n.ID]
		return unless(m.has(render.RegistryManifest) && m.Files[render.RegistryCert] == string(certificate), "the old registry answers")
	})
}

const exampleRoute = render.CertsDir + "/example.com/hosts.toml"

// flatten gives a settled site the replicas and the files that the released installer left.
func flatten(_ reporter, w *world) {
	for _, m := range w.Hosts {
		if m.record() == nil {
			continue
		}
		routes := []string{exampleRoute, render.HostsFile("registry.cluster.local:5000")}
		swapped := func(files []string) []string {
			return append(lists.Filter(files, func(file string) bool { return !slices.Contains(routes, file) }), render.DefaultHosts)
		}
		m.remove(routes...)
		m.put("flat", render.DefaultHosts, render.HostsFile("registry.example.com:5443"))
		m.editRecord(func(r *record.Host) { r.Files, r.Registries = swapped(r.Files), swapped(r.Registries) })
		delete(m.Stamps, snapshot.RegistryFilesStamp)
		if m.has(heldList) {
			m.put(string(must(json.Marshal(registry.EmptyFlat().With(m.held().Items)))), heldList)
			m.Stamps[snapshot.RegistryStamp] = must(render.New(onSite(apply("m1")).file)).Registry().Replica(render.Node{IPs: []netip.Addr{m.IP}}, "2.8.3", nil).Sum()
			delete(m.Stamps, snapshot.RegistryTagStamp)
			m.Images[slices.Index(m.Images, artifacts.Registry(artifacts.RegistryVersion))] = artifacts.Registry("2.8.3")
			stored := *m.clusterRecord()
			stored.Versions["registry"] = "2.8.3"
			m.put(string(record.Encode(stored)), record.ClusterPath)
		}
	}
}

func flatSite(t *testing.T, listed string) *world {
	w := newWorld(t)
	settle(listed)(t, w)
	flatten(t, w)
	return w
}

// wantPulls fails unless each host has a way to example.com's images that every replica serves.
func (w *world) wantPulls(t reporter, listed string) {
	names := strings.Fields(listed)
	someFlat := slices.ContainsFunc(names, func(name string) bool { return w.host(name).held().Flat() })
	for _, name := range names {
		if m := w.host(name); m.has(exampleRoute) && someFlat || !m.has(exampleRoute) && !m.has(render.DefaultHosts) {
			t.Fatalf("%s cannot pull", name)
		}
	}
}

func TestAFlatRegistryIsRenamedWithNoMomentInWhichAHostCannotPull(t *testing.T) {
	const listed = "m1 m2 w1"
	w := flatSite(t, listed)
	p := must(w.plan(onSite(apply(listed))))
	if text := show(p); strings.Count(text, "only under its own registry's name") != 3 || strings.Count(text, "restarts the local registry") != 2 {
		t.Fatalf("the plan does not ask:\n%s", text)
	}
	restarts := lists.Filter(p.Steps(), func(s plan.Step) bool { set, _ := s.Action.(step.SetRegistries); return set.Await })
	if len(restarts) != 2 || len(restarts[1].Needs) == 0 {
		t.Fatalf("the replicas do not restart in turn:\n%s", show(p))
	}
	killEverywhere(t, w, p, func(at reporter, w *world, _ plan.Step) {
		w.wantPulls(at, listed)
		w.do(at, onSite(apply(listed)))
		w.wantSettled(at, onSite(apply(listed)))
		for _, name := range strings.Fields(listed) {
			m := w.host(name)
			if m.has(render.DefaultHosts) || !strings.Contains(m.Files[exampleRoute], "/v2/by-registry/example.com") || name[0] == 'm' && len(m.held().Items) != 1 {
				at.Fatalf("%s has the route %q and lists %+v", name, m.Files[exampleRoute], m.held())
			}
		}
	})
}

func TestOnlyAnApplyThatReachesEveryMasterRenamesImages(t *testing.T) {
	w := flatSite(t, three)
	w.do(t, push(three, "other.example/tool:1"))
	w.do(t, onSite(join(three+" w2", "w2")))
	if held := w.host("m1").held(); !held.Flat() || len(held.Items) != 2 || !w.host("w2").has(render.DefaultHosts) {
		t.Fatalf("m1 lists %+v", held)
	}
	w.wantPulls(t, three+" w2")
	off("m2")(t, w)
	p := must(w.plan(onSite(apply(three + " w2"))))
	if text := show(p); strings.Contains(text, "own registry's name") || !strings.Contains(strings.Join(p.Warnings, " "), "under every registry's name") {
		t.Errorf("got %q and:\n%s", p.Warnings, text)
	}
}

func TestOnlyApplyMovesReplicasToDistribution3AndAnOldBundleTakesNoneBack(t *testing.T) {
	w := flatSite(t, "m1")
	wantTag := func(name, want string) {
		t.Helper()
		if m := w.host(name); !strings.Contains(m.Files[render.RegistryManifest], artifacts.Registry(want)) || !slices.Contains(m.Images, artifacts.Registry(want)) {
			t.Fatalf("%s has %v and:\n%s", name, m.Images, m.Files[render.RegistryManifest])
		}
	}
	w.do(t, onSite(join("m1 m2", "m2")))
	wantTag("m2", "2.8.3")
	old := onSite(apply("m1 m2"))
	old.inputs.Bundled = map[string][]string{"registry": {"2.8.3"}}
	if p := must(w.plan(old)); strings.Contains(show(p), "restarts the local registry") || !strings.Contains(strings.Join(p.Warnings, " "), "the bundle lacks registry") {
		t.Fatalf("got %q and:\n%s", p.Warnings, show(p))
	}
	w.do(t, onSite(apply("m1 m2")))
	w.do(t, old)
	wantTag("m1", artifacts.RegistryVersion)
	wantTag("m2", artifacts.RegistryVersion)
}

func TestEveryHostLearnsOfAPushedRegistryUnlessItHasSettingsOfItsOwn(t *testing.T) {
	const listed, route = "m1 w1 w2", render.CertsDir + "/other.example/hosts.toml"
	w := newWorld(t)
	settle("m1 w1")(t, w)
	w.host("m1").put("theirs", route)
	w.do(t, push("m1 w1", "other.example/app:1"))
	w.do(t, onSite(join(listed, "w2")))
	for name, want := range map[string]string{"m1": "theirs", "w1": "/v2/by-registry/other.example", "w2": "/v2/by-registry/other.example"} {
		if got := w.host(name).Files[route]; !strings.Contains(got, want) {
			t.Errorf("%s has %q", name, got)
		}
	}
	w.wantSettled(t, onSite(apply(listed)))

	w.host("w1").put("damaged", record.HostPath)
	claims := lists.Filter(must(w.plan(onSite(apply(listed)))).Steps(), plan.Is[step.Claim])
	if len(claims) != 1 || !slices.Contains(claims[0].Node.Record.Files, route) {
		t.Error("a rebuilt record has lost the route")
	}
}
