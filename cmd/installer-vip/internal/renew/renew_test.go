package renew

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/installer/installer/internal/vip"
)

const (
	year   = 365 * 24 * time.Hour
	record = `{"members": [
		{"name": "m1", "role": "master", "state": "active", "nodeIP": ["192.0.2.11"]},
		{"name": "w1", "role": "node", "state": "active", "nodeIP": ["192.0.2.21", "2001:db8::21"]},
		{"name": "w2", "role": "node", "state": "active", "nodeIP": ["192.0.2.22"]},
		{"name": "gone", "role": "node", "state": "removed", "nodeIP": ["192.0.2.23"]}]}`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// issue signs with the certificate's own key if by is nil.
func issue(left time.Duration, by *tls.Certificate) *tls.Certificate {
	key := newKey()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "api", Organization: []string{"b", "a"}}, DNSNames: []string{"kubernetes"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-2 * year), NotAfter: time.Now().Add(left), BasicConstraintsValid: true,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if by == nil {
		template.Subject, template.IsCA, template.KeyUsage = pkix.Name{CommonName: "ca"}, true, x509.KeyUsageCertSign
		by = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, by.Leaf, key.Public(), by.PrivateKey))
	return &tls.Certificate{Certificate: [][]byte{der}, Leaf: must(x509.ParseCertificate(der)), PrivateKey: key}
}

type host struct {
	Master
	dir string
	ca  *tls.Certificate
}

func newHost(t *testing.T, caLeft time.Duration) *host {
	h := &host{dir: t.TempDir(), ca: issue(caLeft, nil)}
	h.put("ca.crt", asPEM("CERTIFICATE", h.ca.Leaf.Raw))
	h.put("ca.key", asPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(h.ca.PrivateKey))))
	h.Master = Master{Now: time.Now(), Renewal: vip.Renewal{
		Node: "m1", Record: h.put("cluster.json", record), CAs: []string{h.dir + "/ca"}, Lifetime: year, Restarts: h.dir + "/restarts",
	}}
	return h
}

func (h *host) put(name, text string) string {
	path := filepath.Join(h.dir, name)
	must(0, os.WriteFile(path, []byte(text), 0o640))
	return path
}

func (h *host) read(name string) string {
	return string(must(os.ReadFile(filepath.Join(h.dir, name))))
}

func (h *host) hold(name string, c *tls.Certificate) {
	h.Certificates = append(h.Certificates, vip.Certificate{Path: h.put(name, asPEM("CERTIFICATE", c.Leaf.Raw))})
}

func (h *host) leaf(name string) *x509.Certificate { return must(parseFile([]byte(h.read(name)))).leaf }

func (h *host) renewAll() error {
	due, err := h.Due()
	must(0, due.Renew(io.Discard))
	return err
}

func TestARenewalChangesOnlyTheExpiry(t *testing.T) {
	h := newHost(t, 10*year)
	old := issue(-time.Hour, h.ca)
	h.hold("api.crt", old)
	const before, after = "users:\n- name: s\n  user:\n    client-certificate-data: ", "\n    client-key-data: S0VZ\n"
	conf := h.put("scheduler.conf", before+base64.StdEncoding.EncodeToString([]byte(asPEM("CERTIFICATE", issue(year/3, h.ca).Leaf.Raw)))+after)
	h.Certificates = append(h.Certificates, vip.Certificate{Path: h.dir + "/super-admin.conf"}, vip.Certificate{Path: conf, Pod: "kube-scheduler", Stamp: h.put("stamp", "0")})
	if err := h.renewAll(); err != nil {
		t.Fatal(err)
	}
	end := h.Now.Add(year).Truncate(time.Second)
	describe := func(c *x509.Certificate) string {
		return fmt.Sprintf("%x %x", c.RawSubject, c.RawSubjectPublicKeyInfo) + fmt.Sprint(c.DNSNames, c.IPAddresses, c.ExtKeyUsage, c.KeyUsage, c.IsCA, c.NotBefore)
	}
	if now := h.leaf("api.crt"); describe(now) != describe(old.Leaf) || !now.NotAfter.Equal(end) || now.CheckSignatureFrom(h.ca.Leaf) != nil ||
		now.SerialNumber.Cmp(old.Leaf.SerialNumber) == 0 {
		t.Errorf("got %s until %s, want %s until %s", describe(now), now.NotAfter, describe(old.Leaf), end)
	}
	if text := h.read("scheduler.conf"); !strings.HasPrefix(text, before) || !strings.HasSuffix(text, after) || !h.leaf("scheduler.conf").NotAfter.Equal(end) {
		t.Errorf("the kubeconfig is now:\n%s", text)
	}
	if got, want := fmt.Sprint(h.read("restarts"), h.read("stamp"), must(os.Stat(conf)).Mode()), fmt.Sprintf("kube-scheduler\n%d\n-rw-r-----", end.Unix()); got != want {
		t.Errorf("the restarts, the stamp and the mode are %q, want %q", got, want)
	}
	if again := must(h.Due()).Paths(); again != nil {
		t.Errorf("due again: %v", again)
	}
}

