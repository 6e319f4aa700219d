package runtime

import (
	"context"
	"slices"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/certs"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/session"
)

// CertificateReport lists a cluster's certificates.
type CertificateReport struct {
	// OK says that every certificate's State is ok, and that there are no Problems.
	OK    bool               `json:"ok"`
	Hosts []HostCertificates `json:"hosts"`
	// Problems names the hosts and files that could not be read.
	Problems []string `json:"problems"`
}

// HostCertificates are the certificates on one host.
type HostCertificates struct {
	Address      string        `json:"address"`
	Name         string        `json:"name"`
	Role         string        `json:"role"`
	Certificates []Certificate `json:"certificates"`
}

// Certificate is a file's certificate. Of several in one file, it is the first to expire.
type Certificate struct {
	Path string `json:"path"`
	// Kind is ca, certificate or kubeconfig.
	Kind    string    `json:"kind"`
	Subject string    `json:"subject"`
	Issuer  string    `json:"issuer"`
	Expires time.Time `json:"expires"`
	// State is ok, expiring, expired, or early if it is not valid yet.
	State string `json:"state"`
	// Renewable says that the installer issues it. That holds for no CA, and for no file that others put there.
	Renewable bool `json:"renewable"`
}

// CheckCertificates reads every certificate on every host, and marks those that expire within warn.
// It needs only SSH, and changes nothing.
func CheckCertificates(ctx context.Context, file *clusterfile.Cluster, warn time.Duration, o Options) (*CertificateReport, error) {
	return within(ctx, file, o, func(ctx context.Context, s *session.Session) (*CertificateReport, error) {
		hosts, problems, err := certs.Check(ctx, s, warn)
		if err != nil {
			return nil, err
		}
		ok := len(problems) == 0 && !slices.ContainsFunc(hosts, func(h certs.Host) bool {
			return slices.ContainsFunc(h.Certificates, func(c certs.Certificate) bool { return c.State != "ok" })
		})
		return &CertificateReport{ok, listed(lists.Map(hosts, describeCertificates)), listed(problems)}, nil
	})
}

func describeCertificates(h certs.Host) HostCertificates {
	return HostCertificates{h.Address, h.Name, h.Role, listed(lists.Map(h.Certificates, func(c certs.Certificate) Certificate { return Certificate(c) }))}
}
