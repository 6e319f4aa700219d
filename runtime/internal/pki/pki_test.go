package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("want an error with %q, got: %v", want, err)
	}
}

func m1() Master {
	return Master{
		Name: "m1", Addresses: []netip.Addr{netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("192.0.2.11")},
		APISANs: []string{"*.Example.com", "192.0.2.11", "m1"}, EtcdServerSANs: []string{"etcd.example.com"}, EtcdPeerSANs: []string{"192.0.2.99"},
		ServiceIPs: []netip.Addr{netip.MustParseAddr("10.96.0.1")}, DNSDomain: "site.local", ClusterName: "prod", Endpoint: "api.local:6443",
	}
}

func TestAMasterGetsKubeadmsFiles(t *testing.T) {
	const own = "2001:db8::1 192.0.2.11 127.0.0.1 ::1"
	want := map[string]string{
		"pki/apiserver.crt": "pki/ca CN=kube-apiserver server [m1 localhost kubernetes kubernetes.default kubernetes.default.svc " +
			"kubernetes.default.svc.site.local api.local *.example.com] [" + own + " 10.96.0.1]",
		"pki/apiserver-kubelet-client.crt": "pki/ca CN=kube-apiserver-kubelet-client client [] []",
		"pki/front-proxy-client.crt":       "pki/front-proxy-ca CN=front-proxy-client client [] []",
		"pki/apiserver-etcd-client.crt":    "pki/etcd/ca CN=kube-apiserver-etcd-client client [] []",
		"pki/etcd/healthcheck-client.crt":  "pki/etcd/ca CN=kube-etcd-healthcheck-client client [] []",
		"pki/etcd/server.crt":              "pki/etcd/ca CN=m1 server client [m1 localhost etcd.example.com] [" + own + "]",
		"pki/etcd/peer.crt":                "pki/etcd/ca CN=m1 server client [m1 localhost] [" + own + " 192.0.2.99]",
		"admin.conf":                       "kubernetes-admin@prod https://api.local:6443 pki/ca CN=kubernetes-admin,O=kubeadm:cluster-admins client [] []",
		"super-admin.conf":                 "kubernetes-super-admin@prod https://api.local:6443 pki/ca CN=kubernetes-super-admin,O=system:masters client [] []",
		"controller-manager.conf":          "system:kube-controller-manager@prod https://[2001:db8::1]:6443 pki/ca CN=system:kube-controller-manager client [] []",
		"scheduler.conf":                   "system:kube-scheduler@prod https://[2001:db8::1]:6443 pki/ca CN=system:kube-scheduler client [] []",
	}
	a := must(New(Policy{}))
	files := must(a.Master(m1()))
	if len(files) != len(want)+7 {
		t.Errorf("got %v", slices.Sorted(maps.Keys(files)))
	}
	for path, want := range want {
		got, certPEM, keyPEM := "", files[path], files[strings.Replace(path, ".crt", ".key", 1)]
		if strings.HasSuffix(path, ".conf") {
			var c kubeconfig
			if err := yaml.UnmarshalStrict(files[path], &c); err != nil || !bytes.Equal(c.Clusters[0].Cluster.CA, a.CACert()) {
				t.Fatalf("%s: %v", path, err)
			}
			got, certPEM, keyPEM = c.CurrentContext+" "+c.Clusters[0].Cluster.Server+" ", c.Users[0].User.Cert, c.Users[0].User.Key
		}
		got += describe(a, certPEM, keyPEM)
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", path, got, want)
		}
	}
	certPEM, keyPEM, _ := a.Serving("w1", m1().Addresses[1:])
	if got := describe(a, certPEM, keyPEM); got != "pki/ca CN=system:node:w1,O=system:nodes server [w1] [192.0.2.11]" {
		t.Errorf("kubelet: %s", got)
	}
}

// describe names the CAs and the uses for which a certificate verifies.
func describe(a *Authority, certPEM, keyPEM []byte) (text string) {
	cert := must(tls.X509KeyPair(certPEM, keyPEM)).Leaf
	for _, ca := range []string{clusterCA, frontProxyCA, etcdCA} {
		roots, uses := x509.NewCertPool(), ""
		roots.AppendCertsFromPEM(a.Shared()[ca+".crt"])
		for i, use := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
			if _, err := cert.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{use}}); err == nil {
				uses += []string{" server", " client"}[i]
			}
		}
		if uses != "" {
			text += fmt.Sprintf("%s %s%s", ca, cert.Subject, uses)
		}
	}
	return fmt.Sprintf("%s %v %v", text, cert.DNSNames, cert.IPAddresses)
}

