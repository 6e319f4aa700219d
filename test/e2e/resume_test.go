package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// event is a line of --log-format json.
type event struct{ Msg, Lane, Action, Step string }

// point is a moment in a run. An empty lane or step matches any.
type point struct {
	event
	// busy is a test that passes on the lane's host while the step's command is at work there.
	busy string
}

func (p point) String() string { return strings.TrimSpace(p.Lane + " " + p.Action + ": " + p.Msg) }

func (p point) matches(e event) bool {
	name, _, _ := strings.Cut(e.Lane, " ")
	return e.Msg == p.Msg && e.Action == p.Action && (p.Lane == "" || p.Lane == name) && (p.Step == "" || p.Step == e.Step)
}

func before(lane, action string) point { return point{event: event{"step started", lane, action, ""}} }
func after(lane, action string) point  { return point{event: event{"step done", lane, action, ""}} }

func during(host, action, busy string) point {
	return point{before(host, action).event, busy}
}

// of narrows the point to the step that has this text.
func (p point) of(step string) point {
	p.Step = step
	return p
}

const (
	importing   = "pgrep -x ctr"
	runsKubeadm = "pgrep -x kubeadm"
	wiping      = "test -e /etc/installer/done/wiping"
)

func TestResume(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 1, spares: 2})
	masters, kills := threeMasters(), 0
	converged := func(l lab, masters []string, workers ...string) {
		l.t.Helper()
		l.consistsOf(masters, workers...)
		l.listed("Clusterfile", masters, workers...)
		l.routes(masters, workers...)
		l.settled()
	}
	l.step("a killed first install finishes with the CA it began with", func(l lab) {
		kills += l.killAt([]string{"apply"}, after("m2", "claim"))
		authority := l.sh("m2", "sha256sum "+caFile)
		kills += l.killAt([]string{"apply"}, during("m2", "import-images", importing), during("m2", "start-master", runsKubeadm),
			before("", "bootstrap"), after("", "bootstrap"), during("n1", "join-worker", runsKubeadm), before("", "verify"))
		l.apply()
		converged(l, masters, "n1")
		for _, host := range []string{"m1", "m2", "m3", "n1"} {
			l.equal("the CA on "+host, l.sh(host, "sha256sum "+caFile), authority)
		}
	})
	l.step("a killed delete of the first master finishes", func(l lab) {
		command := []string{"delete", "--masters", l.ip("m1"), "--yes"}
		kills += l.killAt(command, before("", "snapshot-etcd"), after("", "drain"), after("", "remove-member"),
			during("m1", "wipe", wiping), after("", "delete-node"))
		l.installer(done, command...)
		converged(l, masters[1:], "n1")
		l.blank("m1")
	})
	l.step("a killed join of a master finishes", func(l lab) {
		command := []string{"join", "--masters", l.ip("m1")}
		kills += l.killAt(command, before("m1", "install"), after("", "add-learner"), after("m1", "start-master"), after("", "promote"))
		l.installer(done, command...)
		converged(l, masters, "n1")
	})
	l.check("at least ten kills landed", func(l lab) {
		l.t.Logf("MEASURED %d kills landed", kills)
		if kills < 10 {
			l.failf("too few")
		}
	})
	l.step("a join finishes after a busy port is freed and its SSH connection is killed", func(l lab) {
		command := []string{"join", "--nodes", l.ip("s1")}
		l.occupy("s1", "10250")
		l.mentions("the error", l.exits(l.tryInstaller(command...), failed, refused).output(), l.ip("s1"), "10250")
		l.sh("s1", "systemctl stop squatter")

		run := l.startInstaller(command)
		if l.reach(run, during("s1", "import-images", importing)) < 0 {
			l.failf("the run ended before the import:\n%s", run.wait())
		}
		// Each connection is a child of the host's listening sshd.
		l.harm(processHarmed, "s1", `kill -9 $(pgrep -P "$(systemctl show -p MainPID --value ssh)")`)
		if r := l.exits(run.wait(), done, failed); r.code == failed {
			l.mentions("the error", r.output(), l.ip("s1"))
			l.installer(done, command...)
		}
		converged(l, masters, "n1", "s1")
	})
	l.step("of two runs at once one waits or is refused", func(l lab) {
		command := []string{"join", "--nodes", l.ip("s2")}
		first := l.startInstaller(command)
		if l.reach(first, before("s2", "claim")) < 0 {
			l.failf("the run ended before the claim:\n%s", first.wait())
		}
		second := l.startInstaller(command)
		r := l.exits(second.wait(), done, refused)
		l.exits(first.wait(), done)
		if r.code == refused {
			holder, err := os.Hostname()
			l.ok(err)
			l.mentions("the refusal, which should name the holder,", r.output(), holder)
		}
		for _, e := range events(second) {
			if slices.Contains([]string{"claim", "install", "configure", "import-images", "join-worker"}, e.Action) {
				l.failf("the second run also worked on the host: %+v", e)
			}
		}
		converged(l, masters, "n1", "s1", "s2")
	})
	l.check("pods reach Services", func(l lab) { l.podReachesService("n1", "s1") })
	l.check("the killed runs left no key or token behind", func(l lab) {
		l.workersHoldNoKeys("m1", "n1", "s1", "s2")
		l.equal("bootstrap tokens", l.kubectl("get", "secrets", "-n", "kube-system", "-o", "name", "--field-selector", "type=bootstrap.kubernetes.io/token"), "")
	})
	l.check("a run that starts just as a master loses its etcd reads the cluster from another", func(l lab) {
		// Since m1 joined again, m2 is the first in the file.
		l.freezeEtcd("m2")
		defer l.thawEtcd("m2")
		l.mentions("the plan", l.installer(done, "delete", "--masters", l.ip("m2"), "--dry-run").stdout, "remove the etcd member of m2")
	})
}

