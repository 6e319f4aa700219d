package e2e

import (
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	distribution = "docker.io/library/registry:3.1.5"
	oneLocal     = "  registry:\n    local: {enabled: true, images: [lab.test/app:1]}\n"
	tokensDir    = "/srv/tokens"
)

// TestRegistries pulls through a registry that hands out tokens, and from a local one that holds one path under two names.
func TestRegistries(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1})
	// The operator's cache outlasts the lab, and would spare a known name its download.
	private, mirror := fmt.Sprintf("%s:%d", l.ip("n1"), 20000+mathrand.IntN(9000)), l.ip("n1")+":5445"
	password := rand.Text()

	l.step("the local registry runs distribution 3", func(l lab) {
		l.edit("  artifacts:\n", oneLocal+"  artifacts:\n")
		l.apply()
		l.mentions("its manifest", l.sh("m1", "cat "+kubeDir+"manifests/installer-registry.yaml"), distribution)
	})
	l.step("a registry with token authentication holds two images", func(l lab) {
		l.serveWithTokens("n1", private, mirror, "puller:"+password)
		for from, to := range map[string]string{"app:2": "app:1", "app:3": "secret:1"} {
			l.sh("n1", `cd "$1"; ./tokens copy "$2" "$3"`, tokensDir, gateway+":5000/lab.test/"+from, private+"/"+to)
		}
	})
	asked := func(l lab) string { return l.sh("n1", "cat "+tokensDir+"/log") }
	l.step("the hosts learn of it and of a mirror, with no login", func(l lab) {
		l.edit("  registry:\n", fmt.Sprintf("  registry:\n    mirrors: [{registry: %[1]q, urls: ['https://%[2]s']}, {registry: hub.test, urls: ['https://%[1]s']}]\n"+
			"    external:\n      - {address: %[2]q, ca: tokens.crt}\n      - {address: %[1]q, ca: tokens.crt}\n", private, mirror))
		l.apply()
	})
	l.check("the pull fails without the login", func(l lab) {
		l.cannotPull("n1", private+"/secret:1")
		l.mentions("the token service's log", asked(l), "token containerd user= repository:secret:pull")
	})
	l.step("apply takes the login, and downloads with it", func(l lab) {
		l.write("tokens-password", password)
		l.edit(fmt.Sprintf("{address: %q,", private), fmt.Sprintf("{address: %q, username: puller, password: {file: tokens-password},", private),
			"images: [lab.test/app:1]", fmt.Sprintf("images: [lab.test/app:1, '%s/app:1']", private))
		l.sh("n1", ": >"+tokensDir+"/log")
		l.apply()
		l.mentions("the token service's log", asked(l), "token go-containerregistry user=puller repository:app:pull")
	})
	l.check("the pull works with the login, and the mirror never sees it", func(l lab) {
		l.pullsAnew("n1", private+"/secret:1", "3")
		log := asked(l)
		l.mentions("the token service's log", log, "token containerd user=puller repository:secret:pull", "mirror login=false")
		if strings.Contains(log, "mirror login=true") {
			l.failf("the mirror got a login:\n%s", log)
		}
	})
	l.check("the login also serves where that registry is another's mirror", func(l lab) { l.pullsAnew("n1", "hub.test/secret:1", "3") })
	l.check("two images with one path each run their own content, and a third name does not run", func(l lab) {
		l.kubectl("delete", "pod", "tokens")
		l.pullsAnew("n1", "lab.test/app:1", "1")
		l.pullsAnew("n1", private+"/app:1", "2")
		l.cannotPull("n1", "other.test/app:1")
	})
	l.check("a pushed image of a further registry reaches the worker, with no password at hand", func(l lab) {
		l.write("More", l.replaced(l.read("Clusterfile"), "images: [lab.test/app:1,", "images: [third.test/app:4,",
			"      lab.test: ", "      third.test: http://"+gateway+":5000/lab.test\n      lab.test: "))
		l.installer(done, "bundle", "build", "-f", "More", "--out", "more.bundle")
		l.ok(os.Remove(filepath.Join(l.home, "tokens-password")))
		defer l.write("tokens-password", password)
		l.installer(done, "bundle", "push", "more.bundle")
		l.pullsAnew("n1", "third.test/app:4", "4")
		l.cannotPull("n1", "lab.test/app:4")
	})
	l.check("a second apply changes nothing", func(l lab) { l.secondApplyChangesNothing("m1", "n1") })
}

