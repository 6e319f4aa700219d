package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"testing"
	"time"
)

const (
	payloadSize = 32 << 20
	payloadPath = "/root/payload"
	// furtherHost is the most that the operator may send for each host after the first.
	furtherHost = 5_000_000
)

// TestRelay has hosts pass content on, while the host that has it fails in each way.
func TestRelay(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 2, spares: 2})
	hosts, payload := l.hosts[:3], make([]byte, payloadSize)
	_, _ = rand.Read(payload) // It never fails.
	l.write("payload", string(payload))
	sum := fmt.Sprintf("%x", sha256.Sum256(payload))
	copied := func(l lab, hosts ...string) {
		l.t.Helper()
		for _, host := range hosts {
			l.equal("the copy on "+host, l.sh(host, `sha256sum <"$1" | cut -c1-64; rm "$1"`, payloadPath), sum)
		}
		l.noRelays(hosts...)
	}

	l.step("the operator sends one copy", func(l lab) {
		l.sendsAtMost("a copy to 3 hosts", payloadSize*1.06+2*furtherHost, func() { l.installer(done, "copy", "payload", payloadPath) })
		copied(l, hosts...)
	})
	l.check("a relay answers no stranger, and its corrupt bytes are refused", func(l lab) {
		run := l.copyUntilRelaying(func() {
			l.exits(l.trySh("s1", `curl -sSk -m 5 -o /dev/null "https://$1:10270/v2/installer/blobs/sha256:$2"`, l.ip("m1"), sum), 56)
			l.harm(hostSpoilt, "m1", `printf damaged | dd of="$1" bs=1 seek=9000000 conv=notrunc status=none`, payloadPath)
		})
		l.mentions("the warning", l.exits(run.wait(), done).stderr, l.ip("m1")+" passed on content that does not match its digest")
		l.sh("m1", `rm "$1"`, payloadPath)
		copied(l, "n1", "n2")
		l.noRelays("m1")
	})
	l.check("a relaying host loses power in mid-transfer", func(l lab) {
		run := l.copyUntilRelaying(func() { l.sh("m1", "tc qdisc add dev eth0 root tbf rate 24mbit burst 64k latency 200ms") })
		l.eventually("n1 has a part of the file", time.Minute, func(l lab) {
			l.sh("n1", `find -L "/proc/$(pgrep -x installer-relay)/fd" -maxdepth 1 -type f -perm 600 -size +1M -size -20M | grep -q .`)
		})
		l.strike("stop", "m1")
		l.exits(run.wait(), done)
		copied(l, "n1", "n2")
		l.lab("start", "m1")
		l.sh("m1", `rm -f "$1"`, payloadPath)
		l.noRelays("m1")
	})
	l.check("a relay ends when its installer is killed or cut off", func(l lab) {
		for _, cut := range []bool{false, true} {
			run := l.copyUntilRelaying(func() {})
			if cut {
				l.strike("cut", "m1")
			}
			run.kill()
			injected[runKilled]++
			l.eventually("no relay is left", time.Minute, func(l lab) { l.noRelays(hosts...) })
			l.lab("heal", "m1")
			for _, host := range hosts {
				l.sh(host, `rm -f "$1"`, payloadPath)
			}
		}
	})
	l.check("behind firewalls each host gets its own copy", func(l lab) {
		l.shutRelayPort(l.hosts...)
		l.edit(l.entry("n2"), l.entry("n2")+l.entry("s1")+l.entry("s2"))
		r := l.installer(done, "copy", "payload", payloadPath)
		l.t.Logf("MEASURED a copy to 5 hosts that drop each other's packets took %.1f s", r.took.Seconds())
		l.edit(l.entry("s1")+l.entry("s2"), "")
		copied(l, l.hosts...)
		for _, host := range l.hosts {
			l.sh(host, "nft delete table inet shut")
		}
	})
	l.step("a cluster is built although no host can reach the first", func(l lab) {
		l.shutRelayPort("m1")
		l.installer(done, "apply")
		l.consistsOf(hosts[:1], "n1", "n2")
		l.noRelays(hosts...)
		l.sh("m1", "nft delete table inet shut")
	})
	l.check("a worker that joins is served by a master", func(l lab) {
		l.sendsAtMost("a join", 2*furtherHost, func() { l.installer(done, "join", "--nodes", l.ip("s1")) })
		l.noRelays("m1", "s1")
	})
	l.check("what the master keeps is damaged", func(l lab) {
		l.harm(hostSpoilt, "m1", `cd /var/lib/installer/packages; rm runc.packed; printf damaged | dd of=kubelet.packed bs=1 seek=9000 conv=notrunc status=none`)
		l.installer(done, "join", "--nodes", l.ip("s2"))
		l.consistsOf(hosts[:1], "n1", "n2", "s1", "s2")
		l.noRelays(l.hosts...)
		l.settled()
	})
}

// copyUntilRelaying begins a copy, host by host, and calls meanwhile when only m1 has the file.
func (l lab) copyUntilRelaying(meanwhile func()) *process {
	l.t.Helper()
	const signal = `systemctl kill --kill-whom=main --signal="$1" ssh`
	l.sh("n1", signal, "STOP")
	defer l.sh("n1", signal, "CONT")
	run := l.background(nil, operator("installer", "copy", "--concurrency", "1", "payload", payloadPath)...)
	l.eventually("m1 has the file", time.Minute, func(l lab) { l.sh("m1", `test -e "$1" && pgrep -x installer-relay`, payloadPath) })
	meanwhile()
	return run
}

func (l lab) shutRelayPort(hosts ...string) {
	l.t.Helper()
	for _, host := range hosts {
		l.harm(packetsLost, host, `nft 'table inet shut { chain in { type filter hook input priority 0; tcp dport 10270 drop; }; }'`)
	}
}

// noRelays fails if a host has a relay's process, port or program.
func (l lab) noRelays(hosts ...string) {
	l.t.Helper()
	for _, host := range hosts {
		l.equal("left on "+host, l.sh(host, `pgrep -a installer-relay || true; ss -Hltn 'sport = :10270'; find /usr/local/bin /var/tmp /root -maxdepth 1 -name '.installer*'`), "")
	}
}

func (l lab) sendsAtMost(what string, most float64, run func()) {
	l.t.Helper()
	sent := func() float64 { return decode[struct{ Sent float64 }](l, l.lab("traffic", "--operator")).Sent }
	before := sent()
	run()
	got := sent() - before
	l.t.Logf("MEASURED for %s, the operator sent %.1f MB", what, got/1e6)
	if got > most || got == 0 {
		l.failf("want at most %.1f MB", most/1e6)
	}
}
