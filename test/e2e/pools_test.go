package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

const twoPools = `  pools:
    - name: gpu
      labels: {accelerator: a100}
      taints: ["gpu=true:NoSchedule"]
      kubelet: {maxPods: 30, maxParallelImagePulls: 4}
      containerd:
        config: |
          [plugins.'io.containerd.cri.v1.runtime']
          max_container_log_line_size = 3000
    - name: web
      labels: {tier: web}
      kubelet:
        containerLogMaxFiles: 7
        systemReserved: {memory: 64Mi}
      containerd:
        config: |
          [plugins.'io.containerd.cri.v1.runtime']
          max_container_log_line_size = 5000
  hooks:
    - {name: drivers, when: before-install, pool: gpu, script: drivers.sh}
`

// nvidiaStyle does what nvidia-ctk does: it writes a drop-in, and saves config.toml again in another layout.
const nvidiaStyle = `mkdir -p /etc/containerd/conf.d
cat >/etc/containerd/conf.d/99-nvidia.toml <<END
version = 3
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.nvidia]
  runtime_type = "io.containerd.runc.v2"
  [plugins."io.containerd.cri.v1.runtime".containerd.runtimes.nvidia.options]
    BinaryName = "/usr/local/bin/runc"
    SystemdCgroup = true
END
sed -i "s/'/\"/g; s/^/  /" /etc/containerd/config.toml
systemctl restart containerd`

// liveKubelet is what the running kubelet says of its settings.
type liveKubelet struct {
	MaxPods, ContainerLogMaxFiles int
	SerializeImagePulls           bool
	KubeReserved, SystemReserved  map[string]string
}

// liveContainerd is the same of containerd.
type liveContainerd struct {
	MaxContainerLogLineSize int
	RestrictOOMScoreAdj     bool
	Containerd              struct{ Runtimes map[string]struct{} }
}

func (l lab) configz(host string) string {
	l.t.Helper()
	return l.kubectl("get", "--raw", "/api/v1/nodes/"+host+"/proxy/configz")
}

func (l lab) liveKubelet(host string) liveKubelet {
	l.t.Helper()
	return decode[struct{ KubeletConfig liveKubelet }](l, l.configz(host)).KubeletConfig
}

func (l lab) liveContainerd(host string) liveContainerd {
	l.t.Helper()
	return decode[struct{ Config liveContainerd }](l, l.sh(host, "crictl info")).Config
}

// has compares the host's processes and Node with the wanted maxPods, containerLogMaxFiles, size of log lines, labels and taints.
func (l lab) has(host, want string) {
	l.t.Helper()
	kubelet, marks := l.liveKubelet(host), l.get(`{.metadata.labels.accelerator} {.metadata.labels.tier} {.spec.taints[?(@.key=="gpu")].effect}`, "node", host)
	got := fmt.Sprintf("%d %d %d %s", kubelet.MaxPods, kubelet.ContainerLogMaxFiles, l.liveContainerd(host).MaxContainerLogLineSize, marks)
	l.equal(host+"'s settings", strings.Join(strings.Fields(got), " "), want)
}

// onlyChanges fails if the command restarts anything on the other hosts, or writes a file there but the cluster's record.
func (l lab) onlyChanges(chosen string, args ...string) {
	l.t.Helper()
	look := func() (all []string) {
		for _, line := range l.footprint(without(l.hosts, strings.Fields(chosen)...)...) {
			if !strings.Contains(line, "/etc/installer/cluster.json") && !strings.Contains(line, "/etc/installer/renewal") {
				all = append(all, line)
			}
		}
		return all
	}
	before := look()
	run := l.installer(done, args...)
	l.t.Logf("MEASURED %s took %.0f s\n%s", strings.Join(args, " "), run.took.Seconds(), run.output())
	l.same("the other hosts", look(), before)
}

