package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	sitePolicy = "/etc/site/audit/policy.yaml"
	encryption = kubeDir + "pki/encryption.yaml"
	// policySections have a hook place the audit policy that the API servers mount, and install an add-on.
	policySections = `  hooks:
    - {name: policy, when: before-install, role: master, files: [{source: policy.yaml, target: ` + sitePolicy + `}]}
  addons:
    - {name: site, manifest: site.yaml}
  network:
`
	policyDocument = `---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer:
  extraArgs:
    - {name: audit-policy-file, value: /audit/policy.yaml}
    - {name: audit-log-maxage, value: "7"}
  extraVolumes:
    - {name: site-audit, hostPath: /etc/site/audit, mountPath: /audit, readOnly: true}
`
)

func policy(level string) string {
	return "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n  - {level: " + level + ", resources: [{resources: [secrets]}]}\n"
}

// upWithPolicy installs three masters and a worker whose file has a hook and an add-on.
func upWithPolicy(t *testing.T, spares int) lab {
	l := up(t, layout{masters: 3, nodes: 1, spares: spares})
	l.write("policy.yaml", policy("Metadata"))
	l.write("site.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept}, data: {key: ours}}\n---\n"+
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: deleted}, data: {key: ours}}\n")
	l.edit("  network:\n", policySections)
	l.write("Clusterfile", l.read("Clusterfile")+policyDocument)
	l.apply()
	return l
}

// pids names a program's processes on each host.
func (l lab) pids(program string, hosts ...string) (all []string) {
	l.t.Helper()
	for _, host := range hosts {
		all = append(all, host+" "+l.sh(host, `pgrep -x "$1"`, program))
	}
	return all
}

// unhealthy waits until status says so, in these words.
func (l lab) unhealthy(parts ...string) {
	l.t.Helper()
	l.eventually("status names the fault", time.Minute, func(l lab) {
		l.mentions("the status", l.installer(failed, "status").stdout, append(parts, "degraded")...)
	})
}

