package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// useExamples gives the lab's own Clusterfile the add-ons and further documents of these folders of examples/, and their files.
func (l lab) useExamples(names ...string) {
	l.t.Helper()
	var addons, documents, mirrors string
	for _, name := range names {
		files, err := filepath.Glob("../../examples/" + name + "/*")
		l.ok(err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			l.ok(err)
			if filepath.Base(file) != "Clusterfile" {
				l.write(filepath.Base(file), string(text))
				continue
			}
			_, rest, _ := strings.Cut(string(text), "  addons:\n")
			list, further, has := strings.Cut(rest, "---\n")
			if addons += list; has {
				documents += "---\n" + further
			}
		}
	}
	for _, host := range []string{"raw.githubusercontent.com", "kubernetes-sigs.github.io", "helm.cilium.io"} {
		mirrors += "      " + host + ": http://" + gateway + ":8080/" + host + "\n"
	}
	l.edit("  artifacts:\n", "  addons:\n"+addons+"  artifacts:\n", "    mirrors:\n", "    mirrors:\n      quay.io: http://"+gateway+":5000/quay.io\n"+mirrors)
	l.write("Clusterfile", l.read("Clusterfile")+documents)
}

// installOffline builds a bundle, takes the mirror away, and installs.
func (l lab) installOffline() {
	l.t.Helper()
	l.installer(done, "bundle", "build", "--out", siteBundle)
	l.strike("mirror", "stop")
	l.edit("  artifacts:\n", "  artifacts:\n    bundle: "+siteBundle+"\n")
	l.apply()
}

func (l lab) fetch(args ...string) string {
	l.t.Helper()
	return l.lab(operator("curl", append([]string{"-sS", "--fail", "-m", "10"}, args...)...)...)
}

func TestExamples(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 2})
	l.lab("prepare", "--example", "metrics-server,local-path,metallb")
	l.useExamples("metrics-server", "local-path", "metallb", "scraping")
	l.write("metallb-pool.yaml", l.replaced(l.read("metallb-pool.yaml"), "192.0.2.200-192.0.2.220", "198.18.9.100-198.18.9.110"))
	l.installOffline()

	l.check("kubectl top answers as soon as there are samples, and nothing is insecure", func(l lab) {
		l.equal("the APIService", l.get(`{.status.conditions[?(@.type=="Available")].status} {.spec.insecureSkipTLSVerify}`, "apiservice", "v1beta1.metrics.k8s.io"), "True")
		if flags := l.get("{..args}", "-n", "kube-system", "deployment", "metrics-server"); strings.Contains(flags, "insecure") {
			l.failf("its flags are %s", flags)
		}
		l.eventually("every node has figures", 2*time.Minute, func(l lab) {
			top := l.kubectl("top", "nodes", "--no-headers")
			if len(lines(top)) != len(l.hosts) || strings.Contains(top, "unknown") {
				l.failf("kubectl top says:\n%s", top)
			}
		})
	})
	l.check("a claim of no class binds, and keeps its data across a pod's restart", func(l lab) {
		l.create(object("v1", "PersistentVolumeClaim", "kept", `{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}`),
			deployment("keeper", "", "persistentVolumeClaim: {claimName: kept}"))
		first := l.running("keeper", 1)[0]
		l.kubectl("exec", first, "--", "sh", "-c", "echo abc >/data/file")
		l.kubectl("delete", "pod", first)
		l.equal("the file", l.kubectl("exec", l.running("keeper", 1)[0], "--", "cat", "/data/file"), "abc")
		holder := l.get("{.items[0].spec.nodeName}", "pods", "-l", "app=keeper")
		// metrics-server has an emptyDir, and may run on the same node.
		plan := l.installer(done, "delete", "--nodes", l.ip(holder), "--delete-emptydir-data", "--dry-run")
		l.mentions("the plan to delete its node", plan.output(), "local volume")
	})
	l.check("a LoadBalancer Service answers from the operator's side", func(l lab) {
		l.create(deployment("web", "", ""), object("v1", "Service", "web", `{type: LoadBalancer, selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}`))
		name := l.running("web", 1)[0]
		l.eventually("it answers", time.Minute, func(l lab) {
			address := l.get("{.status.loadBalancer.ingress[0].ip}", "service", "web")
			l.mentions("its address", address, "198.18.9.1")
			l.equal("the page", l.fetch("http://"+address), name)
		})
	})
	l.check("the control plane can be scraped", func(l lab) {
		l.write("header", "Authorization: Bearer "+l.kubectl("create", "token", "-n", "monitoring", "scraper"))
		l.write("ca.crt", l.sh("m1", `cat "$1"`, caFile))
		at := func(port string) string { return "https://" + l.ip("m1") + ":" + port + "/metrics" }
		for port, metric := range map[string]string{"6443": "apiserver_request_total", "10250": "kubelet_running_pods"} {
			l.mentions("the metrics", l.fetch("--cacert", "ca.crt", "-H", "@header", at(port)), metric)
		}
		for port, metric := range map[string]string{"10257": "node_collector_", "10259": "scheduler_pending_pods"} {
			l.mentions("the metrics", l.fetch("--insecure", "-H", "@header", at(port)), metric)
			l.mentions("a stranger's answer", l.try(operator("curl", "-sS", "--fail", "--insecure", at(port))...).stderr, "403")
		}
		l.mentions("the metrics", l.fetch("http://"+l.ip("m1")+":2381/metrics"), "etcd_server_has_leader 1")
	})
	l.check("what their controllers write is no drift", func(l lab) {
		l.same("the drift", l.status(done).Drift, nil)
		l.settled()
	})
	l.step("apply repairs them, and changes them", func(l lab) {
		l.kubectl("delete", "-n", "metallb-system", "--wait=false", "deployment/controller", "secret/metallb-webhook-cert", "ipaddresspool/default")
		l.kubectl("delete", "-n", "kube-system", "service/metrics-server")
		l.write("local-path.yaml", l.read("local-path.yaml")+"debug: true\n")
		l.installer(done, "apply", "--yes")
		l.kubectl("get", "--raw", "/apis/metrics.k8s.io/v1beta1")
		l.write("metrics-server.yaml", l.read("metrics-server.yaml")+"replicas: 2\n")
		l.installer(done, "apply", "--yes")
		l.kubectl("get", "--raw", "/apis/metrics.k8s.io/v1beta1")
		l.settled()
	})
	l.step("apply --prune removes them", func(l lab) {
		before, rest, _ := strings.Cut(l.read("Clusterfile"), "  addons:\n")
		_, after, _ := strings.Cut(rest, "  artifacts:\n")
		l.write("Clusterfile", before+"  artifacts:\n"+after)
		l.installer(done, "apply", "--prune", "--yes")
		l.equal("what is left", l.kubectl("get", "-o", "name", "--ignore-not-found", "apiservice/v1beta1.metrics.k8s.io", "storageclass/local-path",
			"validatingwebhookconfiguration/metallb-webhook-configuration"), "")
		l.settled()
	})
}

