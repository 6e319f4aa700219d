package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"
)

const (
	siteBundle    = "site.bundle"
	localRegistry = "registry.cluster.local:5000"
	localImages   = "images: [lab.test/app:1, lab.test/app:2, lab.test/app:3]"
)

// TestOffline is one cluster's life at a site with no downloads. The mirror is up only while bundles are built.
func TestOffline(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 3, spares: 3})
	masters, workers, spares := threeMasters(), []string{"n1", "n2", "n3"}, []string{"s1", "s2", "s3"}
	localPassword, externalPassword := rand.Text(), rand.Text()

	l.step("bundles are built", func(l lab) {
		l.ok(os.CopyFS(l.home, os.DirFS("testdata/offline")))
		l.write("local-password", localPassword)
		l.edit("  artifacts:\n", l.read("sections.yaml")+"  artifacts:\n")
		l.installer(done, "bundle", "build", "--out", siteBundle)
		l.write("More", l.replaced(l.read("Clusterfile"), localImages, "images: [lab.test/app:4]"))
		l.installer(done, "bundle", "build", "-f", "More", "--out", "more.bundle")
		l.strike("mirror", "stop")
		// From here on, these exist only in the bundle.
		for _, name := range []string{"widgets.yaml", "chart", "values.yaml", "motd"} {
			l.ok(os.RemoveAll(filepath.Join(l.home, name)))
		}
	})
	l.check("a bundle with a flipped byte or without an image is refused by name", lab.refusesBadBundles)
	l.step("a failing hook stops its host alone", func(l lab) {
		l.harm(hostSpoilt, "n3", "touch /etc/refuse")
		l.mentions("the error", l.fromBundle(failed, "apply").stderr, "n3 (", "the before-install hook gate", "n3 is not ready for this")
		l.consistsOf(masters, "n1", "n2")
		l.equal("n3's hooks", l.hooksOn("n3"), "first")
		l.sh("n3", "rm /etc/refuse; test ! -e /usr/local/bin/kubelet")
	})
	l.step("the rerun finishes the host, a chart and a CRD with its object from the bundle alone", func(l lab) {
		l.fromBundle(done, "apply")
		l.consistsOf(masters, workers...)
		l.equal("the widget", l.get("{.spec.api}", "-n", "widgets", "widget", "first"), apiName+":6443")
		l.equal("the chart's ready pods", l.get("{.status.readyReplicas}", "-n", "web", "deployment", "web"), "2")
		l.equal("Helm's releases", l.get("{.items[*].metadata.labels.status}", "-n", "web", "secrets", "-l", "owner=helm,name=web"), "deployed")
		l.mentions("a second apply", l.fromBundle(done, "apply", "--dry-run", "--exit-code").stdout, "Nothing to change")
	})
	l.check("hooks ran once, in order and only on their role", func(l lab) {
		for _, host := range masters {
			l.equal(host+"'s hooks", l.hooksOn(host), "first masters last+kubelet")
		}
		for _, host := range workers {
			l.equal(host+"'s hooks", l.hooksOn(host), "first gate last+kubelet")
		}
		l.equal("the placed file", l.sh("n3", "stat -c %a /etc/site/motd; cat /etc/site/motd"), "644\nwelcome")
	})
	l.check("the local registry demands its login and takes no push", func(l lab) {
		ask := func(method, path, login string) string {
			return l.feeding(login).sh("n1", `curl -sS -K - -m 10 --noproxy '*' --cacert "$1" -o /dev/null -w '%{http_code}' -X "$2" "https://$3"`,
				caFile, method, localRegistry+path)
		}
		const app = "/v2/by-registry/lab.test/app"
		login := "user = site:" + localPassword + "\n"
		l.equal("with no login", ask("GET", app+"/tags/list", ""), "401")
		l.equal("with the login", ask("GET", app+"/tags/list", login), "200")
		l.equal("a push", ask("POST", app+"/blobs/uploads/", login), "405")
	})
	l.check("a pull from an external registry with a private CA and a login works", func(l lab) { l.pullsFromExternal("n3", "n1", externalPassword) })
	l.check("no password is in a log, a ConfigMap or the stored Clusterfile", func(l lab) {
		known := map[string]string{}
		for user, password := range map[string]string{"site": localPassword, "puller": externalPassword} {
			known[user+"'s password"], known[user+"'s header"] = password, base64.StdEncoding.EncodeToString([]byte(user+":"+password))
		}
		stored := l.kubectl("get", "configmaps", "-A", "-o", "yaml") + l.sh("m1", "cat /etc/installer/cluster.json /etc/installer/host.json")
		for what, secret := range known {
			if strings.Contains(stored, secret) {
				l.failf("%s is in a ConfigMap or a record", what)
			}
		}
		l.equal("the files' modes", l.sh("n1", "stat -c %a /etc/containerd/certs.d/*/hosts.toml | sort -u"), "600")
		l.logsHoldNoSecret(known, "m1", "m2", "m3", "n1", "n2", "n3")
	})
	l.check("after image collection new pods and the VIP still start", func(l lab) { l.survivesImageCollection("n2", masters) })
	l.step("bundle push adds an image to every master", func(l lab) {
		l.installer(done, "bundle", "push", "more.bundle")
		for _, host := range masters {
			l.sh(host, "test -s /var/lib/installer/registry/docker/registry/v2/repositories/by-registry/lab.test/app/_manifests/tags/4/current/link")
		}
	})
	l.step("with the first master off a worker pulls an image that it never had", func(l lab) {
		l.strike("stop", "m1")
		l.routes([]string{"m2", "m3"}, "n1")
		l.via("m2").pullsAnew("n1", "lab.test/app:2", "2")
	})
	l.step("all three masters are replaced, with no bundle for the images", func(l lab) {
		l.installer(done, "delete", "--masters", "m1", "--force", "--yes")
		// The programs come from the operator's cache. The registry's images can come only from a master.
		l.write("motd", "welcome\n")
		l.mentions("the join", l.installer(done, "join", "--masters", l.ip(spares...)).stderr, "copy the registry's images from")
		l.installer(done, "delete", "--masters", "m2,m3", "--yes", "--force")
		l.via("s1").consistsOf(spares, workers...)
		l.routes(spares, "n1")
	})
	l.check("the worker pulls further images from the new masters", func(l lab) {
		l.via("s1").pullsAnew("n1", "lab.test/app:3", "3")
		l.via("s1").pullsAnew("n1", "lab.test/app:4", "4")
	})
	l.check("hooks ran around a removal, and their files and the registry's are gone", func(l lab) {
		l.equal("m2's hooks", l.hooksOn("m2"), "first masters last+kubelet leaving+kubelet left")
		l.blank("m2")
		l.equal("left on m2", l.sh("m2", "ls -d /etc/site /etc/containerd/certs.d /var/lib/installer/registry 2>/dev/null || true"), "")
	})
}

