package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestMembership takes one cluster through these sets of masters, while a client on n1 writes:
// m1, then m1 s1 s2, then s1 s2 s4, then s2 s4 m1.
func TestMembership(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1, spares: 4})
	original := l.read("Clusterfile")
	l.apply()
	writer := l.startWriter("n1")
	l.check("apply sets labels and taints and removes only its own", lab.labelsAndTaints)

	masters := []string{"m1", "s1", "s2"}
	has := func(l lab, workers ...string) {
		l.t.Helper()
		l.consistsOf(masters, workers...)
		l.listed("Clusterfile", masters, workers...)
		l.routes(masters, workers...)
		l.awaitSteady(writer)
	}
	l.step("one master grows to three and workers join", func(l lab) {
		l.installer(done, "join", "--masters", l.ip("s1", "s2"))
		l.installer(done, "join", "--nodes", l.ip("s3", "s4"))
		has(l, "n1", "s3", "s4")
		l.mentions("the Clusterfile", l.read("Clusterfile"), lines(original)[0], "# The lab has no route out.")
	})
	l.check("status shows the cluster", func(l lab) { l.statusShows(masters, "n1", "s3", "s4") })
	l.check("exec and copy fan out by role and host", lab.execAndCopy)
	l.check("a changed subnet is refused by name", func(l lab) {
		l.write("changed", l.replaced(l.read("Clusterfile"), "198.19.0.0/22", "198.19.8.0/22"))
		l.changesNothing(l.hosts, func() {
			l.mentions("the refusal", l.installer(refused, "apply", "-f", "changed", "--yes").output(), "serviceSubnet")
		})
	})
	l.check("a host missing from the file stays without --prune and with a wrong SSH user", func(l lab) {
		short := l.replaced(original, l.entry("m1"), l.entry("m1")+l.entry("s1")+l.entry("s2"), l.entry("n1"), l.entry("n1")+l.entry("s3"))
		l.write("short", short)
		l.write("wrong-user", l.replaced(short, "user: root", "user: nobody-here"))
		l.changesNothing(l.hosts, func() {
			l.mentions("the report", l.installer(done, "apply", "-f", "short", "--yes").output(), "s4", "--prune")
			l.installer(refused, "apply", "-f", "wrong-user", "--prune", "--yes")
		})
	})
	l.step("delete names what a worker would lose and respects a disruption budget", func(l lab) {
		l.drainsWithCare("s4")
		has(l, "n1", "s3")
	})
	l.step("the first master is deleted and another joins", func(l lab) {
		l.mentions("the warning", l.installer(done, "delete", "--masters", "m1", "--yes").output(), "even number")
		masters = []string{"s1", "s2"}
		has(l, "n1", "s3")
		l.blank("m1")
		snapshots, err := os.ReadDir(filepath.Join(l.home, stateDir, "snapshots"))
		if len(snapshots) == 0 {
			l.failf("no etcd snapshot was saved: %v", err)
		}
		l.installer(done, "join", "--masters", l.ip("s4"))
		masters = []string{"s1", "s2", "s4"}
		has(l, "n1", "s3")
	})
	l.step("with one of three masters off a live one cannot be deleted", func(l lab) {
		l.strike("stop", "s1")
		l.eventually("etcd has a leader", time.Minute, func(l lab) { l.members("s2") })
		l.changesNothing([]string{"s2", "s4", "n1", "s3"}, func() {
			l.mentions("the refusal", l.installer(refused, "delete", "--masters", "s2", "--yes").output(), "quorum")
			l.installer(refused, "delete", "--masters", "s2", "--yes", "--force")
		})
	})
	l.step("the dead master is replaced while a worker is off too", func(l lab) {
		l.strike("stop", "s3")
		l.installer(done, "delete", "--masters", l.ip("s1"), "--yes", "--force")
		l.installer(done, "join", "--masters", l.ip("m1"))
		masters = []string{"s2", "s4", "m1"}
		l.lab("start", "s3")
		l.routes(masters, "s3")
		l.eventually("s3 is Ready", 2*time.Minute, func(l lab) { l.ready("s2", "s4", "m1", "n1", "s3") })
		has(l, "n1", "s3")
	})
	l.step("the abandoned master comes back and delete wipes it", func(l lab) {
		l.lab("start", "s1")
		s1 := l.hostIn(l.status(done, failed), "s1")
		if s1.State != "abandoned" || s1.Listed {
			l.failf("want s1 abandoned and not listed: %+v", s1)
		}
		l.installer(done, "delete", "--masters", l.ip("s1"), "--yes")
		l.blank("s1")
		has(l, "n1", "s3")
	})
	l.step("a master that was reinstalled with a new host key is repaired", func(l lab) {
		l.strike("wipe", "s4", "--new-key")
		l.mentions("the refusal", l.installer(refused, "apply", "--yes").output(), "ssh-keygen", "-R", l.ip("s4"))
		l.blank("s4")
		// Without -f, ssh-keygen would edit the real root's file.
		l.lab(operator("ssh-keygen", "-f", filepath.Join(l.home, ".ssh/known_hosts"), "-R", l.ip("s4"))...)
		l.installer(done, "apply", "--yes")
		has(l, "n1", "s3")
	})
	l.check("every acknowledged write is still there", func(l lab) { l.holdsAllWrites(writer, masters) })
	l.check("recover rebuilds the file and the kubeconfig after the operator loses both", func(l lab) {
		l.ok(os.RemoveAll(filepath.Join(l.home, ".local/state/installer")))
		l.ok(os.Rename(filepath.Join(l.home, "Clusterfile"), filepath.Join(l.home, "lost")))
		l.installer(done, "recover", "--master", l.ip("s4"), "--key-file", filepath.Join(l.home, ".ssh/id_ed25519"), "--out", "Clusterfile")
		l.consistsOf(masters, "n1", "s3")
		l.listed("Clusterfile", masters, "n1", "s3")
		l.settled()
		l.mentions("the kubeconfig", l.installer(done, "kubeconfig", "--master", "s4").stdout, "https://"+l.ip("s4")+":6443")
	})
	l.check("a host of another cluster is refused", func(l lab) {
		l.write("other", l.replaced(original, "name: lab", "name: other", l.entry("m1"), l.entry("s1"), "  nodes:\n"+l.entry("n1"), ""))
		l.installer(done, "apply", "-f", "other")
		l.changesNothing([]string{"s2", "s1"}, func() {
			l.installer(refused, "join", "--nodes", l.ip("s1"))
			l.installer(refused, "join", "--masters", l.ip("s1"))
		})
		l.via("s1").ready("s1")
	})
}

