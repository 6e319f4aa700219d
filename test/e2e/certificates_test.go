package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// issuedCert is a certificate of the user's own PKI.
type issuedCert struct {
	cert            *x509.Certificate
	key             *rsa.PrivateKey
	certPEM, keyPEM string
}

// issue signs a certificate that lasts for days, with its own key if by is nil.
func (l lab) issue(subject pkix.Name, isCA bool, days int, by *issuedCert) *issuedCert {
	l.t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	l.ok(err)
	template := &x509.Certificate{
		Subject: subject, NotBefore: time.Now().AddDate(0, 0, -7), NotAfter: time.Now().AddDate(0, 0, days),
		IsCA: isCA, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature,
	}
	if isCA {
		template.KeyUsage |= x509.KeyUsageCertSign
	}
	if by == nil {
		by = &issuedCert{cert: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, by.cert, key.Public(), by.key)
	l.ok(err)
	cert, err := x509.ParseCertificate(der)
	l.ok(err)
	return &issuedCert{cert, key, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))}
}

// createsWithOwnCA uses an intermediate that ends long before certificates.lifetime, saved as Windows would.
func (l lab) createsWithOwnCA(root, intermediate *issuedCert) {
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	l.write("chain.pem", windows(root.certPEM+"subject=Lab clusters\n"+intermediate.certPEM))
	l.write("ca.key", root.keyPEM)
	l.edit("spec:\n", "spec:\n  certificates:\n    ca: {cert: chain.pem, key: ca.key}\n")
	l.mentions("the refusal", l.installer(refused, "apply").stderr, "spec.certificates.ca", "the key is not that of")
	l.mentions("the findings", l.installer(failed, "check").stdout, "the key is not that of")
	l.blank("m1", "n1")

	l.write("ca.key", windows(intermediate.keyPEM))
	l.mentions("the warnings", l.installer(done, "apply").stderr, `the CA "CN=Lab clusters" expires on`)
	l.ready("m1", "n1")
	l.podReachesService("m1", "n1")
	for _, host := range l.hosts {
		l.equal("ca.crt on "+host, l.sh(host, `cat "$1"`, caFile)+"\n", intermediate.certPEM)
	}
}

func (l lab) trustsOnlyTheIntermediate(root, intermediate *issuedCert) {
	block, _ := pem.Decode([]byte(l.sh("m1", `cat "$1"`, kubeDir+"pki/apiserver.crt")))
	served, err := x509.ParseCertificate(block.Bytes)
	l.ok(err)
	chain := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), DNSName: apiName}
	chain.Roots.AddCert(root.cert)
	chain.Intermediates.AddCert(intermediate.cert)
	_, err = served.Verify(chain)
	l.ok(err)

	l.put("n1", "/root/chain.pem", "600", intermediate.certPEM+root.certPEM)
	for by, want := range map[*issuedCert]string{intermediate: "200", root: "401"} {
		client := l.issue(pkix.Name{CommonName: "employee", Organization: []string{"system:masters"}}, false, 1, by)
		l.put("n1", "/root/client.pem", "600", client.certPEM+client.keyPEM)
		l.equal("the answer to a client of "+by.cert.Subject.CommonName, l.sh("n1", `curl -sS -m 10 --noproxy '*' -o /dev/null -w '%{http_code}' \
			--cacert /root/chain.pem --cert /root/client.pem "https://$1:6443/api/v1/nodes"`, apiName), want)
	}
}

func (l lab) needsTheCAFilesNoMore(root *issuedCert) {
	l.ok(os.Remove(filepath.Join(l.home, "ca.key")))
	l.secondApplyChangesNothing("m1", "n1")
	l.write("chain.pem", root.certPEM)
	l.mentions("the refusal", l.installer(refused, "apply").stderr, `spec.certificates.ca is "CN=Lab root"`, "installer rotate ca")
	l.ok(os.Remove(filepath.Join(l.home, "chain.pem")))
	l.edit("{cert: chain.pem, key: ca.key}", "{cert: elsewhere/chain.pem, key: elsewhere/ca.key}")
	l.settled()
}

