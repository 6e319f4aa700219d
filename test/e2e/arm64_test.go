package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// TestARM64 has an arm64 worker join an amd64 master. One bundle serves both, and the mirror is off.
func TestARM64(t *testing.T) {
	l := up(t, layout{masters: 1, vms: 1}, "--image", "v1=arm64")
	before := l.holdings("v1")
	l.equal("the worker's machine", l.sh("v1", "uname -m"), "aarch64")
	l.step("a bundle is built for each choice of architectures", func(l lab) {
		builder := l.installerWithARM64()
		l.lab(operator(builder, "bundle", "build", "--arch", "amd64", "--out", "amd64.bundle")...)
		l.lab(operator(builder, "bundle", "build", "--arch", "amd64,arm64", "--out", siteBundle)...)
		l.strike("mirror", "stop")
	})
	l.check("a bundle that lacks arm64 is refused by name", func(l lab) {
		l.mentions("the refusal", l.installer(refused, "apply", "--bundle", "amd64.bundle").stderr, "arm64")
		l.blank("m1")
	})
	l.edit(l.entry("v1"), "", "  nodes:\n", "")
	l.step("the worker joins", func(l lab) {
		l.fromBundle(done, "apply")
		run := l.fromBundle(done, "join", "--nodes", l.ip("v1"))
		l.t.Logf("MEASURED the join took %.0f s", run.took.Seconds())
		l.equal("the architectures", l.get("{.items[*].status.nodeInfo.architecture}", "nodes"), "amd64 arm64")
	})
	l.check("pods and Services work", func(l lab) {
		l.serveFrom(l.hosts...)
		// The mirror is also the server that pods call outside the cluster.
		l.lab("mirror", "start")
		l.carriesTraffic(4*time.Minute, l.hosts...)
	})
	l.check("it comes back from a reboot", func(l lab) {
		l.rebootAndWait("v1")
		l.carriesTraffic(6*time.Minute, l.hosts...)
		l.staysSettled()
	})
	l.step("it is deleted", func(l lab) { l.installer(done, "delete", "--nodes", "v1", "--yes", "--delete-emptydir-data") })
	l.check("it is as it was", func(l lab) { l.holdsAgain("v1", before) })
}

// installerWithARM64 returns a copy of the installer that has installer-vip for both architectures beside it.
func (l lab) installerWithARM64() string {
	l.t.Helper()
	bin, dir := filepath.Dir(l.program), filepath.Join(l.home, "builder")
	l.ok(os.Mkdir(dir, 0o755))
	build := exec.Command("go", "build", "-C", "../..", "-ldflags=-s -w", "-o", dir+"/installer-vip-linux-arm64", "./cmd/installer-vip")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH=arm64")
	for _, command := range []*exec.Cmd{build, exec.Command("cp", bin+"/installer", bin+"/installer-vip", dir)} {
		if output, err := command.CombinedOutput(); err != nil {
			l.failf("%s: %v\n%s", command, err, output)
		}
	}
	return dir + "/installer"
}
