package e2e

import (
	"crypto/x509"
	"slices"
	"testing"
	"time"
)

// rolledBack applies a change that m1 cannot work with, to a cluster that has m2, m3 and n1 too.
// It ends with a dry run, which fails unless every health check passes.
func (l lab) rolledBack(old, bad string, want ...string) {
	l.t.Helper()
	const look = "sha256sum /etc/kubernetes/manifests/* /etc/containerd/config.toml /var/lib/kubelet/config.yaml /etc/installer/done/*"
	first, others, servers := l.sh("m1", look), l.footprint("m2", "m3", "n1"), l.sh("m2", "pgrep -x kube-apiserver")
	l.write("bad", l.replaced(l.read("Clusterfile"), old, bad))
	l.mentions("the error", l.installer(failed, "apply", "--yes", "-f", "bad").output(), append(want, "m1 (", "old files were put back")...)
	l.equal("m1's files", l.sh("m1", look), first)
	l.same("the other hosts", l.footprint("m2", "m3", "n1"), others)
	l.equal("m2's API server", l.sh("m2", "pgrep -x kube-apiserver"), servers)
	l.equal("m1's API server", l.via("m1").kubectl("get", "--raw", "/readyz"), "ok")
	l.settled()
}

// rollsBackContainerd is the quickest rollback: containerd fails at once, so no crash loop has to be waited for.
func (l lab) rollsBackContainerd() {
	l.t.Helper()
	l.rolledBack("restrict_oom_score_adj = true", `restrict_oom_score_adj = "maybe"`, "containerd does not start", "toml")
}

func TestReconfigure(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 1})
	masters := threeMasters()
	l.write("Clusterfile", l.read("Clusterfile")+overrides)
	l.apply()
	writer := l.startWriter("n1")

	l.step("an invalid flag of the API server is rolled back on the first master", func(l lab) {
		l.rolledBack("name: audit-log-maxage", "name: no-such-flag", "unknown flag: --no-such-flag")
	})
	l.step("an invalid containerd setting is rolled back", lab.rollsBackContainerd)
	l.step("an invalid kubelet setting is rolled back", func(l lab) {
		l.rolledBack("failCgroupV1: false", "failCgroupV1: false\nauthentication: {x509: {clientCAFile: /no/such/ca}}", "/no/such/ca")
	})
	l.step("a setting that only a leading controller manager refuses leaves one that works", func(l lab) {
		l.write("bad", l.replaced(l.read("Clusterfile"), "apiServer:\n", "controllerManager: {extraArgs: [{name: cluster-signing-cert-file, value: /etc/kubernetes/pki/sa.pub}]}\napiServer:\n"))
		l.mentions("the error", l.installer(failed, "apply", "--yes", "-f", "bad").output(), "m3 (", "kube-controller-manager", "old files were put back")
		l.equal("the flag on m3", l.sh("m3", "grep -c signing-cert-file=/etc/kubernetes/pki/sa.pub /etc/kubernetes/manifests/kube-controller-manager.yaml || true"), "0")
	})
	l.step("changed settings show as a diff, and reach every host", func(l lab) {
		l.create(pod("steady", "n1", ""))
		l.running("steady", 1)
		l.edit(`value: "7"`, `value: "9"`, "failCgroupV1: false", "failCgroupV1: false\nmaxPods: 77", `value: "1"`, `value: "2"`,
			"  network:\n", "  api: {extraSANs: [api.lab.test], vipMetrics: '127.0.0.1:9911'}\n  network:\n    proxyMode: nftables\n",
			"restrict_oom_score_adj = true", "restrict_oom_score_adj = true\n      max_container_log_line_size = 4242")
		l.mentions("the plan", l.installer(done, "apply", "--dry-run").stdout,
			`- ClusterConfiguration.apiServer.extraArgs[audit-log-maxage].value: "7"`, `+ ClusterConfiguration.apiServer.extraArgs[audit-log-maxage].value: "9"`,
			"+ KubeletConfiguration.maxPods: 77", `+ KubeProxyConfiguration.mode: "nftables"`, "max_container_log_line_size: 4242", "api.lab.test")
		l.installer(done, "apply", "--yes")
		for _, master := range masters {
			l.mentions(master+"'s API server", l.sh(master, "pgrep -ax kube-apiserver"), "--audit-log-maxage=9")
			l.equal("the answer under the new name", l.sh(master, `curl -sS --cacert "$1" --resolve "api.lab.test:6443:$2" https://api.lab.test:6443/readyz`, caFile, l.ip(master)), "ok")
		}
		l.equal("the nodes' room for pods", l.get("{.items[*].status.capacity.pods}", "nodes"), "77 77 77 77")
		l.mentions("n1", l.sh("n1", "pgrep -ax kubelet; cat /etc/containerd/config.toml; nft list tables"), " --v=2", "4242", "table ip kube-proxy")
		l.sh("n1", "curl -fsS http://127.0.0.1:9911/metrics")
		l.equal("restarts of a pod", l.get("{.status.containerStatuses[0].restartCount}", "pod", "steady"), "0")
		l.podReachesService("n1", "m2")
		l.secondApplyChangesNothing("m1", "m2", "m3", "n1")
		l.holdsAllWrites(writer, masters)
	})
	l.check("certs renew causes no outage", func(l lab) {
		const servers = "pgrep -x 'kube-apiserver|etcd'"
		old, processes := l.certificateAt("m1", kubeDir+"pki/apiserver.crt"), l.sh("m1", servers)
		l.awaitSteady(writer)
		since := len(l.calls(writer))
		l.installer(done, "certs", "renew", "--yes")
		l.awaitSteady(writer)
		calls := l.calls(writer)[since:]
		if i := slices.IndexFunc(calls, call.failed); i >= 0 {
			l.failf("of %d writes, number %s failed: %s", len(calls), calls[i].number, calls[i].outcome)
		}
		l.t.Logf("MEASURED all %d writes during certs renew were acknowledged", len(calls))
		if renewed := l.certificateAt("m1", kubeDir+"pki/apiserver.crt"); !renewed.NotAfter.After(old.NotAfter) || !slices.Contains(renewed.DNSNames, "api.lab.test") {
			l.failf("the certificate ends on %s, and names %v", renewed.NotAfter, renewed.DNSNames)
		}
		l.equal("m1's etcd and API server", l.sh("m1", servers), processes)
		l.kubeadmAcceptsCertificates("m1")
		l.settled()
	})
	l.check("a VIP mode that the kernel lacks is rolled back", func(l lab) {
		if l.trySh("n1", "test -e /proc/net/ip_vs").code == 0 {
			l.t.Skip("SKIPPED: this machine's kernel has IPVS")
		}
		l.write("bad", l.replaced(l.read("Clusterfile"), "api: {", "api: {vipMode: ipvs, "))
		l.mentions("the error", l.installer(failed, "apply", "--yes", "-f", "bad").output(), "n1 (", "old files were put back")
		l.installer(done, "apply")
		l.routes(masters, "n1")
	})
	l.check("a dead worker does not hold up kube-proxy", func(l lab) {
		l.strike("stop", "n1")
		l.eventually("n1 counts as silent", 2*time.Minute, func(l lab) {
			l.equal("its state", l.get(`{.status.conditions[?(@.type=="Ready")].status}`, "node", "n1"), "Unknown")
		})
		l.edit("proxyMode: nftables", "proxyMode: iptables")
		l.mentions("the run", l.installer(failed, "apply", "--yes").output(), "update kube-proxy: done", l.ip("n1"))
	})
}

