package inputs

import (
	"fmt"
	"io"
	"os"

	"github.com/installer/installer/internal/home"
	"github.com/installer/installer/runtime/internal/pki"
)

// pemLimit is far more than any chain.
const pemLimit = 1 << 20

// OwnCA is the content of spec.certificates.ca.
type OwnCA struct {
	*pki.CA
	Key []byte
}

// ReadOwnCA reads the certificate of spec.certificates.ca.
func (in *Inputs) ReadOwnCA() (*pki.CA, error) {
	path := in.File.Spec.Certificates.CA.Cert
	data, err := readUnbundled("cert", path)
	if err != nil {
		return nil, err
	}
	ca, err := pki.ParseCA(data)
	if err != nil {
		return nil, fmt.Errorf("spec.certificates.ca.cert: %s: %w", path, err)
	}
	return ca, nil
}

// LoadOwnCA reads it with its key.
func (in *Inputs) LoadOwnCA() error {
	ca, err := in.ReadOwnCA()
	if err != nil {
		return err
	}
	key, err := readUnbundled("key", in.File.Spec.Certificates.CA.Key)
	if err == nil {
		in.OwnCA = &OwnCA{ca, key}
	}
	return err
}

// readUnbundled keeps out of Files, all of which goes into a bundle.
func readUnbundled(field, path string) (data []byte, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("spec.certificates.ca.%s: %w\n  put the file there, or fix the path; a bundle never holds it", field, err)
		}
	}()
	if path, err = home.Expand(path); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if data, err = io.ReadAll(io.LimitReader(file, pemLimit+1)); len(data) > pemLimit {
		return nil, fmt.Errorf("%s is too large for a certificate or a key", path)
	}
	return data, err
}
