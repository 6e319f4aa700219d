package e2e

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const issuerDir = "/srv/issuer"

// TestDocuments gives a cluster all five documents, beside hardening: cis and a webhook that denies nearly everyone.
func TestDocuments(t *testing.T) {
	l := up(t, layout{masters: 2, nodes: 1, spares: 1})
	id := l.startIssuer("n1")
	masters := []string{"m1", "m2", "s1"}
	// A scheduler's extender is the one place for a key. No pod asks for this one's resource.
	secret := base64.StdEncoding.EncodeToString([]byte(id.key))
	extender := fmt.Sprintf("extenders:\n  - {urlPrefix: %q, managedResources: [{name: lab.test/none}], tlsConfig: {certData: %s, keyData: %s}}\n",
		id.url, base64.StdEncoding.EncodeToString([]byte(id.cert)), secret)

	l.step("a cluster starts with an authorizer and Pod Security", func(l lab) {
		l.write("authorizer.conf", id.kubeconfig())
		l.edit("spec:\n", hookRecipe+"  hardening: cis\n")
		l.write("Clusterfile", l.read("Clusterfile")+authorizerRecipe+podSecurityRecipe)
		l.apply()
	})
	l.check("Pod Security has the document's level, and its exemptions", func(l lab) {
		try := func(namespace string, flags ...string) result {
			return l.try(operator("kubectl", append([]string{"run", "a", "--dry-run=server", "--image", testImage, "-n", namespace}, flags...)...)...)
		}
		l.kubectl("create", "namespace", "storage")
		l.mentions("the warning", l.exits(try("default"), 0).stderr, `would violate PodSecurity "restricted`)
		l.mentions("the refusal", l.exits(try("default", "--privileged"), 1).stderr, `violates PodSecurity "baseline`)
		l.eventually("an exempt namespace takes it", 20*time.Second, func(l lab) { l.exits(try("storage", "--privileged"), 0) })
	})
	l.check("mistakes are refused before any host changes", func(l lab) {
		l.changesNothing([]string{"m1", "m2"}, func() {
			file := l.read("Clusterfile")
			l.write("bad", file+l.replaced(auditRecipe, "Metadata", "Metdata"))
			l.mentions("the fault", l.installer(2, "apply", "--yes", "-f", "bad").stderr, fmt.Sprintf("bad:%d:", strings.Count(file, "\n")+6), `did you mean "Metadata"?`)
			l.write("bad", file+"---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"+
				"apiServer: {extraArgs: [{name: token-auth-file, value: /etc/kubernetes/pki/tokens.csv}]}\n")
			l.mentions("the refusal", l.installer(refused, "apply", "--yes", "-f", "bad").stderr, "m1 (", "m2 (", "tokens.csv, and nothing supplies")
		})
	})
	l.step("OIDC, an audit policy and a scheduler's profile roll out", func(l lab) {
		ca := "      certificateAuthority: |\n        " + strings.Join(lines(id.cert), "\n        ") + "\n"
		l.write("Clusterfile", l.read("Clusterfile")+l.replaced(loginRecipe, "https://id.example.com\n", id.url+"\n"+ca)+auditRecipe+schedulerRecipe+extender)
		r := l.installer(done, "apply", "--yes")
		l.t.Logf("MEASURED three documents reached two masters in %.0f s", r.took.Seconds())
		l.mentions("the plan", r.output(), `+ AuthenticationConfiguration.jwt[0].issuer.url: "`+id.url, "+ Policy.rules[2]", `tlsConfig.keyData: "(hidden)"`)
		l.kubectl("create", "clusterrolebinding", "developers", "--clusterrole=view", "--group=oidc:developers")
	})
	l.check("a token logs in, the webhook is heard, and anonymous access stays closed", func(l lab) { id.logsIn(l, "m1", "m2") })
	l.check("the audit log has the binding's body", func(l lab) {
		const bodies = `grep -s '"level":"RequestResponse"' /var/log/kubernetes/audit.log || true`
		l.mentions("the logs", l.sh("m1", bodies)+l.sh("m2", bodies), `"name":"oidc:developers"`)
	})
	l.check("the new profile schedules a pod", func(l lab) {
		l.create(object("v1", "Pod", "packed", `{schedulerName: packing, terminationGracePeriodSeconds: 1, containers: [{name: a, image: "`+testImage+`", command: [sleep, 1d]}]}`))
		l.running("packed", 1)
	})
	l.step("a master joins with them", func(l lab) {
		l.installer(done, "join", "--masters", l.ip("s1"), "--yes")
		l.routes(masters, "n1")
	})
	l.check("the token logs in there too", func(l lab) { id.logsIn(l, "s1") })

	const held = "sha256sum /etc/installer/api/*"
	documents := l.sh("m1", held)
	rolledBack := func(l lab, old, bad string, want ...string) {
		const processes = "pgrep -x 'kube-apiserver|kube-scheduler'"
		others, before := l.footprint("m2", "s1"), l.sh("m2", processes)+l.sh("s1", processes)
		l.write("bad", l.replaced(l.read("Clusterfile"), old, bad))
		r := l.installer(failed, "apply", "--yes", "-f", "bad")
		l.t.Logf("MEASURED the run that was rolled back took %.0f s", r.took.Seconds())
		l.mentions("the error", r.stderr, append(want, "m1 (", "old files were put back and it works again")...)
		l.equal("m1's documents", l.sh("m1", held), documents)
		l.same("the other masters' files", l.footprint("m2", "s1"), others)
		l.equal("their processes", l.sh("m2", processes)+l.sh("s1", processes), before)
	}
	l.check("a mistake in the audit policy that only the API server finds is rolled back on the first master", func(l lab) {
		if !strings.HasPrefix(l.kubernetes, "v1.33.") && !strings.HasPrefix(l.kubernetes, "v1.34.") {
			l.t.Skip("SKIPPED: later API servers take * for a group, and validation finds all that they refuse in a policy")
		}
		rolledBack(l, "group: rbac.authorization.k8s.io", `group: "*"`, "kube-apiserver keeps exiting", `Invalid value: \"*\"`)
	})
	l.check("so is a plugin that the scheduler lacks", func(l lab) {
		rolledBack(l, "    pluginConfig:\n", "    plugins: {score: {enabled: [{name: Coscheduling}]}}\n    pluginConfig:\n", "kube-scheduler keeps exiting", "Coscheduling")
	})
	l.check("recover gives a file with which nothing is left to do", func(l lab) {
		l.installer(done, "recover", "--master", l.ip("s1"), "--key-file", filepath.Join(l.home, ".ssh/id_ed25519"), "--out", "recovered")
		l.mentions("the file", l.read("recovered"), "kind: AuthenticationConfiguration", "kind: AuthorizationConfiguration", "kind: AdmissionConfiguration", "kind: Policy", secret)
		l.installer(done, "apply", "-f", "recovered", "--dry-run", "--exit-code")
	})
	l.check("the key is in no output, log or support archive", func(l lab) {
		l.installer(done, "support", "--out", "support.tar.gz")
		archive := l.lab(operator("tar", "-xzOf", "support.tar.gz")...)
		logs := l.lab(operator("sh", "-c", "cat "+stateDir+"/logs/*")...)
		l.mentions("the archive", archive, "schedulerName: packing", "kubeconfig: /etc/kubernetes/scheduler.conf")
		for where, text := range map[string]string{"the archive": archive, "the logs": logs, "the output": l.printed.String()} {
			if strings.Contains(text, secret[80:120]) || strings.Contains(text, lines(id.key)[2]) {
				l.failf("the key is in %s", where)
			}
		}
	})
	l.check("an edited document is drift", func(l lab) {
		l.harm(hostSpoilt, "m2", `for file in /etc/installer/api/authentication-*; do echo garbage >>"$file"; done`)
		l.mentions("the plan", l.installer(drifted, "apply", "--dry-run", "--exit-code").output(), "/etc/installer/api/authentication-", "has changed", "restarts kube-apiserver")
	})
	l.check("a restore brings them back, also to a blank master", func(l lab) {
		l.installer(done, "backup", "--out", "lab.backup")
		l.strike("wipe", "s1")
		l.installer(done, "restore", "--from", "lab.backup", "--yes")
		for _, master := range masters {
			l.equal(master+"'s documents", l.sh(master, held), documents)
		}
		id.logsIn(l, "s1")
	})
}

