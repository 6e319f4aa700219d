package e2e

import (
	_ "embed"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/test/internal/assets"
	labs "github.com/installer/installer/test/internal/lab"
)

//go:embed testdata/own-network.yaml
var ownNetwork string

//go:embed testdata/packages.sh
var packagesScript string

const (
	apiManifest = kubeDir + "manifests/kube-apiserver.yaml"
	lenient     = " --ignore-preflight-errors=SystemVerification"
)

// stagePackages gives a host Debian's containerd with its default config, and Kubernetes as upstream's packages lay it out.
func (l lab) stagePackages(host string) {
	l.t.Helper()
	cache, err := labs.CacheDir()
	l.ok(err)
	path, err := (&assets.Cache{Dir: cache, Log: os.Stderr}).DebianContainerd(l.t.Context())
	l.ok(err)
	archive, err := os.ReadFile(path)
	l.ok(err)
	l.feeding(string(archive)).sh(host, `tar -xf - -C /
		mkdir -p /etc/containerd /root/package/usr/bin
		containerd config default | sed -e 's/SystemdCgroup = false/SystemdCgroup = true/' -e 's/restrict_oom_score_adj = false/restrict_oom_score_adj = true/' \
			-e "s|sandbox_image = .*|sandbox_image = '$1'|" -e 's|config_path = ""|config_path = "/etc/containerd/certs.d"|' \
			-e 's/max_container_log_line_size = .*/max_container_log_line_size = 32768/' >/etc/containerd/config.toml
		systemctl enable --quiet --now containerd`, l.imageOf("pause"))
	l.downloadKubernetes(host, "/root/package/usr/bin/")
	l.feeding(packagesScript).sh(host, "sh -s 1.0")
	l.stageRest(host)
}

func (l lab) downloadKubernetes(host, folder string) {
	l.t.Helper()
	for _, program := range []string{"kubeadm", "kubelet", "kubectl"} {
		if program != "kubectl" || host[0] == 'm' {
			l.download(host, "dl.k8s.io/release/"+l.kubernetes+"/bin/linux/amd64/"+program, folder+program)
		}
	}
}

// stageRest is what a host needs beside containerd and Kubernetes' programs.
func (l lab) stageRest(host string) {
	l.t.Helper()
	l.download(host, "github.com/containernetworking/plugins/releases/download/*/cni-plugins-linux-amd64-*.tgz", "/root/cni.tgz")
	l.sh(host, `mkdir -p /opt/cni/bin /etc/cni/net.d; tar -xzf /root/cni.tgz -C /opt/cni/bin
		modprobe br_netfilter 2>/dev/null || true
		echo 1 >/proc/sys/net/ipv4/ip_forward
		for registry in registry.k8s.io ghcr.io lab.test; do
			mkdir -p /etc/containerd/certs.d/$registry
			printf '[host."http://%s:5000/v2/%s"]\ncapabilities = ["pull", "resolve"]\noverride_path = true\n' "$1" $registry >/etc/containerd/certs.d/$registry/hosts.toml
		done`, gateway)
}

// imageOf gives one of the images that the installer would bring for the lab's own file.
func (l lab) imageOf(name string) string {
	l.t.Helper()
	images := lines(l.installer(done, "images").stdout)
	i := slices.IndexFunc(images, func(ref string) bool { return strings.Contains(ref, "/"+name+":") })
	if i < 0 {
		l.failf("no image of %s among %v", name, images)
	}
	return images[i]
}

// kubeadmInit makes m1 a cluster with plain kubeadm and a pod network of its own. It gives the command that joins a worker.
func (l lab) kubeadmInit(settings string) (join string) {
	l.t.Helper()
	_, forContainers, _ := strings.Cut(l.read("Clusterfile"), "\n---\n")
	l.put("m1", "/root/kubeadm.yaml", "600", `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
certificateKey: "`+certificateKey+`"
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: `+l.kubernetes+`
networking: {podSubnet: 100.64.0.0/16, serviceSubnet: 198.19.0.0/22}
`+settings+"\n---\n"+forContainers)
	l.sh("m1", "kubeadm init --config /root/kubeadm.yaml --upload-certs"+lenient)
	flannel := l.imageOf("flannel")
	l.via("m1").create(l.replaced(ownNetwork, "FLANNEL_IMAGE", flannel))
	// Hosts that join later have no way to the lab's registry.
	l.edit("      - "+testImage+"\n", "      - "+testImage+"\n      - "+flannel+"\n")
	return l.sh("m1", "kubeadm token create --print-join-command") + lenient
}

const certificateKey = "6c616220636c7573746572732068617665206e6f207365637265747320686572"

// plainReady waits for the nodes and DNS of such a cluster.
func (l lab) plainReady(hosts ...string) {
	l.t.Helper()
	l.via("m1").eventually("kubeadm's cluster works", 6*time.Minute, func(l lab) {
		l.ready(hosts...)
		l.equal("CoreDNS's ready pods", l.get("{.status.readyReplicas}", "-n", "kube-system", "deployment", "coredns"), "2")
	})
}

