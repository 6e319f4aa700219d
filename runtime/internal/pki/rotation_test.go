package pki

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"maps"
	"net/netip"
	"testing"
	"time"

	"github.com/installer/installer/runtime/internal/record"
)

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rotated gives the authority after a whole rotation of its CAs.
func rotated(t *testing.T, old *Authority) *Authority {
	t.Helper()
	both, fresh, err := old.WithNewCAs(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	next, held := both.WithBridges(sure(both.BridgesTo(fresh[0]))).At(record.Rotation{Of: record.CAs, Stage: record.Drop, New: fresh})
	if !held {
		t.Fatal("the new CAs are not held")
	}
	return next
}

func acceptedBy(ca *Authority, chain []byte, usage x509.ExtKeyUsage) bool {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	options.Roots.AppendCertsFromPEM(ca.CACert())
	options.Intermediates.AppendCertsFromPEM(chain)
	_, err := sure(parseCertificate(chain)).Verify(options)
	return err == nil
}

func served(a *Authority) []byte {
	address := []netip.Addr{netip.MustParseAddr("192.0.2.11")}
	return sure(a.Master(Master{Name: "m1", Addresses: address, ServiceIPs: address, Endpoint: "api.local:6443"}))["pki/apiserver.crt"]
}

func TestBridgesLeadServersToEarlierCAsAndLetNobodyIn(t *testing.T) {
	all := []*Authority{sure(New(Policy{}))}
	for range maxBridges + 1 {
		all = append(all, rotated(t, all[len(all)-1]))
	}
	last := all[len(all)-1]
	for i, earlier := range all {
		if got, want := acceptedBy(earlier, served(last), x509.ExtKeyUsageServerAuth), i > 0; got != want {
			t.Errorf("a client of CA %d accepts the API server: %t", i, got)
		}
	}
	before := all[len(all)-2]
	for by, to := range map[*Authority]*Authority{before: last, last: before} {
		cert, _, err := by.Client(Identity{User: "admin"})
		if err != nil || acceptedBy(to, append(cert, last.Bridges()...), x509.ExtKeyUsageClientAuth) {
			t.Errorf("a client logs in across a bridge, or has no certificate: %v", err)
		}
	}
	if len(before.WithBridges(last.Bridges()).Bridges()) > 0 {
		t.Error("a CA presents the bridges of another")
	}
}

func TestACAThatMayHaveNoneBelowItSignsNoBridge(t *testing.T) {
	key, keyPEM, err := newKey(quickKey)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "own"}, NotAfter: time.Now().Add(year), IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	own := sure(ParseCA(sure(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
	old := sure(NewWithCA(own, keyPEM, Policy{}))
	if chain := served(rotated(t, old)); old.CanBridge() || len(blocks(chain)) != 1 {
		t.Errorf("CanBridge is %t, and the chain has %d certificates", old.CanBridge(), len(blocks(chain)))
	}
}

func TestEachStageIsTheSameFromAnyHalfWrittenPair(t *testing.T) {
	old := sure(New(Policy{}))
	withCAs, cas, _ := old.WithNewCAs(nil, nil)
	withKey, id, _ := old.WithNewTokenKey()
	for both, r := range map[*Authority]record.Rotation{withCAs: {Of: record.CAs, New: cas}, withKey: {Of: record.TokenKey, New: []string{id}}} {
		at := func(stage record.Stage) Files { r.Stage = stage; a, _ := both.At(r); return a.Shared() }
		name, stages := PathsOf(r.Of)[0], record.Stages()
		for i, stage := range stages[1:] {
			before, after := at(stages[i]), at(stage)
			for _, written := range PathsOf(r.Of)[:2] {
				half := maps.Clone(before)
				half[written] = after[written]
				got, held := Arrange(name, half, r)
				if !held || !maps.EqualFunc(got, Files{name: after[name], PathsOf(r.Of)[1]: after[PathsOf(r.Of)[1]]}, bytes.Equal) {
					t.Errorf("%s with only %s written does not come to the stage %s", r.Of, written, stage)
				}
			}
		}
		if _, held := old.At(r); held {
			t.Errorf("the keys from before hold the new %s", r.Of.Noun())
		}
	}
}

func TestTheTokenKeysIDIsThatOfItsPublicHalf(t *testing.T) {
	a := sure(New(Policy{}))
	public, _ := pem.Decode(a.Shared()["pki/sa.pub"])
	if id := a.TokenKeyID(); id != keyID(public.Bytes) || len(id) != 43 {
		t.Errorf("the ID is %q", id)
	}
}

func FuzzReadToken(f *testing.F) {
	part := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	whole := part(`{"kid": "key"}`) + "." + part(`{"kid": "claimed", "kubernetes.io": {"namespace": "shop", "pod": {"name": "web", "uid": "1"}}}`)
	if got := ReadToken(whole); got != (Token{"key", "shop/web", "1"}) {
		f.Errorf("got %+v", got)
	}
	for _, seed := range []string{whole, whole + ".signature", "", ".", "eyJ.eyJ", whole[:30]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if token := ReadToken(text); (token.Pod == "") != (token.PodUID == "") {
			t.Errorf("got %+v", token)
		}
	})
}
