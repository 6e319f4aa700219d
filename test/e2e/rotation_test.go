package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	updating   = "test -e /etc/installer/done/updating"
	pkiDir     = kubeDir + "pki/"
	oldKeysDir = "/root/old-pki/"
)

// TestRotation replaces every key of three masters and two workers, while one client writes through the VIP and another from a pod.
func TestRotation(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 2, spares: 1})
	masters := threeMasters()
	l.edit("  network:\n", "  registry:\n    local: {enabled: true, images: [lab.test/app:1]}\n  network:\n")
	l.apply()
	l.kubectl("create", "secret", "generic", "kept", "--from-literal=value=abc")
	l.create("apiVersion: v1\nkind: Secret\ntype: kubernetes.io/service-account-token\nmetadata: {name: forever, annotations: {kubernetes.io/service-account.name: default}}\n")
	l.serveAggregated("n1")
	watch := l.startTwoWriters("n1")
	l.sh("m1", `cp -a "$1" "$2"`, pkiDir, oldKeysDir)

	var alice string
	l.step("each admin kubeconfig is its own user, and is revoked alone", func(l lab) { alice = l.revokesOneOfTwo("before.backup") })
	l.step("the encryption key", func(l lab) {
		l.installer(refused, "rotate", "encryption-key")
		watch.during(l, "rotate encryption-key", func() { l.installer(done, "rotate", "encryption-key", "--yes") })
		l.hasNewEncryptionKey(masters...)
	})
	l.step("the service account key", func(l lab) {
		tokens := []string{l.kubectl("create", "token", "default"), l.secret("forever", "token")}
		l.answersTokens("201", tokens...)
		l.mentions("the plan", l.installer(done, "rotate", "service-account-key", "--dry-run").output(), "default/forever")
		watch.during(l, "rotate service-account-key", func() { l.installer(done, "rotate", "service-account-key", "--yes") })
		l.answersTokens("401", tokens...)
		l.answersTokens("201", l.kubectl("create", "token", "default"))
	})
	l.step("the CAs, with a kill in each stage and a worker that is off", func(l lab) {
		rotate := []string{"rotate", "ca", "--yes"}
		l.mentions("the plan", l.installer(done, "rotate", "ca", "--dry-run").output(), "default/pod/caller", "bob-", "write a backup")
		watch.during(l, "rotate ca", func() {
			l.killAt(rotate, during("m2", "rotate-keys", updating).of("accept the new CAs too"))
			l.isRotating("ca", "trust")
			l.killAt(rotate, after("m1", "rotate-keys").of("get certificates from the new CAs"))
			l.installer(done, append(rotate, "--stop-after", "switch")...)
			l.isRotating("ca", "switch")
			l.installer(refused, "rotate", "encryption-key", "--yes")
			l.write("carol.conf", l.installer(done, "kubeconfig", "--name", "carol").stdout)
			l.logsIn("bob.conf", "carol.conf")
			l.callsAggregated(masters...)

			l.strike("stop", "n2")
			l.eventually("n2 is not Ready", 2*time.Minute, func(l lab) {
				l.equal("its state", l.get(`{.status.conditions[?(@.type=="Ready")].status}`, "node", "n2"), "Unknown")
			})
			l.killAt(rotate, during("m2", "rotate-keys", updating).of("drop the old CAs"))
			l.mentions("the warnings", l.installer(done, rotate...).stderr, "n2", "is left out")
		})
		l.hasNewCAs(masters...)
		l.logsIn("carol.conf")
		l.isShutOut("bob.conf", "Unauthorized")
		l.callsAggregated(masters...)
	})
	l.step("the worker catches up, and another joins", func(l lab) {
		l.lab("start", "n2")
		l.eventually("n2 answers", time.Minute, func(l lab) {
			l.mentions("the drift", strings.Join(l.status(failed).Drift, "\n"), "lacks the cluster's present CAs")
		})
		l.installer(done, "apply", "--yes")
		l.installer(done, "join", "--nodes", l.ip("s1"))
		l.consistsOf(masters, "n1", "n2", "s1")
		l.pullsAnew("n2", "lab.test/app:1", "1")
		l.podReachesService("n2", "s1")
		l.installer(done, "certs", "check")
		l.settled()
		watch.holdsAllWrites(l, masters)
	})
	l.step("a backup from before brings the old keys back, and no revoked admin", func(l lab) {
		l.mentions("the warnings", l.installer(done, "restore", "--from", "before.backup", "--yes").stderr,
			"brings the old CAs back", "brings the old service account key back", "brings the old encryption key back")
		l.consistsOf(masters, "n1", "n2", "s1")
		l.equal("the Secret", l.secret("kept", "value"), "abc")
		l.logsIn("bob.conf")
		l.isShutOut("alice.conf", alice)
		l.podReachesService("n2", "s1")
		l.installer(done, "apply", "--yes")
		l.settled()
	})
}