func TestADamagedOrForeignFileStaysAndStopsNoOther(t *testing.T) {
	h := newHost(t, 10*year)
	h.Certificates = []vip.Certificate{{Path: h.put("empty.crt", "")}}
	h.hold("foreign.crt", issue(time.Hour, issue(year, nil)))
	h.hold("api.crt", issue(time.Hour, h.ca))
	h.put("cluster.json", "{")
	foreign := h.read("foreign.crt")
	if err := fmt.Sprint(h.renewAll()); !strings.Contains(err, "empty.crt: it holds no certificate") || !strings.Contains(err, "cluster.json") {
		t.Errorf("got %s", err)
	}
	if h.read("foreign.crt") != foreign || h.read("empty.crt") != "" || time.Until(h.leaf("api.crt").NotAfter) < year/2 {
		t.Error("want api.crt renewed, and nothing else")
	}
}

func TestAFileThatCannotBeWrittenRestartsNothingAndRenewsNoOtherTwice(t *testing.T) {
	h := newHost(t, 10*year)
	h.hold("api.crt", issue(time.Hour, h.ca))
	// The name of its temporary copy is too long.
	stuck := strings.Repeat("a", 250)
	h.hold(stuck, issue(time.Hour, h.ca))
	h.Certificates[1].Pod = "kube-scheduler"
	err := must(h.Due()).Renew(io.Discard)
	if _, noted := os.Stat(h.Restarts); err == nil || noted == nil {
		t.Errorf("the renewal gave %v, and the note of restarts %v", err, noted)
	}
	if due := must(h.Due()).Paths(); !slices.Equal(due, []string{h.dir + "/" + stuck}) {
		t.Errorf("due again: %v", due)
	}
}

func TestACertificateThatEndsWithItsCAIsRenewedOnce(t *testing.T) {
	h := newHost(t, 48*time.Hour)
	h.hold("api.crt", issue(time.Hour, h.ca))
	must(0, h.renewAll())
	if end, again := h.leaf("api.crt").NotAfter, must(h.Due()).Paths(); !end.Equal(h.ca.Leaf.NotAfter) || again != nil {
		t.Errorf("it ends at %s and the CA at %s; due again: %v", end, h.ca.Leaf.NotAfter, again)
	}
}

func TestMastersRenewInTimeAndNeverTogether(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lifetime := rapid.SampledFrom([]time.Duration{10 * time.Minute, 24 * time.Hour, year, 10 * year}).Draw(t, "lifetime")
		now, tick := time.Unix(rapid.Int64Range(1.7e9, 2.7e9).Draw(t, "start"), 0), lifetime/120
		expiries := slices.Repeat([]time.Time{now.Add(lifetime)}, rapid.IntRange(1, 7).Draw(t, "masters"))
		for range 600 {
			now = now.Add(tick)
			renewing := 0
			for i, expiry := range expiries {
				if left := expiry.Sub(now); left < lifetime/2 {
					t.Fatalf("master %d has only %s left", i, left)
				} else if (turns{lifetime, i, len(expiries)}).due(now, expiry) {
					expiries[i], renewing = now.Add(lifetime), renewing+1
					if left > lifetime/4*3 {
						t.Fatalf("master %d renews with %s left", i, left)
					}
				}
			}
			if renewing > 1 {
				t.Fatalf("%d masters renew at %s", renewing, now)
			}
		}
	})
}

func newRequest(change func(*request, *x509.CertificateRequest)) (r request) {
	r.Spec.SignerName, r.Spec.Username = servingSigner, "system:node:w1"
	r.Spec.Groups, r.Spec.Usages = []string{nodesGroup, "system:authenticated"}, []string{"digital signature", "server auth"}
	asked := &x509.CertificateRequest{
		Subject:  pkix.Name{CommonName: "system:node:w1", Organization: []string{nodesGroup}},
		DNSNames: []string{"w1"}, IPAddresses: []net.IP{net.ParseIP("192.0.2.21"), net.ParseIP("2001:db8::21")},
	}
	change(&r, asked)
	if r.Spec.Request == nil {
		r.Spec.Request = []byte(asPEM("CERTIFICATE REQUEST", must(x509.CreateCertificateRequest(rand.Reader, asked, newKey()))))
	}
	return r
}

