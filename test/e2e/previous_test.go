package e2e

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// previousRelease is the commit whose clusters, backups and bundles the installer must go on working with.
const previousRelease = "c5052bf"

// That release's defaults, which a lab has only when asked.
const previousContainerd, previousRunc = "2.3.7", "1.4.4"

const etcdManifest = kubeDir + "manifests/etcd.yaml"

const runtimeVersions = "ctr version | sed -n '/^Server/,$p'; /usr/local/bin/runc --version"

// TestPreviousRelease takes over what the previous release has made.
func TestPreviousRelease(t *testing.T) {
	const older, newer = "v1.33.4", "v1.34.3"
	t.Setenv("LAB_KUBERNETES", older)
	l := up(t, layout{masters: 1, nodes: 1, spares: 1}, "--also-kubernetes", newer)
	masters, previousBin, presentBin := []string{"m1"}, l.buildPreviousRelease(), filepath.Dir(l.program)

	// The lab's cache is today's installer's, which an earlier one need not be able to read.
	previous := func(args ...string) []string {
		return operator("env", append([]string{"XDG_CACHE_HOME=" + filepath.Join(l.home, "previous-cache"), filepath.Join(previousBin, "installer")}, args...)...)
	}

	l.step("the previous release makes a bundle and a cluster and a backup", func(l lab) {
		l.edit(noPolicy, "")
		run := func(args ...string) { l.lab(previous(args...)...) }
		run("bundle", "build", "--out", siteBundle)
		run("apply", "-f", "Clusterfile")
		l.consistsOf(masters, "n1")
		l.runsVIPOf(previousBin, "n1")
		l.mentions("etcd's manifest", l.sh("m1", "cat "+etcdManifest), "--initial-cluster-state=new")
		l.setSecret("first")
		run("backup", "--out", "previous.backup")
		l.setSecret("second")
		l.sh("n1", "echo 'maxPods: 77' >>/var/lib/kubelet/config.yaml")
		l.write("old.conf", l.read(stateDir+"/kubeconfig"))
	})
	carriesOn, etcd := l.tenantOutlasting("n1", "pgrep -xo httpd"), l.pids("etcd", "m1")
	l.strike("mirror", "stop")

	l.followChangelog(
		upgradeStep{"Update the installer", func(l lab) { l.sh("m1", "test ! -e /usr/local/bin/installer-vip") }},
		upgradeStep{"Provide the [new downloads]", func(l lab) {
			l.mentions("the plan for the old bundle", l.fromBundle(done, "apply", "--dry-run").output(), "the bundle lacks etcd 3.5.33-0",
				"the bundle lacks containerd", "the bundle lacks runc", "NetworkPolicy is not enforced, since the bundle lacks")
		}},
		upgradeStep{"Check the hosts", func(l lab) {
			for _, host := range l.hosts {
				l.sh(host, "command -v getent; command -v nsenter; command -v unshare; ! ls /etc/containerd/conf.d/*.toml")
			}
		}},
		upgradeStep{"Move manual edits into the Clusterfile", func(l lab) { l.edit("failCgroupV1: false", "failCgroupV1: false\nmaxPods: 77") }},
		upgradeStep{"Run `installer validate`", func(l lab) { l.installer(done, "validate") }},
		upgradeStep{"Review your NetworkPolicies", func(l lab) { l.equal("the policies", l.kubectl("get", "networkpolicies", "-A", "-o", "name"), "") }},
		upgradeStep{"With `openFirewall`", notInTheFile("openFirewall")},
		upgradeStep{"With the local registry", notInTheFile("  registry:")},
		// The lab's containers may be unable to enforce policies.
		upgradeStep{"Opt out of the new defaults", func(l lab) { l.edit("  network:\n", "  network:\n"+noPolicy) }},
		upgradeStep{"Run `installer apply` on each cluster", func(l lab) {
			l.fromBundle(done, "apply", "--dry-run")
			l.mentions("the refusal", l.fromBundle(refused, "apply").stderr, "--yes")
			l.fromBundle(done, "apply", "--yes")
		}},
		upgradeStep{"On nodes that you joined by hand", func(l lab) { l.ready("m1", "n1") }},
		upgradeStep{"Replace admin kubeconfigs", func(l lab) {
			l.write("new.conf", l.installer(done, "kubeconfig", "--name", "alice").stdout)
			l.mentions("the new one's user", l.kubectl("--kubeconfig", "new.conf", "auth", "whoami"), "installer:admin:alice-", "installer:admins")
			l.logsIn("old.conf", "new.conf")
		}},
		upgradeStep{"Replace any token that was in a URL", notInTheFile("@")},
		upgradeStep{"Check your scripts", func(l lab) { l.equal("the state in status", l.hostIn(l.status(done), "n1").State, "ready") }},
	)
	l.check("the previous release refuses the cluster from then on", func(l lab) {
		l.write("previous-file", l.replaced(l.read("Clusterfile"), noPolicy, ""))
		l.changesNothing([]string{"m1", "n1"}, func() {
			l.mentions("its error", l.exits(l.try(previous("apply", "--yes", "-f", "previous-file")...), failed, refused).stderr, "newer")
		})
	})
	l.step("the cluster has the new defaults, and etcd was sealed without a restart", func(l lab) {
		l.equal("n1's room for pods", l.get("{.status.capacity.pods}", "node", "n1"), "77")
		l.mentions("etcd's manifest", l.sh("m1", "cat "+etcdManifest), "--initial-cluster-state=existing")
		l.runsVIPOf(presentBin, "n1")
		l.changesNothing([]string{"m1", "n1"}, func() { l.fromBundle(done, "apply", "--dry-run", "--exit-code") })
		l.failsOnly(leftByDefault(), "m1", "n1")
		l.sh("m1", renewNow)
		l.same("etcd", l.pids("etcd", "m1"), etcd)
		l.secretIs("second")
		carriesOn(l)
	})
	l.step("a worker joins from the old bundle alone", func(l lab) {
		l.fromBundle(done, "join", "--nodes", l.ip("s1"))
		l.consistsOf(masters, "n1", "s1")
		l.routes(masters, "n1", "s1")
		l.runsVIPOf(presentBin, "s1")
		l.mentions("s1's runtime", l.sh("s1", runtimeVersions), previousContainerd, previousRunc)
		// By now kubelet has had time to act on the sealed manifest.
		l.same("etcd", l.pids("etcd", "m1"), etcd)
		l.secretIs("second")
		carriesOn(l)
	})
	l.lab("mirror", "start")

	l.check("without that bundle the newer etcd, containerd and runc are drift", func(l lab) {
		l.mentions("the plan", l.installer(drifted, "apply", "--dry-run", "--exit-code").stdout, "etcd is 3.5.21-0, not 3.5.33-0", "write a backup",
			"containerd is "+previousContainerd+", not", "runc is "+previousRunc+", not")
	})
	l.step("the cluster is upgraded", func(l lab) {
		l.edit(older, newer)
		// The tenant has no controller, so its drain needs --force.
		l.installer(done, "apply", "--yes", "--force")
		l.consistsOf(masters, "n1", "s1")
		l.runsVersion(newer, l.hosts...)
		l.mentions("the API server's version", l.kubectl("get", "--raw", "/version"), newer)
		l.mentions("etcd's status", l.etcd("m1", "maintenance/status", "{}"), `"version":"3.6.14"`)
		for _, host := range l.hosts {
			l.mentions(host+"'s runtime", l.sh(host, runtimeVersions), "2.3.8", "1.4.5")
		}
		l.secretIs("second")
		l.settled()
	})
	l.step("the old backup is restored and apply takes the workers back too", func(l lab) {
		l.edit(newer, older)
		l.installer(done, "restore", "--from", "previous.backup", "--yes")
		l.secretIs("first")
		l.mentions("the API server's version", l.kubectl("get", "--raw", "/version"), older)
		l.mentions("etcd's status", l.etcd("m1", "maintenance/status", "{}"), `"version":"3.5.33"`)
		l.installer(done, "apply", "--yes", "--force")
		l.runsVersion(older, l.hosts...)
		l.restored(masters, "n1", "s1")
		l.secretIs("first")
		l.podReachesService("s1", "n1")
	})
}

