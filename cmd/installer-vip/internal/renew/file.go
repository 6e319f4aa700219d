package renew

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"regexp"
	"slices"
)

// embedded finds a kubeconfig's certificate. Changing only those bytes keeps the rest as its writer left it.
var embedded = regexp.MustCompile(`(?m)^[ -]*client-certificate-data: *["']?([A-Za-z0-9+/=]+)`)

// file is a certificate's file or a kubeconfig, cut where its first certificate lies.
type file struct {
	leaf          *x509.Certificate
	before, after []byte
	inKubeconfig  bool
}

func parseFile(data []byte) (f file, err error) {
	text := data
	if at := embedded.FindSubmatchIndex(data); at != nil {
		f = file{before: data[:at[2]], after: data[at[3]:], inKubeconfig: true}
		if text, err = base64.StdEncoding.DecodeString(string(data[at[2]:at[3]])); err != nil {
			return f, err
		}
	}
	block, rest := pem.Decode(text)
	if block == nil || block.Type != "CERTIFICATE" {
		return f, errors.New("it holds no certificate")
	}
	if !f.inKubeconfig {
		f.after = rest
	}
	f.leaf, err = x509.ParseCertificate(block.Bytes)
	return f, err
}

// with gives the file with another certificate in that place.
func (f file) with(der []byte) []byte {
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	if f.inKubeconfig {
		text = base64.StdEncoding.AppendEncode(nil, text)
	}
	return slices.Concat(f.before, text, f.after)
}

// issuedBy says whether the CA signed the file's certificate.
func (f file) issuedBy(ca *x509.Certificate) bool {
	return bytes.Equal(f.leaf.RawIssuer, ca.RawSubject) && f.leaf.CheckSignatureFrom(ca) == nil
}
