package e2e

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestHardening(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1, spares: 4})
	first := l.read("Clusterfile")
	l.apply()
	l.check("the default meets the benchmark", func(l lab) { l.failsOnly(leftByDefault(), "m1", "n1") })
	l.check("a greedy pod leaves the system its share", func(l lab) { l.keepsAReserve("n1") })
	l.check("tokens are signed with RSA", func(l lab) {
		header, _, _ := strings.Cut(l.kubectl("create", "token", "default"), ".")
		text, err := base64.RawURLEncoding.DecodeString(header)
		l.ok(err)
		l.mentions("the token's header", string(text), `"RS256"`)
	})
	l.check("a master approves only a kubelet's own name and address", func(l lab) { l.approvesOnlyItsOwn("m1", "n1") })
	l.check("a master renews, but not during a run", func(l lab) { l.renewsBetweenRuns("m1") })
	l.step("a master and a worker join", func(l lab) {
		l.installer(done, "join", "--masters", l.ip("s1"), "--nodes", l.ip("s2"), "--yes")
		l.routes([]string{"m1", "s1"}, "n1", "s2")
	})
	l.step("the cluster takes hardening: cis", func(l lab) {
		l.edit("spec:\n", "spec:\n  hardening: cis\n")
		l.mentions("the plan", l.installer(refused, "apply").output(), "restricted", "authentication-config", "seccompDefault")
		l.installer(done, "apply", "--yes")
		l.settled()
	})
	l.check("a master and a worker join under it", func(l lab) {
		l.installer(done, "join", "--masters", l.ip("s3"), "--nodes", l.ip("s4"), "--yes")
		l.routes([]string{"m1", "s1", "s3"}, "n1", "s2", "s4")
		l.status(done)
	})
	l.check("old and new hosts meet the rest of the benchmark", func(l lab) { l.failsOnly(leftByCIS(), l.hosts...) })
	l.check("only restricted pods run", func(l lab) { l.runsOnlyRestrictedPods() })
	l.check("a new cluster starts under it", func(l lab) {
		l.installer(done, "reset", "--yes")
		l.write("Clusterfile", l.replaced(first, "spec:\n", "spec:\n  hardening: cis\n"))
		l.apply()
		l.failsOnly(leftByCIS(), "m1", "n1")
	})
}

// keepsAReserve reads the limits from the kernel.
func (l lab) keepsAReserve(host string) {
	number := func(script string) int {
		n, err := strconv.Atoi(l.sh(host, script))
		l.ok(err)
		return n
	}
	const limit = `cat "$(find /sys/fs/cgroup/ -path '*/kubepods.slice/memory.limit_in_bytes' -o -path '*/kubepods.slice/memory.max' | head -n 1)"`
	if kept := number(`awk '/^MemTotal/ { print $2 }' /proc/meminfo`)>>10 - number(limit)>>20; kept < 256 {
		l.failf("pods may take all but %d MiB", kept)
	}
	l.mentions("the pods' limits of processes", l.sh(host, `find /sys/fs/cgroup/ -path '*/kubepods*-pod*.slice/pids.max' -exec cat {} +`), "16384")
	if instances := number(`cat /proc/sys/fs/inotify/max_user_instances`); instances < 8192 {
		l.failf("inotify allows %d instances", instances)
	}
	cpus := strings.Fields(l.get("{.status.capacity.cpu} {.status.allocatable.cpu}", "node", host))
	if cpus[0] == cpus[1] {
		l.failf("pods may request all %s CPUs", cpus[0])
	}
}

func (l lab) runsOnlyRestrictedPods() {
	refusal := l.feeding(pod("plain", "", "")).try(operator("kubectl", "apply", "-f", "-")...)
	l.mentions("the refusal", l.exits(refusal, 1).stderr, `violates PodSecurity "restricted`)
	l.create(object("v1", "Pod", "restricted", fmt.Sprintf(`{terminationGracePeriodSeconds: 1,
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: a, image: %q, imagePullPolicy: Never, command: [sh, -c, "echo runs; exec sleep 1d"],
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}`, testImage)))
	l.running("restricted", 1)
	l.eventually("its log arrives", 30*time.Second, func(l lab) { l.equal("its log", l.kubectl("logs", "restricted"), "runs") })
}
