package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/test/internal/assets"
	labs "github.com/installer/installer/test/internal/lab"
)

// These scripts start a firewall with a rule of the user's, and list its rules.
var (
	startFirewall = map[string]string{
		"firewalld": `systemctl daemon-reload; systemctl start dbus; systemctl reload dbus; systemctl start firewalld
			timeout 60 sh -c 'until firewall-cmd -q --state; do sleep 1; done'
			firewall-cmd --add-port=8080/tcp`,
		"ufw": `ufw logging off; ufw allow 22/tcp; ufw allow 8080/tcp; ufw --force enable`,
	}
	listFirewall = map[string]string{
		"firewalld": `for zone in public trusted; do firewall-cmd --zone=$zone --list-all; firewall-cmd --permanent --zone=$zone --list-all; done`,
		"ufw":       `ufw show added`,
	}
)

// VXLAN never answers, so a chain behind the firewall's counts the datagrams of this length that got through.
const countKnocks = `nft 'add table inet knocks; add chain inet knocks input { type filter hook input priority 200; }
	add rule inet knocks input udp dport 8472 udp length 13 counter'`

// reaches fails unless exactly these of the API, etcd, kubelet and VXLAN answer one host on another.
func (l lab) reaches(from, to string, want ...string) {
	l.t.Helper()
	got := lines(l.sh(from, `for port in 6443 2379 2380 10250; do
		{ ! timeout 2 bash -c ': <>"/dev/tcp/$0/$1"' "$1" $port 2>/dev/null || echo $port; } &
	done; wait`, l.ip(to)))
	knocks := func() string { return l.sh(to, "nft list table inet knocks") }
	for name, address := range map[string]string{"vxlan4": l.ip(to), "vxlan6": l.lab("ip", to, "--v6")} {
		before := knocks()
		l.sh(from, `for _ in 1 2 3; do bash -c 'printf knock >"/dev/udp/$0/8472"' "$1" || true; sleep 0.1; done`, address)
		if knocks() != before {
			got = append(got, name)
		}
	}
	l.same("what "+from+" reaches on "+to, got, want)
}

// TestFirewall runs Debian's firewalld on m1, and its ufw on n1 and s1. s2 is a stranger.
func TestFirewall(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1, spares: 2}, "--ipv6")
	firewalls, users := map[string]string{"m1": "firewalld", "n1": "ufw", "s1": "ufw"}, map[string][]string{}
	rules := func(l lab, host string) []string { return lines(l.sh(host, listFirewall[firewalls[host]])) }
	cache, err := labs.CacheDir()
	l.ok(err)
	path, err := (&assets.Cache{Dir: cache, Log: os.Stderr}).Firewalls(t.Context())
	l.ok(err)
	archive, err := os.ReadFile(path)
	l.ok(err)
	t.Cleanup(func() {
		for host, firewall := range firewalls {
			if t.Failed() {
				t.Logf("--- %s on %s\n%s", firewall, host, l.trySh(host, "tail -n 40 /var/log/firewalld /etc/installer/firewall /etc/installer/firewall.wanted || true\n"+listFirewall[firewall]).output())
			}
		}
	})
	for host, firewall := range firewalls {
		l.feeding(string(archive)).sh(host, "tar -x --keep-directory-symlink -C /")
		l.sh(host, startFirewall[firewall]+"\n"+countKnocks)
		users[host] = rules(l, host)
	}
	l.edit("100.64.0.0/16", "100.64.0.0/16,fd64::/56", "198.19.0.0/22", "198.19.0.0/22,fd19::/112", "  preflight:\n", "  preflight:\n    openFirewall: true\n")
	const api = "6443"
	asHost := []string{"10250", "vxlan4", "vxlan6"}
	asWorker, asMaster := append([]string{api}, asHost...), append([]string{api, "2379", "2380"}, asHost...)
	shutOut := func(l lab, host string) {
		l.reaches(host, "m1", api)
		l.reaches(host, "n1")
	}
	l.apply()

	l.check("a stranger reaches only the API, and a worker no etcd", func(l lab) {
		shutOut(l, "s2")
		l.reaches("n1", "m1", asWorker...)
		l.reaches("m1", "n1", asHost...)
		l.secondApplyChangesNothing("m1", "n1")
	})
	l.check("pods reach each other", func(l lab) { l.podReachesService("m1", "n1") })

	l.step("wide rules are narrowed after a question, and a lost one comes back", func(l lab) {
		// This leaves the rules and the notes as the first release did.
		l.sh("m1", `cd /etc/installer; sh firewall.sh open 2379/tcp 2380/tcp 10250/tcp 8472/udp $(grep -v @ firewall.wanted)
			sed -i '1s/2/1/' firewall; rm firewall.sh firewall.wanted`)
		l.reaches("s2", "m1", asMaster...)
		l.harm(hostSpoilt, "n1", `ufw delete allow from "$1" to any port 10250 proto tcp`, l.lab("ip", "m1", "--v6"))
		l.mentions("the drift", strings.Join(l.status(done).Drift, "\n"), "narrow the firewall", "the rule 10250/tcp@fd18::11 is missing")
		l.mentions("the plan", l.installer(refused, "apply").stderr, "closes 10250/tcp, 2379/tcp, 2380/tcp, 8472/udp to all others", "--yes")
		l.sh("n1", `systemd-run --quiet --unit=caller bash -c 'while sleep 0.05; do
			if : <>/dev/tcp/'"$1"'/10250; then echo ok; else echo failed; fi; done >/run/calls 2>/dev/null'`, l.ip("m1"))
		l.installer(done, "apply", "--yes")
		l.equal("the worker's connections meanwhile", l.sh("n1", "systemctl stop caller; sort -u /run/calls"), "ok")
		shutOut(l, "s2")
	})

	l.step("a master that joins is let in", func(l lab) {
		shutOut(l, "s1")
		l.installer(done, "join", "--masters", l.ip("s1"))
		l.consistsOf([]string{"m1", "s1"}, "n1")
		l.reaches("s1", "m1", asMaster...)
		l.reaches("s1", "n1", asHost...)
		l.reaches("n1", "s1", asWorker...)
		l.reaches("s2", "s1", api)
		l.settled()
	})

	l.step("a deleted one is shut out, also by a host that was away", func(l lab) {
		l.harm(processHarmed, "n1", "systemctl stop ssh")
		l.mentions("the run", l.installer(done, "delete", "--masters", "s1", "--yes").stderr, "the firewall cannot follow on n1")
		l.same("the rules left on s1", rules(l, "s1"), users["s1"])
		l.reaches("s1", "m1", api)
		l.reaches("s1", "n1", asHost...)
		l.sh("n1", "systemctl start ssh")
		l.eventually("n1 takes logins", 30*time.Second, func(l lab) { l.lab(operator("ssh", "root@"+l.ip("n1"), "true")...) })
		l.mentions("the plan", l.installer(refused, "apply").stderr, "shuts out "+l.ip("s1"))
		l.installer(done, "apply", "--yes")
		shutOut(l, "s1")
	})

	l.check("the rules outlast a reload", func(l lab) {
		l.sh("m1", "firewall-cmd --reload; firewall-cmd --add-port=8080/tcp")
		l.reaches("n1", "m1", asWorker...)
		l.reaches("s2", "m1", api)
	})

	l.check("reset leaves the user's rules", func(l lab) {
		l.installer(done, "reset", "--yes")
		for _, host := range []string{"m1", "n1"} {
			l.same("the rules left on "+host, rules(l, host), users[host])
		}
	})
}
