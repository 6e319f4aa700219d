package runtime

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// probeLimit keeps one host that hangs from holding up a report on all.
const probeLimit = time.Minute

const kubeletClientCert = "/var/lib/kubelet/pki/kubelet-client-current.pem"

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

// Certificate is a file's certificate. Of several in one file, it is the first to end.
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

// CheckCertificates reads every certificate on every host, and marks those that end within warn.
// It needs only SSH, and changes nothing.
func CheckCertificates(ctx context.Context, file *clusterfile.Cluster, warn time.Duration, o Options) (*CertificateReport, error) {
	ctx, s, err := open(ctx, file, o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.observer.ProbeLimit = probeLimit
	if err := s.look(ctx, plan.Listed(file), active); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	found, faults := map[string][]Certificate{}, map[string][]string{}
	wait.Each(ctx, s.Concurrency, s.snap.Hosts, func(ctx context.Context, h *snapshot.Host) {
		certs, problems := s.certificatesOn(ctx, h, warn)
		mu.Lock()
		defer mu.Unlock()
		found[h.ID()], faults[h.ID()] = certs, problems
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	report := &CertificateReport{OK: true, Hosts: []HostCertificates{}, Problems: []string{}}
	if s.snap.Record == nil {
		report.Problems = append(report.Problems, plan.NoCluster(file, s.snap).Error())
	}
	for _, h := range s.snap.Hosts {
		certs := append([]Certificate{}, found[h.ID()]...)
		report.Hosts = append(report.Hosts, HostCertificates{h.ID(), s.snap.Name(h), string(h.Role), certs})
		for _, fault := range faults[h.ID()] {
			// With no cluster, the first problem has named the silent masters.
			if problem := s.snap.Label(h) + ": " + fault; s.snap.Record != nil || !strings.Contains(report.Problems[0], problem) {
				report.Problems = append(report.Problems, problem)
			}
		}
		report.OK = report.OK && !slices.ContainsFunc(certs, func(c Certificate) bool { return c.State != "ok" })
	}
	report.OK = report.OK && len(report.Problems) == 0
	return report, nil
}

func (s *session) certificatesOn(ctx context.Context, h *snapshot.Host, warn time.Duration) (certs []Certificate, problems []string) {
	if failure := cmp.Or(h.Failure, s.snap.Foreign(h, s.observer.Identity())); failure != "" {
		return nil, []string{failure}
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	out, err := s.fleet.Host(h.ID()).Read(ctx, "certificates")
	if err != nil {
		return nil, []string{"reading its certificates: " + err.Error()}
	}
	// A host that has yet to join has nothing to miss.
	var needed []string
	if member, _ := s.snap.Record.Member(h.ID()); member.State == record.Active {
		needed = []string{render.Kubernetes + "pki/ca.crt", render.KubeletConf, render.ServingCertPath, kubeletClientCert}
		if member.Role == record.Master {
			needed = append(needed, render.Kubernetes+"pki/apiserver.crt", render.Kubernetes+"admin.conf")
		}
	}
	return parseCertificates(string(out), needed, time.Now(), warn)
}

// parseCertificates reads what certificates.sh printed.
func parseCertificates(out string, needed []string, now time.Time, warn time.Duration) (certs []Certificate, problems []string) {
	renewable := append(render.MasterSecrets(), render.KubeletConf, render.ServingCertPath, kubeletClientCert, render.RegistryCert)
	seen := map[string]bool{}
	for line := range strings.Lines(out) {
		// A path may hold spaces, and base64 holds none.
		line = strings.TrimSuffix(line, "\n")
		space := strings.LastIndexByte(line, ' ')
		if space < 0 {
			continue
		}
		path, encoded := line[:space], line[space+1:]
		if seen[path] = true; encoded == "-" {
			continue
		}
		cert := firstToEnd(encoded)
		if cert == nil {
			problems = append(problems, path+" holds no certificate that can be read")
			continue
		}
		c := Certificate{
			Path: path, Kind: "certificate", Subject: cert.Subject.String(), Issuer: cert.Issuer.String(),
			Expires: cert.NotAfter, State: stateOf(cert, now, warn), Renewable: slices.Contains(renewable, path),
		}
		if strings.HasSuffix(path, ".conf") {
			c.Kind = "kubeconfig"
		} else if cert.IsCA && !c.Renewable {
			c.Kind = "ca"
		}
		certs = append(certs, c)
	}
	if missing := slices.DeleteFunc(slices.Clone(needed), func(path string) bool { return seen[path] }); len(missing) > 0 {
		problems = append(problems, fmt.Sprintf("it lacks %s\n  see: installer status", strings.Join(missing, ", ")))
	}
	slices.SortFunc(certs, func(a, b Certificate) int { return strings.Compare(a.Path, b.Path) })
	return certs, problems
}

// firstToEnd gives nil unless there are certificates, and all can be read.
func firstToEnd(encoded string) (first *x509.Certificate) {
	text, _ := base64.StdEncoding.DecodeString(encoded) // What does not decode holds no certificate.
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil
		}
		if first == nil || cert.NotAfter.Before(first.NotAfter) {
			first = cert
		}
	}
	return first
}

func stateOf(cert *x509.Certificate, now time.Time, warn time.Duration) string {
	switch {
	case now.After(cert.NotAfter):
		return "expired"
	case now.Before(cert.NotBefore):
		return "early"
	case cert.NotAfter.Before(now.Add(warn)):
		return "expiring"
	}
	return "ok"
}
