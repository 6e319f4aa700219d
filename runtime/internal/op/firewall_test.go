package op_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/firewall"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

func walled(c command) command {
	return edited(c, c.listed(), "spec:\n", "spec:\n  preflight: {openFirewall: true}\n")
}

// behindFirewalls gives a cluster in a world where every host's firewall runs.
func behindFirewalls(t *testing.T, listed string) *world {
	return remembered(t, "firewalls "+listed, func(w *world) {
		for _, m := range w.Hosts {
			m.Firewall.Runs = true
		}
		w.do(t, walled(apply(listed)))
	})
}

// wantFirewalls checks who reaches what on each listed host.
func (w *world) wantFirewalls(t reporter, listed string) {
	t.Helper()
	names := strings.Fields(listed)
	for _, name := range names {
		for _, from := range allNames {
			member, master := slices.Contains(names, from), name[0] == 'm'
			for port, want := range map[firewall.Port]bool{
				"6443/tcp": master, "10250/tcp": member, "10270/tcp": member, "8472/udp": member, "2379/tcp": master && member && from[0] == 'm',
			} {
				if f := w.host(name).Firewall; f.admits(port, ip(from)) != want {
					t.Fatalf("%s on %s from %s: want %t, with %v", port, name, from, want, f.Rules)
				}
			}
		}
	}
	w.wantSettled(t, walled(apply(listed)))
}

// widen leaves the firewalls as the first release did.
func widen(w *world, listed string) {
	for _, name := range strings.Fields(listed) {
		m, rules := w.host(name), []string{"10250/tcp", "8472/udp", "10.244.0.0/16", "10.96.0.0/12"}
		if name[0] == 'm' {
			rules = append(rules, "6443/tcp", "2379/tcp", "2380/tcp")
		}
		m.Firewall.Rules, m.Firewall.Noted = rules, rules
		m.remove(firewallScript, firewallWanted)
	}
}

func TestFirewallsFollowTheHostsWhereverARunIsKilled(t *testing.T) {
	const before = "m1 m2 w1"
	for name, c := range map[string]struct {
		mishap  func(*world)
		command func(*testing.T, *world) command
		after   string
	}{
		"a join":        {nil, func(*testing.T, *world) command { return join("m1 m2 m3 w1 w2", "m3 w2") }, "m1 m2 m3 w1 w2"},
		"a delete":      {nil, func(*testing.T, *world) command { return remove(before, "m2") }, "m1 w1"},
		"a replacement": {nil, func(*testing.T, *world) command { return apply("m1 m3 w2").pruning() }, "m1 m3 w2"},
		"wide rules":    {func(w *world) { widen(w, before) }, func(*testing.T, *world) command { return apply(before) }, before},
		"a restore at a new address": {nil, func(t *testing.T, w *world) command {
			from := w.backup(t, "m1")
			off("m1", "m2")(t, w)
			return restore("m4 w1", from)
		}, "m4 w1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start := behindFirewalls(t, before)
			start.wantFirewalls(t, before)
			if c.mishap != nil {
				c.mishap(start)
			}
			command := walled(c.command(t, start))
			p := must(start.plan(command))
			if asks := p.Disrupts(); asks == (command.name == "join") {
				t.Errorf("asks: %t\n%s", asks, show(p))
			}
			finish := func(at reporter, w *world) {
				w.do(at, command)
				if command.name == "restore" {
					w.do(at, walled(apply(c.after)))
				}
			}
			for i, s := range p.Steps() {
				for effects := 2; effects < 6 && strings.HasSuffix(kind(s), "-firewall"); effects++ {
					at, w := prefixed{t, kind(s) + " of " + s.Node.Name + " was killed"}, start.clone(t)
					_, _ = w.try(at, p, fault{i, effects}, 1) // It is meant to fail.
					finish(at, w)
					w.wantFirewalls(at, c.after)
				}
			}
			finish(t, start)
			start.wantFirewalls(t, c.after)
		})
	}
}

