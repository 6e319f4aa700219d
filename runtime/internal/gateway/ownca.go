package gateway

import (
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/pki"
)

// UseCA makes the user's own CA that of a new cluster.
func (s *Secrets) UseCA(ca *pki.CA, key []byte, c clusterfile.Certificates) (err error) {
	s.Authority, err = pki.NewWithCA(ca, key, policy(c))
	return err
}