// TestRegistryMigration takes over a local registry of the previous release, which serves its images under every name.
func TestRegistryMigration(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1})
	previous := []string{"XDG_CACHE_HOME=" + filepath.Join(l.home, "previous-cache"), filepath.Join(l.buildPreviousRelease(), "installer")}
	manifest := func(l lab) string { return l.sh("m1", "cat "+kubeDir+"manifests/installer-registry.yaml") }

	l.step("the previous release serves an image under another registry's name", func(l lab) {
		l.edit("  artifacts:\n", l.replaced(oneLocal, "lab.test/app:1", "lab.test/app:1, lab.test/app:2, lab.test/app:3, lab.test/app:4")+"  artifacts:\n")
		l.edit(noPolicy, "")
		l.lab(operator("env", slices.Concat(previous, []string{"bundle", "build", "--out", siteBundle})...)...)
		l.lab(operator("env", slices.Concat(previous, []string{"apply", "--bundle", siteBundle})...)...)
		l.edit("  network:\n", "  network:\n"+noPolicy)
		l.pullsAnew("n1", "other.test/app:1", "1")
	})
	l.step("apply with the old bundle renames the images and keeps distribution 2", func(l lab) {
		l.mentions("the plan", l.fromBundle(done, "apply", "--dry-run").output(), "store each image under its own registry's name", "the bundle lacks registry")
		l.fromBundle(done, "apply", "--yes")
		l.mentions("the registry's manifest", manifest(l), "registry:2.8.3")
		l.fromBundle(done, "apply", "--dry-run", "--exit-code")
	})
	l.check("an image now comes only from its own name, or the local registry's", func(l lab) {
		l.pullsAnew("n1", "lab.test/app:2", "2")
		l.cannotPull("n1", "other.test/app:2")
		l.pullsAnew("n1", localRegistry+"/app:3", "3")
	})
	l.step("apply with downloads moves to distribution 3, which serves what the file no longer lists", func(l lab) {
		l.edit(", lab.test/app:4", "")
		l.mentions("the plan", l.installer(done, "apply", "--dry-run").output(), "restarts the local registry")
		l.installer(done, "apply", "--yes")
		l.mentions("the registry's manifest", manifest(l), distribution)
		l.pullsAnew("n1", "lab.test/app:4", "4")
		l.secondApplyChangesNothing("m1", "n1")
	})
}

// cannotPull fails unless a pod's pull of the image does.
func (l lab) cannotPull(host, image string) {
	l.t.Helper()
	name := unique("denied")
	l.create(pulling(name, host, image))
	l.eventually("the pull of "+image+" fails", time.Minute, func(l lab) {
		state := l.get("{.status.containerStatuses[0].state}", "pod", name)
		if !strings.Contains(state, "ErrImagePull") && !strings.Contains(state, "ImagePullBackOff") {
			l.failf("its state is %s", state)
		}
		l.t.Log(state)
	})
	l.kubectl("delete", "pod", name)
}

// serveWithTokens runs the real registry as the pod "tokens", and beside it a token service and a mirror that has nothing.
// Their certificate becomes the operator's tokens.crt.
func (l lab) serveWithTokens(host, address, mirror, login string) {
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", filepath.Join(l.home, "tokens"), "./internal/tokens")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		l.failf("%s: %v\n%s", build, err, output)
	}
	service := l.ip(host) + ":5444"
	cert, key := l.selfSigned(net.ParseIP(l.ip(host)))
	l.write("tokens.crt", cert)
	for name, text := range map[string]string{
		"tokens": l.read("tokens"), "tls.crt": cert, "tls.key": key, "login": login,
		"config.yaml": "version: 0.1\nstorage: {filesystem: {rootdirectory: /srv/data}}\n" +
			"auth: {token: {realm: 'https://" + service + "/token', service: lab, issuer: lab, rootcertbundle: /srv/tls.crt}}\n" +
			"http: {addr: '" + address + "', tls: {certificate: /srv/tls.crt, key: /srv/tls.key}}\n",
	} {
		l.put(host, tokensDir+"/"+name, "700", text)
	}
	l.sh(host, `systemd-run --quiet --unit tokens --working-directory "$1" -p "StandardOutput=append:$1/log" "$1/tokens" serve "$2" "$3"`, tokensDir, service, mirror)
	_, port, _ := strings.Cut(address, ":")
	l.create(object("v1", "Pod", "tokens", `{nodeName: `+host+`, hostNetwork: true, terminationGracePeriodSeconds: 1,
  volumes: [{name: srv, hostPath: {path: `+tokensDir+`}}],
  containers: [{name: registry, image: "`+distribution+`", command: [registry, serve, /srv/config.yaml], env: [{name: OTEL_TRACES_EXPORTER, value: none}],
    readinessProbe: {tcpSocket: {port: `+port+`}, periodSeconds: 1}, volumeMounts: [{name: srv, mountPath: /srv}]}]}`))
	l.running("tokens", 1)
}
