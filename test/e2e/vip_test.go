package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"
)

func TestVIP(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 1, vms: 1})
	masters, workers := threeMasters(), []string{"n1", "v1"}
	l.apply()
	l.step("with the first master off straight after the install a Deployment scales and new pods get DNS", func(l lab) {
		l.survivesTheFirstMaster(masters, workers...)
		l.lab("start", "m1")
		l.routes(masters, workers...)
		l.eventually("the cluster is healthy", 2*time.Minute, func(l lab) { l.status(done) })
	})
	l.step("the VIP uses IPVS in the VM and nftables elsewhere", func(l lab) { l.usesIPVSWherePossible(workers...) })
	l.step("workers stay Ready while each master fails in turn", func(l lab) { l.measureFailover(masters, workers) })
	l.check("the VIP program is small", func(l lab) {
		for _, worker := range workers {
			resident := l.vipMetric(worker, "process_resident_memory_bytes") / 1e6
			size := decode[float64](l, l.sh(worker, "stat -c %s /usr/local/bin/installer-vip")) / 1e6
			l.t.Logf("MEASURED on %s: installer-vip is %.1f MB on disk and %.1f MB resident", worker, size, resident)
			if size >= 15 || resident >= 20 {
				l.failf("want under 15 MB on disk and under 20 MB resident")
			}
		}
	})
	l.check("a flushed table is repaired", func(l lab) { l.repairsFlushedTable(masters, workers...) })
	// The default mode comes last, which leaves the cluster as it was.
	for _, mode := range []string{"ipvs", "nftables", "iptables"} {
		l.check("the VIP outlasts a restart of kube-proxy in "+mode+" mode", func(l lab) {
			restarted := workers
			if mode == "ipvs" {
				restarted = []string{"v1"}
			}
			l.restartProxy(mode, restarted)
			l.routes(masters, workers...)
		})
	}
	l.check("the cluster returns by itself after a power cut", func(l lab) { l.powerCycle(masters, workers) })
}

func (l lab) restartProxy(mode string, workers []string) {
	config := l.get(`{.data.config\.conf}`, "-n", "kube-system", "configmap", "kube-proxy")
	config = regexp.MustCompile(`(?m)^mode:.*`).ReplaceAllString(config, "mode: "+mode)
	patch, err := json.Marshal(map[string]map[string]string{"data": {"config.conf": config + "\n"}})
	l.ok(err)
	l.kubectl("patch", "-n", "kube-system", "configmap", "kube-proxy", "--type=merge", "-p", string(patch))
	for _, worker := range workers {
		pods := []string{"pods", "-n", "kube-system", "-l", "k8s-app=kube-proxy", "--field-selector", "spec.nodeName=" + worker}
		// kube-proxy reads its file once. kubelet takes that from a cache, which lags by up to a minute after its
		// connections were cut, and writes it again whenever the pod changes.
		l.eventually("kubelet on "+worker+" has seen the new mode", 3*time.Minute, func(l lab) {
			l.kubectl(slices.Concat([]string{"annotate"}, pods, []string{"--overwrite", "asked=" + time.Now().Format(time.RFC3339Nano)})...)
			l.sh(worker, `timeout 10 sh -c 'until grep -qsx "mode: $0" /var/lib/kubelet/pods/*/volumes/*configmap/kube-proxy/config.conf; do sleep 1; done' "$1"`, mode)
		})
		l.kubectl(slices.Concat([]string{"delete", "--wait=false"}, pods)...)
	}
	for _, worker := range workers {
		// The first sync is when kube-proxy removes what it did not make, and it needs the API for that.
		// The host itself polls: on an emulated VM a login costs seconds of the one CPU that kube-proxy needs to start.
		l.eventually("kube-proxy on "+worker+" has synced in "+mode+" mode", 6*time.Minute, func(l lab) {
			l.sh(worker, `ask() { curl -fsS -m 10 "http://127.0.0.1:10249/$1"; }
				for try in 1 2 3 4 5 6; do
					sleep 5
					running=$(ask proxyMode) && [ "$running" = "$1" ] &&
						ask metrics | grep '^kubeproxy_sync_proxy_rules_last_timestamp_seconds.* [1-9]' && exit
				done
				echo "after $try tries its mode is: $running"; exit 1`, mode)
		})
	}
}

func (l lab) powerCycle(masters, workers []string) {
	const bootID = "{.status.nodeInfo.bootID}"
	before := map[string]string{}
	// Containers cannot have swap.
	l.sh("v1", `fallocate -l 32M /swapfile; chmod 600 /swapfile; mkswap /swapfile; echo '/swapfile none swap sw 0 0' >>/etc/fstab`)
	for _, host := range l.hosts {
		before[host] = l.get(bootID, "node", host)
		l.put(host, "/etc/hosts.template", "644", fmt.Sprintf("# written at boot\n127.0.0.1 localhost\n127.0.1.1 %s\n", host))
		l.put(host, "/etc/systemd/system/cloud-init.service", "644",
			"[Service]\nType=oneshot\nExecStart=cp /etc/hosts.template /etc/hosts\n[Install]\nWantedBy=multi-user.target\n")
		l.sh(host, "systemctl enable --no-reload cloud-init.service; sync -f /etc")
	}
	for _, host := range l.hosts {
		l.strike("stop", host)
	}
	// Workers first, so that they start with no master to ask.
	for _, host := range slices.Concat(workers, masters) {
		l.lab("start", host)
	}
	l.eventually("every node has reported Ready since the boot", 5*time.Minute, func(l lab) {
		for _, host := range l.hosts {
			if l.get(bootID, "node", host) == before[host] {
				l.failf("%s's Node still has the old boot ID", host)
			}
		}
		l.consistsOf(masters, workers...)
	})
	for _, host := range l.hosts {
		l.mentions("/etc/hosts on "+host, l.sh(host, "cat /etc/hosts"), "# written at boot", apiName)
	}
	l.same("swap on v1", lines(l.sh("v1", "sed 1d /proc/swaps")), nil)
	l.routes(masters, workers...)
	l.podReachesService("n1", "v1")
	mode, _ := l.table("v1")
	l.equal("the mode in v1's kernel", mode, "ipvs")
}
