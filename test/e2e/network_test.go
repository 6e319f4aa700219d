package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"strings"
	"testing"
	"time"
)

func (l lab) nodeAddresses(host string) []string {
	l.t.Helper()
	return strings.Fields(l.get(`{.status.addresses[?(@.type=="InternalIP")].address}`, "node", host))
}

func TestDualStack(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1}, "--ipv6")
	// m1's IPv6 address is left for the installer to find.
	l.edit("100.64.0.0/16", "100.64.0.0/16,fd64::/56", "198.19.0.0/22", "198.19.0.0/22,fd19::/112",
		l.entry("n1"), "    - address: "+l.ip("n1")+"\n      nodeIP: "+l.ip("n1")+","+l.lab("ip", "n1", "--v6")+"\n")
	l.apply()
	l.consistsOf([]string{"m1"}, "n1")
	l.check("nodes have an address of each family", func(l lab) {
		for _, host := range l.hosts {
			l.same(host+"'s addresses", l.nodeAddresses(host), []string{l.ip(host), l.lab("ip", host, "--v6")})
		}
	})
	l.check("a pod reaches a Service on another host over both families", func(l lab) {
		l.mentions("the Service's addresses", strings.Join(l.podReachesService("m1", "n1"), " "), "198.19.", "fd19::")
	})
	l.check("a second apply changes nothing", func(l lab) { l.secondApplyChangesNothing(l.hosts...) })
}

func TestSecondNIC(t *testing.T) {
	l := up(t, layout{masters: 1, nodes: 1}, "--second-nic", "--no-default-route")
	for _, host := range l.hosts {
		second := l.lab("ip", host, "--second")
		l.edit(l.entry(host), "    - address: "+l.ip(host)+"\n      nodeIP: "+second+"\n")
		l.addresses[host] = second
		// The first network now carries only the operator's traffic, so any other use of it fails.
		l.sh(host, `nft "add table ip ssh-only; add chain ip ssh-only input { type filter hook input priority 0; }
			add rule ip ssh-only input iifname eth0 ip saddr != $1 drop"`, gateway)
	}
	l.apply()
	l.step("nodes and etcd and the VIP use the second network", func(l lab) {
		l.consistsOf([]string{"m1"}, "n1")
		l.routes([]string{"m1"}, "n1")
		for _, host := range l.hosts {
			l.same(host+"'s addresses", l.nodeAddresses(host), l.ips(host))
			l.equal(host+"'s default route", l.sh(host, "ip route show default"), "")
		}
	})
	l.check("a pod reaches a Service on another host", func(l lab) { l.podReachesService("m1", "n1") })
	l.check("kubelets serve certificates of the cluster's CA", func(l lab) {
		for _, host := range l.hosts {
			l.trustsKubelet(host)
		}
	})
	l.check("apply replaces a self-signed serving certificate", func(l lab) { l.replacesServingCertificate("n1", nil, 365*24*time.Hour) })
	l.check("apply renews a serving certificate that ends soon", func(l lab) {
		ca, err := tls.X509KeyPair([]byte(l.sh("m1", "cat "+caFile)), []byte(l.sh("m1", "cat /etc/kubernetes/pki/ca.key")))
		l.ok(err)
		l.replacesServingCertificate("n1", &ca, time.Hour)
	})
}

// certificate reads the first certificate in a text.
func (l lab) certificate(text string) *x509.Certificate {
	l.t.Helper()
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		l.failf("no certificate is in %q", text)
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	l.ok(err)
	return certificate
}

// served returns the certificate that a kubelet presents to m1.
func (l lab) served(host string, curlFlags ...string) *x509.Certificate {
	l.t.Helper()
	return l.certificate(l.sh("m1", `curl -sS -m 10 -o /dev/null -w '%{certs}' "$@"`, append(curlFlags, "https://"+l.ip(host)+":10250/healthz")...))
}

// trustsKubelet checks what metrics-server does: the node's address against the cluster's CA.
func (l lab) trustsKubelet(host string) {
	l.t.Helper()
	if ends := l.served(host, "--cacert", caFile).NotAfter; time.Until(ends) < 30*24*time.Hour {
		l.failf("%s's certificate ends at %s", host, ends)
	}
}

// replacesServingCertificate plants a certificate for apply to replace. With no CA, it signs itself.
func (l lab) replacesServingCertificate(host string, ca *tls.Certificate, lifetime time.Duration) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	l.ok(err)
	template := &x509.Certificate{
		// kubelet would ask for another at once if the names were not its own.
		Subject:  pkix.Name{CommonName: "system:node:" + host, Organization: []string{"system:nodes"}, SerialNumber: unique("planted")},
		DNSNames: []string{host}, IPAddresses: []net.IP{net.ParseIP(l.ip(host))},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(lifetime), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	l.ok(err)
	private, err := x509.MarshalECPrivateKey(key)
	l.ok(err)

	l.put(host, "/var/lib/kubelet/pki/kubelet.key", "600", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private})))
	l.put(host, "/var/lib/kubelet/pki/kubelet.crt", "644", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})))
	l.sh(host, "systemctl restart kubelet")
	l.eventually("kubelet serves the planted certificate", 30*time.Second, func(l lab) {
		l.equal("its name", l.served(host, "--insecure").Subject.SerialNumber, template.Subject.SerialNumber)
	})
	l.installer(drifted, "apply", "--dry-run", "--exit-code")
	l.installer(done, "apply", "--yes")
	l.eventually("kubelet serves a good certificate", 30*time.Second, func(l lab) { l.trustsKubelet(host) })
	l.settled()
}
