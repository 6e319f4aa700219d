package e2e

import (
	"encoding/base64"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	editedFlag  = "--event-ttl=2h"
	auditPolicy = kubeDir + "audit-policy.yaml"
)

func (l lab) adopt(code int, more ...string) result {
	l.t.Helper()
	return l.installer(code, append([]string{"adopt", "--master", l.ip("m1")}, more...)...)
}

// TestAdopt takes over 3+2 from packages, whose endpoint is the first master's address.
func TestAdopt(t *testing.T) {
	const older, newer = "v1.33.4", "v1.34.3"
	t.Setenv("LAB_KUBERNETES", older)
	l := up(t, layout{masters: 3, nodes: 2, spares: 1}, "--also-kubernetes", newer)
	masters, hosts := threeMasters(), l.hosts[:5]
	l.step("plain kubeadm builds a cluster", func(l lab) {
		for _, host := range hosts {
			l.stagePackages(host)
		}
		join := l.kubeadmInit("controlPlaneEndpoint: " + l.ip("m1") + ":6443\napiServer: {certSANs: [api.example.com]}")
		for _, host := range hosts[1:] {
			if host[0] == 'm' {
				l.sh(host, join+" --control-plane --certificate-key "+certificateKey)
			} else {
				l.sh(host, join)
			}
		}
		l.sh("n2", "echo 'maxPods: 77' >>/var/lib/kubelet/config.yaml; systemctl restart kubelet")
		l.put("n1", kubeDir+"manifests/own.yaml", "600", l.replaced(pod("own", "", ""), "---\n", "", "Never", "IfNotPresent"))
		l.plainReady(hosts...)
		l.via("m1").setSecret("older than the installer")
		// The file names one master, the login and the mirrors.
		l.edit(l.entry("m2")+l.entry("m3"), "", "  nodes:\n"+l.entry("n1")+l.entry("n2"), "")
	})
	l.step("a flag that only one master has is refused", func(l lab) {
		for i, master := range masters {
			l.put(master, auditPolicy, "600", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, resources: [{resources: [serviceaccounts]}]}]\n")
			l.editAPI(master, editedFlag, append(mounting(auditPolicy, "File"), "    - "+editedFlag+"\n", "    - "+editedFlag+"\n    - --audit-policy-file="+auditPolicy+"\n")...)
			if i == 0 {
				l.refusesAdoption("m2", "differs from that of m1 in --event-ttl", "--audit-policy-file differs")
			}
		}
		l.plainReady(hosts...)
	})
	l.check("what cannot be run safely is refused", func(l lab) { l.refusesUnsafeClusters(hosts) })

	plain := l.via("m1")
	web, untouched := plain.startWorkload("n2"), plain.containers()
	plain.letDefaultAccountWrite()
	token, polled := plain.kubectl("create", "token", "default", "--duration=3h"), len(l.calls(web))
	writer := l.startCalling("n1", "https://"+l.ip("m1")+":6443", token)
	l.step("a dry run only reads, and adoption restarts nothing", func(l lab) {
		before := l.content(hosts...)
		l.mentions("the file", l.adopt(done, "--dry-run").stdout, "kubernetes: "+older, "RSA-2048", "cni: none", "name: event-ttl", "maxPods: 77",
			"max_container_log_line_size = 32768", "kind: Policy", "api.example.com", l.ip("n1"))
		l.mentions("the question", l.adopt(refused).stderr, "--yes", "masters: m1, m2, m3", "/etc/containerd/config.toml", "own.yaml")
		l.same("the hosts afterwards", l.content(hosts...), before)
		l.adopt(done, "--yes")
		ours := func(line string) bool {
			return strings.Contains(line, "/etc/installer") || strings.Contains(line, "encryption.yaml") || strings.Contains(line, " d ")
		}
		l.same("the hosts afterwards", slices.DeleteFunc(l.content(hosts...), ours), slices.DeleteFunc(before, ours))
		l.listed("Clusterfile", masters, "n1", "n2")
		l.mentions("the old file", l.read("Clusterfile.before-adopt"), "Written by")
		if s := l.status(done); !s.Healthy || len(s.Drift) == 0 {
			l.failf("want a healthy cluster with drift, got %+v", s)
		}
		l.mentions("the refusal", l.installer(refused, "join", "--nodes", l.ip("s1")).stderr, "finish the adoption")
	})
	l.step("apply converges", func(l lab) {
		// Debian's runc leaves a container so now and then.
		l.sh("n2", `for pid in $(pgrep -x pause); do
			group=$(sed -n 's/^[0-9]*:devices://p' "/proc/$pid/cgroup")
			case $group in *.scope) echo "$pid" >"/sys/fs/cgroup/devices${group%/*}/cgroup.procs" ;; esac
		done`)
		l.mentions("the plan", l.installer(drifted, "apply", "--dry-run", "--exit-code").stdout,
			"installer's units", "installer's VIP", "Encrypt Secrets", "profiling", "while its pods run on")
		l.t.Logf("MEASURED converging took %.0f s", l.installer(done, "apply", "--yes").took.Seconds())
		l.consistsOf(masters, "n1", "n2")
		l.routes(masters, "n1", "n2")
		l.runsOurs(hosts...)
		l.same("the workloads' containers", l.containers(), untouched)
		l.neverFailed("the workload", web, polled)
		l.holdsAllWrites(writer, masters)
		l.storedEncrypted("precious", "secretbox")
		l.keepsItsEdits(masters...)
		l.secondApplyChangesNothing(hosts...)
		l.mentions("the refusal", l.adopt(refused, "--yes").stderr, "the installer runs it already")
	})
	writer.process.kill()
	web.process.kill()
	l.check("a newer package undoes nothing", func(l lab) {
		l.feeding(packagesScript).sh("n1", "sh -s 1.1")
		l.runsOurs("n1")
		l.eventually("nothing is left to do", time.Minute, func(l lab) { l.settled() })
	})
	l.step("it is upgraded", func(l lab) {
		l.edit(older, newer)
		l.installer(done, "apply", "--yes")
		l.runsVersion(newer, hosts...)
		l.keepsItsEdits(masters...)
	})
	l.step("it grows, and a wipe leaves what is the site's", func(l lab) {
		l.installer(done, "join", "--nodes", l.ip("s1"))
		l.podReachesService("s1", "n1")
		l.installer(done, "delete", "--nodes", "n1", "--yes")
		l.blank("n1")
		l.sh("n1", "test -x /usr/bin/kubelet -a -x /usr/bin/containerd -a -x /opt/cni/bin/bridge; ls /etc/kubernetes/manifests/own.yaml /etc/containerd/certs.d/*/hosts.toml")
		l.equal("what dpkg misses", l.sh("n1", "dpkg --verify kubernetes"), "")
		// The links are the pod network's, which is the site's.
		l.sh("n1", "rm /etc/kubernetes/manifests/own.yaml")
		l.mentions("the refusal", l.installer(refused, "join", "--nodes", l.ip("n1")).stderr, "ip link delete flannel.1")
		l.sh("n1", "ip link delete flannel.1; ip link delete cni0 || true")
		l.installer(done, "join", "--nodes", l.ip("n1"))
		l.runsOurs("n1")
	})
	l.step("it loses its first master", func(l lab) {
		l.survivesTheFirstMaster(masters, "n1", "n2", "s1")
		l.installer(done, "delete", "--masters", "m1", "--force", "--yes")
		l.consistsOf(masters[1:], "n1", "n2", "s1")
		l.secretIs("older than the installer")
		l.settled()
	})
}

