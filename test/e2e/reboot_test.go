package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const callInterval = 200 * time.Millisecond

// atBoot counts a host's boots. On a worker it starts two clients, with a file of calls for each boot.
const atBoot = `#!/bin/sh
echo boot >>/root/boots
[ -e /root/client ] || exit 0
NAME=$(hostname)-$(wc -l </root/boots) && export NAME
sleep infinity | /root/client %[1]s https://%[2]s:6443 %[3]s /root/token >"/root/write-$NAME" &
sleep infinity | /root/client %[1]s http://%[4]s %[3]s >"/root/poll-$NAME"
`

const sudoUser = `useradd --create-home ops
	install -d -o ops -m 700 ~ops/.ssh
	install -o ops -m 600 ~root/.ssh/authorized_keys ~ops/.ssh/
	echo 'ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ops`

// TestReboot patches and reboots a cluster that is in use, and takes hosts out of it for maintenance.
func TestReboot(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 2})
	masters, workers := threeMasters(), []string{"n1", "n2"}
	l.apply()
	l.via("m1").startCallers(workers)
	cordons := func(l lab) []string {
		return strings.Fields(l.via("m1").get(`{.items[?(@.spec.unschedulable)].metadata.name}`, "nodes"))
	}
	counts := func(l lab, file string) (all string) {
		for _, host := range l.hosts {
			all += l.sh(host, `cat "$1" 2>/dev/null | wc -l`, file)
		}
		return all
	}

	l.check("it asks, and asks the distribution", func(l lab) {
		l.mentions("the question", l.installer(refused, "reboot").stderr, "Reboot n2", "add --yes")
		l.mentions("the result", l.installer(done, "reboot", "--if-needed").stdout, "Nothing to change")
		l.sh("n2", "touch /run/reboot-required")
		plan := l.installer(done, "reboot", "--if-needed", "--dry-run").stdout
		l.mentions("the plan", plan, "Reboot n2", "/run/reboot-required exists")
		l.equal("its drains", fmt.Sprint(strings.Count(plan, "drain the node")), "1")
		l.equal("the boots", counts(l, "/root/boots"), "11111")
	})

	l.step("killed twice, it patches and reboots each host once", func(l lab) {
		l.via("m1").kubectl("cordon", "m2")
		for _, host := range l.hosts {
			l.sh(host, sudoUser)
		}
		command := func(flags ...string) []string {
			return slices.Concat([]string{"reboot", "--yes"}, flags, []string{"--", "echo patching; sleep 2; echo yes >>/root/patched"})
		}
		start := func(flags ...string) *process {
			return l.background(nil, operator("installer", command(append(flags, "--log-format", "json")...)...)...)
		}
		await := func(run *process, at point) {
			if l.reach(run, at) < 0 {
				l.failf("the run ended before %v:\n%s", at, run.wait())
			}
		}
		kill := func(run *process) {
			run.kill()
			run.wait()
			injected[runKilled]++
			l.ok(os.RemoveAll(filepath.Join(l.home, ".local/state")))
		}
		began, first := time.Now(), start()
		await(first, before("", "reboot"))
		time.Sleep(3 * time.Second) // The first master is then stopping its API server, and goes down as the next run looks at it.
		kill(first)

		second := start()
		await(second, after("", "reboot"))
		l.mentions("the refusal", l.installer(refused, "apply").stderr, "another run holds the lock: reboot")
		await(second, during("n1", "run-command", "test -s /var/lib/installer/command/out"))
		kill(second)

		// The rest goes through sudo, and through a bastion that has yet to reboot.
		l.write("through", l.replaced(l.read("Clusterfile"), "    user: root\n", "    user: ops\n    bastion: "+l.ip("n2")+"\n"))
		last := l.installer(done, command("-f", "through", "--max-unavailable", "2")...)
		l.t.Logf("MEASURED five hosts took %.0f s, in three runs", time.Since(began).Seconds())
		l.mentions("the last run", last.stderr, "leaves out the reboots of m1, m2, m3", "logins come from there", l.ip("n2")+": patching")
		l.equal("the boots", counts(l, "/root/boots"), "22222")
		l.equal("the runs of the command", counts(l, "/root/patched"), "11111")
		l.same("the cordons", cordons(l), []string{"m2"})
		l.kubectl("uncordon", "m2")
		l.equal("the record", l.kubectl("get", "secret", "-n", "kube-system", "installer-reboots", "--ignore-not-found"), "")
	})

	l.check("no write is lost", func(l lab) {
		for _, worker := range workers {
			l.sh(worker, "systemctl disable --now at-boot")
		}
		acknowledged := l.successes("write", workers)
		l.successes("poll", workers)
		for _, master := range masters {
			stored := strings.Fields(l.via(master).get("{.items[*].metadata.name}", "configmaps"))
			l.same("writes that "+master+" has lost", without(acknowledged, stored...), nil)
		}
	})

	l.check("exec --rolling stops at a failure, and at a host that it breaks", func(l lab) {
		r := l.installer(failed, "exec", "--rolling", "--nodes-only", "--", "echo out; echo err >&2; exit 7")
		l.equal("the output", r.stdout, l.ip("n1")+": out\n")
		l.mentions("the error", r.stderr, l.ip("n1")+": err", "exit code 7", "--hosts "+l.ip("n2"))
		l.mentions("the error", l.installer(failed, "exec", "--rolling", "--nodes-only", "--", "systemctl", "stop", "kubelet").stderr, "kubelet does not run")
		l.sh("n2", "systemctl is-active kubelet")
		l.installer(done, "exec", "--rolling", "--hosts", "m1,n1", "--", "systemctl restart kubelet; echo yes >>/root/rolled")
		l.equal("the runs of the command", counts(l, "/root/rolled"), "10010")
	})

	l.step("with one master off, no other reboots", func(l lab) {
		l.strike("stop", "m3")
		l.mentions("the refusal", l.installer(refused, "reboot", "--yes", "--hosts", "m1").stderr, "m1 (", "would lose quorum", "m3")
	})

	l.check("hosts in maintenance may be away, and catch up", func(l lab) {
		l.edit("failCgroupV1: false\n", "failCgroupV1: false\nmaxPods: 77\n")
		unmarked := l.read("Clusterfile")
		mark := func(host string) string { return "    - {address: " + l.ip(host) + ", maintenance: true}\n" }
		l.edit(l.entry("m3"), mark("m3"), l.entry("n2"), mark("n2"))
		l.installer(done, "apply", "--yes")
		l.same("the cordons", cordons(l), []string{"m3", "n2"})
		l.equal("the pods of web on n2", l.via("m1").get("{.items[*].metadata.name}", "pods", "-l", "app=web", "--field-selector", "spec.nodeName=n2"), "")
		l.strike("stop", "n2")
		l.mentions("the status", l.installer(done, "status").stdout, "maintenance", "still counts against etcd's quorum")
		l.settled()
		l.mentions("the refusal", l.installer(refused, "reboot", "--yes", "--masters-only").stderr, "would lose quorum", "m3 in maintenance")

		l.lab("start", "m3")
		l.lab("start", "n2")
		l.via("m3").eventually("m3 serves", 2*time.Minute, func(l lab) { l.kubectl("get", "--raw", "/readyz") })
		l.write("Clusterfile", unmarked)
		l.installer(done, "apply", "--yes")
		l.same("the cordons", cordons(l), nil)
		l.equal("the nodes' room for pods", l.via("m1").get("{.items[*].status.capacity.pods}", "nodes"), "77 77 77 77 77")
		l.settled()
	})
}