func TestExpiry(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 1})
	hosts := append(threeMasters(), "n1")
	l.edit("  network:\n", "  certificates: {lifetime: 4m}\n  network:\n")
	// kubelets rotate their certificates by themselves, to ones that last this long.
	l.write("Clusterfile", l.read("Clusterfile")+"---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"+
		"controllerManager: {extraArgs: [{name: cluster-signing-duration, value: 3m}]}\n")
	l.apply()
	l.kubectl("create", "secret", "generic", "kept", "--from-literal=value=abc")

	l.step("the cluster expires", func(l lab) {
		for _, master := range threeMasters() {
			l.harm(processHarmed, master, "systemctl disable --now installer-renew.timer; systemctl stop installer-renew.service")
		}
		paths := func(host string) []string {
			all := []string{"/var/lib/kubelet/pki/kubelet-client-current.pem", "/var/lib/kubelet/pki/kubelet.crt"}
			if host[0] == 'm' {
				all = append(all, kubeDir+"pki/apiserver.crt", kubeDir+"pki/etcd/peer.crt")
			}
			return all
		}
		var last time.Time
		for _, host := range hosts {
			l.sh(host, "systemctl stop kubelet")
			for _, path := range paths(host) {
				if end := l.certificateAt(host, path).NotAfter; end.After(last) {
					last = end
				}
			}
		}
		if time.Until(last) > 5*time.Minute {
			l.failf("a certificate lasts until %s", last)
		}
		// m3 runs on with what it has loaded. The others lose their open connections as well.
		for _, host := range without(hosts, "m3") {
			l.strike("stop", host)
		}
		l.sh("m3", "systemctl start kubelet")
		time.Sleep(time.Until(last.Add(time.Second)))
		injected[certsExpired]++
		for _, host := range without(hosts, "m3") {
			l.lab("start", host)
		}
		l.mentions("kubectl's error", l.exits(l.try(operator("kubectl", "get", "nodes", "--server", "https://"+l.ip("m3")+":6443")...), 1).output(), "expired")
		l.mentions("the list", l.installer(failed, "certs", "check").stdout, "expired", "installer certs renew")
		l.mentions("the problems", l.installer(failed, "status").output(), "expired")
		l.mentions("the refusal", l.installer(refused, "apply", "--yes").output(), "installer certs renew")
	})
	l.step("certs renew brings it back", func(l lab) {
		l.edit("lifetime: 4m", "lifetime: 1y")
		l.t.Logf("MEASURED the revival took %.0f s", l.installer(done, "certs", "renew", "--yes").took.Seconds())
		l.consistsOf(threeMasters(), "n1")
		l.equal("the Secret", l.get("{.data.value}", "secret", "kept"), "YWJj")
		l.podReachesService("n1", "m3")
		l.kubeadmAcceptsCertificates("m2")
		l.installer(done, "certs", "check")
		l.installer(done, "apply")
		l.settled()
	})
}

func (l lab) certificateAt(host, path string) *x509.Certificate {
	l.t.Helper()
	return l.certificate(l.sh(host, `sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$1"`, path))
}
