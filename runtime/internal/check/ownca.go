package check

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// ownCA loads and tries spec.certificates.ca for a cluster that has no CA yet, and else compares the two.
func (c checker) ownCA() error {
	s := c.Session
	silent := func(h *snapshot.Host) bool { return h.Role == record.Master && h.Facts == nil }
	holdsCA := func(h *snapshot.Host) bool {
		return h.Facts != nil && s.Snap.Record.Cluster.Trusts(h.Facts.CA) && h.Facts.Has(render.SharedSecrets()...)
	}
	switch {
	case !c.survey.FromFile || s.File.Spec.Certificates.CA == clusterfile.OwnCA{}:
		return nil
	case s.Snap.Record != nil && (len(s.Snap.Record.Founders) == 0 || slices.ContainsFunc(s.Snap.Hosts, holdsCA)):
		return compareOwnCA(s)
	case slices.ContainsFunc(s.Snap.Hosts, silent):
		return nil // The cluster may exist, and the planner refuses to make another.
	}
	if err := s.Inputs.LoadOwnCA(); err != nil {
		return err
	}
	if err := tryOwnCA(s, c.survey.Nodes); err != nil {
		return fmt.Errorf("spec.certificates.ca: %w", err)
	}
	return nil
}

// tryOwnCA issues every certificate that the CA will have to, and throws them away.
func tryOwnCA(s *session.Session, nodes []plan.Node) error {
	own := s.Inputs.OwnCA
	trial, err := pki.NewWithCA(own.CA, own.Key, pki.Policy{})
	if err != nil {
		return err
	}
	files, err := render.New(s.File)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		if _, _, err := trial.Serving(n.Name, n.IPs); err != nil {
			return err
		}
		if !n.Master {
			continue
		}
		wanted, err := files.Kubeadm().Certificates(n.Node)
		if err == nil {
			_, err = trial.Master(wanted)
		}
		if err != nil {
			return err
		}
	}
	if name := files.Registry().Name(); name != "" {
		if _, _, err := trial.Serving(name, nil); err != nil {
			return err
		}
	}
	s.Note(fmt.Sprintf("The cluster's CA is to be %q.", own.Subject()))
	if end := trial.CAExpiry(); time.Until(end) < time.Duration(s.File.Spec.Certificates.Lifetime) {
		s.Warn(fmt.Sprintf("the CA %q expires on %s, and so will the cluster's certificates; installer does not replace a live cluster's CA",
			own.Subject(), end.Format(time.DateOnly)))
	}
	return nil
}

// compareOwnCA never reads the key, and does without the certificate if the cluster was made from such a file.
func compareOwnCA(s *session.Session) error {
	const fixed = "a live cluster cannot take another CA"
	const remedy = "name the CA that it has, or take certificates.ca out of the file; a first install that did not finish can start over with: installer reset"
	named, was, cluster := s.File.Spec.Certificates.CA.Cert, s.Snap.Live.Spec.Certificates.CA.Cert, s.Snap.Record.Cluster
	ca, err := s.Inputs.ReadOwnCA()
	away := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
	switch {
	case away && was == "":
		return refusal.Inputs.Because("spec.certificates.ca names %s, which cannot be read, and cluster %s has no such setting: %s", named, cluster.Name, fixed).Fix(remedy)
	case away && filepath.Base(was) != filepath.Base(named):
		s.Warn(fmt.Sprintf("spec.certificates.ca names %s, which cannot be read; the cluster keeps the CA that it has", named))
	case away:
	case err != nil:
		return err
	case !cluster.Trusts(ca.Fingerprint()):
		return refusal.Inputs.Because("spec.certificates.ca is %q (%.23s) in the file, and cluster %s has the CA %.23s: %s",
			ca.Subject(), ca.Fingerprint(), cluster.Name, cluster.CA, fixed).Fix(remedy)
	}
	return nil
}
