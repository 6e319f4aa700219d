package pki

import (
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// savedBlock finds PEM however it was saved. encoding/pem skips, without a word, a block that is indented, follows
// a byte order mark, or was joined to the one before with no line break.
var savedBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)(?:-----END [A-Z0-9 ]+-----|\z)`)

type saved struct{ kind, body string }

func savedBlocks(data []byte) (all []saved) {
	// Without its zero bytes, UTF-16 is ASCII as far as PEM goes.
	for _, match := range savedBlock.FindAllStringSubmatch(strings.ReplaceAll(string(data), "\x00", ""), -1) {
		all = append(all, saved{match[1], match[2]})
	}
	return all
}

func (s saved) der() ([]byte, error) {
	return base64.StdEncoding.DecodeString(strings.Join(strings.Fields(s.body), ""))
}

// savedCertificates reads the distinct certificates of a PEM or DER file.
func savedCertificates(data []byte) (certs []*x509.Certificate, err error) {
	if cert, err := x509.ParseCertificate(data); err == nil {
		return []*x509.Certificate{cert}, nil
	}
	for _, block := range savedBlocks(data) {
		if !strings.HasSuffix(block.kind, "CERTIFICATE") {
			continue
		}
		// OpenSSL's TRUSTED CERTIFICATE has settings of its own after the certificate.
		var first asn1.RawValue
		var cert *x509.Certificate
		der, err := block.der()
		if err == nil {
			_, err = asn1.Unmarshal(der, &first)
		}
		if err == nil {
			cert, err = x509.ParseCertificate(first.FullBytes)
		}
		if err != nil {
			return nil, fmt.Errorf("a certificate in it is damaged: %w\n  export it again", err)
		}
		if !slices.ContainsFunc(certs, cert.Equal) {
			certs = append(certs, cert)
		}
	}
	if len(certs) == 0 {
		return nil, errors.New("it holds no certificate\n  name a file with a BEGIN CERTIFICATE line; openssl pkcs12 and openssl pkcs7 convert other forms")
	}
	return certs, nil
}

// parseSavedKey reads the one key of a PEM or DER file.
func parseSavedKey(data []byte) (crypto.Signer, error) {
	keys := slices.DeleteFunc(savedBlocks(data), func(s saved) bool { return !strings.HasSuffix(s.kind, "PRIVATE KEY") })
	switch {
	case len(keys) > 1:
		return nil, fmt.Errorf("the key file holds %d keys\n  keep only that of the CA", len(keys))
	case len(keys) == 0:
	case strings.HasPrefix(keys[0].kind, "ENCRYPTED") || strings.Contains(keys[0].body, "Proc-Type:"):
		return nil, errors.New("the key is encrypted, and masters need it in the clear\n" +
			"  decrypt a copy with: openssl pkey -in KEY -out COPY; delete the copy once the cluster stands")
	default:
		data, _ = keys[0].der() // What does not decode is no key either.
	}
	key, err := parseKey(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: data}))
	switch {
	case err == nil:
		return key, nil
	case len(keys) == 0:
		return nil, errors.New("the key file holds no key\n  name a file with a BEGIN PRIVATE KEY line; openssl pkcs12 -nodes converts a .p12 or .pfx")
	}
	return nil, errors.New("the key is damaged, or neither RSA nor ECDSA\n  Kubernetes signs only with those, in PKCS #1, SEC 1 or PKCS #8 form")
}