func (l lab) keepsItsEdits(masters ...string) {
	l.t.Helper()
	for _, master := range masters {
		l.mentions(master+"'s API server", l.sh(master, "pgrep -ax kube-apiserver"), editedFlag)
		l.mentions(master+"'s audit policy", l.sh(master, `cat "$(sed -n 's/.*--audit-policy-file=//p' "$1")"`, apiManifest), "serviceaccounts")
		l.sh(master, `curl -fsS --cacert "$1" --resolve "api.example.com:6443:$2" https://api.example.com:6443/readyz`, caFile, l.ip(master))
	}
	l.equal("n2's pods", l.get("{.status.capacity.pods}", "node", "n2"), "77")
	l.mentions("containerd's settings", l.sh("n1", "containerd config dump"), "max_container_log_line_size = 32768")
	l.secretIs("older than the installer")
}

func (l lab) refusesUnsafeClusters(hosts []string) {
	l.put("s1", apiManifest, "600", strings.ReplaceAll(l.sh("m1", "cat "+apiManifest), l.kubernetes, "v1.30.9"))
	l.refusesAdoption("s1", "v1.30.9", "kubeadm upgrade: 1.31, 1.32, 1.33")
	l.sh("s1", "rm -r /etc/kubernetes")

	l.sh("m3", "mv /etc/kubernetes/pki/ca.key /root")
	l.refusesAdoption("m1", "m3", "lacks /etc/kubernetes/pki/ca.key")
	l.sh("m3", "mv /root/ca.key /etc/kubernetes/pki")

	l.sh("n1", `mkdir -p /run/crio; ln -s /run/containerd/containerd.sock /run/crio/crio.sock
		echo KUBELET_EXTRA_ARGS=--container-runtime-endpoint=unix:///run/crio/crio.sock >/etc/default/kubelet; systemctl restart kubelet`)
	l.refusesAdoption("m1", "n1", "crio.sock", "only containerd")
	l.sh("n1", "rm -r /run/crio /etc/default/kubelet; systemctl stop kubelet")
	l.refusesAdoption("m1", "n1", "kubelet.service does not run")
	l.sh("n1", "systemctl start kubelet")

	added := decode[struct{ Member etcdMember }](l, l.etcd("m1", "cluster/member/add", `{"isLearner": true, "peerURLs": ["https://`+l.ip("s1")+`:2380"]}`))
	l.refusesAdoption("m1", "etcd is outside kubeadm's care", l.ip("s1"))
	l.etcd("m1", "cluster/member/remove", `{"ID": "`+added.Member.ID+`"}`)
	l.plainReady(hosts...)
}