func TestOnlyApplyNarrowsWideRulesAndSaysSo(t *testing.T) {
	w := behindFirewalls(t, "m1 w1")
	widen(w, "m1 w1")
	w.do(t, walled(join("m1 w1 w2 w3", "w2 w3")))
	w.do(t, walled(remove("m1 w1 w2 w3", "w3")))
	for _, name := range []string{"m1", "w1", "w2"} {
		if f := w.host(name).Firewall; !f.admits("10250/tcp", ip("m5")) {
			t.Errorf("%s was narrowed to %v", name, f.Rules)
		}
	}
	got := stepOf(t, must(w.plan(walled(apply("m1 w1 w2")))), "narrow-firewall", "m1").Disrupts
	if want := "closes 10250/tcp, 2379/tcp, 2380/tcp, 8472/udp to all others"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAHostThatWasAwayCatchesUpWithTheFirewalls(t *testing.T) {
	w := behindFirewalls(t, "m1 w1 w2")
	w.host("w1").Deaf = true
	joins := walled(join("m1 w1 w2 w3", "w3"))
	if p := must(w.plan(joins)); !strings.Contains(show(p), "the firewall cannot follow on w1") {
		t.Errorf("no warning:\n%s", show(p))
	}
	w.do(t, joins)
	w.do(t, walled(remove("m1 w1 w2 w3", "w2")))
	w.host("w1").Deaf = false
	if got := stepOf(t, must(w.plan(walled(apply("m1 w1 w3")))), "narrow-firewall", "w1").Disrupts; got != "shuts out "+id("w2") {
		t.Errorf("got %q", got)
	}
	w.do(t, walled(apply("m1 w1 w3")))
	w.wantFirewalls(t, "m1 w1 w3")
}

func TestALostRuleComesBackUnaskedEvenWithTheAPIDown(t *testing.T) {
	for _, down := range []bool{false, true} {
		w := behindFirewalls(t, "m1 w1")
		m := w.host("m1")
		m.Firewall.Rules, m.Broken = without(m.Firewall.Rules, []string{"2380/tcp@" + id("m1")}), down
		p := must(w.plan(walled(apply("m1 w1"))))
		if drift := stepOf(t, p, "open-firewall", "m1").Drift; p.Disrupts() || p.Again != down || len(drift) != 1 || !strings.Contains(drift[0], "2380/tcp") {
			t.Errorf("got %v:\n%s", drift, show(p))
		}
	}
}

func TestFirewallsKeepLettingInHostsThatTheFileLacks(t *testing.T) {
	w := behindFirewalls(t, "m1 w1")
	w.Nodes["by-hand"] = snapshot.Node{Name: "by-hand", IPs: []netip.Addr{ip("m5")}, Ready: true}
	w.do(t, walled(apply("m1 w2")))
	for _, name := range []string{"m1", "w1", "w2"} {
		for _, from := range []string{"w1", "w2", "m5"} {
			if f := w.host(name).Firewall; !f.admits("8472/udp", ip(from)) || f.admits("2380/tcp", ip(from)) {
				t.Errorf("%s has %v, which is wrong for %s", name, f.Rules, from)
			}
		}
	}
}

func TestANewMasterTriesEtcdsPortsOnceTheyAreOpen(t *testing.T) {
	p := must(behindFirewalls(t, "m1 w1").plan(walled(join("m1 m2 w1", "m2"))))
	if try := stepOf(t, p, "try-etcd-ports", "m2"); !slices.Contains(try.Needs, stepOf(t, p, "open-firewall", "m1").Ref()) ||
		slices.IndexFunc(p.Steps(), plan.Is[step.TryEtcdPorts]) > slices.IndexFunc(p.Steps(), plan.Is[step.AddLearner]) {
		t.Errorf("got:\n%s", show(p))
	}
}

func TestNoWorkersFirewallKeepsAMasterFromJoining(t *testing.T) {
	w := behindFirewalls(t, "m1 w1 w2")
	w.host("w2").Locked = true
	p := must(w.plan(walled(join("m1 m2 w1 w2", "m2"))))
	failing := slices.IndexFunc(p.Steps(), func(s plan.Step) bool { return kind(s) == "open-firewall" && s.Node.Name == "w1" })
	if _, err := w.try(t, p, fault{failing, 0}, 1); err == nil || !w.serves(w.host("m2")) {
		t.Errorf("the run gave %v, and m2 serves: %t", err, w.serves(w.host("m2")))
	}
}
