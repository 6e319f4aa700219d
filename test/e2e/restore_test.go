package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	snapshots = "/var/lib/installer/backups"
	timer     = "installer-backup.timer"
)

func (l lab) setSecret(value string) {
	l.t.Helper()
	l.create("apiVersion: v1\nkind: Secret\nmetadata: {name: precious}\nstringData: {value: " + value + "}\n")
}

func (l lab) secretIs(value string) {
	l.t.Helper()
	l.equal("the Secret", l.kubectl("get", "secret", "precious", "-o", "go-template={{.data.value | base64decode}}"), value)
}

// revision is that of etcd, as the API shows it.
func (l lab) revision() int {
	l.t.Helper()
	type list struct {
		Metadata struct{ ResourceVersion string }
	}
	n, err := strconv.Atoi(decode[list](l, l.kubectl("get", "--raw", "/api/v1/namespaces")).Metadata.ResourceVersion)
	l.ok(err)
	return n
}

// tenant starts a pod on a worker, and gives a check that the very same container, and kubelet, still run.
func (l lab) tenant(worker string) (carriesOn func(lab)) {
	l.t.Helper()
	return l.tenantOutlasting(worker, "pgrep -xo httpd; systemctl show -p MainPID kubelet")
}

// tenantOutlasting is tenant with a script that prints the processes which must stay.
func (l lab) tenantOutlasting(worker, processes string) (carriesOn func(lab)) {
	l.t.Helper()
	l.create(pod("tenant", worker, ""))
	l.running("tenant", 1)
	const template = "{.metadata.uid} {.status.containerStatuses[0].containerID} {.status.containerStatuses[0].restartCount}"
	container, pids := l.get(template, "pod", "tenant"), l.sh(worker, processes)
	return func(l lab) {
		l.t.Helper()
		l.equal("the pod's container", l.get(template, "pod", "tenant"), container)
		l.equal("the processes", l.sh(worker, processes), pids)
		l.equal("its host name under exec", l.kubectl("exec", "tenant", "--", "hostname"), "tenant")
	}
}

// restored checks all that the cluster knows of its masters.
func (l lab) restored(masters []string, workers ...string) {
	l.t.Helper()
	l.consistsOf(masters, workers...)
	l.routes(masters, workers...)
	l.eventually("the API's Service leads to the masters", time.Minute, func(l lab) {
		l.same("its endpoints", strings.Fields(l.get("{.endpoints[*].addresses[*]}", "endpointslice", "kubernetes")), l.ips(masters...))
	})
	l.settled()
}

// setAside counts the databases that restores have replaced on a master.
func (l lab) setAside(master string, want int) {
	l.t.Helper()
	found := l.sh(master, "find /var/lib/installer -path '*/set-aside/*/snap/db' -size +0 | wc -l")
	l.equal("the databases set aside on "+master, found, strconv.Itoa(want))
}

func (l lab) timed(what string, args ...string) result {
	l.t.Helper()
	r := l.installer(done, args...)
	l.t.Logf("MEASURED %s took %.1f s", what, r.took.Seconds())
	return r
}