// fromBundle gives the installer an empty cache, so that nothing but the bundle can serve.
func (l lab) fromBundle(code int, args ...string) result {
	l.t.Helper()
	command := slices.Concat([]string{"XDG_CACHE_HOME=" + filepath.Join(l.home, "empty-cache"), "installer"}, args, []string{"--bundle", siteBundle})
	return l.exits(l.try(operator("env", command...)...), code)
}

func (l lab) hooksOn(host string) string {
	l.t.Helper()
	return l.sh(host, "xargs </var/tmp/hooks")
}

func (l lab) refusesBadBundles() {
	l.mentions("the listing", l.installer(done, "bundle", "inspect", "--verify", siteBundle).stdout, "lab.test/app:1", "installer-vip", "add-on web")
	l.mentions("the error", l.installer(refused, "apply", "--bundle", "more.bundle").stderr, "lacks", "lab.test/app:2")

	type item struct{ Name, Digest string }
	var digest string
	for _, i := range decode[struct{ Contents []item }](l, l.installer(done, "bundle", "inspect", "-o", "json", siteBundle).stdout).Contents {
		if i.Name == "lab.test/app:3" {
			digest = strings.TrimPrefix(i.Digest, "sha256:")
		}
	}
	data := []byte(l.read(siteBundle))
	header := bytes.Index(data, []byte("blobs/sha256/"+digest+"\x00"))
	if header < 0 {
		l.failf("the bundle has no entry for %q", digest)
	}
	data[header+512+20] ^= 1
	flipped := filepath.Join(l.home, "flipped.bundle")
	l.ok(os.WriteFile(flipped, data, 0o600))
	l.mentions("the error", l.installer(refused, "apply", "--bundle", flipped).stderr, "lab.test/app:3 (amd64) is damaged")
	l.ok(os.Remove(flipped))
	l.blank("m1", "n1")
}

func pulling(name, host, image string) string {
	return object("v1", "Pod", name, fmt.Sprintf(`{nodeName: %s, terminationGracePeriodSeconds: 1,
  containers: [{name: app, image: %q, imagePullPolicy: IfNotPresent, command: [sh, -c, "cat /version; echo; exec sleep 3600"]}]}`, host, image))
}

func (l lab) holds(host, image string) bool {
	l.t.Helper()
	return l.sh(host, `ctr -n k8s.io images list --quiet | grep -xF "$1" || true`, image) != ""
}

