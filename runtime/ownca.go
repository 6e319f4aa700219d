package runtime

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
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// checkOwnCA loads and tries spec.certificates.ca for a cluster that has no CA yet, and else compares the two.
func (s *session) checkOwnCA(intent plan.Intent) error {
	silent := func(h *snapshot.Host) bool { return h.Role == record.Master && h.Facts == nil }
	holdsCA := func(h *snapshot.Host) bool {
		return h.Facts != nil && h.Facts.CA == s.snap.Record.Cluster.CA && h.Facts.Has(render.SharedSecrets()...)
	}
	switch {
	case intent.Verb != plan.Apply || s.file.Spec.Certificates.CA == clusterfile.OwnCA{}:
		return nil
	case s.snap.Record != nil && (len(s.snap.Record.Founders) == 0 || slices.ContainsFunc(s.snap.Hosts, holdsCA)):
		return s.compareOwnCA()
	case slices.ContainsFunc(s.snap.Hosts, silent):
		return nil // The cluster may exist, and the planner refuses to make another.
	}
	if err := s.inputs.LoadOwnCA(); err != nil {
		return err
	}
	if err := s.tryOwnCA(plan.Survey(s.file, s.snap, intent).Nodes); err != nil {
		return fmt.Errorf("spec.certificates.ca: %w", err)
	}
	return nil
}

// tryOwnCA issues every certificate that the CA will have to, and throws them away.
func (s *session) tryOwnCA(nodes []plan.Node) error {
	own := s.inputs.OwnCA
	trial, err := pki.NewWithCA(own.CA, own.Key, pki.Policy{})
	if err != nil {
		return err
	}
	files, err := render.New(s.file)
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
		wanted, err := files.Certificates(n.Node)
		if err == nil {
			_, err = trial.Master(wanted)
		}
		if err != nil {
			return err
		}
	}
	if name := files.RegistryName(); name != "" {
		if _, _, err := trial.Serving(name, nil); err != nil {
			return err
		}
	}
	s.note(fmt.Sprintf("The cluster's CA is to be %q.", own.Subject()))
	if end := trial.CAExpiry(); time.Until(end) < time.Duration(s.file.Spec.Certificates.Lifetime) {
		s.warn(fmt.Sprintf("the CA %q ends on %s, and so will the cluster's certificates; installer does not replace a live cluster's CA",
			own.Subject(), end.Format(time.DateOnly)))
	}
	return nil
}

// compareOwnCA never reads the key, and does without the certificate if the cluster was made from such a file.
func (s *session) compareOwnCA() error {
	const remedy = "a live cluster cannot take another CA\n  name the CA that it has, or take certificates.ca out of the file; " +
		"a first install that did not finish can start over with: installer reset"
	named, was, cluster := s.file.Spec.Certificates.CA.Cert, s.snap.Live.Spec.Certificates.CA.Cert, s.snap.Record.Cluster
	ca, err := s.inputs.ReadOwnCA()
	away := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
	switch {
	case away && was == "":
		return fmt.Errorf("spec.certificates.ca names %s, which cannot be read, and cluster %s has no such setting: %s", named, cluster.Name, remedy)
	case away && filepath.Base(was) != filepath.Base(named):
		s.warn(fmt.Sprintf("spec.certificates.ca names %s, which cannot be read; the cluster keeps the CA that it has", named))
	case away:
	case err != nil:
		return err
	case ca.Fingerprint() != cluster.CA:
		return fmt.Errorf("spec.certificates.ca is %q (%.23s) in the file, and cluster %s has the CA %.23s: %s",
			ca.Subject(), ca.Fingerprint(), cluster.Name, cluster.CA, remedy)
	}
	return nil
}
