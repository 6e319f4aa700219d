package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// kubelet renews its lease at this interval, and its node is NotReady after the grace period at the soonest.
	leaseInterval = 10 * time.Second
	nodeGrace     = 40 * time.Second
	// A silent master must be out within 5 s. The rest allows for an etcd election on a busy machine.
	slowestRecovery = 15 * time.Second
)

type fault struct {
	name           string
	masters        int
	strike, repair func(l lab, master string)
}

func faults() []fault {
	return []fault{
		{"stopped", 3, func(l lab, master string) { l.strike("stop", master) }, func(l lab, master string) { l.lab("start", master) }},
		{"black-holed", 3, func(l lab, master string) { l.strike("cut", master) }, func(l lab, master string) { l.lab("heal", master) }},
		{"etcd frozen", 1, lab.freezeEtcd, lab.thawEtcd},
	}
}

func (l lab) freezeEtcd(master string) {
	l.t.Helper()
	l.harm(processHarmed, master, `pgrep -x etcd >/run/frozen; kill -STOP "$(cat /run/frozen)"`)
}

// thawEtcd may find nothing to do: kubelet replaces an etcd that stays frozen.
func (l lab) thawEtcd(master string) {
	l.t.Helper()
	l.trySh(master, `kill -CONT "$(cat /run/frozen)"`)
}

// measurements holds times to recover, by what was measured.
type measurements map[string][]time.Duration

func (m measurements) add(mode, fault, what string, took time.Duration) {
	key := fmt.Sprintf("%-8s  %-11s  %s", mode, fault, what)
	m[key] = append(m[key], took)
}

func (m measurements) String() (text string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		times := slices.Sorted(slices.Values(m[key]))
		n := len(times)
		text += fmt.Sprintf("MEASURED %-70s median %4.1f s  worst %4.1f s  of %d\n", key, (times[(n-1)/2]+times[n/2]).Seconds()/2, times[n-1].Seconds(), n)
	}
	return text
}

func (l lab) measureFailover(masters, workers []string) {
	readySince := func() []string {
		const template = `{range .items[*]}{.metadata.name} {.status.conditions[?(@.type=="Ready")]['status','lastTransitionTime']}{"\n"}{end}`
		return lines(l.via("m1").get(template, append([]string{"nodes"}, workers...)...))
	}
	before, measured := readySince(), measurements{}
	l.mentions("the workers' conditions", strings.Join(before, "\n"), "True")
	defer func() { l.t.Log("\n", measured) }()
	var clients []client
	for _, worker := range workers {
		clients = append(clients, l.startClient(worker, ""))
	}
	for _, f := range faults() {
		left := masters
		for range f.masters {
			// A fault tests a kubelet only if it strikes the master that the kubelet talks to.
			master := left[0]
			for _, worker := range workers {
				for _, m := range left {
					if l.carriesKubelet(m, worker) {
						master = m
					}
				}
			}
			left = without(left, master)
			l.step(master+" "+f.name, func(l lab) { l.failOver(f, master, masters, clients, measured) })
		}
	}
	l.same("the workers' Ready conditions", readySince(), before)
}

// carriesKubelet says whether the worker's kubelet has a connection through the VIP to this master.
func (l lab) carriesKubelet(master, worker string) bool {
	l.t.Helper()
	return strings.Contains(l.sh(worker, `
		for port in $(ss -Htnp state established dst "$1" | awk '/"kubelet"/ { sub(/.*:/, "", $3); print $3 }'); do
			conntrack -L -p tcp -d "$1" --sport "$port" --state ESTABLISHED
		done`, vip), "src="+l.ip(master)+" ")
}

func (l lab) failOver(f fault, master string, masters []string, clients []client, measured measurements) {
	survivors := without(masters, master)
	leases := l.background(nil, operator("kubectl", "--server", "https://"+l.ip(survivors[0])+":6443", "get", "leases", "-n", "kube-node-lease",
		"--watch", "-o", `jsonpath={.metadata.name} {.spec.renewTime}{"\n"}`)...)
	modes, carried := map[string]string{}, map[string]bool{}
	for _, c := range clients {
		l.awaitRenewals(leases, c.worker, time.Time{}, 1)
		modes[c.worker], _ = l.table(c.worker)
		carried[c.worker] = l.carriesKubelet(master, c.worker)
	}

	began := time.Now()
	f.strike(l, master)
	struck := time.Now()
	for _, c := range clients {
		// The first renewal to arrive may have been on its way already. The second takes long enough for calls to tell.
		gap := l.awaitRenewals(leases, c.worker, struck, 2)
		l.steadySince(c, 0)
		var recovery time.Duration
		var last call
		for _, call := range l.calls(c) {
			if call.failed() && call.began.After(began) {
				recovery, last = call.began.Sub(began), call
			}
		}
		l.t.Logf("%s: new connections failed for %.1f s; longest gap between lease renewals %.1f s; kubelet was on that master: %t",
			c.worker, recovery.Seconds(), gap.Seconds(), carried[c.worker])
		measured.add(modes[c.worker], f.name, "new connections", recovery)
		what := "lease renewed late, kubelet on another master"
		if carried[c.worker] {
			what = "lease renewed late, kubelet on that master"
		}
		measured.add(modes[c.worker], f.name, what, max(0, gap-leaseInterval))
		if recovery > slowestRecovery || gap >= nodeGrace {
			l.failf("%s recovered too slowly; the last failed call: %s", c.worker, last.outcome)
		}
	}

	// Only now, since a login on an emulated worker delays the calls that are being measured.
	for _, c := range clients {
		l.routes(survivors, c.worker)
	}
	f.repair(l, master)
	for _, c := range clients {
		l.routes(masters, c.worker)
	}
}

// awaitRenewals waits for a watch to show a node's lease this often after a moment, and returns the longest gap between renewals.
func (l lab) awaitRenewals(leases *process, node string, after time.Time, count int) (longest time.Duration) {
	l.t.Helper()
	l.eventually(node+" renews its lease", 2*nodeGrace, func(l lab) {
		l.stillRuns(leases)
		var previous time.Time
		seen := 0
		for _, printed := range leases.stdout.lines() {
			text, ours := strings.CutPrefix(printed.text, node+" ")
			if !ours {
				continue
			}
			renewed, err := time.Parse(time.RFC3339Nano, text)
			l.ok(err)
			if printed.at.After(after) {
				seen++
				if !previous.IsZero() {
					longest = max(longest, renewed.Sub(previous))
				}
			}
			previous = renewed
		}
		if seen < count {
			l.failf("saw %d of %d renewals; the last was at %s", seen, count, previous)
		}
	})
	return longest
}
