package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// CA is a CA or intermediate that was made elsewhere, without its key and without the CAs above it.
//
// The chain is dropped on purpose. kubeadm gives pki/ca.crt to the API server as the CAs of its clients, so with a root
// in it, every certificate below that root could log in under any name. The controller manager would not sign with it either.
type CA struct{ cert *x509.Certificate }

// ParseCA reads one CA's certificate, or its chain in any order, and takes the CA at the chain's lower end.
func ParseCA(data []byte) (*CA, error) {
	chain, err := savedCertificates(data)
	if err != nil {
		return nil, err
	}
	ends := slices.DeleteFunc(slices.Clone(chain), func(above *x509.Certificate) bool {
		return slices.ContainsFunc(chain, func(below *x509.Certificate) bool { return issued(above, below) })
	})
	if len(ends) != 1 {
		var names []string
		for _, cert := range chain {
			names = append(names, fmt.Sprintf("%q", cert.Subject))
		}
		return nil, fmt.Errorf("its certificates (%s) are not one chain\n  keep only the certificate of the CA that is to sign", strings.Join(names, ", "))
	}
	switch cert := ends[0]; {
	case !cert.IsCA:
		return nil, fmt.Errorf("%q is not a CA\n  ask for an intermediate with basicConstraints CA:TRUE", cert.Subject)
	case cert.KeyUsage != 0 && cert.KeyUsage&x509.KeyUsageCertSign == 0:
		return nil, fmt.Errorf("%q may not sign certificates\n  ask for one with the key usage keyCertSign", cert.Subject)
	}
	return &CA{ends[0]}, nil
}

// issued goes by names, since Go will not check the SHA-1 signatures of old chains. Nothing is trusted on its word.
func issued(above, below *x509.Certificate) bool {
	return bytes.Equal(below.RawIssuer, above.RawSubject) && !bytes.Equal(below.RawSubject, above.RawSubject)
}

// Fingerprint is what Authority.Fingerprint gives for a cluster with this CA.
func (ca *CA) Fingerprint() string { return fingerprint(ca.cert) }

// Subject is the CA's distinguished name.
func (ca *CA) Subject() string { return ca.cert.Subject.String() }

// NewWithCA is New with ca as the cluster's CA. Those of etcd and the front proxy are still new: what ca signs
// elsewhere must not log in to etcd. Its errors quote nothing of the key.
func NewWithCA(ca *CA, savedKey []byte, policy Policy) (*Authority, error) {
	cert, key, err := ca.files(savedKey, policy.now())
	if err != nil {
		return nil, err
	}
	fresh, err := New(policy)
	if err != nil {
		return nil, err
	}
	files := fresh.Shared()
	files[clusterCA+".crt"], files[clusterCA+".key"] = cert, key
	return Load(files, policy)
}

// files gives the CA and its key as masters store them.
func (ca *CA) files(savedKey []byte, now time.Time) (certPEM, keyPEM []byte, err error) {
	key, err := parseSavedKey(savedKey)
	if err != nil {
		return nil, nil, err
	}
	if err := ca.check(key, now); err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.cert.Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

// SharesKey says whether the CA has the key of the first certificate in a file.
func (ca *CA) SharesKey(bundle []byte) bool {
	other, err := parseCertificate(bundle)
	return err == nil && bytes.Equal(other.RawSubjectPublicKeyInfo, ca.cert.RawSubjectPublicKeyInfo)
}

func (ca *CA) check(key crypto.Signer, now time.Time) error {
	weak := false
	switch k := key.(type) {
	case *rsa.PrivateKey:
		weak = k.N.BitLen() < 2048
	case *ecdsa.PrivateKey:
		weak = k.Params().BitSize < 256
	}
	switch cert := ca.cert; {
	case !pairs(key, cert.PublicKey):
		return fmt.Errorf("the key is not that of %q\n  name that CA's own key; of a chain, the lowest CA is the one that signs", cert.Subject)
	case weak:
		return errors.New("the key is too short\n  use a CA with RSA of 2048 bits or more, or ECDSA on P-256 or above")
	case !now.Before(cert.NotAfter):
		return fmt.Errorf("%q expired at %s\n  have it issued anew", cert.Subject, cert.NotAfter.Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		return fmt.Errorf("%q is not valid before %s\n  check this machine's clock, or wait until then", cert.Subject, cert.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// CAExpiry is when the cluster's CA expires, and with it all that it signed.
func (a *Authority) CAExpiry() time.Time { return a.cluster.cert.NotAfter }

// vouches fails if clients would reject a certificate that s has just signed: a CA from elsewhere may be limited to
// certain names or uses.
func (s *signer) vouches(certPEM []byte, now time.Time) error {
	cert, err := parseCertificate(certPEM)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(s.cert)
	if now.After(cert.NotAfter) {
		now = cert.NotAfter // Certificates count in whole seconds.
	}
	for _, usage := range cert.ExtKeyUsage {
		if _, err := cert.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage}}); err != nil {
			return fmt.Errorf("the CA %q cannot vouch for %q: %w\n  it must allow serverAuth, clientAuth and all of the cluster's names and addresses",
				s.cert.Subject, cert.Subject.CommonName, err)
		}
	}
	return nil
}
