package e2e

import (
	"crypto/x509/pkix"
	"testing"
	"time"
)

// TestRotationAlone moves one master from a CA of the user's to the next, and lets a second join in the pause.
func TestRotationAlone(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1, spares: 1})
	root := l.issue(pkix.Name{CommonName: "Lab root"}, true, 3650, nil)
	use := func(ca *issuedCert) {
		l.write("ca.crt", ca.certPEM)
		l.write("ca.key", ca.keyPEM)
	}
	// A company renews its intermediate under the same name.
	first, second := l.issue(pkix.Name{CommonName: "Lab clusters"}, true, 800, root), l.issue(pkix.Name{CommonName: "Lab clusters"}, true, 900, root)
	use(first)
	l.edit("spec:\n", "spec:\n  certificates:\n    ca: {cert: ca.crt, key: ca.key}\n")
	l.apply()
	l.kubectl("create", "secret", "generic", "kept", "--from-literal=value=abc")
	l.write("old.conf", l.installer(done, "kubeconfig").stdout)
	l.sh("m1", `cp -a "$1" "$2"`, pkiDir, oldKeysDir)

	l.step("what cannot work is refused", func(l lab) {
		l.changesNothing([]string{"m1", "n1"}, func() {
			l.mentions("the refusal", l.installer(refused, "rotate", "ca", "--yes").stderr, "is the cluster's CA already")
			l.write("ca.crt", second.certPEM)
			l.mentions("the refusal", l.installer(refused, "rotate", "ca", "--yes").stderr, "the key is not that of")
			l.mentions("the refusal", l.installer(refused, "apply").stderr, "installer rotate ca")
		})
	})
	l.step("one master rotates its CAs, and a worker joins in the pause", func(l lab) {
		use(second)
		l.installer(done, "rotate", "ca", "--yes", "--stop-after", "trust")
		l.mentions("the warnings", l.installer(done, "apply").stderr, "has not ended")
		// The controller manager signs its certificate.
		l.installer(done, "join", "--nodes", l.ip("s1"))
		l.installer(done, "rotate", "ca", "--yes")
		l.hasNewCAs("m1")
		for _, host := range l.hosts {
			l.equal("ca.crt on "+host, l.sh(host, `cat "$1"`, caFile)+"\n", second.certPEM)
		}
		l.isShutOut("old.conf", "Unauthorized")
		l.podReachesService("s1", "n1")
		l.settled()
	})
	l.check("an old copy of the file brings no CA back", func(l lab) {
		use(first)
		defer use(second)
		l.mentions("the refusal", l.installer(refused, "rotate", "ca", "--yes").stderr, "an earlier rotation has replaced")
	})
	l.step("it rotates its other keys, that for tokens at once", func(l lab) {
		token := l.kubectl("create", "token", "default")
		l.installer(done, "rotate", "service-account-key", "--now", "--yes")
		l.answersTokens("401", token)
		l.installer(done, "rotate", "encryption-key", "--yes")
		l.hasNewEncryptionKey("m1")
		l.podReachesService("s1", "n1")
		l.settled()
	})
	l.step("a reset leaves no key behind", func(l lab) {
		l.installer(done, "reset", "--yes")
		l.blank(l.hosts...)
	})
}

// TestExpiredCA brings back a cluster whose CAs have all expired.
func TestExpiredCA(t *testing.T) {
	l := up(t, layout{masters: 3, nodes: 1})
	const short = "  certificates: {lifetime: 3m, caLifetime: 3m}\n"
	l.edit("  network:\n", short+"  network:\n")
	l.apply()
	l.kubectl("create", "secret", "generic", "kept", "--from-literal=value=abc")
	time.Sleep(time.Until(l.certificateAt("m1", caFile).NotAfter.Add(2 * time.Second)))
	injected[certsExpired]++
	// The others keep their open connections.
	l.strike("stop", "m2")
	l.lab("start", "m2")
	l.edit(short, "  certificates: {lifetime: 30d, caLifetime: 1y}\n")
	l.mentions("the failure", l.exits(l.tryInstaller("certs", "renew", "--yes"), failed, refused).stderr, "installer rotate ca")
	l.eventually("m2 answers", time.Minute, func(l lab) { l.installer(done, "rotate", "ca", "--dry-run") })

	rotate := []string{"rotate", "ca", "--yes"}
	l.killAt(rotate, after("", "store-cas"))
	l.installer(done, rotate...)
	l.consistsOf(threeMasters(), "n1")
	l.equal("the Secret", l.secret("kept", "value"), "abc")
	l.installer(done, "certs", "check", "--warn-days", "7")
	l.podReachesService("m1", "n1")
}
