package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// loseData cuts a master's power and empties etcd's folder.
func (l lab) loseData(master string) {
	l.t.Helper()
	l.strike("stop", master)
	l.ok(os.RemoveAll(filepath.Join(l.home, "../hosts", master, "disk/root/var/lib/etcd/member")))
	injected[diskWiped]++
}

// startsNoEtcd waits until a master's etcd has given up for want of data.
func (l lab) startsNoEtcd(master string) {
	l.t.Helper()
	l.eventually(master+"'s etcd refuses to start empty", time.Minute, func(l lab) {
		l.sh(master, "grep -qs 'cannot fetch cluster info' /var/log/pods/kube-system_etcd-*/etcd/*.log")
	})
	l.equal(master+"'s write-ahead logs", l.sh(master, "find /var/lib/etcd -name '*.wal'"), "")
}

// TestLostData harms what masters hold, and the links between them.
func TestLostData(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 1, spares: 1})
	masters := threeMasters()
	l.edit(l.entry("n1"), "    - {address: "+l.ip("n1")+", taints: ['site=a:PreferNoSchedule']}\n"+l.entry("s1"))
	l.apply()
	// With a fresh snapshot at hand, the timer takes none while the scenario damages what it reads.
	for _, master := range masters {
		l.sh(master, "systemctl start installer-backup.service")
	}
	l.setSecret("first")
	carriesOn := l.tenant("n1")

	l.step("emptied records are repaired from the other copies", func(l lab) {
		l.harm(hostSpoilt, "m1", ": >/etc/installer/cluster.json")
		l.harm(hostSpoilt, "m2", ": >/etc/installer/host.json")
		l.harm(hostSpoilt, "n1", ": >/etc/installer/host.json")
		l.unhealthy("no good copy of /etc/installer/cluster.json", "no good copy of /etc/installer/host.json")
		l.installer(done, "backup", "--out", "records.backup")
		l.installer(done, "restore", "--from", "records.backup", "--dry-run")
	})

	l.step("a host with a full disk and a link to others' logs is deleted", func(l lab) {
		l.create(pod("unselected", "s1", ""))
		l.running("unselected", 1)
		l.harm(hostSpoilt, "s1", `mkdir /srv/logs; echo theirs >/srv/logs/app.log; rm -rf /var/log/kubernetes; ln -s /srv/logs /var/log/kubernetes
			cp -a /etc/installer /root/installer; mount -t tmpfs -o size=1m full /etc/installer; cp -a /root/installer/. /etc/installer
			! cat /dev/zero >/etc/installer/filler 2>/dev/null`)
		l.write("older", l.replaced(l.read("Clusterfile"), "  network:\n", "  etcd: {backup: {schedule: never}}\n  network:\n", ", taints: ['site=a:PreferNoSchedule']", ""))
		l.mentions("the run", l.installer(done, "delete", "--nodes", "s1", "--yes", "--pod-selector", "app!=unselected").stderr, "kept /var/log/kubernetes")
		l.equal("the other logs", l.sh("s1", "cat /srv/logs/app.log"), "theirs")
		l.sh("s1", "rmdir /etc/installer 2>&1 | grep -q busy; umount /etc/installer; rm -r /etc/installer /var/log/kubernetes")
		l.blank("s1")
		l.installer(done, "apply")
		l.status(done)
		l.settled()
	})

	l.check("an older copy of the file asks before it undoes anything", func(l lab) {
		l.changesNothing(l.hosts, func() {
			l.mentions("the plan", l.installer(refused, "apply", "-f", "older").stderr, "s1 was deleted", "! end the scheduled", "removes the taint site=a")
		})
	})

	l.step("the leader is not deleted while the followers are cut from each other", func(l lab) {
		s := l.status(done)
		leader := s.Etcd[slices.IndexFunc(s.Etcd, func(m etcdStatus) bool { return m.Leader })].Name
		followers := without(masters, leader)
		l.harm(packetsLost, followers[0], `iptables -t raw -I PREROUTING -s "$1" -j DROP; iptables -t raw -I OUTPUT -d "$1" -j DROP`, l.ip(followers[1]))
		l.mentions("the refusal", l.installer(refused, "delete", "--masters", leader, "--yes").stderr, "would lose quorum", "no connection on TCP 2380")
		l.unhealthy("no connection on TCP 2380")
		l.sh(followers[0], "iptables -t raw -F")
		l.voters(masters...)
	})

	l.step("a damaged key reaches no backup", func(l lab) {
		l.sh("m2", "systemctl start installer-backup.service")
		l.harm(hostSpoilt, "m1", "truncate -s 100 "+encryption)
		l.unhealthy("m1 (", "no good copy of "+encryption)
		l.installer(done, "backup", "--out", "lab.backup")
		l.equal("the key in the backup", l.lab(operator("tar", "-xOf", "lab.backup", "pki/encryption.yaml")...), l.sh("m2", "cat "+encryption))
		taken := l.sh("m1", "ls "+snapshots+" | grep backup$ || true")
		l.exits(l.trySh("m1", "systemctl start installer-backup.service"), 1)
		l.equal("m1's snapshots", l.sh("m1", "ls "+snapshots+" | grep backup$ || true"), taken)
		// What the released version would have taken for a good backup.
		l.write("damaged.backup", l.exits(l.trySh("m1", "cat "+snapshots+"/*.unverified"), 0).stdout)
	})

	l.step("two founders that lost their data serve nothing, and the third brings it back", func(l lab) {
		l.setSecret("second")
		l.strike("stop", "m3")
		for _, master := range masters[:2] {
			l.loseData(master)
		}
		for _, master := range masters[:2] {
			l.lab("start", master)
		}
		for _, master := range masters[:2] {
			l.startsNoEtcd(master)
			l.exits(l.trySh(master, "curl -fsk -m 3 https://127.0.0.1:6443/api"), 7, 28, 35, 56)
		}
		l.lab("start", "m3")
		l.mentions("the refusal", l.installer(refused, "apply", "--yes").stderr, "etcd's data is lost on m1", "installer restore --from-survivor "+l.ip("m3"))
		l.installer(done, "restore", "--from-survivor", "m3", "--yes")
		l.secretIs("second")
		carriesOn(l)
		l.equal("m1's key", l.sh("m1", "cat "+encryption), l.sh("m2", "cat "+encryption))
	})

	l.step("with all data lost nothing is bootstrapped, and a restore takes the good key", func(l lab) {
		for _, master := range masters {
			l.loseData(master)
		}
		for _, master := range masters {
			l.lab("start", master)
		}
		for _, master := range masters {
			l.startsNoEtcd(master)
		}
		l.mentions("the refusal", l.installer(refused, "apply", "--yes").stderr, "etcd's data is lost", "installer restore --from FILE")
		l.unhealthy("etcd's data is lost")
		l.mentions("the run", l.installer(done, "restore", "--from", "damaged.backup", "--yes").stderr, "the masters' copy is used")
		l.secretIs("first")
		carriesOn(l)
		l.restored(masters, "n1")
	})

	l.check("a master with a new address is asked about and rejoined", func(l lab) {
		const moved = "198.18.0.99"
		l.harm(hostSpoilt, "m2", `ip address delete "$1/16" dev eth0; ip address add "$2/16" dev eth0; ip route replace default via "$3"`, l.ip("m2"), moved, gateway)
		l.edit(l.entry("m2"), "    - "+moved+"\n")
		l.addresses["m2"] = moved
		l.mentions("the plan", l.installer(refused, "apply").stderr, "its address has changed", "--yes")
		l.installer(done, "apply", "--yes")
		l.restored(masters, "n1")
		l.status(done)
	})
}

