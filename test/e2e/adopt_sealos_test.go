package e2e

import (
	"slices"
	"testing"
	"time"
)

const (
	sealosVIP      = "10.103.97.2"
	sealosPassword = "known-to-containerd-alone"
	lvscarePod     = kubeDir + "manifests/kube-sealos-lvscare.yaml"
	lvscareImage   = "sealos.hub:5000/labring/lvscare:v5"
)

// TestAdoptSealos has the files and kernel state that sealos leaves, but none of its programs: a script that sleeps stands in for
// lvscare, and a link for the socket of its image service. The worker is a VM, for its IPVS.
func TestAdoptSealos(t *testing.T) {
	l := up(t, layout{masters: 1, vms: 1})
	l.step("plain kubeadm builds a cluster", func(l lab) {
		config := `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + l.imageOf("pause") + `"
restrict_oom_score_adj = true
containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", options = {SystemdCgroup = true}}
registry.config_path = "/etc/containerd/certs.d"
registry.configs."sealos.hub:5000".auth = {username = "admin", password = "` + sealosPassword + `"}
[plugins."io.containerd.cri.v1.runtime"]
stats_collect_period = "1m"`
		for host, api := range map[string]string{"m1": l.ip("m1"), "v1": sealosVIP} {
			l.stageByHand(host, "/usr/bin/", config, "--image-service-endpoint=unix:///var/run/image-cri-shim.sock --runtime-request-timeout=15m")
			l.sh(host, `ln -s /run/containerd/containerd.sock /run/image-cri-shim.sock; echo "$1 $2" >>/etc/hosts`, api, apiName)
		}
		join := l.kubeadmInit("controlPlaneEndpoint: " + apiName + ":6443\ncertificateValidityPeriod: 876000h\ncaCertificateValidityPeriod: 876000h\n" +
			"apiServer:\n  certSANs: [" + sealosVIP + "]\n  extraVolumes: [{name: localtime, hostPath: /etc/passwd, mountPath: /etc/localtime, readOnly: true, pathType: File}]\n" +
			"scheduler: {extraArgs: [{name: bind-address, value: 0.0.0.0}]}")
		l.sh("v1", `ip link add lvscare type bridge; ip link set lvscare up; ip address add "$1/32" dev lvscare
			ipvsadm -A -t "$1:6443" -s rr; ipvsadm -a -t "$1:6443" -r "$2:6443" -m
			echo 1 >/proc/sys/net/ipv4/vs/conntrack
			iptables -t nat -A POSTROUTING -s "$1" -j MASQUERADE
			ctr -n k8s.io images pull --local --hosts-dir /etc/containerd/certs.d "$3" >/dev/null
			ctr -n k8s.io images tag "$3" "$4"`, sealosVIP, l.ip("m1"), testImage, lvscareImage)
		l.sh("v1", join)
		l.put("v1", "/root/.kube/config", "600", l.sh("m1", "cat /etc/kubernetes/admin.conf"))
		l.put("v1", "/root/lvscare", "755", "#!/bin/sh\ntrap exit TERM\nsleep 100000 &\nwait\n")
		l.put("v1", lvscarePod, "600", "---\n"+`{apiVersion: v1, kind: Pod, metadata: {name: kube-sealos-lvscare, namespace: kube-system}, spec: {hostNetwork: true,
  volumes: [{name: program, hostPath: {path: /root/lvscare}}],
  containers: [{name: lvscare, image: "`+lvscareImage+`", volumeMounts: [{name: program, mountPath: /usr/bin/lvscare}],
    command: [/usr/bin/lvscare], args: [care, --vs, "`+sealosVIP+`:6443", --rs, "`+l.ip("m1")+`:6443", --mode, link]}]}}`)
		l.plainReady("m1", "v1")
		l.eventually("lvscare runs", 2*time.Minute, func(l lab) { l.sh("v1", "pgrep -x lvscare") })
	})
	plain := l.via("m1")
	web, untouched := plain.startWorkload("v1"), plain.containers()
	plain.letDefaultAccountWrite()
	polled := len(l.calls(web))
	writer := l.startCalling("v1", "https://"+sealosVIP+":6443", plain.kubectl("create", "token", "default", "--duration=3h"))
	l.step("it is adopted, and what sealos has left is reported", func(l lab) {
		l.adopt(done, "--dry-run")
		l.mentions("the report", l.adopt(done, "--yes").stderr, "lvscare at "+sealosVIP, "/root/.kube/config", lvscareImage)
		l.mentions("the file", l.read("Clusterfile"), "vip: "+sealosVIP, sealosPassword, "imageServiceEndpoint", "lifetime: 100y")
	})
	l.step("the VIP takes lvscare's place with no gap", func(l lab) {
		run, takeover := l.startInstaller([]string{"apply", "--yes"}), "take the host over"
		l.reach(run, before("v1", "update").of(takeover))
		first := len(l.calls(writer))
		l.reach(run, after("v1", "update").of(takeover))
		meanwhile := slices.Clone(l.calls(writer)[first:])
		l.exits(run.wait(), done)
		succeeded, gap := gapIn(meanwhile)
		l.t.Logf("MEASURED while the worker was taken over, %d of %d writes through its VIP succeeded, at most %.1f s apart", succeeded, len(meanwhile), gap.Seconds())
		l.same("the writes that failed meanwhile", failures(meanwhile), nil)
		l.equal("what is left of lvscare", l.sh("v1", `pgrep -x lvscare || true; ls "$1" 2>/dev/null || true; ip -o -4 address show dev lvscare`, lvscarePod), "")
		l.equal("the VIP's mode", l.hostIn(l.status(done), "v1").VIP.Mode, "ipvs")
		if repairs := l.vipMetric("v1", "installer_vip_repairs_total"); repairs > 0 {
			l.failf("the VIP had to be repaired %v times", repairs)
		}
		l.runsOurs("m1", "v1")
		l.mentions("containerd's settings", l.sh("v1", "cat /etc/containerd/config.toml"), sealosPassword)
		l.same("the workloads' containers", l.containers(), untouched)
		l.neverFailed("the workload", web, polled)
		l.awaitSteady(writer)
		l.holdsAllWrites(writer, []string{"m1"})
		l.settled()
	})
	l.logsHoldNoSecret(map[string]string{"the registry's password": sealosPassword}, "m1")
}

func failures(calls []call) (outcomes []string) {
	for _, c := range calls {
		if c.failed() {
			outcomes = append(outcomes, c.number+" "+c.outcome)
		}
	}
	return outcomes
}
