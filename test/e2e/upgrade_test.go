package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// overrides are kubeadm documents and settings that a later change must not lose.
const overrides = `---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
apiServer:
  extraArgs:
    - {name: audit-log-maxage, value: "7"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
nodeRegistration:
  kubeletExtraArgs:
    - {name: v, value: "1"}
`

// startOrder says when a program started, against the end of the host's last update of kubelet.
const startOrder = `started=$(date -d "$(ps -o lstart= -C "$1")" +%s) updated=$(stat -c %Y /etc/installer/done/kubelet-config)
	if [ "$started" -le "$updated" ]; then echo before; else echo "$((started - updated)) s after"; fi`

func TestUpgrade(t *testing.T) {
	upgradeStory(t, upgrade{from: "v1.33.4", to: "v1.34.3", old: "3.5.21", patch: "3.5.33", etcd: "3.6.14", bundled: true})
}

func TestUpgradeToEtcd37(t *testing.T) {
	upgradeStory(t, upgrade{from: "v1.36.3", to: "v1.37.2", old: "3.6.8", patch: "3.6.14", etcd: "3.7.3"})
}

func TestUpgradeToNewest(t *testing.T) {
	upgradeStory(t, upgrade{from: "v1.37.2", to: "v1.38.0", old: "3.7.0", etcd: "3.7.3"})
}

// upgrade takes Kubernetes from one release to another, and etcd from an old patch: by way of a newer one, if its minor changes.
type upgrade struct {
	from, to, old, patch, etcd string
	bundled                    bool
}

