package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestVersions changes containerd, runc and etcd under one release of Kubernetes.
func TestVersions(t *testing.T) {
	const (
		kubernetes = "v1.34.3"
		// containerd and etcd come up to their defaults, and runc goes past its own.
		oldContainerd, containerd     = "2.3.7", "2.3.8"
		defaultRunc, runc, brokenRunc = "1.4.5", "1.5.4", "1.5.99"
		oldEtcd, defaultEtcd          = "3.6.5", "3.6.14"

		first  = "  versions: {containerd: " + oldContainerd + ", etcd: " + oldEtcd + "-0}\n"
		second = "  versions: {runc: " + runc + ", etcd: " + oldEtcd + "-0}\n"
	)
	t.Setenv("LAB_KUBERNETES", kubernetes)
	l := up(t, layout{masters: 1, nodes: 1, spares: 1})
	l.lab("prepare", "--containerd", oldContainerd, "--runc", runc)
	plain := l.read("Clusterfile")
	l.edit("spec:\n", "spec:\n"+first)
	l.apply()
	l.tenant("n1")
	workloads := func(l lab) []string {
		const template = "{.metadata.uid} {.status.containerStatuses[0].containerID} {.status.containerStatuses[0].restartCount}"
		return slices.Concat(l.pids("kube-proxy", "m1", "n1"), l.pids("flanneld", "m1", "n1"), l.pids("httpd", "n1"),
			[]string{l.get(template, "pod", "tenant"), l.kubectl("exec", "tenant", "--", "hostname")})
	}
	containers := func(l lab) []string {
		return slices.Concat(workloads(l), l.pids("etcd", "m1"), l.pids("kube-apiserver", "m1"), l.pids("kube-scheduler", "m1"))
	}
	runsEtcd := func(l lab, version string) {
		l.t.Helper()
		l.mentions("etcd's status", l.etcd("m1", "maintenance/status", "{}"), `"version":"`+version+`"`)
	}
	runsRuntime := func(l lab, hosts ...string) {
		l.t.Helper()
		for _, host := range hosts {
			l.mentions(host+"'s runc", l.sh(host, "/usr/local/bin/runc --version"), "runc version "+runc)
			l.mentions("the containerd that answers on "+host, l.sh(host, "ctr version | sed -n '/^Server/,$p'"), containerd)
		}
		l.runsVersion(kubernetes, hosts...)
	}
	drifts := func(l lab, parts ...string) {
		l.t.Helper()
		l.mentions("the plan", l.installer(drifted, "apply", "--dry-run", "--exit-code").stdout, parts...)
		l.mentions("the drift in status", strings.Join(l.status(done, failed, drifted).Drift, "\n"), parts...)
		l.mentions("the refusal", l.installer(refused, "apply").output(), "--yes")
	}
	runsEtcd(l, oldEtcd)

	l.edit(first, second)
	l.check("another containerd and runc show as drift", func(l lab) {
		drifts(l, "containerd is "+oldContainerd+", not "+containerd, "runc is "+defaultRunc+", not "+runc)
	})
	l.step("they roll out while the same containers run", func(l lab) {
		before := containers(l)
		l.t.Logf("MEASURED the rollout to two hosts took %.0f s", l.installer(done, "apply", "--yes").took.Seconds())
		runsRuntime(l, "m1", "n1")
		l.same("the containers", containers(l), before)
		l.podReachesService("n1", "m1")
		l.secondApplyChangesNothing("m1", "n1")
	})
	l.step("a file with no versions brings the newer etcd and takes nothing back", func(l lab) {
		l.setSecret("first")
		before := workloads(l)
		l.write("Clusterfile", plain)
		drifts(l, "etcd is "+oldEtcd+"-0, not "+defaultEtcd+"-0", "write a backup")
		l.installer(done, "apply", "--yes")
		runsEtcd(l, defaultEtcd)
		runsRuntime(l, "m1", "n1")
		l.secretIs("first")
		l.mentions("the state folder", l.lab(operator("ls", stateDir+"/backups")...), ".backup")
		l.same("the containers", workloads(l), before)
		l.settled()
	})
	l.check("a file with older versions says that it downgrades", func(l lab) {
		l.write("older", l.replaced(plain, "spec:\n", "spec:\n  versions: {runc: "+defaultRunc+"}\n"))
		l.mentions("the plan", l.installer(drifted, "apply", "--dry-run", "--exit-code", "-f", "older").output(), "downgrades runc from "+runc+" to "+defaultRunc)
	})

	swapped, digest := l.mirrorWithBrokenRunc(plain, runc, brokenRunc)
	l.check("another runc under the same name is refused", func(l lab) {
		l.write("swapped", swapped)
		l.mentions("the refusal", l.installer(refused, "join", "--nodes", l.ip("s1"), "-f", "swapped").output(), "runc "+runc+" (amd64)", digest, "acceptDigests")
		l.blank("s1")
	})
	l.check("a host that joins gets the cluster's versions", func(l lab) {
		l.installer(done, "join", "--nodes", l.ip("s1"))
		runsRuntime(l, "s1")
	})
	l.check("a runc that starts no pod is taken back", func(l lab) {
		before := containers(l)
		l.write("broken", l.replaced(swapped, "spec:\n", "spec:\n  versions: {runc: "+brokenRunc+"}\n"))
		l.mentions("the error", l.installer(failed, "apply", "--yes", "-f", "broken").output(), "no pod starts", "its old files were put back and it works again")
		runsRuntime(l, "m1", "n1")
		l.same("the containers", containers(l), before)
		l.settled()
	})
}

// mirrorWithBrokenRunc serves a program that only fails, with a checksum that matches, as these versions of runc.
// It gives the Clusterfile with that mirror, and the program's digest.
func (l lab) mirrorWithBrokenRunc(clusterfile string, versions ...string) (edited, digest string) {
	l.t.Helper()
	const program, listen, mirror = "#!/bin/sh\necho 'this runc is broken' >&2\nexit 1\n", gateway + ":8081", "http://" + gateway + ":8080"
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(program)))
	for _, version := range versions {
		folder := "overlay-files/github.com/opencontainers/runc/releases/download/v" + version
		l.ok(os.MkdirAll(filepath.Join(l.home, folder), 0o700))
		l.write(folder+"/runc.amd64", program)
		l.write(folder+"/runc.sha256sum", sum+"  runc.amd64\n")
	}
	server := filepath.Join(l.home, "overlay")
	build := exec.Command("go", "build", "-o", server, "./internal/overlay")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		l.failf("%s: %v\n%s", build, err, output)
	}
	l.background(nil, operator(server, listen, "overlay-files", mirror)...)
	// The operator's cache outlasts the lab, and remembers what each address has served.
	address := "http://" + listen + "/" + unique("run") + "/github.com"
	l.eventually("the other mirror answers", 30*time.Second, func(l lab) {
		l.sh("m1", `curl -fsS -m 5 "$1/opencontainers/runc/releases/download/v$2/runc.sha256sum"`, address, versions[0])
	})
	return l.replaced(clusterfile, mirror+"/github.com", address), "sha256:" + sum
}
