package pki

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// pemMarker is a BEGIN or END line, with the blanks around it.
var pemMarker = regexp.MustCompile(`\s*(-----(BEGIN|END) ([A-Z0-9 ]+)-----)\s*`)

// decodePEM gives the blocks whose type ends in suffix, and counts their BEGIN lines: pem.Decode silently skips a
// damaged block. It also skips one whose BEGIN or END does not start a line, so each gets a line of its own first.
func decodePEM(data []byte, suffix string) (decoded []*pem.Block, markers int) {
	// Without its zero bytes, UTF-16 is ASCII as far as PEM goes.
	data = pemMarker.ReplaceAll(bytes.ReplaceAll(data, []byte{0}, nil), []byte("\n$1\n"))
	for _, marker := range pemMarker.FindAllStringSubmatch(string(data), -1) {
		if marker[2] == "BEGIN" && strings.HasSuffix(marker[3], suffix) {
			markers++
		}
	}
	return slices.DeleteFunc(blocks(data), func(b *pem.Block) bool { return !strings.HasSuffix(b.Type, suffix) }), markers
}

// savedCertificates reads the distinct certificates of a PEM or DER file.
func savedCertificates(data []byte) (certs []*x509.Certificate, err error) {
	if cert, err := x509.ParseCertificate(data); err == nil {
		return []*x509.Certificate{cert}, nil
	}
	decoded, markers := decodePEM(data, "CERTIFICATE")
	if len(decoded) < markers {
		return nil, errors.New("a certificate in it is damaged or cut short\n  export it again")
	}
	for _, block := range decoded {
		// OpenSSL's TRUSTED CERTIFICATE has settings of its own after the certificate.
		var first asn1.RawValue
		var cert *x509.Certificate
		_, err := asn1.Unmarshal(block.Bytes, &first)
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
	keys, markers := decodePEM(data, "PRIVATE KEY")
	switch {
	case markers > 1:
		return nil, fmt.Errorf("the key file holds %d keys\n  keep only that of the CA", markers)
	case len(keys) == 0:
	case strings.HasPrefix(keys[0].Type, "ENCRYPTED") || keys[0].Headers["Proc-Type"] != "":
		return nil, errors.New("the key is encrypted, and masters need it in the clear\n" +
			"  decrypt a copy with: openssl pkey -in KEY -out COPY; delete the copy once the cluster stands")
	default:
		data = keys[0].Bytes
	}
	key, err := parseKey(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: data}))
	switch {
	case err == nil:
		return key, nil
	case markers == 0:
		return nil, errors.New("the key file holds no key\n  name a file with a BEGIN PRIVATE KEY line; openssl pkcs12 -nodes converts a .p12 or .pfx")
	}
	return nil, errors.New("the key is damaged, or neither RSA nor ECDSA\n  Kubernetes signs only with those, in PKCS #1, SEC 1 or PKCS #8 form")
}