func (l lab) labelsAndTaints() {
	marks := func() string {
		return l.get("{.metadata.labels.ours},{.metadata.labels.theirs},{.spec.taints[*].key}", "node", "n1")
	}
	marked := "    - address: " + l.ip("n1") + "\n      labels: {ours: a}\n      taints: [\"ours=a:PreferNoSchedule\"]\n"
	l.edit(l.entry("n1"), marked)
	l.installer(drifted, "apply", "--dry-run", "--exit-code")
	if s := l.status(done, failed); len(s.Drift) == 0 {
		l.failf("status shows no drift: %+v", s)
	}
	l.equal("the marks after a dry run", marks(), ",,")
	l.apply()
	l.equal("the marks", marks(), "a,,ours")
	l.kubectl("label", "node", "n1", "theirs=b")
	l.kubectl("taint", "node", "n1", "theirs=b:PreferNoSchedule")
	l.settled()
	l.edit(marked, l.entry("n1"))
	l.mentions("the plan", l.installer(refused, "apply").stderr, "removes the label ours")
	l.installer(done, "apply", "--yes")
	l.equal("the marks", marks(), ",b,theirs")
}

func (l lab) statusShows(masters []string, workers ...string) {
	s := l.status(done)
	if !s.Healthy || s.Name != "lab" || s.Kubernetes != l.kubernetes || len(s.Drift) > 0 || len(s.Hosts) != len(masters)+len(workers) {
		l.failf("want a healthy cluster with no drift: %+v", s)
	}
	for _, name := range slices.Concat(masters, workers) {
		h, isMaster := l.hostIn(s, name), slices.Contains(masters, name)
		if h.State != "ready" || h.Version != l.kubernetes || !h.Listed || isMaster != (h.Role == "master") || isMaster && h.CertificatesExpire == "" {
			l.failf("status shows %+v", h)
		}
		var routed []string
		for _, backend := range h.VIP.Backends {
			if backend.Routed {
				routed = append(routed, backend.Address)
			}
		}
		if !isMaster {
			l.same(name+"'s backends", routed, l.ips(masters...))
		}
	}
	var healthy, leaders []string
	for _, member := range s.Etcd {
		if member.Healthy {
			healthy = append(healthy, member.Name)
		}
		if member.Leader {
			leaders = append(leaders, member.Name)
		}
	}
	l.same("etcd's healthy members", healthy, masters)
	if len(leaders) != 1 {
		l.failf("want one leader of etcd, got %v", leaders)
	}
	l.mentions("the table", l.installer(done, "status").stdout, slices.Concat(masters, workers)...)
}

