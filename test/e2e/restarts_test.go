package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestGuardedRestarts has hooks and repairs go the way of a changed setting.
func TestGuardedRestarts(t *testing.T) {
	l := upWithPolicy(t, 0)
	masters := threeMasters()
	for _, master := range masters {
		l.sh(master, "mv /etc/kubernetes/super-admin.conf /root/")
	}

	l.step("without super-admin.conf a bad flag is still rolled back", func(l lab) {
		l.settled()
		l.write("bad", l.replaced(l.read("Clusterfile"), "audit-log-maxage", "no-such-flag"))
		l.mentions("the error", l.installer(failed, "apply", "--yes", "-f", "bad").output(), "m1 (", "unknown flag", "old files were put back and it works again")
		l.settled()
	})

	l.step("a hook's bad policy is rolled back on the first master", func(l lab) {
		others := l.pids("kube-apiserver", "m2", "m3")
		l.write("policy.yaml", policy("Metdata"))
		l.mentions("the plan", l.installer(refused, "apply").stderr, "restarts kube-apiserver")
		l.mentions("the error", l.installer(failed, "apply", "--yes").output(), "m1 (", "Metdata", "old files were put back and it works again")
		l.same("the other API servers", l.pids("kube-apiserver", "m2", "m3"), others)
		for _, master := range masters {
			l.equal(master+"'s policy", l.sh(master, "cat "+sitePolicy)+"\n", policy("Metadata"))
		}
	})

	l.step("a good one is loaded by one master at a time, also under nohup", func(l lab) {
		writer := l.startWriter("n1")
		l.write("policy.yaml", policy("Request"))
		run := l.background(nil, operator("nohup", "installer", "apply", "--yes", "--log-format", "json")...)
		if l.reach(run, before("m1", "hook")) < 0 {
			l.failf("the run ended early:\n%s", run.wait())
		}
		l.ok(syscall.Kill(run.pid, syscall.SIGHUP))
		l.exits(run.wait(), done)
		for _, master := range masters {
			l.via(master).kubectl("get", "secrets")
			l.mentions(master+"'s audit log", l.sh(master, "tail -n 20 /var/log/kubernetes/audit.log"), `"level":"Request"`)
			l.exits(l.trySh(master, "test -e /etc/kubernetes/super-admin.conf"), 1)
		}
		l.holdsAllWrites(writer, masters)
		writer.process.kill()
	})

	l.step("a corrected file is applied while the API is down", func(l lab) {
		for _, master := range masters {
			l.harm(hostSpoilt, master, "sed -i s/Request/Reqest/ "+sitePolicy+"; pkill -9 -x kube-apiserver")
		}
		members := l.pids("etcd", masters...)
		l.unhealthy("    kube-apiserver: ", "Reqest")
		l.write("policy.yaml", policy("Metadata"))
		l.mentions("the run", l.installer(done, "apply", "--yes").output(), "Bring the API back", "Cluster lab is ready")
		l.same("etcd's processes", l.pids("etcd", masters...), members)
		l.settled()
	})

	l.step("damaged manifests and a deleted Node are repaired with the data in place", func(l lab) {
		ids := l.members("m1")
		l.harm(hostSpoilt, "m2", "cd /etc/kubernetes; echo garbage >manifests/etcd.yaml; rm manifests/kube-scheduler.yaml; : >pki/etcd/peer.key")
		l.kubectl("delete", "node", "m3")
		l.installer(done, "apply", "--yes")
		l.consistsOf(masters, "n1")
		l.equal("etcd's members", fmt.Sprint(l.members("m1")), fmt.Sprint(ids))
		l.settled()
	})

	l.step("a repair that fails leaves the good key, and a containerd that cannot start is repaired", func(l lab) {
		l.harm(hostSpoilt, "m1", "truncate -s 100 "+encryption)
		l.write("bad", l.replaced(l.read("Clusterfile"), "audit-log-maxage", "no-such-flag"))
		l.mentions("the error", l.installer(failed, "apply", "--yes", "-f", "bad").output(), "m1 (", "unknown flag", "works again")
		l.equal("m1's key", l.sh("m1", "cat "+encryption), l.sh("m2", "cat "+encryption))
		l.equal("the size of the replaced copy", l.sh("m1", "stat -c %s /var/lib/installer/replaced/encryption.yaml.*"), "100")
		l.harm(hostSpoilt, "n1", "echo garbage >>/etc/containerd/config.toml; systemctl restart containerd || true")
		l.installer(done, "apply", "--yes")
		l.settled()
	})

	l.check("a refusal after an update was settled is a failure, under one lock", func(l lab) {
		l.create(pod("bare", "n1", ""))
		l.running("bare", 1)
		l.harm(hostSpoilt, "m3", "mkdir /var/lib/installer/previous; touch /var/lib/installer/previous/list; echo back >/etc/installer/done/updating")
		l.write("fewer", l.replaced(l.read("Clusterfile"), "  nodes:\n"+l.entry("n1"), ""))
		r := l.installer(failed, "apply", "--yes", "--prune", "-f", "fewer", "--verbose")
		l.mentions("the error", r.stderr, "the first part is done", "default/bare")
		if strings.Contains(r.stderr, "nothing was changed") {
			l.failf("it says that nothing was changed")
		}
	})

	l.check("with a master off no etcd restarts", func(l lab) {
		l.strike("stop", "m3")
		members := l.pids("etcd", "m1", "m2")
		l.mentions("the run", l.installer(failed, "apply", "--yes", "--wait", "0s").stderr, l.ip("m3"))
		l.harm(hostSpoilt, "m1", "echo '# edited' >>/etc/kubernetes/manifests/etcd.yaml")
		l.mentions("the refusal", l.installer(refused, "apply", "--yes", "--wait", "0s").stderr, "m1 (", "would lose quorum")
		time.Sleep(time.Second)
		l.same("etcd's processes", l.pids("etcd", "m1", "m2"), members)
	})
}
