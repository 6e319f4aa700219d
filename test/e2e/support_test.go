package e2e

import (
	"archive/tar"
	"compress/gzip"
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestSupport is the life of a cluster with the user's own CA, up to the archive of its breakdown.
func TestSupport(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1})
	root := l.issue(pkix.Name{CommonName: "Lab root"}, true, 3650, nil)
	intermediate := l.issue(pkix.Name{CommonName: "Lab clusters"}, true, 90, root)
	password := rand.Text()
	l.write("local-password", password)
	l.edit("spec:\n", "spec:\n  registry:\n    local: {enabled: true, username: site, password: {file: local-password}}\n")

	l.step("a cluster is made with an intermediate CA", func(l lab) { l.createsWithOwnCA(root, intermediate) })
	l.check("the API verifies against the chain and the root's clients stay out", func(l lab) { l.trustsOnlyTheIntermediate(root, intermediate) })
	l.check("later runs need no CA file and refuse another CA", func(l lab) { l.needsTheCAFilesNoMore(root) })
	l.check("certs check lists every certificate", func(l lab) { l.checksCertificates(root) })
	l.check("no log holds the CA's key", func(l lab) {
		l.logsHoldNoSecret(map[string]string{"the key as saved": lines(intermediate.keyPEM)[5]}, "m1", "n1")
	})
	l.check("a limited kubeconfig has only what RBAC gives", lab.issuesLimitedKubeconfig)

	var secrets map[string]string
	l.step("secrets are planted and kubelet fails on the worker", func(l lab) {
		secrets = l.plantSecrets(password, root.keyPEM)
		l.put("n1", "/etc/default/kubelet", "644", "KUBELET_EXTRA_ARGS=--no-such-flag\n")
		l.harm(hostSpoilt, "n1", "systemctl restart kubelet || true")
		l.eventually("kubelet has failed", time.Minute, func(l lab) { l.sh("n1", "journalctl -u kubelet | grep -q 'unknown flag'") })
	})
	l.check("the archive holds the failure and no secret", func(l lab) {
		before := l.footprint("m1")
		files, r := l.support("broken.tar.gz", secrets)
		l.same("the master afterwards", l.footprint("m1"), before)
		l.mentions("the result", r.stdout, "from 2 of 2 hosts")
		for pattern, want := range map[string]string{
			"hosts/n1_*/journal/kubelet.log":                            "unknown flag: --no-such-flag",
			"hosts/n1_*/journal/leaky.service.log":                      "the leak ends here",
			"hosts/n1_*/state/vip-status.json":                          l.ip("m1"),
			"hosts/n1_*/state/addresses.txt":                            l.ip("n1"),
			"hosts/n1_*/files/etc/containerd/certs.d/*/hosts.toml":      "Authorization = ",
			"hosts/n1_*/pods/kube-system_installer-vip*/*/*.log":        "",
			"hosts/m1_*/journal/containerd.log":                         "containerd",
			"hosts/m1_*/pods/kube-system_etcd*/etcd/*.log":              "etcd",
			"hosts/m1_*/pods/kube-system_kube-proxy*/*/*.log":           "",
			"hosts/m1_*/pods/default_leaky-m1*/*/*.log":                 "the leak ends here",
			"hosts/m1_*/files/etc/kubernetes/manifests/kube-apiserver*": "--client-ca-file=" + caFile,
			"hosts/m1_*/files/etc/installer/cluster.json":               `"members"`,
			"api/nodes.yaml":            "name: n1",
			"api/pods-kube-system.yaml": "name: etcd-m1",
			"api/events.txt":            "Node n1",
			"status.json":               "kubelet or containerd is stopped",
			"Clusterfile":               "keyType: ECDSA-P256",
			"summary.json":              `"gaps": []`,
		} {
			l.archived(files, pattern, want)
		}
		l.installer(refused, "support", "--out", "broken.tar.gz")
	})
	l.check("a host that hangs costs only the timeout", func(l lab) {
		l.put("n1", "/usr/local/bin/df", "755", "#!/bin/sh\nexec sleep 60\n")
		injected[hostSpoilt]++
		files, r := l.support("late.tar.gz", secrets, "--timeout", "15s")
		if r.took > 20*time.Second {
			l.failf("it took %s", r.took)
		}
		l.mentions("the result", r.stdout, "from 2 of 2 hosts", "- n1 ("+l.ip("n1")+"): the time ran out")
		l.archived(files, "hosts/n1_*/state/addresses.txt", l.ip("n1"))
		l.archived(files, "hosts/m1_*/journal/kubelet.log", "kubelet")
	})
	l.check("with the API and a host down both commands say so and give the rest", func(l lab) {
		l.strike("stop", "n1")
		l.harm(processHarmed, "m1", "mv /etc/kubernetes/manifests/kube-apiserver.yaml /root/; pkill -9 -x kube-apiserver")
		files, r := l.support("down.tar.gz", secrets)
		l.mentions("the result", r.stdout, "from 1 of 2 hosts", "- n1 ("+l.ip("n1")+"): ", "- the API: ")
		l.archived(files, "summary.json", l.ip("n1"))
		l.archived(files, "hosts/n1_*/INCOMPLETE.txt", "")
		l.archived(files, "hosts/m1_*/journal/kubelet.log", "kubelet")

		found, problems := l.certificates(failed)
		l.mentions("the certificates", strings.Join(found, "\n"), "m1 "+kubeDir+"pki/apiserver.crt certificate ok")
		l.mentions("the problems", strings.Join(problems, "\n"), "n1 (")
	})
	l.check("a host with a damaged record is still collected", func(l lab) {
		l.put("m1", "/etc/installer/host.json", "600", "{damaged")
		injected[hostSpoilt]++
		// With no keys from the cluster, a bare one cannot be told from other text.
		l.sh("m1", "rm -r /etc/kubernetes/manifests/leaky.yaml /var/log/pods/default_leaky-*")
		files, _ := l.support("damaged.tar.gz", secrets)
		l.archived(files, "hosts/*/files/etc/installer/host.json", "{damaged")
		l.archived(files, "status.json", "no good copy of /etc/installer/host.json")
	})
}

