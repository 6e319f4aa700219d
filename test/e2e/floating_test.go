package e2e

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	// claimLasts is the product's own figure; the other two are its promises.
	claimLasts, afterFault, whenPlanned = 3500 * time.Millisecond, 5 * time.Second, time.Second

	floatingFrom, floatingTo = "v1.33.4", "v1.34.3"
)

// TestFloatingIPv4 has the address from the start.
func TestFloatingIPv4(t *testing.T) {
	t.Setenv("LAB_KUBERNETES", floatingFrom)
	l := up(t, layout{masters: 3, nodes: 1, spares: 1}, "--also-kubernetes", floatingTo)
	f := floating{address: "198.18.9.9"}
	f.refusesBadAddresses(l, gateway, "198.51.100.9")
	l.edit("  network:\n", f.setting()+"  network:\n")
	l.apply()
	f.survivesEachMaster(l)

	l.step("the holder is deleted, and a master that joins can hold it", func(l lab) {
		f.giveTo(l, "m1")
		f.pauses(l, "m1 is deleted", whenPlanned, func() { l.installer(done, "delete", "--masters", l.ip("m1"), "--yes") })
		l.blank("m1")
		l.installer(done, "join", "--masters", l.ip("s1"))
		f.giveTo(l, "s1")
		l.settled()
	})
	l.step("with no claim the cluster goes on, status fails, and apply repairs it", func(l lab) {
		l.kubectl("delete", "lease", "-n", "kube-system", "installer-floating", "--wait=false")
		f.heldBy(l)
		l.routes([]string{"m2", "m3", "s1"}, "n1")
		l.mentions("the status", l.installer(failed, "status").stdout, "lease/installer-floating is missing", "leads to no API server")
		l.apply()
		l.kubectl("get", "nodes")
	})
	l.step("a reset takes it away", func(l lab) {
		l.installer(done, "reset", "--yes")
		l.blank(l.hosts...)
		f.heldBy(l)
	})
}

// TestFloatingIPv6 adds it to a live cluster, whose nodes' IPv6 addresses are left for the installer to find, and removes it again.
func TestFloatingIPv6(t *testing.T) {
	t.Setenv("LAB_KUBERNETES", floatingFrom)
	l := up(t, layout{masters: 3}, "--ipv6", "--also-kubernetes", floatingTo)
	f := floating{address: "fd18::9:9"}
	l.edit("100.64.0.0/16", "100.64.0.0/16,fd64::/56", "198.19.0.0/22", "198.19.0.0/22,fd19::/112")
	l.apply()
	f.refusesBadAddresses(l, "fd18::1", "fd99::9")
	l.edit("  network:\n", f.setting()+"  network:\n")
	l.installer(done, "apply", "--yes")
	f.survivesEachMaster(l)

	l.step("it is removed", func(l lab) {
		l.edit(f.setting(), "")
		l.mentions("the plan", l.installer(refused, "apply").output(), "kubeconfigs that point at "+f.address+" stop working")
		l.installer(done, "apply", "--yes")
		f.heldBy(l)
		l.equal("the objects left", l.kubectl("get", "-n", "kube-system", "-o", "name", "--ignore-not-found", "lease,role,rolebinding,flowschema", "installer-floating"), "")
		l.settled()
	})
}

// floating is an address, and a client on the operator's side that writes to the API there.
type floating struct {
	address string
	writer  client
}

func (f *floating) setting() string { return "  api: {floatingAddress: '" + f.address + "'}\n" }

func (f *floating) refusesBadAddresses(l lab, taken, far string) {
	l.check("check and apply find an address that is in use, or off the network", func(l lab) {
		for address, says := range map[string]string{taken: "is in use on the network of its eth0", far: "is on none of its networks"} {
			l.write("bad", l.replaced(l.read("Clusterfile"), "  network:\n", (&floating{address: address}).setting()+"  network:\n"))
			l.mentions("the findings", l.exits(l.tryInstaller("check", "-f", "bad"), failed, refused).output(), "floating-address", says)
			l.mentions("the refusal", l.installer(refused, "apply", "--yes", "-f", "bad").stderr, says)
		}
	})
}