// TestNamesakes has two clusters of one master each, and of one name.
func TestNamesakes(t *testing.T) {
	l := up(t, layout{masters: 1, spares: 1})
	const nobody = "198.18.9.9"
	l.write("second", l.replaced(l.read("Clusterfile"), l.entry("m1"), l.entry("s1"), "  network:\n", "  api: {publicAddress: "+nobody+"}\n  network:\n"))
	l.apply()
	// The timer may not have fired by the time that a snapshot is needed.
	l.sh("m1", "systemctl start installer-backup.service")
	l.setSecret("first")
	first := decode[struct{ Backup string }](l, l.installer(done, "backup", "-o", "json").stdout).Backup
	kubeconfig := l.read(stateDir + "/kubeconfig")

	l.step("a public address that nothing holds is warned of", func(l lab) {
		l.mentions("the run", l.installer(done, "apply", "-f", "second").stderr, "warning: api.publicAddress "+nobody)
		l.mentions("the status", l.installer(done, "status", "-f", "second").stdout, "Warnings:", "api.publicAddress "+nobody)
	})

	l.check("neither touches the other's state", func(l lab) {
		merge := func(file string) {
			l.lab(operator("env", "KUBECONFIG=merged", "installer", "kubeconfig", "--merge", "-f", file)...)
		}
		merge("Clusterfile")
		merge("second")
		for range 6 {
			l.installer(done, "backup", "-f", "second")
			time.Sleep(time.Second)
		}
		l.installer(done, "reset", "--yes", "-f", "second")
		l.equal("the first kubeconfig", l.read(stateDir+"/kubeconfig"), kubeconfig)
		l.equal("the merged context's nodes", l.kubectl("--kubeconfig", "merged", "--context", "installer-lab", "get", "nodes", "-o", "name"), "node/m1")
		l.installer(done, "restore", "--from", first, "--dry-run")
	})

	l.step("an etcd that could start empty is sealed with no restart", func(l lab) {
		member := l.pids("etcd", "m1")
		l.sh("m1", unseal)
		l.mentions("the drift", strings.Join(l.status(done).Drift, "\n"), "keep etcd from starting without its data")
		l.installer(done, "apply")
		l.same("etcd's process", l.pids("etcd", "m1"), member)
		l.harm(diskWiped, "m1", "rm -r /var/lib/etcd/member; pkill -9 -x etcd")
		l.startsNoEtcd("m1")
	})

	l.check("one that did start empty is neither bootstrapped nor backed up", func(l lab) {
		l.sh("m1", unseal+"; rm -rf /var/lib/etcd/member; pkill -9 -x kube-apiserver || true; systemctl restart kubelet")
		l.unhealthy("the API serves an empty cluster")
		l.mentions("the refusal", l.installer(refused, "apply", "--yes").stderr, "lost the cluster's data", "installer restore")
		l.mentions("the refusal", l.installer(refused, "backup").stderr, "lost the cluster's data")
		// A snapshot takes two seconds, so after twenty the script is waiting for the cluster's data.
		taken := l.sh("m1", "ls "+snapshots)
		l.exits(l.trySh("m1", "timeout 20 systemctl start installer-backup.service"), 124)
		l.equal("the scheduled snapshots", l.sh("m1", "ls "+snapshots), taken)
		l.installer(done, "restore", "--from", first, "--yes")
		l.secretIs("first")
	})
}

// unseal leaves a master's etcd and its notes as the first release did.
// The copy is hidden, since kubelet may take that of sed -i for a second manifest, and end the pod when it goes.
const unseal = "cd /etc/kubernetes/manifests; sed s/initial-cluster-state=existing/initial-cluster-state=new/ etcd.yaml >.etcd; mv .etcd etcd.yaml; " +
	"rm -f /etc/installer/made"