func TestOnlyAMembersRequestForItselfIsSound(t *testing.T) {
	type asked = x509.CertificateRequest
	members := must(newHost(t, year).members())
	for want, change := range map[string]func(*request, *asked){
		"<nil>":                  func(*request, *asked) {},
		`the name "w2"`:          func(_ *request, a *asked) { a.DNSNames = append(a.DNSNames, "w2") },
		`the name "kubernetes"`:  func(_ *request, a *asked) { a.DNSNames = []string{"kubernetes"} },
		"the address 192.0.2.11": func(_ *request, a *asked) { a.IPAddresses[1] = net.ParseIP("192.0.2.11") },
		"CN=system:node:w2":      func(_ *request, a *asked) { a.Subject.CommonName = "system:node:w2" },
		"O=system:masters":       func(_ *request, a *asked) { a.Subject.Organization = append(a.Subject.Organization, "system:masters") },
		"something else":         func(_ *request, a *asked) { a.URIs = []*url.URL{{Scheme: "spiffe", Host: "a"}} },
		"else than its name":     func(_ *request, a *asked) { a.DNSNames, a.IPAddresses = nil, nil },
		"w2 asks for the":        func(r *request, _ *asked) { r.Spec.Username = "system:node:w2" },
		`node:gone" is no node`:  func(r *request, _ *asked) { r.Spec.Username = "system:node:gone" },
		`"w1" is no node`:        func(r *request, _ *asked) { r.Spec.Username = "w1" },
		`node:w1" is no node`:    func(r *request, _ *asked) { r.Spec.Groups = []string{"system:authenticated"} },
		"not for a kubelet's":    func(r *request, _ *asked) { r.Spec.Usages = append(r.Spec.Usages, "client auth") },
		"serving certificate":    func(r *request, _ *asked) { r.Spec.SignerName = "kubernetes.io/kube-apiserver-client" },
		"holds no request":       func(r *request, _ *asked) { r.Spec.Request = []byte("text") },
	} {
		if got := fmt.Sprint(newRequest(change).judge(members)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestApproveTakesEveryPageAndLeavesWhatOthersHaveSettled(t *testing.T) {
	h := newHost(t, year)
	named := func(name string, change func(*request)) []request {
		return []request{newRequest(func(r *request, _ *x509.CertificateRequest) {
			r.Metadata.Name, r.Metadata.ResourceVersion = name, "7"
			change(r)
		})}
	}
	pages := map[string][]request{
		"": slices.Concat(
			named("denied", func(r *request) { r.Status.Conditions = []struct{ Type string }{{"Denied"}} }),
			named("forged", func(r *request) { r.Spec.Username = "system:node:w2" }),
			named("taken", func(*request) {}),
		),
		"next": named("sound", func(*request) {}),
	}
	var patched []string
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodGet {
			page := req.FormValue("continue")
			fmt.Fprintf(w, `{"metadata": {"continue": %q}, "items": %s}`, map[string]string{"": "next"}[page], must(json.Marshal(pages[page])))
			return
		}
		var patch request
		must(0, json.NewDecoder(req.Body).Decode(&patch))
		patched = append(patched, fmt.Sprint(strings.TrimPrefix(req.URL.Path, requests), " ", patch.Metadata.ResourceVersion, patch.Status.Conditions))
		if strings.Contains(req.URL.Path, "taken") {
			w.WriteHeader(http.StatusConflict)
		}
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*issue(year, h.ca)}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	server.TLS.ClientCAs.AddCert(h.ca.Leaf)
	server.StartTLS()
	defer server.Close()
	h.API = netip.MustParseAddrPort(server.Listener.Addr().String())

	var log strings.Builder
	if err := h.Approve(t.Context(), &log); err != nil {
		t.Fatal(err)
	}
	if want := []string{"/taken/approval 7[{Approved}]", "/sound/approval 7[{Approved}]"}; !slices.Equal(patched, want) || !strings.Contains(log.String(), `left "forged"`) {
		t.Errorf("patched %q, want %q; the log:\n%s", patched, want, &log)
	}
}

func FuzzParseFile(f *testing.F) {
	old, renewed := issue(year, nil).Leaf.Raw, issue(year, nil).Leaf.Raw
	f.Add(asPEM("CERTIFICATE", old) + asPEM("CERTIFICATE", old))
	f.Add("- client-certificate-data: \"" + base64.StdEncoding.EncodeToString([]byte(asPEM("CERTIFICATE", old))) + "\"\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseFile([]byte(text))
		if err != nil {
			return
		}
		if again, err := parseFile(parsed.with(renewed)); err != nil || !slices.Equal(again.leaf.Raw, renewed) || !slices.Equal(again.after, parsed.after) {
			t.Errorf("%q does not take a new certificate: %v", text, err)
		}
	})
}