// startCallers makes a Service of two replicas with no disruption budget, and has each worker poll it and write, in every boot.
func (l lab) startCallers(workers []string) {
	l.t.Helper()
	l.create(l.replaced(deployment("web", "", ""), "spec: {selector", "spec: {replicas: 2, selector", "index.html", "readyz"),
		object("v1", "Service", "web", `{selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}`))
	writer := l.startWriter(workers[0])
	writer.process.kill()
	l.running("web", 2)
	script := fmt.Sprintf(atBoot, callInterval, vip, caFile, l.get("{.spec.clusterIP}", "service", "web"))
	for _, host := range l.hosts {
		if slices.Contains(workers[1:], host) {
			l.put(host, "/root/client", "755", l.read("client"))
			l.put(host, "/root/token", "600", l.sh(workers[0], "cat /root/token"))
		}
		l.put(host, "/root/at-boot", "755", script)
		l.put(host, "/etc/systemd/system/at-boot.service", "644", "[Service]\nExecStart=/root/at-boot\n[Install]\nWantedBy=multi-user.target\n")
		l.sh(host, "systemctl enable --now at-boot")
	}
}

// successes names the calls of one kind that succeeded, and logs the longest time between two of one client.
// A client whose own host is booting has yet to succeed, and the other worker's covers that time.
func (l lab) successes(kind string, workers []string) (names []string) {
	l.t.Helper()
	var longest, failures int
	for _, worker := range workers {
		for boot := 1; boot <= 2; boot++ {
			client := fmt.Sprintf("%s-%d", worker, boot)
			numbers := strings.Fields(l.sh(worker, `awk '$3 == "ok" { print $1 }' "$1" | sort -n`, "/root/"+kind+"-"+client))
			if len(numbers) == 0 {
				l.failf("no %s of %s succeeded", kind, client)
			}
			previous := 0
			for _, text := range numbers {
				number, err := strconv.Atoi(text)
				l.ok(err)
				if previous > 0 && number-previous > 1 {
					l.t.Logf("%s of %s: calls %d to %d failed", kind, client, previous+1, number-1)
					failures += number - previous - 1
				}
				if previous > 0 {
					longest = max(longest, number-previous)
				}
				names, previous = append(names, client+"-"+text), number
			}
		}
	}
	l.t.Logf("MEASURED %s: %d calls succeeded and %d failed; a client's successes were at most %.1f s apart",
		kind, len(names), failures, (time.Duration(longest) * callInterval).Seconds())
	return names
}