// stageByHand puts everything where the installer would.
func (l lab) stageByHand(host, folder, containerd, dropIn string) {
	l.t.Helper()
	l.installContainerd(host, containerd)
	l.downloadKubernetes(host, folder)
	l.put(host, "/etc/systemd/system/kubelet.service", "644", "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart="+folder+"kubelet\nRestart=always\nRestartSec=2\n"+
		"[Install]\nWantedBy=multi-user.target\n")
	l.put(host, "/etc/systemd/system/kubelet.service.d/10-kubeadm.conf", "644", "[Service]\nEnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\nExecStart=\nExecStart="+folder+
		"kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS "+dropIn+"\n")
	l.sh(host, "systemctl enable --quiet kubelet")
	l.stageRest(host)
}

func (l lab) plainContainerd() string {
	return `version = 3
[plugins.'io.containerd.cri.v1.images']
pinned_images.sandbox = '` + l.imageOf("pause") + `'
registry.config_path = '/etc/containerd/certs.d'
[plugins.'io.containerd.cri.v1.runtime']
restrict_oom_score_adj = true
containerd.runtimes.runc.options.SystemdCgroup = true`
}

// TestAdoptSingle takes over one master with no endpoint and its own encryption, under kills.
func TestAdoptSingle(t *testing.T) {
	l := up(t, layout{masters: 1, spares: 2})
	const encryption = kubeDir + "enc/enc.yaml"
	l.step("plain kubeadm builds a cluster", func(l lab) {
		l.stageByHand("m1", "/usr/local/bin/", l.plainContainerd(), "--max-pods=150")
		l.kubeadmInit("")
		l.put("m1", encryption, "600", "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n- resources: [secrets]\n"+
			"  providers: [{aescbc: {keys: [{name: theirs, secret: "+base64.StdEncoding.EncodeToString([]byte(certificateKey[:32]))+"}]}}, {identity: {}}]\n")
		l.editAPI("m1", "--encryption-provider-config="+encryption, mounting(filepath.Dir(encryption), "Directory")...)
		l.plainReady("m1")
		l.via("m1").setSecret("first")
	})
	l.check("a cluster without DNS is refused", func(l lab) {
		l.via("m1").kubectl("scale", "-n", "kube-system", "deployment", "coredns", "--replicas=0")
		l.eventually("CoreDNS has ended", time.Minute, func(l lab) { l.equal("its processes", l.trySh("m1", "pgrep -x coredns").stdout, "") })
		l.refusesAdoption("m1", "not healthy", "CoreDNS")
		l.via("m1").kubectl("scale", "-n", "kube-system", "deployment", "coredns", "--replicas=2")
		l.plainReady("m1")
	})
	plain := l.via("m1")
	web, untouched := plain.startWorkload("m1"), plain.containers()
	plain.letDefaultAccountWrite()
	polled := len(l.calls(web))
	writer := l.startCalling("m1", "https://"+l.ip("m1")+":6443", plain.kubectl("create", "token", "default", "--duration=3h"))
	l.step("a killed adoption is finished by the same command", func(l lab) {
		l.mentions("the file with no other to go by", l.adopt(done, "--dry-run", "-f", "absent", "--key-file", "~/.ssh/id_ed25519").stdout, "name: kubernetes", "max-pods")
		command := []string{"adopt", "--master", l.ip("m1"), "--yes"}
		for _, moment := range []point{before("", "back-up"), after("", "back-up"), during("m1", "inherit", "test -e /run/installer/stage"), after("m1", "inherit")} {
			l.killAt(command, moment)
			l.exits(l.tryInstaller("apply"), refused)
		}
		l.adopt(done, "--yes")
		l.installer(done, "backup", "--out", "adopted.backup")
	})
	l.check("an edit since then is not lost", func(l lab) {
		l.sh("m1", `echo '# a key is about to be added' >>"$1"`, encryption)
		l.mentions("the refusal", l.installer(refused, "apply", "--yes").stderr, encryption, "changed since adopt")
		l.adopt(done, "--yes")
	})
	l.step("a killed takeover is taken back, and done again", func(l lab) {
		const stopped = "test -e /etc/installer/host.env"
		l.killAt([]string{"apply", "--yes"}, during("m1", "update", stopped).of("take the host over"))
		l.mentions("the output", l.installer(done, "apply", "--yes").stderr, "Settle interrupted updates")
		l.runsOurs("m1")
		l.same("the workloads' containers", l.containers(), untouched)
		l.neverFailed("the workload", web, polled)
		l.awaitSteady(writer)
		l.holdsAllWrites(writer, []string{"m1"})
		l.equal("the pods that fit", l.get("{.status.capacity.pods}", "node", "m1"), "150")
		l.storedEncrypted("precious", "aescbc")
		l.secondApplyChangesNothing("m1")
	})
	writer.process.kill()
	web.process.kill()
	masters := []string{"m1", "s1", "s2"}
	l.step("it grows to three masters", func(l lab) {
		l.installer(done, "join", "--masters", l.ip("s1", "s2"))
		l.consistsOf(masters)
		l.via("s2").secretIs("first")
		l.podReachesService("s1", "m1")
		l.settled()
	})
	l.check("its keys are rotated", func(l lab) {
		l.setSecret("second")
		l.installer(done, "rotate", "encryption-key", "--yes")
		l.storedEncrypted("precious", "secretbox")
	})
	l.check("the backup from before the takeover is restored", func(l lab) {
		l.installer(done, "restore", "--from", "adopted.backup", "--yes")
		l.secretIs("first")
		l.installer(done, "apply", "--yes")
		l.consistsOf(masters)
		l.settled()
	})
	l.logsHoldNoSecret(map[string]string{"the site's key": base64.StdEncoding.EncodeToString([]byte(certificateKey[:32]))}, "m1")
}

