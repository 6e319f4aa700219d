package inputs

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/etcd"
)

// ErrNoEtcdFiles says that this machine has none of an external etcd's files.
var ErrNoEtcdFiles = errors.New("none of the files that spec.etcd.external names is on this machine")

// EtcdCredentials reads the files of an external etcd. They hold a key, so they neither enter a bundle nor come from one.
func EtcdCredentials(e clusterfile.ExternalEtcd) (*etcd.Credentials, error) {
	var apart Inputs
	var failures error
	absent := 0
	read := func(field, path string) []byte {
		data, err := apart.local(field+" of spec.etcd.external", path, nil)
		failures = errors.Join(failures, err)
		if errors.Is(err, fs.ErrNotExist) {
			absent++
		}
		return data
	}
	ca, cert, key := read("caFile", e.CAFile), read("certFile", e.CertFile), read("keyFile", e.KeyFile)
	if absent == 3 {
		return nil, ErrNoEtcdFiles
	} else if failures != nil {
		return nil, failures
	}
	credentials, err := etcd.NewCredentials(ca, cert, key)
	if err != nil {
		return nil, fmt.Errorf("spec.etcd.external: %w", err)
	}
	return credentials, nil
}
