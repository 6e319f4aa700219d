package pki

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
)

// A bridge is the cluster's CA, certified by the one before it. API servers present it after their own certificate, so that
// a program which read the old CA as it started goes on trusting them. It is good only for servers, and no part of the
// cluster trusts the CA that signed it, so it lets nobody in.

// maxBridges bounds the chain. Each rotation adds one.
const maxBridges = 4

// WithBridges gives the same authority, whose API servers present these.
func (a *Authority) WithBridges(bridges []byte) *Authority {
	next := *a
	next.policy.Bridges = bridges
	return &next
}

// Bridges gives those that lead to the CA which signs, and have not expired.
func (a *Authority) Bridges() (chain []byte) {
	for i, block := range blocks(a.policy.Bridges) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil || i == maxBridges || !a.policy.now().Before(cert.NotAfter) || i == 0 && !pairs(a.cluster.key, cert.PublicKey) {
			break
		}
		chain = append(chain, pem.EncodeToMemory(block)...)
	}
	return chain
}

// CanBridge says whether the cluster's CA may vouch for another CA.
func (a *Authority) CanBridge() bool {
	return !a.cluster.cert.MaxPathLenZero && a.policy.now().Before(a.cluster.cert.NotAfter)
}

// BridgesTo gives the bridges of the CA with this fingerprint, which must be in ca.crt already. There are none unless CanBridge.
func (a *Authority) BridgesTo(successor string) ([]byte, error) {
	for _, block := range blocks(a.CACert()) {
		cert, err := x509.ParseCertificate(block.Bytes)
		switch {
		case err != nil || fingerprint(cert) != successor:
			continue
		case pairs(a.cluster.key, cert.PublicKey) && bytes.Equal(cert.RawSubject, a.cluster.cert.RawSubject):
			return a.Bridges(), nil // It is the same CA with another date.
		case !a.CanBridge():
			return nil, nil
		}
		der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
			RawSubject: cert.RawSubject, SubjectKeyId: cert.SubjectKeyId, AuthorityKeyId: a.cluster.cert.SubjectKeyId,
			NotBefore: a.policy.now().Add(-backdate), NotAfter: a.cluster.cert.NotAfter,
			IsCA: true, BasicConstraintsValid: true, MaxPathLen: -1,
			KeyUsage: x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}, a.cluster.cert, cert.PublicKey, a.cluster.key)
		return slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), a.Bridges()), err
	}
	return nil, fmt.Errorf("%s lacks the new CA %s", a.cluster.path, successor)
}