// occupy makes the unit "squatter" listen on a TCP port.
func (l lab) occupy(host, port string) {
	l.t.Helper()
	l.harm(hostSpoilt, host, `systemd-run --unit=squatter systemd-socket-activate --listen="0.0.0.0:$1" --accept true`, port)
	l.eventually("port "+port+" is taken", 10*time.Second, func(l lab) { l.mentions("the listeners", l.sh(host, "ss -Hltn"), ":"+port) })
}

func (l lab) startInstaller(command []string) *process {
	l.t.Helper()
	return l.background(nil, operator("installer", append(slices.Clone(command), "--log-format", "json")...)...)
}

func events(p *process) (all []event) {
	for _, printed := range p.stderr.lines() {
		var e event
		if json.Unmarshal([]byte(printed.text), &e) == nil {
			all = append(all, e)
		}
	}
	return all
}

// reach waits for a run to come to any of the points and returns its index, or -1 if the run ends first.
func (l lab) reach(run *process, points ...point) int {
	l.t.Helper()
	look, deadline := time.NewTicker(10*time.Millisecond), time.After(runLimit)
	defer look.Stop()
	for {
		select {
		case <-run.ended:
			return -1
		case <-deadline:
			run.kill()
			l.failf("none of %v came in %s:\n%s", points, runLimit, run.wait())
		case <-look.C:
		}
		seen := events(run)
		i := slices.IndexFunc(points, func(p point) bool { return slices.ContainsFunc(seen, p.matches) })
		if i < 0 {
			continue
		}
		if p := points[i]; p.busy != "" {
			// Missing the command only makes the moment a later one.
			l.trySh(p.Lane, `timeout 5 sh -c "until $1; do sleep 0.02; done"`, p.busy)
		}
		return i
	}
}

// killAt runs the command again and again, with a kill -9 at each point in turn, and counts the kills that landed.
// A point is skipped if an earlier run got past it.
func (l lab) killAt(command []string, points ...point) (landed int) {
	l.t.Helper()
	for len(points) > 0 {
		run := l.startInstaller(command)
		i := l.reach(run, points...)
		run.kill()
		if r := run.wait(); i < 0 || !r.killed {
			l.exits(r, done)
			l.t.Logf("the run finished, and was not killed at %v", points)
			break
		}
		l.t.Logf("KILLED at %v", points[i])
		injected[runKilled]++
		landed, points = landed+1, slices.Delete(slices.Clone(points), i, i+1)
	}
	if landed == 0 {
		l.failf("no kill landed on %v", command)
	}
	return landed
}