type certificateReport struct {
	OK    bool
	Hosts []struct {
		Name         string
		Certificates []struct{ Path, Kind, State string }
	}
	Problems []string
}

// certificates gives "HOST PATH KIND STATE" for each.
func (l lab) certificates(code int, flags ...string) (all, problems []string) {
	l.t.Helper()
	report := decode[certificateReport](l, l.installer(code, append([]string{"certs", "check", "-o", "json"}, flags...)...).stdout)
	for _, h := range report.Hosts {
		for _, c := range h.Certificates {
			all = append(all, strings.Join([]string{h.Name, c.Path, c.Kind, c.State}, " "))
		}
	}
	return all, report.Problems
}

func (l lab) checksCertificates(root *issuedCert) {
	var want []string
	add := func(host, kind, folder, names string) {
		for name := range strings.FieldsSeq(names) {
			want = append(want, host+" "+folder+name+" "+kind+" ok")
		}
	}
	for _, host := range l.hosts {
		add(host, "ca", "", caFile)
		add(host, "kubeconfig", kubeDir, "kubelet.conf")
		add(host, "certificate", "/var/lib/kubelet/pki/", "kubelet.crt kubelet-client-current.pem")
	}
	add("n1", "ca", "/etc/installer/", "vip/ca.crt")
	add("m1", "certificate", "/etc/installer/", "registry/tls.crt")
	add("m1", "ca", kubeDir+"pki/", "front-proxy-ca.crt etcd/ca.crt")
	add("m1", "kubeconfig", kubeDir, "admin.conf super-admin.conf controller-manager.conf scheduler.conf")
	add("m1", "certificate", kubeDir+"pki/", `apiserver.crt apiserver-kubelet-client.crt apiserver-etcd-client.crt front-proxy-client.crt
		etcd/server.crt etcd/peer.crt etcd/healthcheck-client.crt`)
	got, _ := l.certificates(done)
	l.same("the certificates", got, want)

	table := l.installer(failed, "certs", "check", "--warn-days", "4000").stdout
	l.mentions("the table", table, "expiring", "installer certs renew", "installer rotate ca")
	l.same("lines over 80 columns", slices.DeleteFunc(lines(table), func(line string) bool { return len(line) <= 80 }), nil)

	const theirs = kubeDir + "pki/of others/oidc.crt"
	l.put("m1", theirs, "644", l.issue(pkix.Name{CommonName: "oidc"}, false, -1, root).certPEM)
	got, _ = l.certificates(failed)
	l.same("the certificates", got, append(want, "m1 "+theirs+" certificate expired"))
	l.sh("m1", `rm -r "${1%/*}"`, theirs)
}

func (l lab) issuesLimitedKubeconfig() {
	admin := filepath.Join(l.home, stateDir, "kubeconfig")
	l.ok(os.Rename(admin, admin+".away"))
	l.write("alice.conf", l.installer(done, "kubeconfig", "--user", "alice", "--group", "developers", "--ttl", "1h").stdout)
	if _, err := os.Stat(admin); err == nil {
		l.failf("the admin kubeconfig was written")
	}
	l.ok(os.Rename(admin+".away", admin))

	asAlice := func(args ...string) result {
		return l.try(operator("kubectl", append([]string{"--kubeconfig", "alice.conf"}, args...)...)...)
	}
	l.mentions("the answer", l.exits(asAlice("get", "pods"), 1).stderr, "Forbidden", `User "alice"`)
	l.kubectl("create", "rolebinding", "developers", "--clusterrole", "view", "--group", "developers")
	l.eventually("alice may list pods", 30*time.Second, func(l lab) { l.exits(asAlice("get", "pods"), 0) })
	l.mentions("the answer", l.exits(asAlice("get", "pods", "-n", "kube-system"), 1).stderr, "Forbidden")

	l.mentions("the warnings", l.installer(done, "kubeconfig", "--user", "bob", "--ttl", "1y").stderr, "cuts the ttl of 1y short", "cannot be revoked")
}