// plantSecrets has a failing unit and a static pod print secrets. It gives those and the cluster's own, by what they are.
func (l lab) plantSecrets(password, key string) map[string]string {
	l.t.Helper()
	secrets, encode := l.secrets("m1"), func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	leak := key + "wrapped " + encode(key) + "\nthe registry took " + password + " well\n"
	for _, form := range []string{
		"proxy http://ops:%s@proxy.invalid", "Authorization: Bearer %s", `{"password":"%s"}`, "DB_PASSWORD=%s", "run --token %s", "secret = '%s'",
	} {
		secrets[form] = rand.Text()
		leak += fmt.Sprintf(form, secrets[form]) + "\n"
	}
	maps.Copy(secrets, map[string]string{
		"a bootstrap token": strings.ToLower(rand.Text()[:6] + "." + rand.Text()[:16]), "a pod's variable": rand.Text(),
		"the registry's password": password, "its header": encode("site:" + password),
		"a planted key": lines(key)[5], "a planted key in base64": encode(key)[400:440], "any key": "PRIVATE KEY-----",
	})
	leak += "joining with " + secrets["a bootstrap token"] + "\n"

	l.put("n1", "/root/leak", "600", leak+"the leak ends here\n")
	l.put("n1", "/etc/systemd/system/leaky.service", "644", "[Service]\nType=oneshot\nExecStart=/bin/sh -c 'cat /root/leak; sleep 1; exit 1'\n")
	l.sh("n1", "systemctl daemon-reload; ! systemctl start leaky")
	l.mentions("the unit's journal", l.sh("n1", "journalctl -u leaky"), password, secrets["a planted key"])

	l.put("m1", "/root/leak", "600", leak+l.sh("m1", "cd /etc/kubernetes; cat pki/ca.key pki/sa.key admin.conf")+
		"\nit was "+secrets["pki/encryption.yaml"]+"\nthe leak ends here\n")
	l.put("m1", "/root/leaky.yaml", "600", object("v1", "Pod", "leaky", fmt.Sprintf(`{hostNetwork: true, terminationGracePeriodSeconds: 1,
  volumes: [{name: leak, hostPath: {path: /root/leak}}],
  containers: [{name: leak, image: %q, command: [sh, -c, "cat /leak; exec sleep 3600"], volumeMounts: [{name: leak, mountPath: /leak}],
    env: [{name: DB_PASSWORD, value: %q}]}]}`, testImage, secrets["a pod's variable"])))
	l.sh("m1", "mv /root/leaky.yaml /etc/kubernetes/manifests/")
	l.eventually("the pod has printed them", time.Minute, func(l lab) {
		l.mentions("its log", l.sh("m1", "cat /var/log/pods/default_leaky-m1*/*/*.log"), secrets["pki/ca.key"], "the leak ends here")
	})
	return secrets
}

// support makes an archive, searches it for the secrets, and gives its files by their names below the top folder.
func (l lab) support(name string, secrets map[string]string, flags ...string) (map[string]string, result) {
	l.t.Helper()
	r := l.installer(done, append([]string{"support", "--out", name}, flags...)...)
	file, err := os.Open(filepath.Join(l.home, name))
	l.ok(err)
	defer file.Close()
	info, err := file.Stat()
	l.ok(err)
	l.equal("the archive's mode", info.Mode().String(), "-rw-------")
	unzipped, err := gzip.NewReader(file)
	l.ok(err)

	files, archive := map[string]string{}, tar.NewReader(unzipped)
	var leaks []string
	for header, err := archive.Next(); !errors.Is(err, io.EOF); header, err = archive.Next() {
		l.ok(err)
		data, err := io.ReadAll(archive)
		l.ok(err)
		_, below, _ := strings.Cut(header.Name, "/")
		files[below] = string(data)
		for what, secret := range secrets {
			if before, _, leaked := strings.Cut(files[below], secret); leaked {
				leaks = append(leaks, fmt.Sprintf("%s is in %s, after %q", what, below, before[max(0, len(before)-100):]))
			}
		}
	}
	l.same("leaks", leaks, nil)
	l.t.Logf("MEASURED %s: %d files in %d kB after %.1f s, with none of %d secrets", name, len(files), info.Size()/1000, r.took.Seconds(), len(secrets))
	return files, r
}

// archived reports, without ending the test, unless a file whose name fits the pattern has the text.
func (l lab) archived(files map[string]string, pattern, want string) {
	l.t.Helper()
	for name, text := range files {
		if fits, _ := path.Match(pattern, name); fits && strings.Contains(text, want) {
			return
		}
	}
	l.t.Errorf("no %s has %q; the files are:\n%s", pattern, want, strings.Join(slices.Sorted(maps.Keys(files)), "\n"))
}
