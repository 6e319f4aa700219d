// Package certs reads the certificates on hosts. It needs only SSH.
package certs

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

const kubeletClientCert = "/var/lib/kubelet/pki/kubelet-client-current.pem"

// Host is one host's certificates.
type Host struct {
	Address, Name, Role string
	Certificates        []Certificate
	// Problems names what could not be read.
	Problems []string
}

// Certificate has the fields of runtime.Certificate.
type Certificate struct {
	Path, Kind, Subject, Issuer string
	Expires                     time.Time
	State                       string
	Renewable                   bool
}

// FirstExpiry is zero if the host told of no certificate.
func (h Host) FirstExpiry() time.Time {
	if len(h.Certificates) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(h.Certificates, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) }).Expires
}

// Check observes every member, and reads its certificates. It marks those that expire within warn.
func Check(ctx context.Context, s *session.Session, warn time.Duration) (hosts []Host, problems []string, err error) {
	s.Observer.ProbeLimit = session.ProbeLimit
	if err := s.Hosts(ctx, cluster.Listed(s.File), cluster.Active); err != nil {
		return nil, nil, err
	}
	hosts = ReadAll(ctx, s, s.Snap.Hosts, warn)
	var named []string
	if s.Snap.Record == nil {
		reason := cluster.NoCluster(s.File, s.Snap)
		problems, named = []string{reason.Error()}, reason.Details
	}
	for _, h := range hosts {
		for _, problem := range h.Problems {
			problem = snapshot.Label(h.Name, h.Address) + ": " + problem
			if !slices.Contains(named, problem) {
				problems = append(problems, problem)
			}
		}
	}
	return hosts, problems, context.Cause(ctx)
}

// ReadAll is Read for many hosts at once.
func ReadAll(ctx context.Context, s *session.Session, hosts []*snapshot.Host, warn time.Duration) []Host {
	found := make([]Host, len(hosts))
	wait.Each(ctx, s.Concurrency, hosts, func(ctx context.Context, h *snapshot.Host) { found[slices.Index(hosts, h)] = Read(ctx, s, h, warn) })
	return found
}

// Read gives those of one observed host.
func Read(ctx context.Context, s *session.Session, h *snapshot.Host, warn time.Duration) Host {
	found := Host{Address: h.ID(), Name: s.Snap.Name(h), Role: string(h.Role)}
	found.Certificates, found.Problems = read(ctx, s, h, warn)
	return found
}

func read(ctx context.Context, s *session.Session, h *snapshot.Host, warn time.Duration) (certs []Certificate, problems []string) {
	if failure := cmp.Or(h.Failure, s.Snap.Foreign(h, s.Observer.Identity())); failure != "" {
		return nil, []string{failure}
	}
	ctx, cancel := context.WithTimeout(ctx, session.ProbeLimit)
	defer cancel()
	out, err := s.Fleet.Host(h.ID()).Read(ctx, "certificates")
	if err != nil {
		return nil, []string{"reading its certificates: " + err.Error()}
	}
	// A host that has yet to join has nothing to miss.
	var needed []string
	if member, _ := s.Snap.Member(h.ID()); member.State == record.Active {
		needed = []string{render.CAPath, render.KubeletConf, render.ServingCertPath, kubeletClientCert}
		if member.Role == record.Master {
			needed = append(needed, render.Kubernetes+"pki/apiserver.crt", render.Kubernetes+"admin.conf")
		}
	}
	return parseCertificates(string(out), needed, time.Now(), warn)
}

// parseCertificates reads what certificates.sh printed.
func parseCertificates(out string, needed []string, now time.Time, warn time.Duration) (certs []Certificate, problems []string) {
	renewable := append(render.MasterSecrets(), render.KubeletConf, render.ServingCertPath, render.RotatedCertPath, kubeletClientCert, render.RegistryCert)
	seen := map[string]bool{}
	for line := range strings.Lines(out) {
		// A path may hold spaces, and base64 holds none.
		line = strings.TrimSuffix(line, "\n")
		space := strings.LastIndexByte(line, ' ')
		if space < 0 {
			continue
		}
		path, encoded := line[:space], line[space+1:]
		seen[path] = true
		if encoded == "-" {
			continue
		}
		// The bridges that follow an API server's certificate may expire: nothing in the cluster needs them.
		cert := firstToExpire(encoded, path == render.Kubernetes+"pki/apiserver.crt")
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
	seen[render.ServingCertPath] = seen[render.ServingCertPath] || seen[render.RotatedCertPath]
	if missing := slices.DeleteFunc(slices.Clone(needed), func(path string) bool { return seen[path] }); len(missing) > 0 {
		problems = append(problems, fmt.Sprintf("it lacks %s\n  see: installer status", strings.Join(missing, ", ")))
	}
	slices.SortFunc(certs, func(a, b Certificate) int { return strings.Compare(a.Path, b.Path) })
	return certs, problems
}

// firstToExpire gives nil unless there are certificates, and all can be read.
func firstToExpire(encoded string, onlyLeaf bool) (first *x509.Certificate) {
	text, _ := base64.StdEncoding.DecodeString(encoded) // What does not decode holds no certificate.
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil
		}
		if first == nil || !onlyLeaf && cert.NotAfter.Before(first.NotAfter) {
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
