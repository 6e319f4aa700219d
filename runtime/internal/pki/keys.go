package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// quickKey takes microseconds to make, where RSA takes up to seconds.
const quickKey = "ECDSA-P256"

func generator(keyType string) (func() (crypto.Signer, error), error) {
	if curve, ok := map[string]elliptic.Curve{"ECDSA-P256": elliptic.P256(), "ECDSA-P384": elliptic.P384()}[keyType]; ok {
		return func() (crypto.Signer, error) { return ecdsa.GenerateKey(curve, rand.Reader) }, nil
	}
	if bits, ok := map[string]int{"RSA-2048": 2048, "RSA-3072": 3072, "RSA-4096": 4096}[keyType]; ok {
		return func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, bits) }, nil
	}
	return nil, fmt.Errorf("unknown key type %q: use ECDSA-P256, ECDSA-P384, RSA-2048, RSA-3072 or RSA-4096", keyType)
}

func newKey(keyType string) (crypto.Signer, []byte, error) {
	generate, err := generator(keyType)
	if err != nil {
		return nil, nil, err
	}
	key, err := generate()
	if err != nil {
		return nil, nil, err
	}
	var block pem.Block
	switch k := key.(type) {
	case *rsa.PrivateKey:
		block.Type, block.Bytes = "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(k)
	case *ecdsa.PrivateKey:
		block.Type = "EC PRIVATE KEY"
		block.Bytes, err = x509.MarshalECPrivateKey(k)
	}
	return key, pem.EncodeToMemory(&block), err
}

func blocks(data []byte) (all []*pem.Block) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		all = append(all, block)
	}
	return all
}

// parseKey accepts what kubeadm does. Its errors quote nothing of the key.
func parseKey(data []byte) (crypto.Signer, error) {
	for _, block := range blocks(data) {
		if !strings.HasSuffix(block.Type, "PRIVATE KEY") {
			continue
		}
		if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
			return key, nil
		}
		if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
			return key, nil
		}
		if key, err := x509.ParsePKCS8PrivateKey(block.Bytes); err == nil {
			switch key.(type) {
			case *rsa.PrivateKey, *ecdsa.PrivateKey:
				return key.(crypto.Signer), nil
			}
		}
	}
	return nil, errors.New("no unencrypted RSA or ECDSA key in PEM form")
}

var errNoCertificate = errors.New("no certificate in PEM form")

func parseCertificate(data []byte) (*x509.Certificate, error) {
	for _, block := range blocks(data) {
		if block.Type == "CERTIFICATE" {
			return x509.ParseCertificate(block.Bytes)
		}
	}
	return nil, errNoCertificate
}

func pairs(key crypto.Signer, public crypto.PublicKey) bool {
	own, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && own.Equal(public)
}

// sign leaves the serial number to the standard library, which draws a random one.
func sign(template *x509.Certificate, key crypto.Signer, by *signer) ([]byte, error) {
	template.BasicConstraintsValid = true
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	if _, ok := key.(*rsa.PrivateKey); ok {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	der, err := x509.CreateCertificate(rand.Reader, template, by.cert, key.Public(), by.key)
	if err != nil {
		return nil, fmt.Errorf("cannot sign a certificate for %q: %w", template.Subject.CommonName, err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), nil
}