func TestRestore(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 1})
	masters := threeMasters()
	l.apply()
	l.setSecret("first")
	carriesOn := l.tenant("n1")
	l.step("a backup is private and replaces only another backup", func(l lab) {
		l.mentions("the plan", l.installer(done, "backup", "--out", "lab.backup", "--dry-run").stdout, "write a backup")
		l.timed("a backup", "backup", "--out", "lab.backup")
		l.installer(done, "backup", "--out", "lab.backup")
		info, err := os.Stat(filepath.Join(l.home, "lab.backup"))
		l.ok(err)
		l.equal("its mode", info.Mode().String(), "-rw-------")
		l.t.Logf("MEASURED the backup has %d bytes", info.Size())
		l.changesNothing(l.hosts, func() {
			l.mentions("the refusal", l.installer(refused, "backup", "--out", "Clusterfile").stderr, "--force")
		})
		l.mentions("the result", l.installer(done, "backup").stdout, stateDir+"/backups/")
	})
	l.check("what is wrong is refused before anything changes", func(l lab) {
		whole := l.read("lab.backup")
		l.write("short.backup", whole[:len(whole)/2])
		l.changesNothing(l.hosts, func() {
			l.mentions("the refusal", l.installer(refused, "restore", "--from", "short.backup", "--yes").stderr, "cut short")
			l.mentions("the refusal", l.installer(refused, "restore", "--from-survivor", "m1", "--yes").stderr, "has quorum")
			l.mentions("the refusal", l.installer(refused, "restore", "--from", "lab.backup").stderr, "--yes")
			l.mentions("the plan", l.installer(done, "restore", "--from", "lab.backup", "--dry-run").stdout, "takes the cluster back", "set-aside")
		})
	})
	l.step("all three masters are wiped and a restore brings back the Secret", func(l lab) {
		l.setSecret("second")
		last := l.revision()
		for _, master := range masters {
			l.strike("wipe", master)
		}
		l.mentions("the refusal", l.installer(refused, "apply").stderr, "installer restore --from FILE")
		l.timed("a restore onto three blank masters", "restore", "--from", "lab.backup", "--yes")
		l.secretIs("first")
		l.restored(masters, "n1")
		carriesOn(l)
		if now := l.revision(); now < last+1e9 {
			l.failf("the revision went from %d to %d", last, now)
		}
		watch := l.kubectl("get", "--raw", "/api/v1/namespaces?watch=1&timeoutSeconds=3&resourceVersion="+strconv.Itoa(last))
		l.mentions("a watch from before the restore", watch, `"code":410`)
	})
	l.step("with two of three lost the survivor brings the cluster back", func(l lab) {
		l.setSecret("third")
		l.strike("stop", "m1")
		l.strike("stop", "m3")
		l.mentions("the refusal", l.installer(refused, "apply").stderr, "installer restore --from-survivor")
		command := []string{"restore", "--from-survivor", l.ip("m2"), "--yes"}
		l.killAt(command, during("m2", "restore-etcd", "! test -e /etc/installer/done/started"))
		l.timed("a restore from the survivor", command...)
		l.secretIs("third")
		l.voters("m2")
		l.routes([]string{"m2"}, "n1")
		l.setAside("m2", 1)
		carriesOn(l)
	})
	l.step("the lost masters return with their old data, are noticed, and rejoin", func(l lab) {
		l.setSecret("fourth")
		l.lab("start", "m1")
		l.lab("start", "m3")
		l.eventually("they have a quorum of their own", 2*time.Minute, func(l lab) { l.voters("m1", "m2", "m3") })
		s := l.status(failed)
		for _, master := range []string{"m1", "m3"} {
			l.equal(master+"'s state", l.hostIn(s, master).State, "superseded")
		}
		l.routes([]string{"m2"}, "n1")
		l.installer(refused, "apply")
		l.timed("rejoining two masters", "apply", "--yes")
		l.restored(masters, "n1")
		l.via("m1").secretIs("fourth")
		l.setAside("m1", 1)
		carriesOn(l)
	})
	l.check("pods reach Services", func(l lab) { l.podReachesService("m1", "n1") })
	l.check("a full etcd is named, keeps its members, and can still be backed up", func(l lab) {
		alarm := func(action string) {
			l.etcd("m1", "maintenance/alarm", `{"action": "`+action+`", "alarm": "NOSPACE", "memberID": "`+l.members("m1")[0].ID+`"}`)
		}
		alarm("ACTIVATE")
		injected[alarmRaised]++
		l.mentions("the status", l.installer(failed, "status").stdout, "the alarm NOSPACE")
		l.mentions("the refusal", l.installer(refused, "delete", "--masters", "m3", "--yes", "--force").stderr, "the alarm NOSPACE")
		l.installer(done, "backup", "--out", "full.backup")
		alarm("DEACTIVATE")
		l.eventually("the cluster is healthy", time.Minute, func(l lab) { l.status(done) })
	})
}