func upgradeStory(t *testing.T, u upgrade) {
	t.Helper()
	t.Setenv("LAB_KUBERNETES", u.from)
	l := up(t, layout{masters: 3, nodes: 2, spares: 1}, "--also-kubernetes", u.to)
	masters, workers := threeMasters(), []string{"n1", "n2"}
	hosts := slices.Concat(masters, workers)
	l.edit("  network:\n", "  certificates: {lifetime: 3y}\n  network:\n", "failCgroupV1: false\n", "failCgroupV1: false\nmaxPods: 77\n")
	l.write("Clusterfile", l.read("Clusterfile")+overrides)
	older, pin := l.read("Clusterfile"), "  versions: {etcd: "+u.old+"-0}\n"
	l.edit("spec:\n", "spec:\n"+pin)
	l.apply()
	l.edit(u.from, u.to)
	if u.patch != "" {
		l.check("an etcd of the old minor is refused", func(l lab) {
			l.mentions("the error", l.tryInstaller("validate").output(), "spec.versions.etcd", "does not go with Kubernetes "+u.to)
		})
	}
	l.edit(pin, "")

	l.check("what must not be done is refused", func(l lab) {
		l.changesNothing(hosts, func() {
			if u.from == "v1.33.4" {
				l.write("skipping", l.replaced(older, u.from, "v1.36.3"))
				l.mentions("the refusal", l.installer(refused, "apply", "--yes", "-f", "skipping").output(), "skip a minor", "v1.34.x, v1.35.x, v1.36.3")
			}
			etcdStep := "etcd is " + u.old + "-0, not " + u.etcd + "-0"
			if u.patch != "" {
				etcdStep = "run etcd " + u.patch
				l.write("lacking", l.replaced(l.read("Clusterfile"), "5000/registry.k8s.io", "5000/nothing-here"))
				l.mentions("the refusal", l.installer(refused, "apply", "--yes", "-f", "lacking").output(), "registry.k8s.io/etcd:"+u.patch+"-0", "etcd-version")
			}
			l.mentions("the plan", l.installer(drifted, "apply", "--dry-run", "--exit-code").stdout, etcdStep, "upgrade the control plane", "drain the node")
			l.mentions("the refusal", l.installer(refused, "apply").output(), "--yes")
		})
	})

	var source []string
	if u.bundled {
		l.installer(done, "bundle", "build", "--out", "next.bundle")
		l.strike("mirror", "stop")
		source = []string{"--bundle", "next.bundle"}
	}
	l.create(twoReplicas(), budget("web", "minAvailable: 1"), deployment("stubborn", "n2", ""), budget("stubborn", "maxUnavailable: 0"))
	l.running("web", 2)
	stubborn := l.running("stubborn", 1)[0]
	writer := l.startWriter("n1")
	poller := l.startCalling("n2", "http://"+l.get("{.spec.clusterIP}", "service", "web"), "")
	command := append([]string{"apply", "--yes", "--timeout", "45s"}, source...)
	began := time.Now()

	l.step("the upgrade is killed midway", func(l lab) {
		const updating = "test -e /etc/installer/done/updating"
		kills := l.killAt(command, during("m2", "update", "! test -e /etc/kubernetes/manifests/kube-apiserver.yaml"),
			during("m2", "update", "grep -q "+u.to+" /etc/kubernetes/manifests/kube-apiserver.yaml").of("upgrade the control plane"),
			during("n1", "update", updating+" && pgrep -x tar"))
		l.equal("kills", fmt.Sprint(kills), "3")
	})
	l.step("a budget that allows nothing stops it, naming the pod", func(l lab) {
		l.mentions("the error", l.installer(failed, command...).output(), "default/"+stubborn, "disruption budget stubborn")
		l.equal("n2's kubelet", l.get("{.status.nodeInfo.kubeletVersion}", "node", "n2"), u.from)
		l.equal("the pod", l.running("stubborn", 1)[0], stubborn)
	})
	l.step("it finishes once the budget is relaxed", func(l lab) {
		l.kubectl("patch", "pdb", "stubborn", "--type=merge", "-p", `{"spec": {"maxUnavailable": 1}}`)
		l.installer(done, command...)
		l.t.Logf("MEASURED the upgrade took %.0f s, with its kills and its stop", time.Since(began).Seconds())
		l.consistsOf(masters, workers...)
		l.installer(done, append([]string{"apply", "--dry-run", "--exit-code"}, source...)...)
	})
	l.check("no acknowledged write is lost", func(l lab) {
		l.awaitSteady(writer)
		l.holdsAllWrites(writer, masters)
		answered, all, gap := l.longestGap(poller)
		l.t.Logf("MEASURED the Service answered %d of %d requests, at most %.1f s apart", answered, all, gap.Seconds())
	})
	l.check("no static pod restarts once its host counts as upgraded", func(l lab) {
		for _, host := range hosts {
			programs := []string{"installer-vip"}
			if slices.Contains(masters, host) {
				programs = []string{"etcd", "kube-apiserver"}
			}
			for _, program := range programs {
				l.equal("the start of "+program+" on "+host, l.sh(host, startOrder, program), "before")
			}
		}
	})
	l.check("everything has the new version", func(l lab) {
		l.runsVersion(u.to, hosts...)
		for _, master := range masters {
			l.mentions(master+"'s etcd", l.etcd(master, "maintenance/status", "{}"), `"version":"`+u.etcd+`"`)
			l.mentions(master+"'s API server", l.via(master).kubectl("get", "--raw", "/version"), u.to)
		}
		images := l.get("{.items[*].spec.containers[*].image}", "pods", "-n", "kube-system", "-l", "tier!=control-plane")
		if strings.Contains(images, u.from) || !strings.Contains(images, "kube-proxy:"+u.to) {
			l.failf("the system's pods run %s", images)
		}
		l.mentions("kubeadm's settings", l.get("{.data.ClusterConfiguration}", "configmap", "-n", "kube-system", "kubeadm-config"), "kubernetesVersion: "+u.to)
		l.mentions("the state folder", l.lab(operator("ls", stateDir+"/backups")...), ".backup")
		l.equal("pinned images of the old release", l.sh("n1", `ctr -n k8s.io images list | grep -F "$1" | grep -c pinned || true`, u.from), "0")
	})
	l.check("overrides, key types and lifetimes survive", func(l lab) {
		for _, master := range masters {
			l.mentions(master+"'s manifest", l.sh(master, "cat /etc/kubernetes/manifests/kube-apiserver.yaml"), "--audit-log-maxage=7")
			cert := l.certificateAt(master, kubeDir+"pki/apiserver.crt")
			if left := time.Until(cert.NotAfter); cert.PublicKeyAlgorithm.String() != "ECDSA" || left < 3*365*24*time.Hour-time.Since(began)-time.Second {
				l.failf("%s has a certificate of type %s, with %s left", master, cert.PublicKeyAlgorithm, left)
			}
		}
		l.equal("the nodes' room for pods", l.get("{.items[*].status.capacity.pods}", "nodes"), "77 77 77 77 77")
		l.mentions("kubelet's flags", l.sh("n1", "pgrep -ax kubelet"), " --v=1", " --node-ip="+l.ip("n1"))
	})
	l.check("a downgrade is refused", func(l lab) {
		l.write("older", older)
		l.mentions("the refusal", l.installer(refused, "apply", "--yes", "-f", "older").output(), "cannot be downgraded")
	})
	l.check("a host that joins afterwards has the new version", func(l lab) {
		l.installer(done, append([]string{"join", "--nodes", l.ip("s1"), "-f", "older"}, source...)...)
		l.runsVersion(u.to, "s1")
		l.podReachesService("s1", "n1")
	})
}

// twoReplicas is the Service "web", whose pods keep apart if they can.
func twoReplicas() string {
	return object("apps/v1", "Deployment", "web", fmt.Sprintf(`{replicas: 2, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {
  terminationGracePeriodSeconds: 5, containers: [{name: web, image: %q, imagePullPolicy: Never,
    command: [sh, -c, "echo ok >/tmp/readyz; exec httpd -f -p 8080 -h /tmp"], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}}]}}}`, testImage)) +
		object("v1", "Service", "web", "{selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}")
}

func budget(app, rule string) string {
	return object("policy/v1", "PodDisruptionBudget", app, fmt.Sprintf("{selector: {matchLabels: {app: %s}}, %s}", app, rule))
}

func (l lab) runsVersion(version string, hosts ...string) {
	l.t.Helper()
	for _, host := range hosts {
		l.equal(host+"'s kubelet and cordon", l.get("{.status.nodeInfo.kubeletVersion} {.spec.unschedulable}", "node", host), version)
		l.equal(host+"'s kubeadm", l.sh(host, "kubeadm version -o short"), version)
	}
}