// issuer is a mock identity provider on a host. One key serves its TLS and signs its tokens.
type issuer struct{ url, cert, key string }

func (l lab) startIssuer(host string) issuer {
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(l.home, "issuer"), "./internal/issuer")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		l.failf("%s: %v\n%s", build, err, output)
	}
	address := l.ip(host) + ":8443"
	cert, key := l.selfSigned(net.ParseIP(l.ip(host)))
	for name, text := range map[string]string{"issuer": l.read("issuer"), "tls.crt": cert, "tls.key": key} {
		l.put(host, issuerDir+"/"+name, "700", text)
	}
	l.sh(host, `systemd-run --quiet --unit issuer --working-directory "$1" -p "StandardOutput=append:$1/log" "$1/issuer" "$2"`, issuerDir, address)
	return issuer{"https://" + address, cert, key}
}

// kubeconfig leads an API server to the webhook.
func (id issuer) kubeconfig() string {
	return fmt.Sprintf("apiVersion: v1\nkind: Config\ncurrent-context: a\ncontexts: [{name: a, context: {cluster: a}}]\n"+
		"clusters: [{name: a, cluster: {server: %q, certificate-authority-data: %s}}]\n", id.url+"/authorize", base64.StdEncoding.EncodeToString([]byte(id.cert)))
}

