package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	smallQuota = `---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
etcd:
  local:
    extraArgs: [{name: quota-backend-bytes, value: "33554432"}]
`
	crictlPath = "/usr/local/bin/crictl"
	apiYAML    = kubeDir + "manifests/kube-apiserver.yaml"
)

type errorDocument struct {
	Error struct {
		Kind     string
		Problems []struct{ Kind, Host, Message, Remedy string }
	}
}

// problem fails unless the output is one JSON document that has a problem of this kind on this host, with this in its remedy.
func (l lab) problem(r result, kind, host, remedy string) {
	l.t.Helper()
	for _, p := range decode[errorDocument](l, r.stdout).Error.Problems {
		if p.Kind == kind && p.Host == host && strings.Contains(p.Remedy, remedy) {
			return
		}
	}
	l.failf("want a problem of kind %s on %q with the remedy %q from\n%s", kind, host, remedy, r)
}

func (l lab) metrics(code int) string {
	l.t.Helper()
	return l.installer(code, "status", "-o", "prometheus").stdout
}

func TestDiagnosis(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 2})
	masters := []string{"m1", "m2", "m3"}
	l.write("Clusterfile", l.read("Clusterfile")+smallQuota)
	l.put("n2", crictlPath, "755", "#!/bin/sh\necho theirs\n")
	l.apply()

	l.check("crictl and etcdctl need no flags", func(l lab) {
		l.settled()
		listed := l.exits(l.trySh("n1", "crictl ps"), 0)
		l.mentions("the containers", listed.stdout, "kube-proxy")
		l.equal("crictl's warnings", listed.stderr, "")
		l.equal("n2's crictl", l.sh("n2", "crictl; test ! -e /etc/crictl.yaml"), "theirs")
		l.mentions("the members", l.sh("m2", "etcdctl endpoint status --cluster -w table"), l.ips(masters...)...)
		l.sh("m2", `cd /var/tmp; etcdctl snapshot save here.db; rm here.db
			etcdctl --endpoints=https://127.0.0.1:2379 --cacert /etc/kubernetes/pki/etcd/ca.crt member list`)
	})
	l.check("logs", func(l lab) { l.readsLogs() })
	l.check("status shows a cordon, and exec has JSON", func(l lab) {
		l.kubectl("cordon", "n1")
		l.mentions("the status", l.installer(done, "status").stdout, "ready,cordoned", "% of 32 MiB")
		l.mentions("the metrics", l.metrics(done), `installer_cluster_healthy{cluster="lab"} 1`, `host_cordoned{cluster="lab",host="`+l.ip("n1")+`"} 1`)
		l.kubectl("uncordon", "n1")
		r := l.installer(failed, "exec", "-o", "json", "--nodes-only", "--", "hostname; test -e /etc/crictl.yaml")
		l.mentions("the result", r.stdout, `"stdout": "n1\n"`, `"exitCode": 0`)
		l.problem(r, "command", l.ip("n2"), "stderr")
	})
	l.check("an interrupt and an unconfirmed plan give one document", func(l lab) {
		run := l.background(nil, operator("installer", "exec", "-o", "json", "--hosts", "n1", "--", "touch /run/begun; exec sleep 30")...)
		l.eventually("the command runs", time.Minute, func(l lab) { l.sh("n1", "test -e /run/begun") })
		l.ok(syscall.Kill(run.pid, syscall.SIGTERM))
		l.problem(l.exits(run.wait(), failed), "interrupted", "", "again")
		l.problem(l.installer(refused, "defrag", "-o", "json"), "refused", "", "--yes")
	})
	l.step("a full etcd takes writes again after its data is deleted and defrag has run", func(l lab) { l.outlivesFullEtcd() })
	l.check("with the API down", func(l lab) {
		for _, m := range masters {
			l.harm(hostSpoilt, m, `cp -p "$1" /root/api.yaml; sed 's/^    - kube-apiserver$/&\n    - --no-such-flag/' "$1" >/root/bad.yaml; mv /root/bad.yaml "$1"`, apiYAML)
		}
		l.eventually("each master's log names the cause", 2*time.Minute, func(l lab) {
			out := l.installer(done, "logs", "apiserver", "--tail", "2").stdout
			for _, m := range masters {
				l.mentions("the logs", out, "kube-apiserver-"+m+": Error: unknown flag: --no-such-flag")
			}
		})
		l.installer(done, "logs", "apiserver", "--tail", "2")
		l.mentions("etcdctl", l.sh("m1", "etcdctl endpoint health 2>&1"), "is healthy")
		l.mentions("crictl", l.sh("m1", "crictl ps -a --name kube-apiserver"), "Exited")
		metrics := l.metrics(failed)
		l.mentions("the metrics", metrics, `cluster_reachable{cluster="lab"} 0`, "installer_etcd_member_size_bytes")
		if strings.Contains(metrics, "drift") || strings.Contains(metrics, "cordoned") {
			l.failf("the metrics tell what cannot be known")
		}
		l.installer(done, "defrag", "--yes")
	})
	for _, m := range masters {
		l.sh(m, `[ ! -e /root/api.yaml ] || mv /root/api.yaml "$1"`, apiYAML)
	}
	l.eventually("the cluster is healthy", 3*time.Minute, func(l lab) { l.status(done) })

	l.check("delete takes our crictl and leaves theirs", func(l lab) {
		l.installer(done, "delete", "--nodes", "n1,n2", "--yes", "--disable-eviction")
		l.sh("n1", `test ! -e "$1" && test ! -e /etc/crictl.yaml`, crictlPath)
		l.equal("n2's crictl", l.sh("n2", "crictl"), "theirs")
	})
	l.check("with a member down, defrag refuses", func(l lab) {
		l.harm(processHarmed, "m3", "systemctl stop kubelet; crictl stop $(crictl ps -q --name '^etcd$')")
		defer l.sh("m3", "systemctl start kubelet")
		l.mentions("etcdctl's error", l.exits(l.trySh("m3", "etcdctl member list"), 1).stderr, "does not run on this master")
		l.problem(l.installer(refused, "defrag", "--yes", "-o", "json"), "quorum", l.ip("m1"), "bring the other masters back")
	})
}