func TestRestoreResumes(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 1})
	l.apply()
	l.setSecret("first")
	carriesOn := l.tenant("n1")
	l.write("passphrase", "correct horse\n")
	l.installer(done, "backup", "--out", "lab.age", "--passphrase-file", "passphrase")
	if strings.Contains(l.read("lab.age"), "PRIVATE KEY") {
		l.failf("the encrypted backup shows its keys")
	}
	l.setSecret("second")
	if strings.HasPrefix(l.kubernetes, "v1.33.") {
		// As in some official images of etcd 3.5.
		l.eventually("etcdutl is removed", time.Minute, func(l lab) {
			// find fails if containerd removes a folder meanwhile, so it deletes nothing itself.
			found := lines(l.sh("m1", "find /var/lib/containerd -name etcdutl"))
			l.sh("m1", `rm -- "$@"`, found...)
		})
	}

	command := []string{"restore", "--from", "lab.age", "--passphrase-file", "passphrase", "--yes"}
	kills := l.killAt(command, during("m1", "restore-etcd", importing))
	l.mentions("the refusal", l.installer(refused, "restore", "--from", "lab.age", "--yes").stderr, "--passphrase-file")
	kills += l.killAt(command, before("m2", "set-aside"))
	l.mentions("the refusal", l.installer(refused, "apply").stderr, "restore was interrupted")
	kills += l.killAt(command, during("m1", "start-master", runsKubeadm), after("m1", "await-master"))
	// From here on the cluster serves, and no further run may take it back.
	l.via("m1").setSecret("meanwhile")
	kills += l.killAt(command, after("", "add-learner"), after("", "promote"), before("", "verify"))
	l.installer(done, command...)
	l.t.Logf("MEASURED %d kills landed", kills)

	l.secretIs("meanwhile")
	l.restored(threeMasters(), "n1")
	carriesOn(l)
	for _, master := range threeMasters() {
		l.setAside(master, 1)
		l.equal("in etcd's folder on "+master, l.sh(master, "ls -A /var/lib/etcd"), "member")
	}
}

func TestRestoreAcrossReleases(t *testing.T) {
	const older, newer = "v1.33.4", "v1.34.3"
	t.Setenv("LAB_KUBERNETES", older)
	l := up(t, layout{masters: 1, nodes: 1}, "--also-kubernetes", newer, "--second-nic")
	onSecondNIC := func(host string) string {
		return "    - {address: " + l.ip(host) + ", nodeIP: " + l.lab("ip", host, "--second") + "}\n"
	}
	l.edit("spec:\n", "spec:\n  etcd:\n    backup: {schedule: daily}\n", l.entry("m1"), onSecondNIC("m1"), l.entry("n1"), onSecondNIC("n1"))
	l.apply()
	l.setSecret("first")
	carriesOn := l.tenant("n1")
	l.installer(done, "backup", "--out", "older.backup")
	runs := func(l lab, release, etcd string) {
		l.t.Helper()
		l.mentions("the API server's version", l.kubectl("get", "--raw", "/version"), release)
		l.mentions("etcd's status", l.etcd("m1", "maintenance/status", "{}"), `"version":"`+etcd)
		l.equal("m1's kubelet", l.get("{.status.nodeInfo.kubeletVersion}", "node", "m1"), release)
		l.mentions("kube-proxy's image", l.get("{.spec.template.spec.containers[0].image}", "-n", "kube-system", "daemonset", "kube-proxy"), release)
		l.mentions("a scheduled snapshot", l.sh("m1", `systemctl start installer-backup; tar -xOf "$(ls "$1"/* | tail -n 1)" installer-backup.json`, snapshots), release)
		carriesOn(l)
	}
	l.step("a backup from the middle of an upgrade comes back at the new release", func(l lab) {
		l.setSecret("second")
		l.sh("m1", `echo "$1" >/etc/installer/done/package-kubeadm`, newer)
		l.installer(done, "backup", "--out", "midway.backup")
		l.sh("m1", `echo "$1" >/etc/installer/done/package-kubeadm`, older)
		l.edit(older, newer)
		l.installer(done, "restore", "--from", "midway.backup", "--yes")
		l.secretIs("second")
		runs(l, newer, "3.6.14")
	})
	l.step("an older backup takes a master back, also one whose address has changed", func(l lab) {
		old := l.lab("ip", "m1", "--second")
		moved := old[:strings.LastIndexByte(old, '.')] + ".99"
		l.sh("m1", `was=$(ip -o -4 address show dev eth1 | awk '{ print $4 }'); ip address delete "$was" dev eth1; ip address add "$1/${was#*/}" dev eth1`, moved)
		l.edit("nodeIP: "+old, "nodeIP: "+moved)
		l.mentions("the warnings", l.installer(done, "restore", "--from", "older.backup", "--yes").stderr, "comes back at "+older)
		l.secretIs("first")
		runs(l, older, "3.5.33")
		l.equal("m1's address", l.get(`{.status.addresses[?(@.type=="InternalIP")].address}`, "node", "m1"), moved)
		l.podReachesService("m1", "n1")
	})
	l.step("an upgrade is taken back with the backup that it made", func(l lab) {
		l.installer(done, "apply", "--yes", "--force")
		l.runsVersion(newer, "m1", "n1")
		l.setSecret("third")
		l.edit(newer, older)
		l.installer(done, "restore", "--yes", "--from", l.lab(operator("sh", "-c", "ls "+stateDir+"/backups/*")...))
		l.installer(done, "apply", "--yes", "--force")
		l.secretIs("first")
		l.runsVersion(older, "m1", "n1")
		l.settled()
	})
}