func TestPools(t *testing.T) {
	const from, to = "v1.33.4", "v1.34.3"
	t.Setenv("LAB_KUBERNETES", from)
	l := up(t, layout{masters: 1, nodes: 3, spares: 1}, "--also-kubernetes", to)
	inPool := func(host, pool string) string { return "    - {address: " + l.ip(host) + ", pool: " + pool + "}\n" }
	l.write("drivers.sh", "#!/bin/sh\necho \"$INSTALLER_POOL\" >>/var/tmp/drivers\n")
	l.edit("  network:\n", twoPools+"  network:\n", l.entry("n1"), inPool("n1", "gpu"), l.entry("n2"), inPool("n2", "gpu"), l.entry("n3"), inPool("n3", "web"))
	hooked := func(l lab, host string) string { return l.sh(host, "cat /var/tmp/drivers 2>/dev/null || true") }
	l.mentions("the refusal", l.installer(refused, "apply", "--pool", "gpu").output(), "the first install takes all hosts")
	l.apply()

	l.check("each pool has its own settings", func(l lab) {
		l.has("m1", "110 5 16384")
		l.has("n1", "30 5 3000 a100 NoSchedule")
		l.has("n3", "110 7 5000 web")
		gpu, web := l.liveKubelet("n2"), l.liveKubelet("n3")
		if gpu.SerializeImagePulls || gpu.KubeReserved["cpu"] == "" || web.KubeReserved != nil || !l.liveContainerd("n1").RestrictOOMScoreAdj {
			l.failf("gpu has %+v and %+v, and web %+v", gpu, l.liveContainerd("n1"), web)
		}
		l.equal("where the hook ran", hooked(l, "m1")+","+hooked(l, "n1")+","+hooked(l, "n3"), ",gpu,")
	})
	hasNvidia := func(l lab) {
		if _, has := l.liveContainerd("n1").Containerd.Runtimes["nvidia"]; !has {
			l.failf("n1's containerd has %+v", l.liveContainerd("n1"))
		}
	}
	l.check("a drop-in takes effect, and is no drift", func(l lab) {
		l.sh("n1", nvidiaStyle)
		hasNvidia(l)
		l.has("n1", "30 5 3000 a100 NoSchedule")
		l.settled()
	})
	l.check("a pool's bad setting stops at its first host, and is not stored", func(l lab) {
		l.write("bad", l.replaced(l.read("Clusterfile"), "= 3000", `= "long"`))
		l.mentions("the error", l.installer(failed, "apply", "--yes", "-f", "bad").output(), "n1 (", "old files were put back")
		l.equal("its traces in the record", l.sh("m1", "grep -c long /etc/installer/cluster.json || true"), "0")
	})
	l.check("a canary takes a change of the pool and of the shared document", func(l lab) {
		l.edit("maxPods: 30", "maxPods: 40", "= 3000", "= 4000", "failCgroupV1: false", "failCgroupV1: false\ncontainerLogMaxFiles: 6")
		l.put("n1", "/etc/containerd/conf.d/old.toml", "644", "version = 3\n[plugins.'io.containerd.cri.v1.runtime']\nmax_container_log_line_size = 3000\n")
		l.mentions("the warning", l.installer(done, "apply", "--hosts", "n1", "--dry-run").output(), "old.toml also sets", "max_container_log_line_size")
		l.sh("n1", "rm /etc/containerd/conf.d/old.toml")
		l.onlyChanges("n1", "apply", "--hosts", "n1", "--yes")
		l.has("n1", "40 6 4000 a100 NoSchedule")
		l.has("n2", "30 5 3000 a100 NoSchedule")
		hasNvidia(l)
		l.installer(done, "apply", "--hosts", "n1", "--dry-run", "--exit-code")
		drift := strings.Join(l.status(done).Drift, "\n")
		l.t.Log(drift)
		l.mentions("the drift", drift, "m1 (", "n2 (", "n3 (")
		if strings.Contains(drift, "n1 (") {
			l.failf("the canary has drift:\n%s", drift)
		}
	})
	l.check("a join meanwhile gets the old settings", func(l lab) {
		l.installer(done, "join", "--nodes", l.ip("s1"), "--pool", "gpu")
		l.has("s1", "30 5 3000 a100 NoSchedule")
		l.equal("the hook", hooked(l, "s1"), "gpu")
	})
	l.check("the rest follows, and gets what the canary has", func(l lab) {
		l.onlyChanges("m1 n2 n3 s1", "apply", "--yes")
		l.has("s1", "40 6 4000 a100 NoSchedule")
		l.has("m1", "110 6 16384")
		const files = "cat /var/lib/kubelet/config.yaml"
		l.same("the canary's files", lines(l.sh("n1", files)), lines(l.sh("n2", files)))
		l.same("the canary's live settings", strings.Split(l.configz("n1"), ","), strings.Split(l.configz("n2"), ","))
		l.settled()
	})
	l.check("a change of one pool restarts only its hosts", func(l lab) {
		l.edit("containerLogMaxFiles: 7", "containerLogMaxFiles: 8")
		l.onlyChanges("n3", "apply", "--pool", "web", "--yes")
		l.has("n3", "110 8 5000 web")
		l.settled()
	})
	l.check("a host moves to another pool", func(l lab) {
		l.edit(inPool("n1", "gpu"), inPool("n1", "web"))
		l.onlyChanges("n1", "apply", "--yes")
		l.has("n1", "110 8 5000 web")
		hasNvidia(l)
		l.podReachesService("n1", "n3")
		l.settled()
	})
	l.check("recover gives the pools back", func(l lab) {
		l.installer(done, "recover", "--master", l.ip("m1"), "--key-file", filepath.Join(l.home, ".ssh/id_ed25519"), "--out", "recovered")
		l.mentions("the file", l.read("recovered"), "name: gpu", "pool: web", "maxPods: 40")
		l.installer(done, "apply", "-f", "recovered", "--dry-run", "--exit-code")
	})
	l.check("a delete leaves the drop-in alone", func(l lab) {
		l.installer(done, "delete", "--nodes", "n1,n3,s1", "--yes", "--force")
		l.blank("n1")
		l.equal("what is left", l.sh("n1", "find /etc/containerd -type f"), "/etc/containerd/conf.d/99-nvidia.toml")
	})
	l.check("an upgrade goes in parts, masters first", func(l lab) {
		const versions = "{.items[*].status.nodeInfo.kubeletVersion}"
		l.edit(from, to)
		l.mentions("the refusal", l.installer(refused, "apply", "--hosts", "n2", "--yes").output(), "newer than the API server", "--masters-only")
		l.onlyChanges("m1", "apply", "--masters-only", "--yes")
		l.equal("the kubelets", l.get(versions, "nodes"), to+" "+from)
		l.onlyChanges("n2", "apply", "--hosts", "n2", "--yes")
		l.equal("the kubelets", l.get(versions, "nodes"), to+" "+to)
		l.has("n2", "40 6 4000 a100 NoSchedule")
		l.mentions("the drift", strings.Join(l.status(done).Drift, "\n"), "cluster: apply would store kubeadm's")
		l.installer(done, "apply", "--yes")
		l.settled()
	})
}