func (l lab) secret(name, key string) string {
	l.t.Helper()
	value, err := base64.StdEncoding.DecodeString(l.get("{.data."+key+"}", "secret", name))
	l.ok(err)
	return string(value)
}

func (l lab) isRotating(keys, stage string) {
	l.t.Helper()
	type report struct{ Rotation struct{ Keys, Stage string } }
	open := decode[report](l, l.exits(l.tryInstaller("status", "-o", "json"), done, failed).stdout).Rotation
	l.equal("the rotation in status", open.Keys+" "+open.Stage, keys+" "+stage)
}

// answersTokens asks each token who it is, which needs no rights. Over HTTP/2 the API server would hang up on a stranger in mid-answer.
func (l lab) answersTokens(want string, tokens ...string) {
	l.t.Helper()
	for _, token := range tokens {
		l.equal("the answer to a token", l.feeding("Authorization: Bearer "+token).sh("m1", `curl -sS -m 10 --noproxy '*' --http1.1 -o /dev/null -w '%{http_code}' \
			--cacert "$1" -H @- -H 'Content-Type: application/json' -d '{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}' \
			"https://$2:6443/apis/authentication.k8s.io/v1/selfsubjectreviews"`, caFile, apiName), want)
	}
}

// hasNewEncryptionKey compares with the keys that m1 has saved.
func (l lab) hasNewEncryptionKey(masters ...string) {
	l.t.Helper()
	old := l.sh("m1", `sed -n 's/.*secret: "\(.*\)".*/\1/p' "$1encryption.yaml"`, oldKeysDir)
	l.equal("the length of the old key", fmt.Sprint(len(old)), "44")
	for _, master := range masters {
		l.equal("files with the old key on "+master, l.feeding(old).sh(master, `grep -rlF -f - /etc/kubernetes /etc/installer /var/lib/installer/previous /run/installer 2>/dev/null || true`), "")
	}
	name := l.sh("m1", `sed -n 's/.*name: //p' "$1encryption.yaml"`, pkiDir)
	l.equal("the keys that Secrets name in etcd", l.sh("m1", `etcdctl get --prefix /registry/secrets/ --print-value-only | grep -ao 'k8s:enc:[a-z]*:v1:[^:]*:' | sort -u`),
		"k8s:enc:secretbox:v1:"+name+":")
	l.equal("the Secret", l.secret("kept", "value"), "abc")
}

// hasNewCAs tries the keys that m1 has saved.
func (l lab) hasNewCAs(masters ...string) {
	l.t.Helper()
	published := l.kubectl("get", "-o", "yaml", "-n", "kube-system", "configmap/extension-apiserver-authentication", "configmap/kube-root-ca.crt")
	for _, name := range []string{"ca", "front-proxy-ca", "etcd/ca"} {
		// A line from the signature.
		old := l.sh("m1", `tail -n 3 "$1" | head -n 1`, oldKeysDir+name+".crt")
		if strings.Contains(published, old) {
			l.failf("the old %s is still published:\n%s", name, published)
		}
		for _, master := range masters {
			l.equal("the certificates and keys of "+name+" on "+master, l.sh(master, `cat "$1.crt" "$1.key" | grep -c BEGIN; grep -cF -e "$2" "$1.crt" || true`, pkiDir+name, old), "2\n0")
		}
	}
	l.mentions("cluster-info", l.get("{.data.kubeconfig}", "-n", "kube-public", "configmap/cluster-info"), l.sh("m1", `base64 -w0 "$1"`, caFile))
	for _, master := range masters {
		try := func(dir string) result {
			return l.trySh("m1", `curl -sS --fail -m 10 --noproxy '*' --http1.1 --tls-max 1.2 --cacert "$1etcd/ca.crt" --cert "$2etcd/healthcheck-client.crt" --key "$2etcd/healthcheck-client.key" \
				"https://$3:2379/version"`, pkiDir, dir, l.ip(master))
		}
		l.exits(try(pkiDir), 0)
		l.mentions("etcd's answer to the old client", l.exits(try(oldKeysDir), 35).stderr, "alert")
	}
}

// serveAggregated runs internal/aggregated on a worker.
func (l lab) serveAggregated(worker string) {
	l.t.Helper()
	l.putProgram(worker, "aggregated")
	l.kubectl("create", "serviceaccount", "aggregated")
	l.kubectl("create", "rolebinding", "aggregated", "-n", "kube-system", "--role=extension-apiserver-authentication-reader", "--serviceaccount=default:aggregated")
	l.create(
		object("apps/v1", "Deployment", "aggregated", `{selector: {matchLabels: {app: aggregated}}, template: {metadata: {labels: {app: aggregated}}, spec: `+
			programPod(worker, "aggregated", "serviceAccountName: aggregated", "readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 1}")+`}}`),
		object("v1", "Service", "aggregated", `{selector: {app: aggregated}, ports: [{port: 443, targetPort: 8443}]}`),
		object("apiregistration.k8s.io/v1", "APIService", "v1.probe.lab.test", `{group: probe.lab.test, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
  insecureSkipTLSVerify: true, service: {namespace: default, name: aggregated}}`))
	l.callsAggregated("m1")
}