func TestScheduledSnapshots(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1, spares: 3})
	const section = "  etcd:\n    backup: {schedule: 10s, keep: 2}\n"
	l.edit("spec:\n", "spec:\n"+section, l.entry("n1"), l.entry("n1")+l.entry("s3"))
	pristine := l.inventory("s1")
	l.apply()
	l.setSecret("first")
	carriesOn := l.tenant("n1")
	taken := func(l lab, master string) []string { return lines(l.sh(master, "ls "+snapshots)) }
	l.step("snapshots are taken and old ones are pruned", func(l lab) {
		l.settled()
		var seen []string
		l.eventually("m1 has taken one", time.Minute, func(l lab) { l.sh("m1", "ls "+snapshots+"/*.backup") })
		old := taken(l, "m1")
		l.eventually("m1 has taken three more, and keeps the last two", 2*time.Minute, func(l lab) {
			now := taken(l, "m1")
			if seen = append(seen, without(now, slices.Concat(old, seen)...)...); len(seen) < 3 {
				l.failf("it has taken %v", seen)
			}
			l.same("what it keeps", now, seen[len(seen)-2:])
		})
		l.equal("the mode", l.sh("m1", `stat -c %a "$1"`, snapshots+"/"+seen[len(seen)-1]), "600")
		l.write("copied.backup", l.exits(l.trySh("m1", `cat "$1"`, snapshots+"/"+seen[len(seen)-1]), 0).stdout)
	})
	l.step("one apply changes the schedule", func(l lab) {
		l.edit("schedule: 10s", `schedule: "02:30"`)
		l.installer(drifted, "apply", "--dry-run", "--exit-code")
		l.apply()
		l.mentions("the timer", l.sh("m1", "systemctl show -p TimersCalendar -p ActiveState "+timer), "02:30:00 UTC", "=active")
	})
	l.step("the copy restores onto a master at a new address, after one worker has come and another gone", func(l lab) {
		l.setSecret("second")
		l.installer(done, "join", "--nodes", l.ip("s2"))
		l.installer(done, "delete", "--nodes", l.ip("s3"), "--yes")
		l.strike("wipe", "m1")
		l.edit(l.entry("m1"), l.entry("s1"))
		l.timed("a restore onto one master at a new address", "restore", "--from", "copied.backup", "--yes")
		l.secretIs("first")
		l.restored([]string{"s1"}, "n1", "s2")
		carriesOn(l)
		l.podReachesService("s2", "n1")
	})
	l.step("a master that joins takes snapshots too", func(l lab) {
		l.installer(done, "join", "--masters", l.ip("m1"))
		for _, master := range []string{"s1", "m1"} {
			l.sh(master, "systemctl is-active "+timer+"; systemctl start installer-backup; ls "+snapshots+"/*.backup")
		}
	})
	l.check("one apply ends the schedule and keeps the snapshots", func(l lab) {
		original := l.read("Clusterfile")
		l.edit(`"02:30"`, "never")
		l.installer(done, "apply", "--yes")
		l.equal("left on m1", l.sh("m1", "find /etc /var/lib/systemd -name '*installer-backup*' -o -name backup.sh; systemctl list-units --all --no-legend 'installer-backup*'"), "")
		l.sh("m1", "ls "+snapshots+"/*.backup")
		l.settled()
		l.write("Clusterfile", l.replaced(original, `"02:30"`, "10s, dir: /srv/snapshots"))
		l.apply()
	})
	l.check("reset leaves only the snapshots in a folder of the user's", func(l lab) {
		l.eventually("s1 has taken one", time.Minute, func(l lab) { l.sh("s1", "ls /srv/snapshots/*.backup") })
		l.installer(done, "reset", "--yes")
		l.sh("s1", "rm /srv/snapshots/*.backup; rmdir /srv/snapshots")
		l.holdsExactly("s1", pristine)
	})
}
