package op_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

const floatingAddress, nextFloatingAddress = "192.0.2.10", "192.0.2.9"

func (c command) floatingAt(address string, more ...string) command {
	c.file = parse(fileText(c.listed()) + "  api: {floatingAddress: " + address + "}\n" + strings.Join(more, ""))
	return c
}

func builtFloating(t *testing.T, listed string) *world {
	return remembered(t, "floating "+listed, func(w *world) { w.do(t, apply(listed).floatingAt(floatingAddress)) })
}

// wantFloating takes the empty address for none. Every master that serves must be able to hold one.
func (w *world) wantFloating(t reporter, address string) {
	t.Helper()
	if address == "" && len(w.ClaimObjects) > 0 || address != "" && w.ClaimAddress.String() != address {
		t.Fatalf("the API has %v for %s, want the address %q", w.ClaimObjects, w.ClaimAddress, address)
	}
	for _, name := range masterNames {
		m := w.host(name)
		if pod := m.has(render.FloatingManifest); w.serves(m) && (pod != (address != "") || pod && !w.mayHold(m)) {
			t.Fatalf("%s has the pod: %t; it may hold the address: %t", name, pod, w.mayHold(m))
		}
	}
}

func TestTheFloatingAddressComesChangesAndGoesDespiteEveryKill(t *testing.T) {
	t.Parallel()
	const listed = "m1 m2"
	for name, c := range map[string]struct {
		world         *world
		command       command
		address, says string
	}{
		"comes":   {built(t, listed), apply(listed).floatingAt(floatingAddress), floatingAddress, `+ api.floatingAddress: "192.0.2.10"`},
		"changes": {builtFloating(t, listed), apply(listed).floatingAt(nextFloatingAddress), nextFloatingAddress, "kubeconfigs that point at 192.0.2.10 stop working"},
		"goes":    {builtFloating(t, listed), apply(listed), "", "kubeconfigs that point at 192.0.2.10 stop working"},
	} {
		t.Run(name, func(t *testing.T) {
			p := must(c.world.plan(c.command))
			if !strings.Contains(show(p), c.says) {
				t.Fatalf("want %q in:\n%s", c.says, show(p))
			}
			killEverywhere(t, c.world, p, func(at reporter, w *world, _ plan.Step) {
				w.do(at, c.command)
				w.wantFloating(at, c.address)
				w.wantSettled(at, c.command)
			})
		})
	}
}

func TestTheFloatingAddressFollowsTheMasters(t *testing.T) {
	w := builtFloating(t, three)
	saved := w.backup(t, three)
	// These take the cluster's settings, whatever the file says.
	for _, c := range []command{join("m1 m2 m3 m4 w1", "m4"), remove("m1 m2 m3 m4 w1", "m1")} {
		w.do(t, c)
		w.wantFloating(t, floatingAddress)
	}
	if w.host("m1").has(render.FloatingManifest) {
		t.Error("the deleted master keeps the pod")
	}
	// A restore takes the file's.
	back := restore("m2 m3 m5 w1", saved)
	for address, c := range map[string]command{floatingAddress: back.floatingAt(floatingAddress), nextFloatingAddress: back.floatingAt(nextFloatingAddress), "": back} {
		w := w.clone(t)
		w.do(t, c)
		w.wantFloating(t, address)
	}
	if _, err := w.plan(back.floatingAt("198.51.100.9")); err == nil || !strings.Contains(err.Error(), "is on none of its networks") {
		t.Errorf("a restore on another network gives %v", err)
	}
}

func TestABrokenFloatingAddressStopsNoOtherCommand(t *testing.T) {
	for _, c := range []command{join("m1 m2 m3 w1 w2", "w2"), remove(three, "m3"), renew(three), reboot(three, op.Reboot{})} {
		w := builtFloating(t, three)
		w.storedClaim = storedClaim{}
		w.do(t, c)
	}
}

func TestApplyRepairsWhatTheFloatingAddressNeeds(t *testing.T) {
	c := apply(three).floatingAt(floatingAddress)
	for says, damage := range map[string]func(*world){
		"rolebinding is missing": func(w *world) { w.ClaimObjects = []string{"flowschema", "lease", "role"} },
		"start the pod":          func(w *world) { w.host("m2").remove(render.FloatingManifest) },
		"restarts it":            func(w *world) { w.host("m2").put("{", render.FloatingConfig) },
	} {
		w := builtFloating(t, three)
		damage(w)
		p := must(w.plan(c))
		if !strings.Contains(show(p), says) && !slices.ContainsFunc(p.Steps(), func(s plan.Step) bool { return slices.Contains(s.Drift, says) }) {
			t.Errorf("want %q in:\n%s", says, show(p))
		}
		w.do(t, c)
		w.wantFloating(t, floatingAddress)
		w.wantSettled(t, c)
	}
}

func TestEachMasterHandsTheAddressOverBeforeItsAPIServerStops(t *testing.T) {
	const flag = "---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer: {extraArgs: [{name: v, value: '3'}]}\n"
	for _, c := range []command{apply(three).floatingAt(floatingAddress, flag), reboot(three, op.Reboot{})} {
		p := must(builtFloating(t, three).plan(c))
		stops := 0
		for _, stage := range p.Stages {
			for _, lane := range stage.Lanes {
				i := slices.IndexFunc(lane.Steps, func(s plan.Step) bool { return step.ChangeOf(s).StopsAPI() || plan.Is[step.Reboot](s) && s.Node.Master })
				if i < 0 {
					continue
				}
				if stops++; !plan.Has[step.MoveAddress](lane.Steps[:i]) {
					t.Errorf("%s keeps the address:\n%s", lane.Name, show(p))
				}
			}
		}
		if stops != 3 {
			t.Errorf("%d masters stop:\n%s", stops, show(p))
		}
	}
}

func TestAnAddressOffTheMastersNetworkIsRefused(t *testing.T) {
	for _, w := range []*world{built(t, ""), built(t, three)} {
		if _, err := w.plan(apply(three).floatingAt("198.51.100.9")); err == nil || !strings.Contains(err.Error(), "is on none of its networks, which are 192.0.2.0/24") {
			t.Errorf("got %v", err)
		}
	}
}