func (id issuer) token(l lab, user, audience string) string {
	pair, err := tls.X509KeyPair([]byte(id.cert), []byte(id.key))
	l.ok(err)
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"iss": %q, "aud": %q, "sub": %q, "groups": ["developers"], "exp": %d}`, id.url, audience, user, time.Now().Add(time.Hour).Unix())
	signed := encode([]byte(`{"alg": "ES256"}`)) + "." + encode(claims)
	sum := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, pair.PrivateKey.(*ecdsa.PrivateKey), sum[:])
	l.ok(err)
	return signed + "." + encode(append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...))
}

// logsIn asks each master's own API server.
func (id issuer) logsIn(l lab, masters ...string) {
	for _, master := range masters {
		as := func(l lab, token string, args ...string) result {
			login := []string{"exec", master, "--", "kubectl", "--kubeconfig=/dev/null", "--cache-dir=/dev/shm/kubectl", "--request-timeout=20s",
				"--server=https://" + l.ip(master) + ":6443", "--certificate-authority=" + caFile, "--token=" + token}
			return l.try(append(login, args...)...)
		}
		const pods = "--raw=/api/v1/namespaces/default/pods"
		// An API server first asks the issuer for its keys some seconds after it has started.
		l.eventually("alice logs in to "+master, time.Minute, func(l lab) {
			l.mentions("who she is", l.exits(as(l, id.token(l, "alice", "kubernetes"), "auth", "whoami"), 0).stdout, "oidc:alice", "oidc:developers")
		})
		l.exits(as(l, id.token(l, "alice", "kubernetes"), "get", pods), 0)
		l.mentions("the answer to bob", l.exits(as(l, id.token(l, "bob", "kubernetes"), "get", pods), 1).stderr, "the webhook says so")
		l.mentions("the answer to a token for another audience", l.exits(as(l, id.token(l, "alice", "other"), "get", pods), 1).stderr, "must be logged in")
		l.equal("the answers with no login", l.sh(master, `for path in version readyz; do curl -sS -o /dev/null -w '%{http_code} ' --cacert "$1" "https://$2:6443/$path"; done`,
			caFile, l.ip(master)), "401 200")
	}
}