// TestFalseHealth breaks what no Node's condition shows.
func TestFalseHealth(t *testing.T) {
	l := upWithPolicy(t, 1)
	masters := threeMasters()

	l.step("dead schedulers are shown with their last lines and repaired", func(l lab) {
		servers := l.pids("kube-apiserver", masters...)
		for _, master := range masters {
			l.harm(hostSpoilt, master, ": >/etc/kubernetes/scheduler.conf; pkill -9 -x kube-scheduler")
		}
		l.unhealthy("m1 (", "kube-scheduler does not answer", "    kube-scheduler: ", "no kube-scheduler leads", "scheduler.conf")
		l.mentions("the plan", l.installer(refused, "apply").stderr, "restarts kube-scheduler, kubelet")
		l.installer(done, "apply", "--yes")
		l.same("the API servers", l.pids("kube-apiserver", masters...), servers)
		l.create(deployment("scheduled", "", ""))
		l.running("scheduled", 1)
	})

	l.step("a worker that forwards nothing is found and repaired", func(l lab) {
		l.harm(hostSpoilt, "n1", "echo 'net.ipv4.ip_forward = 0' >>/etc/sysctl.conf; sysctl -p")
		l.mentions("the findings", l.installer(done, "check").stdout, "warn: n1", "/etc/sysctl.conf line", "net.ipv4.ip_forward")
		l.unhealthy("n1 (", "net.ipv4.ip_forward is 0", "its pods get no answer from")
		l.equal("the setting after status", l.sh("n1", "cat /proc/sys/net/ipv4/ip_forward"), "0")
		l.installer(done, "apply")
		l.status(done)
	})

	l.step("a cut in the pod network fails status and a dry run", func(l lab) {
		l.harm(packetsLost, "m3", "iptables -t raw -I PREROUTING -p udp --dport 8472 -j DROP")
		l.unhealthy("its pods get no answer from")
		l.mentions("the error", l.installer(failed, "apply", "--dry-run", "--exit-code").stderr, "not healthy", "its pods get no answer from")
		l.sh("m3", "iptables -t raw -D PREROUTING -p udp --dport 8472 -j DROP")
	})

	l.step("a host joins only once a pod on it has reached others", func(l lab) {
		const leftover = "/etc/cni/net.d/10-calico.conflist"
		join := []string{"join", "--nodes", l.ip("s1")}
		l.put("s1", leftover, "644", `{"name": "k8s-pod-network", "cniVersion": "0.3.1", "plugins": [{"type": "calico"}]}`)
		l.mentions("the refusal", l.installer(refused, join...).stderr, leftover)
		l.blank("s1")
		// The file comes back once nothing but a pod can find it.
		l.sh("s1", `mv "$1" /root/calico`, leftover)
		run := l.startInstaller(join)
		if l.reach(run, after("s1", "claim")) < 0 {
			l.failf("the run ended early:\n%s", run.wait())
		}
		l.harm(hostSpoilt, "s1", `cp /root/calico "$1"`, leftover)
		l.mentions("the error", l.exits(run.wait(), failed).output(), "cannot start a pod", "calico")
		l.unhealthy(leftover)
		l.sh("s1", `rm "$1"`, leftover)
		l.mentions("the run", l.installer(done, join...).stderr, "start a pod, and reach DNS from it: done")
		l.equal("trial pods", l.kubectl("get", "pods", "-n", "kube-system", "--field-selector", "metadata.name=installer-trial-s1", "-o", "name"), "")
	})

	l.step("edited files and deleted objects are named and put back", func(l lab) {
		const config, otherKey = "/var/lib/kubelet/config.yaml", "QUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVowMTIzNDU="
		const look = "sha256sum /var/lib/kubelet/config.yaml /etc/kubernetes/audit-policy.yaml " + sitePolicy + " 2>/dev/null || true"
		l.setSecret("kept")
		before, key := l.sh("m2", look)+l.sh("m3", look)+l.sh("n1", look), l.sh("m2", "grep -o 'secret: .*\"' "+encryption+" | cut -d '\"' -f 2")
		l.harm(hostSpoilt, "n1", "echo 'maxPods: 3' >>"+config)
		l.harm(hostSpoilt, "m2", "echo 'maxPods: 3' >>"+config+"; echo '# edited' >>/etc/kubernetes/audit-policy.yaml")
		l.harm(hostSpoilt, "m3", "sed -i s/Metadata/None/ "+sitePolicy)
		l.harm(hostSpoilt, "m1", `sed -i "s|$1|$2|" `+encryption, key, otherKey)
		l.kubectl("delete", "configmap", "deleted")
		l.kubectl("patch", "configmap", "kept", "-p", `{"data": {"key": "theirs", "other": "theirs"}}`)
		l.kubectl("delete", "-n", "kube-system", "configmap", "kubelet-config")
		named := []string{config + " has changed", "audit-policy.yaml has changed", sitePolicy + " has changed", encryption, "configmap/deleted is missing",
			"configmap/kept differs in data.key", "configmap/kubelet-config is missing"}
		l.mentions("the plan", l.installer(drifted, "apply", "--dry-run", "--exit-code").stdout, named...)
		l.mentions("the drift", strings.Join(l.status(failed).Drift, "\n"), named...)
		l.installer(done, "apply", "--yes")
		l.equal("the files", l.sh("m2", look)+l.sh("m3", look)+l.sh("n1", look), before)
		l.equal("the add-on's data", l.get("{.items[*].data}", "configmap", "kept", "deleted"), `{"key":"ours","other":"theirs"} {"key":"ours"}`)
		for _, master := range masters {
			l.equal(master+"'s keys", l.sh(master, "cat "+encryption), l.sh("m1", "cat "+encryption))
			l.mentions(master+"'s keys", l.sh(master, "cat "+encryption), key, otherKey)
			l.via(master).secretIs("kept")
		}
		l.settled()
	})

	l.check("status has the drift of a changed add-on, hook and registry", func(l lab) {
		l.write("policy2.yaml", policy("Request"))
		l.write("site2.yaml", strings.ReplaceAll(l.read("site.yaml"), "ours", "new"))
		l.write("changed", l.replaced(l.read("Clusterfile"), "source: policy.yaml", "source: policy2.yaml", "site.yaml", "site2.yaml",
			"  network:\n", "  registry: {external: [{address: registry.lab.test, plainHTTP: true}]}\n  network:\n"))
		l.mentions("the status", l.installer(done, "status", "-f", "changed").stdout, "hook policy", "update the add-on site", "set up registries")
	})

	for _, unit := range []string{"kubelet", "containerd"} {
		l.check("status finds a "+unit+" that hangs, and names the command that cures it", func(l lab) {
			l.sh("n1", `pkill -STOP -x "$1"`, unit)
			l.unhealthy("n1 (", "installer exec --hosts n1 -- systemctl restart "+unit)
			l.installer(done, "exec", "--hosts", "n1", "--", "systemctl", "restart", unit)
			l.eventually("the cluster is healthy", 2*time.Minute, func(l lab) { l.installer(done, "status") })
		})
	}

	l.check("a kubelet that API servers cannot reach fails status, unless the file says that this is meant", func(l lab) {
		const rule = " PREROUTING -p tcp --dport 10250 -j DROP"
		plain := l.read("Clusterfile")
		// status judges by the settings that were last applied.
		apply := func(file string) {
			l.write("Clusterfile", file)
			l.installer(done, "apply")
		}
		ignoring := func(check string) string {
			return l.replaced(plain, "    ignore:\n", "    ignore:\n      - "+check+"\n")
		}
		defer apply(plain)
		apply(ignoring("pod-traffic"))
		l.harm(packetsLost, "n1", "iptables -t raw -I"+rule)
		defer l.sh("n1", "iptables -t raw -D"+rule)
		l.unhealthy("n1 (", "TCP 10250", "add kubelet-port to spec.preflight.ignore")
		apply(ignoring("kubelet-port"))
		l.installer(done, "status")
	})

	l.check("a systemd that does not answer is no stopped containerd", func(l lab) {
		const shim = "/usr/local/sbin/systemctl"
		runtime := l.pids("containerd", "n1")
		l.put("n1", shim, "755", "#!/bin/sh\n[ \"$1\" != is-active ] || exit 1\nexec /usr/bin/systemctl \"$@\"\n")
		defer l.sh("n1", "rm "+shim)
		l.mentions("the run", l.installer(done, "apply").output(), "systemd does not say that containerd", "Nothing to change")
		l.same("containerd", l.pids("containerd", "n1"), runtime)
	})

	l.check("kube-proxy cannot start from an old copy of its settings", func(l lab) {
		l.write("Clusterfile", l.replaced(l.read("Clusterfile"), "conntrack:\n", "iptables: {minSyncPeriod: 2s}\nconntrack:\n"))
		l.installer(done, "apply", "--yes")
		system := func(args ...string) string { return l.kubectl(append([]string{"-n", "kube-system"}, args...)...) }
		keys := strings.Fields(system("get", "daemonset", "kube-proxy", "-o", "jsonpath={.spec.template.spec.volumes[0].configMap.items[*].key}"))
		marks := without(keys, "config.conf", "kubeconfig.conf")
		if len(marks) != 1 {
			l.failf("its volume demands %v", keys)
		}
		// A copy from before the change lacks the mark, so this is what a kubelet with a stale cache sees.
		system("patch", "configmap", "kube-proxy", "-p", fmt.Sprintf(`{"data": {%q: null}}`, marks[0]))
		system("delete", "pod", "-l", "k8s-app=kube-proxy", "--field-selector", "spec.nodeName=s1")
		l.eventually("the new pod waits for the present settings", time.Minute, func(l lab) {
			l.mentions("the events", l.kubectl("get", "events", "-n", "kube-system"), "non-existent config key: "+marks[0])
		})
		l.exits(l.trySh("s1", "pgrep -x kube-proxy"), 1)
		l.unhealthy("its kube-proxy pod does not run")
		system("patch", "configmap", "kube-proxy", "-p", fmt.Sprintf(`{"data": {%q: "back"}}`, marks[0]))
	})

	l.check("a starved worker condemns no master", func(l lab) {
		const failures = `installer_vip_probes_total{result="failed"}`
		before := l.vipMetric("n1", failures)
		l.harm(processHarmed, "n1", `pid=$(pgrep -x installer-vip)
			for _ in $(seq 150); do kill -STOP $pid; sleep 0.02; kill -CONT $pid; sleep 0.001; done
			for _ in 1 2 3 4 5 6 7 8; do kill -STOP $pid; sleep 2.5; kill -CONT $pid; sleep 0.002; done`)
		time.Sleep(2 * time.Second)
		if after := l.vipMetric("n1", failures); after != before {
			l.failf("%v probes failed", after-before)
		}
		l.routes(masters, "n1")
	})
}