// ciliumOnTheLab leaves out Envoy, which the lab cannot build, and the capabilities that its hosts lack.
const ciliumOnTheLab = `envoy: {enabled: false}
l7Proxy: false
securityContext:
  capabilities:
    ciliumAgent: [CHOWN, KILL, NET_ADMIN, NET_RAW, IPC_LOCK, SYS_ADMIN, DAC_OVERRIDE, FOWNER, SETGID, SETUID, SYSLOG]
    cleanCiliumState: [NET_ADMIN, SYS_ADMIN]
`

func TestCilium(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1, spares: 1})
	// Cilium hooks into every socket below the cgroup2 root that it sees, which must not be this machine's.
	l.ownCgroups()
	l.lab("prepare", "--example", "cilium")
	l.useExamples("cilium")
	l.write("cilium.yaml", l.read("cilium.yaml")+ciliumOnTheLab)
	l.edit("    policy: none\n", "    cni: none\n    proxyMode: none\n")
	l.write("Clusterfile", strings.Replace(l.read("Clusterfile"), "---\napiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\nconntrack:\n  maxPerCore: 0\n", "", 1))
	l.installOffline()
	l.step("pods reach Services and DNS with neither flannel nor kube-proxy", func(l lab) {
		l.equal("the DaemonSets", l.get("{.items[*].metadata.name}", "daemonsets", "-A"), "cilium")
		l.podReachesService("m1", "n1")
		l.routes([]string{"m1"}, "n1")
		l.same("the drift", l.status(done).Drift, nil)
		l.settled()
	})
	l.step("a worker joins, and another leaves", func(l lab) {
		l.installer(done, "join", "--nodes", l.ip("s1"))
		l.podReachesService("s1", "n1")
		l.installer(done, "delete", "--nodes", l.ip("n1"), "--yes")
		l.blank("n1")
		l.settled()
	})
}

// ownCgroups fails unless each host's cgroup2 root lacks this test's own process.
func (l lab) ownCgroups() {
	l.t.Helper()
	for _, host := range l.hosts {
		// A process outside the host's PID namespace is listed as 0.
		l.equal("foreign processes in the cgroups of "+host, l.sh(host, `unshare --mount sh -euc 'mkdir -p /run/two; mount -t cgroup2 none /run/two
			test -e /run/two/cgroup.type || echo the root; find /run/two -name cgroup.procs -exec grep -x 0 {} + || true'; rmdir /run/two`), "")
	}
}
