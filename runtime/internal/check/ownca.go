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
	"github.com/installer/installer/runtime/internal/step"
)

// ownCA loads and tries spec.certificates.ca for a cluster that has no CA yet, and else compares the two.
func (c checker) ownCA() error {
	s := c.Session
	silent := func(h *snapshot.Host) bool { return h.Role == record.Master && h.Facts == nil }
	holdsCA := func(h *snapshot.Host) bool {
		return h.Facts != nil && s.Snap.Record.HasHad(h.Facts.CA) && h.Facts.Has(render.SharedSecrets()...)
	}
	switch {
	case !c.survey.FromFile || s.File.Spec.Certificates.CA == clusterfile.OwnCA{}:
		return nil
	case s.Snap.Record != nil && (len(s.Snap.Record.Founders) == 0 || slices.ContainsFunc(s.Snap.Hosts, holdsCA)):
		return compareOwnCA(s)
	case slices.ContainsFunc(s.Snap.Hosts, silent):
		return nil // The cluster may exist, and the planner refuses to make another.
	}
	return loadOwnCA(s, s.File, c.survey.Nodes)
}

// NextCA loads and tries spec.certificates.ca if the plan rotates to it.
func NextCA(s *session.Session, p *plan.Plan) refusal.Reasons {
	var nodes []plan.Node
	own := false
	for each := range p.All() {
		if making, is := each.Action.(step.MakeKeys); is {
			own = making.OwnCA != ""
		}
		if step.ChangeOf(each).Rekeys != "" && !slices.ContainsFunc(nodes, func(n plan.Node) bool { return n.ID == each.Node.ID }) {
			nodes = append(nodes, each.Node)
		}
	}
	if !own {
		return nil
	}
	return reasonsOf(loadOwnCA(s, p.Settings, nodes))
}

func loadOwnCA(s *session.Session, settings *clusterfile.Cluster, nodes []plan.Node) error {
	if err := s.Inputs.LoadOwnCA(); err != nil {
		return err
	}
	if err := tryOwnCA(s, settings, nodes); err != nil {
		return fmt.Errorf("spec.certificates.ca: %w", err)
	}
	return nil
}

// tryOwnCA issues every certificate that the CA will have to, and throws them away.
func tryOwnCA(s *session.Session, settings *clusterfile.Cluster, nodes []plan.Node) error {
	own := s.Inputs.OwnCA
	trial, err := pki.NewWithCA(own.CA, own.Key, pki.Policy{})
	if err != nil {
		return err
	}
	files, err := render.New(settings)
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
		s.Warn(fmt.Sprintf("the CA %q expires on %s, and so will the cluster's certificates; before then, name its successor and run: installer rotate ca",
			own.Subject(), end.Format(time.DateOnly)))
	}
	return nil
}

// compareOwnCA never reads the key, and does without the certificate if the cluster was made from such a file.
func compareOwnCA(s *session.Session) error {
	const fixed = "apply does not change a cluster's CA"
	const remedy = "move to that CA with installer rotate ca, or name the one that it has; a first install that did not finish can start over with: installer reset"
	named, was, cluster := s.File.Spec.Certificates.CA.Cert, s.Snap.Live.Spec.Certificates.CA.Cert, s.Snap.Record.Cluster
	trusted := pki.Fingerprints(s.Snap.Keys.CACert)
	if len(trusted) == 0 {
		trusted = s.Snap.Record.AllCAs() // The masters' keys were not read.
	}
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
	case !slices.Contains(trusted, ca.Fingerprint()):
		return refusal.Inputs.Because("spec.certificates.ca is %q (%.23s) in the file, and cluster %s has the CA %.23s: %s",
			ca.Subject(), ca.Fingerprint(), cluster.Name, trusted[0], fixed).Fix(remedy)
	}
	return nil
}