// programPod runs a program that putProgram has brought, with further fields for the pod and its container.
func programPod(host, name, ofPod, ofContainer string, args ...string) string {
	command := strings.Join(slices.Concat([]string{"exec /program"}, args), " ")
	return fmt.Sprintf(`{nodeName: %s, terminationGracePeriodSeconds: 1, %s, volumes: [{name: program, hostPath: {path: /root/%s}}],
  containers: [{name: main, image: %q, imagePullPolicy: Never, command: [sh, -c, %q], volumeMounts: [{name: program, mountPath: /program}], %s}]}`,
		host, ofPod, name, testImage, command, ofContainer)
}

func (l lab) callsAggregated(masters ...string) {
	l.t.Helper()
	for _, master := range masters {
		l.eventually(master+" reaches the aggregated API server", time.Minute, func(l lab) {
			l.mentions("its answer", l.via(master).kubectl("get", "--raw", "/apis/probe.lab.test/v1"), "APIResourceList")
		})
	}
}

// twoWriters are a client that writes through a worker's VIP, and a pod that writes through the Service. Both have the pod's token,
// which they read once a minute, and the CA that they read as they started.
type twoWriters struct{ writer client }

const writersInterval = 250 * time.Millisecond

func (l lab) startTwoWriters(worker string) twoWriters {
	l.t.Helper()
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	l.letDefaultAccountWrite()
	l.putProgram(worker, "client")
	l.create(object("v1", "Pod", "caller", programPod(worker, "client", "restartPolicy: Never", "stdin: true, env: [{name: NAME, value: pod}]",
		writersInterval.String(), "https://$KUBERNETES_SERVICE_HOST", account+"ca.crt", account+"token")))
	l.running("caller", 1)
	token := l.sh(worker, `ls /var/lib/kubelet/pods/"$1"/volumes/kubernetes.io~projected/*/token`, l.get("{.metadata.uid}", "pod", "caller"))
	return twoWriters{l.runClient(worker, writersInterval, "https://"+vip+":6443", token)}
}

// podCalls gives the numbers of the pod's calls that succeeded, in order, and how many it has made.
func (c twoWriters) podCalls(l lab) (succeeded []int, all int) {
	l.t.Helper()
	for _, line := range lines(l.sh(c.writer.worker, `cat /var/log/pods/default_caller_*/main/*.log`)) {
		// The time, the stream and a tag come first.
		fields := strings.Fields(line)
		number := decode[int](l, fields[3])
		if all = max(all, number); fields[5] == "ok" {
			succeeded = append(succeeded, number)
		}
	}
	slices.Sort(succeeded)
	return succeeded, all
}

// during measures the longest time for which neither caller had a call succeed.
func (c twoWriters) during(l lab, what string, act func()) {
	l.t.Helper()
	_, podFirst := c.podCalls(l)
	first, began := len(l.calls(c.writer)), time.Now()
	act()
	took := time.Since(began)
	l.awaitSteady(c.writer)
	calls := l.calls(c.writer)[first:]
	writes, gap := gapIn(calls)

	succeeded, podLast := c.podCalls(l)
	succeeded = slices.DeleteFunc(succeeded, func(number int) bool { return number <= podFirst })
	podGap, previous := time.Duration(0), podFirst
	for _, number := range append(succeeded, podLast) {
		podGap, previous = max(podGap, time.Duration(number-previous)*writersInterval), number
	}
	l.t.Logf("MEASURED %s took %.0f s: %d of %d writes through the VIP were acknowledged, at most %.1f s apart; %d of %d of the pod's, at most %.1f s apart",
		what, took.Seconds(), writes, len(calls), gap.Seconds(), len(succeeded), podLast-podFirst, podGap.Seconds())
	// A token or a CA that a caller lacks would keep it out for a minute or for good.
	if max(gap, podGap) > 30*time.Second {
		l.failf("a caller was kept out for %s", max(gap, podGap))
	}
}

func (c twoWriters) holdsAllWrites(l lab, masters []string) {
	l.t.Helper()
	l.holdsAllWrites(c.writer, masters)
	succeeded, _ := c.podCalls(l)
	var names []string
	for _, number := range succeeded {
		names = append(names, fmt.Sprint("pod-", number))
	}
	l.same("the pod's writes that were lost", without(names, strings.Fields(l.get("{.items[*].metadata.name}", "configmaps"))...), nil)
}