// editAPI changes a master's manifest as an operator would, and waits for the new API server.
func (l lab) editAPI(master, flag string, pairs ...string) {
	l.t.Helper()
	edited := l.replaced(l.sh(master, "cat "+apiManifest), append([]string{"    - kube-apiserver\n", "    - kube-apiserver\n    - " + flag + "\n"}, pairs...)...)
	l.feeding(edited+"\n").sh(master, `cat >/root/manifest; mv /root/manifest "$1"`, apiManifest)
	l.eventually(master+"'s API server has "+flag, 3*time.Minute, func(l lab) {
		l.mentions("its command line", l.sh(master, "pgrep -ax kube-apiserver"), flag)
		l.equal("its readiness", l.sh(master, `curl -sk -m 5 "https://$1:6443/readyz"`, l.ip(master)), "ok")
	})
}

// mounting gives editAPI's pairs for a further hostPath.
func mounting(path, kind string) []string {
	name := unique("own")
	return []string{
		"    volumeMounts:\n", "    volumeMounts:\n    - {name: " + name + ", mountPath: " + path + ", readOnly: true}\n",
		"  volumes:\n", "  volumes:\n  - {name: " + name + ", hostPath: {path: " + path + ", type: " + kind + "}}\n",
	}
}

// content has the sum of each file that is no log or data, and the processes of Kubernetes.
func (l lab) content(hosts ...string) (all []string) {
	l.t.Helper()
	for _, host := range hosts {
		all = append(all, lines(l.sh(host, `{
			find /etc /usr/local /usr/lib/systemd/system /opt/cni /var/lib/installer /var/lib/kubelet/*.* /run/installer 2>/dev/null -type f -size -1024k \
				-exec sha256sum {} + -o -printf '%y %p %s\n' || true
			pgrep -l 'kube|etcd|containerd$' || true
		} | sed "s/^/$1 /"`, host))...)
	}
	return all
}

// refusesAdoption fails unless adopt refuses in these words, and leaves the hosts and the file as they are.
func (l lab) refusesAdoption(master string, parts ...string) {
	l.t.Helper()
	look := func() []string { return append(l.content(l.hosts...), lines(l.read("Clusterfile"))...) }
	before := look()
	l.mentions("the refusal", l.installer(refused, "adopt", "--master", l.ip(master), "--yes").stderr, parts...)
	l.same("the hosts afterwards", look(), before)
}

// containers gives those of every pod that is not kubeadm's, or is CoreDNS, and how often each has restarted.
func (l lab) containers() []string {
	l.t.Helper()
	const template = `{range .items[*]}{.metadata.name} {.status.containerStatuses[*].containerID} {.status.containerStatuses[*].restartCount}{"\n"}{end}`
	return slices.DeleteFunc(lines(l.get(template, "pods", "--all-namespaces")), func(pod string) bool {
		return strings.HasPrefix(pod, "kube-") || strings.HasPrefix(pod, "etcd-") || strings.HasPrefix(pod, "installer-")
	})
}

// startWorkload runs a web server on a host, and polls it through its Service from there.
func (l lab) startWorkload(host string) client {
	l.t.Helper()
	l.create(l.replaced(deployment("web", host, ""), "index.html", "readyz", "Never", "IfNotPresent"),
		object("v1", "Service", "web", `{selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}`))
	l.running("web", 1)
	return l.startCalling(host, "http://"+l.get("{.spec.clusterIP}", "service", "web"), "")
}

// neverFailed counts the calls since the client was steady.
func (l lab) neverFailed(what string, c client, since int) {
	l.t.Helper()
	calls := l.calls(c)[since:]
	failed := failures(calls)
	l.t.Logf("MEASURED %s: %d of %d calls failed", what, len(failed), len(calls))
	if len(failed) > 0 || len(calls) == 0 {
		l.failf("%s: these of %d calls failed: %v", what, len(calls), failed)
	}
}

// runsOurs fails unless the installer's programs are those that run.
func (l lab) runsOurs(hosts ...string) {
	l.t.Helper()
	for _, host := range hosts {
		l.equal("the programs on "+host, l.sh(host, `for unit in kubelet containerd; do readlink "/proc/$(systemctl show -p MainPID --value $unit)/exe"; done | xargs`),
			"/usr/local/bin/kubelet /usr/local/bin/containerd")
	}
}

// storedEncrypted fails unless etcd has a Secret under a key of this kind.
func (l lab) storedEncrypted(name, kind string) {
	l.t.Helper()
	l.mentions("the Secret in etcd", l.sh("m1", `etcdctl get --print-value-only "/registry/secrets/default/$1" | head -c 24`, name), "k8s:enc:"+kind)
}