func (f *floating) survivesEachMaster(l lab) {
	url := "https://" + net.JoinHostPort(f.address, "6443")
	l.equal("the kubeconfig's server", l.kubectl("config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"), url)
	l.mentions("the status", l.installer(done, "status").stdout, "Floating address: "+f.address+", claimed by m")
	l.settled()
	f.writer = l.startOperatorsWriter(url)

	for _, master := range threeMasters() {
		l.step(master+" is powered off, and cut off", func(l lab) {
			f.leaves(l, master, "powered off", func() { l.strike("stop", master) }, func() { l.lab("start", master) })
			f.leaves(l, master, "cut off", func() { l.strike("cut", master) }, func() { l.lab("heal", master) })
		})
	}
	l.step("the holder loses only the other masters, and its process freezes", func(l lab) {
		f.leaves(l, "m1", "parted from the other masters", func() {
			l.harm(packetsLost, "m1", `nft "add table ip parted; add chain ip parted input { type filter hook input priority 0; }
				add rule ip parted input ip saddr { $1 } drop"`, l.ip("m2", "m3"))
		}, func() { l.sh("m1", "nft delete table ip parted") })
		signal := `kill -"$1" "$(pgrep -f '^[^ ]*installer-vip float')"`
		f.leaves(l, "m2", "frozen", func() { l.harm(processHarmed, "m2", signal, "STOP") }, func() { l.sh("m2", signal, "CONT") })
	})
	l.step("each master is upgraded", func(l lab) {
		f.giveTo(l, "m1")
		l.edit(floatingFrom, floatingTo)
		kubectl := l.background(nil, operator("sh", "-c", `while sleep 2; do kubectl get --request-timeout=20s --raw /version 2>&1 | tr -d '\n'; echo; done`)...)
		f.pauses(l, "the masters are upgraded", whenPlanned, func() { l.installer(done, "apply", "--yes") })
		answers := kubectl.stdout.lines()
		kubectl.kill()
		for _, answer := range answers {
			l.mentions("kubectl's answer", answer.text, "gitVersion")
		}
		l.mentions("its last", answers[len(answers)-1].text, floatingTo)
		l.t.Logf("MEASURED all %d calls of kubectl succeeded", len(answers))
		l.holdsAllWrites(f.writer, threeMasters())
	})
}

// heldBy waits until exactly these hosts have the address.
func (f *floating) heldBy(l lab, want ...string) {
	l.t.Helper()
	l.eventually("the address is held by ["+strings.Join(want, " ")+"]", 10*time.Second, func(l lab) {
		l.same("its holders", slices.DeleteFunc(slices.Clone(l.hosts), func(host string) bool {
			return l.sh(host, `ip -o address show to "$1"`, f.address) == ""
		}), want)
	})
}

func (f *floating) giveTo(l lab, master string) {
	l.t.Helper()
	l.eventually(master+" has the claim", time.Minute, func(l lab) {
		l.via(master).kubectl("patch", "lease", "-n", "kube-system", "installer-floating", "--type=merge", "-p",
			`{"metadata": {"annotations": {"installer/avoid": ""}}, "spec": {"holderIdentity": "`+master+`"}}`)
		f.heldBy(l, master)
	})
}

// pauses fails if act kept the writer from an answer for longer than the limit.
func (f *floating) pauses(l lab, what string, limit time.Duration, act func()) {
	l.t.Helper()
	began := time.Now()
	act()
	l.awaitSteady(f.writer)
	gap, previous := time.Duration(0), began
	for _, answer := range f.writer.process.stdout.lines() {
		if answer.at.After(began) && strings.HasSuffix(answer.text, " ok") {
			gap, previous = max(gap, answer.at.Sub(previous)), answer.at
		}
	}
	l.t.Logf("MEASURED %s, when %s: no write was answered for %.1f s", f.address, what, gap.Seconds())
	if gap > limit {
		l.t.Errorf("that is longer than %s", limit)
	}
}

// leaves takes the address from a master by a fault, and compares the kernels' own reports of who had it when.
func (f *floating) leaves(l lab, master, fault string, strike, mend func()) {
	l.t.Helper()
	f.giveTo(l, master)
	monitors := map[string]*process{}
	for _, host := range threeMasters() {
		monitors[host] = l.background(nil, "exec", host, "--", "timeout", "60", "ip", "-o", "monitor", "address")
		defer monitors[host].kill()
	}
	l.eventually(master+" renews the address", 10*time.Second, func(l lab) {
		if f.firstReport(monitors[master], "").IsZero() {
			l.fail("its kernel has not said so")
		}
	})
	f.pauses(l, master+" is "+fault, afterFault, func() {
		strike()
		l.eventually("another master has the address", afterFault, func(l lab) {
			if f.takenAt(monitors, master).IsZero() {
				l.fail("none has")
			}
		})
		l.kubectl("get", "nodes")
	})
	if fault != "powered off" {
		gone := f.firstReport(monitors[master], "Deleted")
		overlap := gone.Sub(f.takenAt(monitors, master))
		l.t.Logf("MEASURED %s: two masters held it for %.1f s", f.address, max(overlap, 0).Seconds())
		if gone.IsZero() || overlap > claimLasts {
			l.failf("%s has kept the address", master)
		}
	}
	mend()
	l.eventually("the cluster is healthy", 3*time.Minute, func(l lab) { l.status(done) })
}

// firstReport gives the time of the first line about the address that starts so, or the zero time.
func (f *floating) firstReport(monitor *process, start string) time.Time {
	for _, report := range monitor.stdout.lines() {
		if strings.HasPrefix(report.text, start) && strings.Contains(report.text, " "+f.address+"/") {
			return report.at
		}
	}
	return time.Time{}
}

func (f *floating) takenAt(monitors map[string]*process, from string) (taken time.Time) {
	for host, monitor := range monitors {
		if at := f.firstReport(monitor, ""); host != from && !at.IsZero() && (taken.IsZero() || at.Before(taken)) {
			taken = at
		}
	}
	return taken
}