func TestEachClientReachesOnlyItsOwnServer(t *testing.T) {
	a := must(New(Policy{}))
	files := must(a.Master(m1()))
	api, etcd := must(a.APIClientTLS(Identity{User: "ops"})), must(a.EtcdClientTLS())
	for path, c := range map[string]struct{ own, other *tls.Config }{"pki/apiserver": {api, etcd}, "pki/etcd/server": {etcd, api}} {
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.TLS = &tls.Config{
			Certificates: []tls.Certificate{must(tls.X509KeyPair(files[path+".crt"], files[path+".key"]))},
			ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: c.own.RootCAs,
		}
		server.StartTLS()
		defer server.Close()
		stranger := &tls.Config{RootCAs: c.own.RootCAs, Certificates: c.other.Certificates}
		for config, want := range map[*tls.Config]bool{c.own: true, c.other: false, stranger: false} {
			resp, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config}}).Get(server.URL)
			if err == nil {
				resp.Body.Close()
			}
			if (err == nil) != want {
				t.Errorf("%s: want success %v, got %v", path, want, err)
			}
		}
	}
}

func TestALeafStartsEarlyAndNeverOutlivesItsCA(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	shared := must(New(Policy{Now: start, CALifetime: 100 * time.Hour})).Shared()
	at := func(age time.Duration) *Authority {
		return must(Load(shared, Policy{Now: start.Add(age * time.Hour), Lifetime: 10 * time.Hour}))
	}
	for _, c := range []struct{ age, asked, end time.Duration }{{0, 0, 10}, {5, 1, 6}, {95, 0, 100}, {0, 500, 100}} {
		config := must(at(c.age).Kubeconfig("c", "h:1", "", Identity{User: "u", Lifetime: c.asked * time.Hour}))
		cert := must(parseCertificate(must(embeddedCertificate(config))))
		if !must(Expiry(config)).Equal(start.Add(c.end*time.Hour)) || !cert.NotBefore.Equal(start.Add(c.age*time.Hour-10*time.Minute)) {
			t.Errorf("%+v: valid from %s to %s", c, cert.NotBefore, cert.NotAfter)
		}
	}
	_, err := at(100).Master(m1())
	wantError(t, err, "expired at 2030-01-05")
	_, err = at(-1).EtcdClientTLS()
	wantError(t, err, "clock")
}

func TestAnAuthorityOfOneKeyTypeLoadsUnchangedAndSignsAnother(t *testing.T) {
	for _, keyType := range []string{"ECDSA-P384", "RSA-2048"} {
		made := must(New(Policy{KeyType: keyType}))
		files := made.Shared()
		files["pki/ca.key"] = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(made.cluster.key))})
		a := must(Load(files, Policy{}))
		if !maps.EqualFunc(a.Shared(), files, bytes.Equal) || a.Fingerprint() != must(Fingerprint(made.CACert())) {
			t.Errorf("%s changed on loading", keyType)
		}
		certPEM, keyPEM, _ := a.Client(Identity{User: "u"})
		if got := describe(made, certPEM, keyPEM); got != "pki/ca CN=u client [] []" || !strings.HasPrefix(keyType, a.cluster.cert.PublicKeyAlgorithm.String()) {
			t.Errorf("%s: %s", keyType, got)
		}
	}
}

func TestAMissingDamagedOrForeignFileIsNamed(t *testing.T) {
	a, other := must(New(Policy{})), must(New(Policy{})).Shared()
	for _, path := range SharedPaths() {
		for _, content := range [][]byte{nil, other[path][:100], other[path]} {
			files := a.Shared()
			files[path] = content
			_, err := Load(files, Policy{})
			wantError(t, err, path)
		}
	}
	files := a.Shared()
	files["pki/ca.crt"], files["pki/ca.key"], _ = a.Client(Identity{User: "u"})
	_, err := Load(files, Policy{})
	wantError(t, err, "not a CA")
}

func TestBadRequestsAreRefused(t *testing.T) {
	_, err := New(Policy{KeyType: "Ed25519"})
	wantError(t, err, "RSA-2048")
	a := must(New(Policy{}))
	for want, spoil := range map[string]func(*Master){
		`"api:6443" cannot`: func(m *Master) { m.APISANs = []string{"api:6443"} },
		`"a..b" cannot`:     func(m *Master) { m.EtcdPeerSANs = []string{"a..b"} },
		`"invalid IP"`:      func(m *Master) { m.Addresses[0] = netip.Addr{} },
		"needs a name":      func(m *Master) { m.Addresses = nil },
		"not host:port":     func(m *Master) { m.Endpoint = "api" },
	} {
		m := m1()
		spoil(&m)
		_, err := a.Master(m)
		wantError(t, err, want)
	}
	_, err = a.Kubeconfig("c", "http://h", "", Identity{User: "u"})
	wantError(t, err, "https://host:port")
	_, err = Expiry([]byte("users: [{name: node, user: {client-certificate: /current.pem}}]"))
	wantError(t, err, "/current.pem")
}

func FuzzExpiryGivesATimeOrAnError(f *testing.F) {
	a := must(New(Policy{}))
	f.Add(a.CACert())
	f.Add(must(a.Kubeconfig("no", "h:1", "x: y", Identity{User: "1e3"})))
	f.Add([]byte("users: [{name: a}, {name: b}]"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if end, err := Expiry(data); err != nil && !end.IsZero() {
			t.Errorf("got both %s and %v", end, err)
		}
	})
}