func (l lab) execAndCopy() {
	holders := func(path string) []string {
		return slices.DeleteFunc(slices.Clone(l.hosts), func(host string) bool { return l.trySh(host, `test -e "$1"`, path).code != 0 })
	}
	const awkward = `/root/it's $(one) "name"`
	l.installer(done, "exec", "--masters-only", "--", "touch", awkward)
	l.same("the hosts that ran it", holders(awkward), []string{"m1", "s1", "s2"})
	l.installer(done, "exec", "--hosts", l.ip("n1", "s1"), "--", "touch", "/root/chosen")
	l.same("the hosts that ran it", holders("/root/chosen"), []string{"n1", "s1"})
	r := l.installer(failed, "exec", "--", "sh", "-c", `echo "ran on $(hostname)"; [ "$(hostname)" != s3 ]`)
	for _, host := range l.hosts {
		l.mentions("the output", r.stdout, "ran on "+host)
	}
	l.write("note", "a note\n")
	l.installer(done, "copy", "--nodes-only", "note", "/root/note")
	l.same("the hosts that got it", holders("/root/note"), []string{"n1", "s3", "s4"})
	l.equal("the copy", l.sh("s3", "cat /root/note"), "a note")
}

// drainsWithCare ends with the worker deleted.
func (l lab) drainsWithCare(worker string) {
	l.create(pod("lonely", worker, ""), deployment("scratch", worker, "emptyDir: {}"), deployment("guarded", worker, ""),
		object("policy/v1", "PodDisruptionBudget", "guarded", "{minAvailable: 1, selector: {matchLabels: {app: guarded}}}"))
	lonely, scratch, guarded := l.running("lonely", 1)[0], l.running("scratch", 1)[0], l.running("guarded", 1)[0]
	remove := func(code int, flags ...string) string {
		return l.installer(code, append([]string{"delete", "--nodes", worker, "--yes"}, flags...)...).output()
	}
	l.changesNothing([]string{"m1", worker}, func() {
		l.installer(refused, "delete", "--nodes", worker, "--force", "--delete-emptydir-data") // Nobody has said yes.
		l.mentions("the refusal", remove(refused, "--force"), scratch, "--delete-emptydir-data")
		l.mentions("the refusal", remove(refused, "--delete-emptydir-data"), lonely, "--force")
		l.mentions("the plan", remove(done, "--force", "--delete-emptydir-data", "--dry-run"), lonely, scratch)
	})
	l.mentions("the failure", remove(failed, "--force", "--delete-emptydir-data", "--timeout", "10s"), guarded)
	l.same("the guarded pod", l.running("guarded", 1), []string{guarded})
	l.sh(worker, "systemctl is-active kubelet")
	l.kubectl("delete", "poddisruptionbudget/guarded")
	remove(done, "--force", "--delete-emptydir-data")
	l.blank(worker)
	l.kubectl("delete", "deployment", "scratch", "guarded")
}

func (l lab) holdsAllWrites(writer client, masters []string) {
	var acknowledged []string
	for _, c := range l.calls(writer) {
		if !c.failed() {
			acknowledged = append(acknowledged, "write-"+c.number)
		}
	}
	succeeded, all, longest := l.longestGap(writer)
	l.t.Logf("MEASURED %d of %d writes were acknowledged, at most %.1f s apart", succeeded, all, longest.Seconds())
	for _, master := range masters {
		stored := strings.Fields(l.via(master).get("{.items[*].metadata.name}", "configmaps"))
		l.same("writes that "+master+" has lost", without(acknowledged, stored...), nil)
	}
}
