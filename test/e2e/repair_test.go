package e2e

import (
	"slices"
	"syscall"
	"testing"
	"time"
)

// takeoverLimit is the promise for the lock of a run that went silent, with its stray command.
const takeoverLimit = 30 * time.Second

func TestRepair(t *testing.T) {
	l := up(t, layout{masters: 1, spares: 1}, "--second-nic")
	masters, public := []string{"m1"}, l.lab("ip", "m1", "--second")
	l.edit("spec:\n", "spec:\n  api:\n    publicAddress: "+public+"\n")
	l.apply()
	l.check("the kubeconfig uses the public address and the certificate holds it", func(l lab) {
		l.mentions("the kubeconfig", l.read(stateDir+"/kubeconfig"), "server: https://"+public+":6443")
		l.ready("m1")
	})
	l.step("the lock of a frozen run is taken over and its command ended", func(l lab) {
		command := []string{"join", "--nodes", l.ip("s1")}
		frozen := l.startInstaller(command)
		if l.reach(frozen, during("s1", "import-images", importing)) < 0 {
			l.failf("the run ended before the import:\n%s", frozen.wait())
		}
		l.ok(syscall.Kill(frozen.pid, syscall.SIGSTOP))
		injected[processHarmed]++
		// Its content is on the host already, so the import would end by itself.
		began, stray := time.Now(), l.sh("s1", "pkill -STOP -x ctr; "+importing)

		next := l.startInstaller(command)
		if l.reach(next, before("", "download")) < 0 {
			l.failf("the next run did not take over:\n%s", next.wait())
		}
		took := time.Since(began)
		if l.t.Logf("MEASURED the lock was taken over after %.1f s", took.Seconds()); took > takeoverLimit {
			l.failf("want at most %s", takeoverLimit)
		}
		if slices.Contains(lines(l.trySh("s1", importing).stdout), stray) {
			l.failf("the frozen run's import still runs")
		}
		l.ok(syscall.Kill(frozen.pid, syscall.SIGCONT))
		l.exits(frozen.wait(), failed)
		l.exits(next.wait(), done)
		l.consistsOf(masters, "s1")
	})
	l.check("a worker that knows no live master is repaired", func(l lab) {
		l.put("s1", "/var/lib/installer/vip/masters.json", "644", `{"format": 1, "addresses": ["198.18.9.9"]}`)
		l.harm(hostSpoilt, "s1", "pkill -x installer-vip")
		l.installer(drifted, "apply", "--dry-run", "--exit-code")
		l.apply()
		l.routes(masters, "s1")
	})
	l.check("a worker that boots has its VIP before kubelet needs it", func(l lab) {
		// With the pod out of the way, nothing else can have made the table.
		const manifest = kubeDir + "manifests/installer-vip.yaml"
		l.sh("s1", `mv "$1" /root/vip.yaml`, manifest)
		defer l.sh("s1", `mv /root/vip.yaml "$1"`, manifest)
		l.strike("stop", "s1")
		l.lab("start", "s1")
		l.routes(masters, "s1")
	})
	l.check("a reimaged worker rejoins and keeps others' labels", func(l lab) {
		l.kubectl("label", "node", "s1", "theirs=kept")
		l.strike("wipe", "s1")
		l.apply()
		l.consistsOf(masters, "s1")
		l.equal("the label", l.get("{.metadata.labels.theirs}", "node", "s1"), "kept")
	})
	l.check("a master may move to another SSH address", func(l lab) {
		l.edit(l.entry("m1"), "    - "+public+"\n")
		l.installer(done, "apply", "--prune")
		l.consistsOf(masters, "s1")
		l.settled()
	})
	l.check("prune removes the last worker and the master takes pods again", func(l lab) {
		l.edit(l.ip("s1"), "")
		l.installer(drifted, "apply", "--dry-run", "--exit-code")
		l.installer(refused, "apply", "--prune")
		l.installer(done, "apply", "--prune", "--yes")
		l.consistsOf(masters)
		l.blank("s1")
		l.equal("the master's taints", l.get("{.spec.taints}", "node", "m1"), "")
	})
}

func TestNoPodNetwork(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1})
	l.edit("  network:\n", "  network:\n    cni: none\n")
	l.mentions("the result", l.installer(done, "apply").stdout, "your pod network")
	l.equal("the nodes", l.get("{.items[*].metadata.name}", "nodes"), "m1 n1")
	l.equal("flannel", l.kubectl("get", "namespace", "kube-flannel", "--ignore-not-found"), "")
	l.equal("CNI configs", l.sh("n1", "find /etc/cni -type f"), "")
	l.settled()
}