// TestAdoptExternalEtcd has etcd's login at the paths of kubeadm's manual, where the installer keeps other files.
func TestAdoptExternalEtcd(t *testing.T) {
	l := up(t, layout{masters: 1, spares: 2})
	ca, endpoint := l.etcdPair("etcd-ca", nil), "https://"+l.ip(etcdHost)+":2379"
	l.step("plain kubeadm builds a cluster", func(l lab) {
		client := l.etcdPair("api", ca)
		l.unpackEtcd()
		l.startEtcd(ca.cert, l.etcdPair("etcd", ca))
		l.stageByHand("m1", "/usr/bin/", l.plainContainerd(), "")
		for path, text := range map[string]string{"etcd/ca.crt": ca.cert, "apiserver-etcd-client.crt": client.cert, "apiserver-etcd-client.key": client.key} {
			l.put("m1", kubeDir+"pki/"+path, "600", text)
		}
		l.kubeadmInit("controlPlaneEndpoint: " + l.ip("m1") + "\netcd: {external: {endpoints: ['" + endpoint + "'], caFile: /etc/kubernetes/pki/etcd/ca.crt, " +
			"certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt, keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key}}")
		l.plainReady("m1")
		l.via("m1").setSecret("kept")
	})
	l.step("it is adopted, and its API server still starts", func(l lab) {
		l.killAt([]string{"adopt", "--master", l.ip("m1"), "--yes"}, after("m1", "claim-etcd"), after("m1", "inherit"))
		l.mentions("the warnings", l.adopt(done, "--yes").stderr, "no backup is taken")
		l.mentions("the file", l.read("Clusterfile"), endpoint)
		l.sh("m1", "pkill -9 -x kube-apiserver")
		l.eventually("the API is back", 2*time.Minute, func(l lab) { l.secretIs("kept") })
	})
	l.step("it converges and grows", func(l lab) {
		l.installer(done, "apply", "--yes")
		l.settled()
		l.status(done)
		l.installer(done, "join", "--masters", l.ip("s1"))
		l.via("s1").secretIs("kept")
		l.settled()
	})
}
