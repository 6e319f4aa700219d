package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"
)

const renewNow = "systemctl start installer-renew.service"

func TestLeftAlone(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 1})
	l.edit("  network:\n", "  certificates: {lifetime: 10m}\n  registry: {local: {enabled: true}}\n  network:\n")
	l.apply()
	for _, host := range l.hosts {
		l.create(deployment("on-"+host, host, ""))
	}
	pods := map[string]string{}
	for _, host := range l.hosts {
		pods[host] = l.running("on-"+host, 1)[0]
	}
	l.askToServe("forged", "n1", "n1", "m1")

	// The masters' own kubeconfigs outlast the operator's. Nothing below changes a host.
	ends, misses, looks := map[string][]time.Time{}, 0, 0
	for began := time.Now(); time.Since(began) < 25*time.Minute; time.Sleep(15 * time.Second) {
		master, host := threeMasters()[looks%3], l.hosts[looks%4]
		looks++
		// An API server drops its connections to kubelets as it takes up a new certificate, and a kubelet may be restarting.
		tries := 0
		l.via(master).eventually(master+" reads a log on "+host, 20*time.Second, func(l lab) {
			tries++
			l.equal("the log", l.kubectl("logs", pods[host]), "serving "+pods[host])
			l.ready(l.hosts...)
		})
		misses += min(tries-1, 1)
		if end := l.certificateAt(master, kubeDir+"pki/apiserver.crt").NotAfter; !slices.Contains(ends[master], end) {
			ends[master] = append(ends[master], end)
		}
	}
	l.t.Logf("MEASURED %d of %d looks in 25 minutes needed a second try", misses, looks)

	l.check("the masters renewed at different times", func(l lab) {
		var all []time.Time
		for _, master := range threeMasters() {
			if all = append(all, ends[master][1:]...); len(ends[master]) < 5 {
				l.failf("%s's certificates ended at %v", master, ends[master])
			}
		}
		slices.SortFunc(all, time.Time.Compare)
		closest := time.Hour
		for i := range all[1:] {
			closest = min(closest, all[i+1].Sub(all[i]))
		}
		if l.t.Logf("MEASURED %d renewals, at least %s apart", len(all), closest); closest < 10*time.Second {
			l.failf("the certificates ended at %v", ends)
		}
	})
	l.check("it is healthy, and nothing is overdue", func(l lab) {
		// A renewal restarts a master's scheduler, controller manager and registry.
		l.eventually("status passes", 90*time.Second, func(l lab) { l.same("the drift", l.status(done).Drift, nil) })
		l.installer(done, "certs", "check", "--warn-days", "0")
		l.via("m2").podReachesService("n1", "m3")
	})
	l.check("it has snapshots", func(l lab) {
		for _, master := range threeMasters() {
			l.mentions("the snapshots of "+master, l.sh(master, "ls /var/lib/installer/backups"), ".backup")
		}
	})
	l.check("the worker has no CA key, and got no other name", func(l lab) {
		l.equal("keys on n1", l.sh("n1", `find /etc/kubernetes /etc/installer -name '*.key'`), "")
		l.equal("the forged request", l.via("m1").get("{.status.conditions}{.status.certificate}", "csr", "forged"), "")
	})
}

// askToServe sends a request as a kubelet would, for one host's name and another's address.
func (l lab) askToServe(request, from, named, at string) {
	l.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	l.ok(err)
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject:  pkix.Name{CommonName: "system:node:" + from, Organization: []string{"system:nodes"}},
		DNSNames: []string{named}, IPAddresses: []net.IP{net.ParseIP(l.ip(at))},
	}, key)
	l.ok(err)
	text := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
	l.feeding(object("certificates.k8s.io/v1", "CertificateSigningRequest", request,
		fmt.Sprintf("{request: %s, signerName: kubernetes.io/kubelet-serving, usages: [digital signature, server auth]}", text))).
		kubectl("create", "--validate=false", "--as", "system:node:"+from, "--as-group", "system:nodes", "-f", "-")
}

func (l lab) approvesOnlyItsOwn(master, worker string) {
	l.askToServe("other-name", worker, master, worker)
	l.askToServe("other-address", worker, worker, master)
	old := l.served(worker, "--cacert", caFile).SerialNumber
	l.harm(hostSpoilt, worker, "rm /var/lib/kubelet/pki/kubelet.crt; systemctl restart kubelet")
	l.eventually("kubelet serves a certificate that it asked for", time.Minute, func(l lab) {
		l.sh(master, renewNow)
		if l.served(worker, "--cacert", caFile).SerialNumber.Cmp(old) == 0 {
			l.failf("it serves the old one")
		}
	})
	l.equal("the forged requests", l.get("{.items[*].status.conditions}", "csr", "other-name", "other-address"), "")
	l.eventually("the journal tells why", 10*time.Second, func(l lab) {
		l.mentions("the journal", l.sh(master, "journalctl --no-pager -u installer-renew"), "unapproved", worker+" asks for the")
	})
	l.installer(done, "certs", "check")
	l.settled()
}

func (l lab) renewsBetweenRuns(master string) {
	const config, scheduler = "/etc/installer/renewal.json", `pgrep -x kube-scheduler`
	end := func() time.Time { return l.certificateAt(master, kubeDir+"pki/etcd/peer.crt").NotAfter }
	before, pid := end(), l.sh(master, scheduler)
	// Beside five years, one is nearly over.
	l.sh(master, `systemctl stop installer-renew.timer; sed -i 's/"lifetime": [0-9]*/"lifetime": 157680000000000000/' "$1"`, config)
	l.sh(master, "mkdir -p /run/installer; flock /run/installer/lock "+renewNow)
	if !end().Equal(before) {
		l.failf("it renewed under the lock of a run")
	}
	l.sh(master, renewNow)
	if time.Until(end()) < 4*365*24*time.Hour {
		l.failf("the certificate ends at %s", end())
	}
	l.eventually("the scheduler runs anew", time.Minute, func(l lab) {
		if l.sh(master, scheduler) == pid {
			l.failf("it is still process %s", pid)
		}
	})
	l.kubeadmAcceptsCertificates(master)
	l.mentions("the plan", l.installer(drifted, "apply", "--dry-run", "--exit-code").output(), config+" has changed", "installer-renew.timer is stopped")
	l.installer(done, "apply")
	l.settled()
}