func (l lab) readsLogs() {
	l.mentions("kubelet's", l.installer(done, "logs", "--tail", "1").stdout, l.ips(l.hosts...)...)
	// Not each of etcd's lines is JSON: gRPC's warnings are plain, and may be the last.
	l.mentions("etcd's", l.installer(done, "logs", "etcd", "--since", "1h").stdout, "etcd-m1: {", "etcd-m3: {")
	last := l.installer(done, "logs", "etcd", "--tail", "2").stdout
	for _, master := range threeMasters() {
		l.equal("the last lines of "+master, strconv.Itoa(strings.Count(last, " etcd-"+master+": ")), "2")
	}
	l.mentions("the VIP's", l.installer(done, "logs", "vip", "--since", "1h", "--hosts", "n1").stdout, "installer-vip-n1: ")
	l.installer(done, "logs", "flannel", "--tail", "1")
	l.mentions("the error", l.installer(failed, "logs", "kublet").stderr, "named kublet")

	l.sh("n1", `mkfifo /run/words; systemd-run --unit talker sh -c 'exec cat <>/run/words'`)
	unit := l.background(nil, operator("installer", "logs", "talker", "--follow", "--nodes-only")...)
	pods := l.background(nil, operator("installer", "logs", "etcd", "--follow", "--tail", "1")...)
	says := func(l lab, p *process, text string) {
		if !slices.ContainsFunc(p.stdout.lines(), func(said line) bool { return strings.Contains(said.text, text) }) {
			l.failf("no %q in %v %v", text, p.stdout.lines(), p.stderr.lines())
		}
	}
	l.eventually("both follow", time.Minute, func(l lab) { says(l, unit, "talker"); says(l, pods, "etcd-m2") })
	l.sh("n1", `printf 'one \033]0;title\007\033[2Jword\n' >/run/words`)
	l.sh("m2", "etcdctl snapshot save /var/tmp/x.db; rm /var/tmp/x.db")
	l.eventually("new lines come", time.Minute, func(l lab) { says(l, unit, "one word"); says(l, pods, "sending database snapshot") })
	for _, p := range []*process{unit, pods} {
		l.ok(syscall.Kill(p.pid, syscall.SIGTERM))
		l.exits(p.wait(), done)
	}
	l.eventually("nothing is left on the hosts", 20*time.Second, func(l lab) {
		for _, host := range []string{"n1", "m2"} {
			l.equal("left on "+host, l.sh(host, `pgrep -af '^(journalctl|sh -c .* logs .* follow$)' | cut -c 1-60`), "")
		}
	})
}

func (l lab) outlivesFullEtcd() {
	l.kubectl("create", "namespace", "fill")
	full := l.harm(alarmRaised, "m1", `head -c 900000 /dev/urandom >/var/tmp/blob
		for i in $(seq 60); do
			kubectl --kubeconfig /etc/kubernetes/admin.conf --cache-dir /dev/shm/kubectl -n fill create configmap "c$i" --from-file /var/tmp/blob 2>&1 || break
		done`)
	l.mentions("the last write", full, "database space exceeded")
	l.mentions("the alarms", l.sh("m3", "etcdctl alarm list"), "NOSPACE")
	l.mentions("the status", l.installer(failed, "status").stdout, "the alarm NOSPACE", "installer defrag")
	l.problem(l.installer(failed, "status", "-o", "json"), "health", "", "installer defrag")
	l.problem(l.installer(refused, "delete", "--masters", "m3", "--yes", "-o", "json"), "quorum", "", "installer defrag")

	l.kubectl("-n", "fill", "delete", "configmaps", "--all")
	l.mentions("a write after the deletion", l.try(operator("kubectl", "create", "configmap", "early")...).stderr, "database space exceeded")
	type sizes struct {
		Etcd []struct {
			Name      string
			Leader    bool
			SizeBytes float64
		}
	}
	before := decode[sizes](l, l.installer(failed, "status", "-o", "json").stdout).Etcd
	r := l.installer(done, "defrag", "--yes")
	l.kubectl("create", "configmap", "written")
	l.equal("the alarms", l.sh("m3", "etcdctl alarm list"), "")
	for i, after := range decode[sizes](l, l.installer(done, "status", "-o", "json").stdout).Etcd {
		if after.SizeBytes > before[i].SizeBytes/4 {
			l.failf("%s went from %.0f to %.0f bytes", after.Name, before[i].SizeBytes, after.SizeBytes)
		}
		if before[i].Leader {
			l.mentions("the plan", r.stderr, fmt.Sprint("3. Defragment ", after.Name))
		}
		l.t.Logf("MEASURED %s: %.1f MiB before defrag, %.1f MiB after it", after.Name, before[i].SizeBytes/(1<<20), after.SizeBytes/(1<<20))
	}
	l.t.Logf("MEASURED defrag of three members, with its checks, took %.1f s", r.took.Seconds())
}