// pullsAnew runs an image that the host does not have.
func (l lab) pullsAnew(host, image, version string) {
	l.t.Helper()
	if l.holds(host, image) {
		l.failf("%s already has %s", host, image)
	}
	name := unique("pull")
	l.eventually("the pod is created", time.Minute, func(l lab) { l.create(pulling(name, host, image)) })
	l.running(name, 1)
	l.eventually(name+" has logged", 30*time.Second, func(l lab) { l.equal("its version", l.kubectl("logs", name), version) })
	l.kubectl("delete", "--wait=false", "pod", name)
}

// pullsFromExternal runs the real registry on one worker, as a server that the installer knows nothing of.
func (l lab) pullsFromExternal(server, client, password string) {
	address := net.JoinHostPort(l.ip(server), "5443")
	cert, key := l.selfSigned(net.ParseIP(l.ip(server)))
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	l.ok(err)
	for name, text := range map[string]string{
		"tls.crt": cert, "tls.key": key, "htpasswd": "puller:" + string(hash) + "\n",
		"config.yaml": "version: 0.1\nstorage: {filesystem: {rootdirectory: /srv/data}}\nauth: {htpasswd: {realm: lab, path: /srv/htpasswd}}\n" +
			"http: {addr: '" + address + "', tls: {certificate: /srv/tls.crt, key: /srv/tls.key}}\n",
	} {
		l.put(server, "/srv/external/"+name, "600", text)
	}
	l.create(object("v1", "Pod", "external", `{nodeName: `+server+`, hostNetwork: true, terminationGracePeriodSeconds: 1,
  volumes: [{name: srv, hostPath: {path: /srv/external}}],
  containers: [{name: registry, image: "`+distribution+`", command: [registry, serve, /srv/config.yaml], env: [{name: OTEL_TRACES_EXPORTER, value: none}],
    readinessProbe: {tcpSocket: {port: 5443}, periodSeconds: 1}, volumeMounts: [{name: srv, mountPath: /srv}]}]}`))
	l.running("external", 1)

	l.write("external-ca.crt", cert)
	l.write("external-password", password)
	push := []string{"bundle", "push", siteBundle, "--to", address + "/private", "--ca-file", "external-ca.crt", "--only", "lab.test/app:1"}
	l.mentions("a push with no login", l.installer(failed, push...).stderr, "docker login")
	l.ok(os.MkdirAll(filepath.Join(l.home, ".docker"), 0o700))
	l.write(".docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, address, base64.StdEncoding.EncodeToString([]byte("puller:"+password))))
	l.installer(done, push...)

	l.edit("  registry:\n", fmt.Sprintf("  registry:\n    external:\n"+
		"      - {address: %q, ca: external-ca.crt, username: puller, password: {file: external-password}}\n", address))
	l.fromBundle(done, "apply")
	l.pullsAnew(client, address+"/private/app:1", "1")
}

func (l lab) selfSigned(ip net.IP) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	l.ok(err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{ip}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.CommonName = "external registry"
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	l.ok(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	l.ok(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

// survivesImageCollection makes kubelet see a full disk, on which it deletes every image that it may.
// The VIP's pod is stopped meanwhile, since an image in use is never collected.
func (l lab) survivesImageCollection(worker string, masters []string) {
	const unpinned, manifest, dropIn = "lab.test/app:3", kubeDir + "manifests/installer-vip.yaml", "/etc/installer/kubelet.d/90-full.conf"
	const settings = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" +
		"imageMinimumGCAge: 1s\nevictionPressureTransitionPeriod: 1s\nevictionHard: {nodefs.available: 99.99%, imagefs.available: 99.99%}\n"
	l.sh(worker, `mv "$1" /root/vip.yaml`, manifest)
	l.pullsAnew(worker, unpinned, "3")
	l.eventually("the VIP's pod has stopped", time.Minute, func(l lab) { l.equal("processes", l.sh(worker, "pgrep -x installer-vip || true"), "") })
	l.put(worker, dropIn, "644", settings)
	l.harm(hostSpoilt, worker, "systemctl restart kubelet")
	l.eventually("kubelet has collected "+unpinned, 2*time.Minute, func(l lab) {
		if l.holds(worker, unpinned) {
			l.fail("it is still there")
		}
	})
	l.harm(tableFlushed, worker, `rm "$2"; systemctl restart kubelet; nft delete table ip installer-vip; mv /root/vip.yaml "$1"`, manifest, dropIn)
	l.routes(masters, worker)
	// Its pull policy is Never, so the local registry cannot hide a loss.
	name := unique("after")
	l.create(pod(name, worker, ""))
	l.running(name, 1)
	l.kubectl("delete", "--wait=false", "pod", name)
}