// buildPreviousRelease returns the folder of that release's installer and installer-vip, and adds what they download to the mirror.
// It builds in the operator's folder, whose path is the same in every lab, so that Go's cache serves the next run.
func (l lab) buildPreviousRelease() string {
	l.t.Helper()
	l.lab("prepare", "--containerd", previousContainerd, "--runc", previousRunc)
	source, archive := filepath.Join(l.home, "previous"), filepath.Join(l.t.TempDir(), "source.tar")
	l.ok(os.Mkdir(source, 0o700))
	run := func(dir, remedy, program string, args ...string) {
		l.t.Helper()
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
		if output, err := cmd.CombinedOutput(); err != nil {
			l.failf("%s: %v\n%s%s", cmd, err, output, remedy)
		}
	}
	run(repository(), "if the clone is shallow, run: git fetch --unshallow", "git", "archive", "--output", archive, previousRelease)
	run(source, "", "tar", "-xf", archive)
	run(source, "", "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/", "./cmd/installer", "./cmd/installer-vip")
	return filepath.Join(source, "bin")
}

// repository is elsewhere under make e2e, which runs a copy of the code with no history and no changelog.
func repository() string { return cmp.Or(os.Getenv("E2E_REPOSITORY"), "../..") }

// runsVIPOf fails unless a worker has the very installer-vip of this folder, and runs the image of its version.
func (l lab) runsVIPOf(bin, worker string) {
	l.t.Helper()
	program, err := os.ReadFile(filepath.Join(bin, "installer-vip"))
	l.ok(err)
	l.mentions("the sum of installer-vip on "+worker, l.sh(worker, "sha256sum /usr/local/bin/installer-vip"), fmt.Sprintf("%x", sha256.Sum256(program)))
	version := decode[struct{ VIP string }](l, l.lab(operator(filepath.Join(bin, "installer"), "version", "-o", "json")...)).VIP
	l.eventually(worker+" runs installer-vip "+version, 2*time.Minute, func(l lab) {
		l.equal("its pod", l.get("{.spec.containers[0].image} {.status.phase}", "-n", "kube-system", "pod", "installer-vip-"+worker),
			"installer.local/installer-vip:"+version+" Running")
	})
}
