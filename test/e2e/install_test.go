package e2e

import (
	"encoding/base64"
	"slices"
	"testing"
)

func threeMasters() []string { return []string{"m1", "m2", "m3"} }

// TestSmoke is the main story, with one worker in a VM for the sake of IPVS.
func TestSmoke(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 2, vms: 1, spares: 1})
	masters, workers := threeMasters(), []string{"n1", "n2", "v1"}
	// Hosts without zstd get their programs in another form.
	l.sh("n2", "rm /usr/bin/zstd")
	l.apply()
	l.checkNewCluster(masters, workers)
	l.check("the VIP uses IPVS in the VM and nftables elsewhere", func(l lab) { l.usesIPVSWherePossible(workers...) })
	l.check("a flushed table is repaired", func(l lab) { l.repairsFlushedTable(masters, "n1", "v1") })
	l.check("an invalid containerd setting is rolled back", lab.rollsBackContainerd)
	l.check("a worker joins and is deleted", func(l lab) {
		l.installer(done, "join", "--nodes", l.ip("s1"))
		l.consistsOf(masters, "n1", "n2", "v1", "s1")
		l.listed("Clusterfile", masters, "n1", "n2", "v1", "s1")
		l.routes(masters, "s1")
		l.installer(done, "delete", "--nodes", l.ip("s1"), "--yes")
		l.consistsOf(masters, workers...)
		l.listed("Clusterfile", masters, workers...)
		l.blank("s1")
	})
	l.step("a restore brings back the backup's Secret and a pod runs on", func(l lab) {
		l.setSecret("first")
		carriesOn := l.tenant("n1")
		l.installer(done, "backup", "--out", "lab.backup")
		l.setSecret("second")
		l.timed("a restore onto three live masters", "restore", "--from", "lab.backup", "--yes")
		l.secretIs("first")
		l.restored(masters, workers...)
		carriesOn(l)
	})
	l.check("with the first master off a Deployment scales and new pods get DNS", func(l lab) { l.survivesTheFirstMaster(masters, workers...) })
}

func TestInstall(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 3, spares: 1})
	l.check("kubeadm accepts the rendered configs", lab.kubeadmAcceptsRenderedConfigs)
	l.apply()
	l.checkNewCluster(threeMasters(), []string{"n1", "n2", "n3"})
	l.check("ordinary kubeadm plans an upgrade", lab.kubeadmPlansUpgrade)
	l.check("ordinary kubeadm joins a fourth master", func(l lab) { l.kubeadmJoinsMaster("s1", threeMasters()) })
}

func TestSingleMaster(t *testing.T) {
	l := up(t, layout{masters: 1})
	l.apply()
	l.checkNewCluster([]string{"m1"}, nil)
	l.check("the master takes pods", func(l lab) {
		l.create(deployment("anywhere", "", ""))
		l.running("anywhere", 1)
	})
	l.check("the last master cannot be deleted", func(l lab) {
		l.changesNothing(l.hosts, func() { l.installer(refused, "delete", "--masters", "m1", "--yes", "--force") })
	})
}

// checkNewCluster holds what must be true straight after any first apply.
func (l lab) checkNewCluster(masters, workers []string) {
	hosts := slices.Concat(masters, workers)
	l.step("all nodes are Ready and all masters vote", func(l lab) {
		l.consistsOf(masters, workers...)
		l.equal("kubelet's version", l.get("{.status.nodeInfo.kubeletVersion}", "node", hosts[len(hosts)-1]), l.kubernetes)
		l.routes(masters, workers...)
	})
	l.check("the kubeconfig is private and apply says where it is", lab.kubeconfigIsPrivate)
	l.check("a pod reaches a Service by name and logs and exec work", func(l lab) {
		l.podReachesService(hosts[max(0, len(hosts)-2)], hosts[len(hosts)-1])
	})
	known := map[string]string{}
	l.check("a Secret is encrypted and readable through each master and audited", func(l lab) {
		value := l.secretIsEncrypted(masters...)
		known["the Secret"], known["the Secret in base64"] = value, base64.StdEncoding.EncodeToString([]byte(value))
	})
	if len(workers) > 0 {
		l.check("no worker holds admin credentials or a CA key", func(l lab) { l.workersHoldNoKeys(masters[0], workers...) })
	}
	l.check("kubeadm accepts the certificates", func(l lab) { l.kubeadmAcceptsCertificates(masters[len(masters)-1]) })
	l.check("a second apply changes nothing", func(l lab) { l.secondApplyChangesNothing(hosts...) })
	l.check("no secret is in any log", func(l lab) { l.logsHoldNoSecret(known, hosts...) })
}
