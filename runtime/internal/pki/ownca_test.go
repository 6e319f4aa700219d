package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"strings"
	"testing"
	"time"
)

type theirs struct {
	signer
	certPEM, keyPEM string
}

func armour(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// theirCA makes a CA that lasts a month, with a P-256 key if key is nil, and signed by itself if by is.
func theirCA(name string, key crypto.Signer, by *theirs, alter func(*x509.Certificate)) *theirs {
	if key == nil {
		key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 1, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if alter != nil {
		alter(template)
	}
	if by == nil {
		by = &theirs{signer: signer{cert: template, key: key}}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, by.cert, key.Public(), by.key))
	return &theirs{signer{cert: must(x509.ParseCertificate(der)), key: key}, armour("CERTIFICATE", der), armour("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))}
}

func adopt(cert, key string) (*Authority, error) {
	ca, err := ParseCA([]byte(cert))
	if err != nil {
		return nil, err
	}
	a, err := NewWithCA(ca, []byte(key), Policy{})
	if err == nil {
		_, err = a.Master(m1())
	}
	return a, err
}

func TestHoweverACAIsSavedTheClusterTrustsItAlone(t *testing.T) {
	root := theirCA("root", nil, nil, nil)
	middle := theirCA("middle", nil, root, nil)
	ca := theirCA("ours", nil, middle, nil)
	factors := must(rsa.GenerateKey(rand.Reader, 2048))
	old := theirCA("old", factors, nil, nil)
	both := func(alter func(string) string) [2]string { return [2]string{alter(ca.certPEM), alter(ca.keyPEM)} }
	for name, files := range map[string][2]string{
		"plain":             {ca.certPEM, ca.keyPEM},
		"a chain":           {ca.certPEM + middle.certPEM + root.certPEM, ca.keyPEM},
		"the root first":    {root.certPEM + middle.certPEM + ca.certPEM, ca.keyPEM},
		"glued and doubled": {strings.TrimSpace(middle.certPEM) + ca.certPEM + ca.certPEM, ca.keyPEM},
		"one file for both": {ca.keyPEM + ca.certPEM, ca.certPEM + ca.keyPEM},
		"SEC 1":             {ca.certPEM, armour("EC PARAMETERS", []byte{6}) + armour("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(ca.key.(*ecdsa.PrivateKey))))},
		"PKCS #1":           {old.certPEM, armour("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(factors))},
		"DER":               {string(ca.cert.Raw), string(must(x509.MarshalPKCS8PrivateKey(ca.key)))},
		"TRUSTED":           {armour("TRUSTED CERTIFICATE", []byte(string(ca.cert.Raw)+"\x30\x00")), ca.keyPEM},
		"on one line":       both(func(s string) string { return strings.ReplaceAll(s, "\n", " ") }),
		"BOM and CRLF":      both(func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") }),
		"text around":       both(func(s string) string { return "Bag Attributes\n  name: x\n" + s + "the end" }),
		"indented":          both(func(s string) string { return "  " + strings.ReplaceAll(s, "\n", " \n  ") }),
		"UTF-16":            both(func(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" }),
	} {
		want := ca
		if name == "PKCS #1" {
			want = old
		}
		a, err := adopt(files[0], files[1])
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if shared := a.Shared(); string(shared["pki/ca.crt"]) != want.certPEM || string(shared["pki/ca.key"]) != want.keyPEM || a.etcd.cert.Equal(want.cert) {
			t.Errorf("%s: ca.crt is\n%s", name, a.CACert())
		}
	}
}

func TestACAThatCannotServeIsRefusedWithTheCause(t *testing.T) {
	root := theirCA("root", nil, nil, nil)
	ca := theirCA("ours", nil, root, nil)
	with := func(key crypto.Signer, alter func(*x509.Certificate)) [2]string {
		made := theirCA("ours", key, root, alter)
		return [2]string{made.certPEM, made.keyPEM}
	}
	for want, files := range map[string][2]string{
		"holds no certificate":  {ca.keyPEM, ca.certPEM},
		"holds no key":          {ca.certPEM, ca.certPEM},
		"holds 2 keys":          {ca.certPEM, ca.keyPEM + root.keyPEM},
		"in it is damaged":      {ca.certPEM[:200], ca.keyPEM},
		"cut short":             {root.certPEM[:200] + ca.certPEM, ca.keyPEM},
		"the key is damaged":    {ca.certPEM, ca.keyPEM[:100]},
		"not one chain":         {ca.certPEM + theirCA("other", nil, nil, nil).certPEM, ca.keyPEM},
		`not that of "CN=ours"`: {ca.certPEM + root.certPEM, root.keyPEM},
		"is encrypted":          {ca.certPEM, armour("ENCRYPTED PRIVATE KEY", []byte("x"))},
		"openssl pkey":          {ca.certPEM, strings.Replace(ca.keyPEM, "\n", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n", 1)},
		"neither RSA nor ECDSA": with(ed25519.NewKeyFromSeed(make([]byte, 32)), nil),
		"too short":             with(must(rsa.GenerateKey(rand.Reader, 1024)), nil),
		"is not a CA":           with(nil, func(c *x509.Certificate) { c.IsCA = false }),
		"keyCertSign":           with(nil, func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageDigitalSignature }),
		"expired at":            with(nil, func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }),
		"not valid before":      with(nil, func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }),
		"incompatible key usage": with(nil, func(c *x509.Certificate) {
			c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
		}),
		"is not permitted": with(nil, func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} }),
	} {
		_, err := adopt(files[0], files[1])
		wantError(t, err, want)
	}
}

func FuzzOwnCA(f *testing.F) {
	ca := theirCA("ours", nil, nil, nil)
	f.Add(ca.certPEM, ca.keyPEM)
	f.Fuzz(func(t *testing.T, cert, key string) {
		if a, err := adopt(cert, key); err == nil && len(blocks(a.CACert())) != 1 {
			t.Errorf("ca.crt is\n%s", a.CACert())
		} else if err != nil && strings.Contains(err.Error(), strings.Split(ca.keyPEM, "\n")[2]) {
			t.Errorf("the error quotes the key: %v", err)
		}
	})
}
