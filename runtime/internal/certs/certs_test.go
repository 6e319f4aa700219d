package certs

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/installer/installer/runtime/internal/pki"
)

func TestCertificatesAreJudgedByTheFirstToExpireAndUnreadableOnesAreProblems(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now()
	made := func(ago, lifetime time.Duration) (ca, leaf []byte) {
		authority, err := pki.New(pki.Policy{Now: now.Add(-ago), Lifetime: lifetime})
		if err == nil {
			leaf, _, err = authority.Client(pki.Identity{User: "a"})
		}
		if err != nil {
			t.Fatal(err)
		}
		return authority.CACert(), leaf
	}
	ca, good := made(0, 31*day)
	_, soon := made(0, 29*day)
	_, over := made(2*day, day)
	_, early := made(-day, 99*day)
	out := "/etc/kubernetes/token.conf -\n/etc/kubernetes/pki/empty.crt \n"
	for path, text := range map[string][]byte{
		"pki/ca.crt": ca, "admin.conf": good, "pki/apiserver.crt": over, "pki/a b.crt": slices.Concat(ca, soon), "pki/early.crt": early,
	} {
		out += "/etc/kubernetes/" + path + " " + base64.StdEncoding.EncodeToString(text) + "\n"
	}
	certs, problems := parseCertificates(out, []string{"/etc/kubernetes/admin.conf", "/missing"}, now, 30*day)
	var got []string
	for _, c := range certs {
		got = append(got, fmt.Sprint(strings.TrimPrefix(c.Path, "/etc/kubernetes/"), " ", c.Kind, " ", c.State, " ", c.Renewable))
	}
	if want := []string{
		"admin.conf kubeconfig ok true", "pki/a b.crt certificate expiring false", "pki/apiserver.crt certificate expired true",
		"pki/ca.crt ca ok false", "pki/early.crt certificate early false",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if len(problems) != 2 || !strings.Contains(problems[0], "empty.crt holds no") || !strings.Contains(problems[1], "lacks /missing") {
		t.Errorf("got %q", problems)
	}
}

func FuzzParseCertificates(f *testing.F) {
	f.Add("/a b -\n/c LS0t\n")
	f.Fuzz(func(t *testing.T, out string) {
		if certs, problems := parseCertificates(out, nil, time.Now(), 0); len(certs)+len(problems) > strings.Count(out, "\n")+1 {
			t.Errorf("got %v and %q", certs, problems)
		}
	})
}
