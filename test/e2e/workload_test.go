package e2e

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
)

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:5]) }

// podSpec is a pod that serves its own name over HTTP, on one host or on any worker.
// The volume, if given, is mounted at /data.
func podSpec(host, volume string) string {
	var placement, volumes, mounts string
	if host != "" {
		placement = `nodeSelector: {kubernetes.io/hostname: ` + host + `}, tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}],`
	}
	if volume != "" {
		// A subPath is a bind mount below kubelet's folder.
		volumes, mounts = `{name: data, `+volume+`}`, `{name: data, mountPath: /data, subPath: inner}`
	}
	const serve = `hostname >/tmp/index.html; echo serving $HOSTNAME; exec httpd -f -p 8080 -h /tmp`
	return fmt.Sprintf(`{%s terminationGracePeriodSeconds: 1, volumes: [%s],
  containers: [{name: web, image: %q, imagePullPolicy: Never, command: [sh, -c, %q], volumeMounts: [%s]}]}`,
		placement, volumes, testImage, serve, mounts)
}

func object(version, kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, labels: {app: %[3]s}}\nspec: %s\n", version, kind, name, spec)
}

func pod(name, host, volume string) string { return object("v1", "Pod", name, podSpec(host, volume)) }

func deployment(name, host, volume string) string {
	return object("apps/v1", "Deployment", name, fmt.Sprintf(
		`{selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}}, spec: %s}}`, name, podSpec(host, volume)))
}

func (l lab) create(objects ...string) {
	l.t.Helper()
	l.feeding(strings.Join(objects, "")).kubectl("apply", "--validate=false", "-f", "-")
}

// running waits for an app to have this many ready pods, and names them.
func (l lab) running(app string, count int) (names []string) {
	l.t.Helper()
	l.eventually(fmt.Sprintf("%s has %d ready pods", app, count), 3*time.Minute, func(l lab) {
		names = nil
		const template = `{range .items[*]}{.metadata.name} {.status.conditions[?(@.type=="Ready")].status} {.status.phase}{"\n"}{end}`
		pods := l.get(template, "pods", "-l", "app="+app)
		for _, found := range lines(pods) {
			if name, ready := strings.CutSuffix(found, " True Running"); ready {
				names = append(names, name)
			}
		}
		if len(names) != count {
			l.failf("its pods are:\n%s", pods)
		}
	})
	return names
}

// resolves waits until a pod gets all of a Service's addresses from DNS, and returns them.
func (l lab) resolves(pod, service string) []string {
	l.t.Helper()
	name := service + ".default.svc." + l.dnsDomain
	addresses := strings.Fields(l.get("{.spec.clusterIPs[*]}", "service", service))
	if len(addresses) == 0 {
		l.failf("the Service %s has no address", service)
	}
	l.eventually(pod+" resolves "+name, 2*time.Minute, func(l lab) {
		answer := l.kubectl("exec", pod, "--", "sh", "-c", `nslookup "$0" || true`, name)
		if len(without(addresses, strings.Fields(answer)...)) > 0 {
			l.failf("want %v in:\n%s", addresses, answer)
		}
	})
	return addresses
}

// podReachesService also proves kubectl logs and exec on both hosts. It returns the Service's addresses.
func (l lab) podReachesService(from, to string) []string {
	l.t.Helper()
	client, server := unique("client"), unique("server")
	l.create(pod(client, from, ""), pod(server, to, ""),
		object("v1", "Service", server, `{ipFamilyPolicy: PreferDualStack, selector: {app: `+server+`}, ports: [{port: 80, targetPort: 8080}]}`))
	for _, name := range []string{server, client} {
		l.running(name, 1)
		l.eventually(name+" has logged", 30*time.Second, func(l lab) { l.equal("its log", l.kubectl("logs", name), "serving "+name) })
		l.equal("the host name under exec", l.kubectl("exec", name, "--", "hostname"), name)
	}
	// A static busybox cannot connect by name, so the name is resolved first.
	addresses := l.resolves(client, server)
	for _, address := range addresses {
		l.eventually(fmt.Sprintf("a pod on %s reaches %s on %s", from, address, to), time.Minute, func(l lab) {
			reply := l.kubectl("exec", client, "--", "sh", "-c", `printf 'GET / HTTP/1.0\r\n\r\n' | timeout 5 nc "$0" 80`, address)
			l.mentions("the reply", reply, "200 OK", server)
		})
	}
	l.kubectl("delete", "--wait=false", "pod/"+client, "pod/"+server, "service/"+server)
	// Pods with no controller would stop a later drain.
	l.eventually("the pods are gone", time.Minute, func(l lab) {
		l.equal("pods", l.kubectl("get", "pods", "--ignore-not-found", "-o", "name", client, server), "")
	})
	return addresses
}

// survivesTheFirstMaster leaves m1 off.
func (l lab) survivesTheFirstMaster(masters []string, workers ...string) {
	l.t.Helper()
	app := unique("scaled")
	l.create(deployment(app, "", ""))
	old := l.running(app, 1)
	l.strike("stop", "m1")
	survivors := without(masters, "m1")
	m2 := l.via(survivors[0])
	m2.eventually("the Deployment takes a new size", time.Minute, func(l lab) { l.kubectl("scale", "deployment", app, "--replicas=3") })
	for _, name := range without(m2.running(app, 3), old...) {
		m2.resolves(name, "kubernetes")
	}
	l.routes(survivors, workers...)

	// If a CoreDNS pod was on m1, every host's pods lose queries until Kubernetes gives that node up, and status says so.
	l.eventually("status shows a degraded cluster with ready hosts", 3*time.Minute, func(l lab) {
		s := l.status(failed)
		l.equal("m1's state", l.hostIn(s, "m1").State, "unreachable")
		if s.Healthy || !slices.ContainsFunc(s.Hosts, func(h hostStatus) bool { return h.State == "ready" }) {
			l.failf("it shows %+v", s)
		}
	})
	// This works only if status has pointed the operator's kubeconfig at a survivor.
	l.kubectl("delete", "--wait=false", "deployment", app)
}
