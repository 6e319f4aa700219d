package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/installer/installer/internal/printable"
	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// ExternalEtcd is what a session has learnt of an etcd that the masters do not run.
type ExternalEtcd struct {
	Credentials *etcd.Credentials
	// Files are the credentials as a master stores them.
	Files []render.File
	// Failure is why there are no credentials.
	Failure error
	Trials  []*EtcdTrial
}

// EtcdTrial is one master's request to one endpoint.
type EtcdTrial struct {
	Master   *snapshot.Host
	Endpoint etcd.Endpoint
	Answer   etcd.Answer
	Err      error
}

// Problem describes a trial that failed.
func (t *EtcdTrial) Problem(now time.Time) string {
	text := fmt.Sprintf("cannot use etcd at %s: %v", t.Endpoint.URL, t.Err)
	if end := t.Endpoint.Credentials.Expiry(); end.Before(now) {
		text += "; the client certificate expired on " + end.Format(time.DateOnly)
	}
	return printable.Clean(text)
}

// TryExternalEtcd asks every endpoint from every master: those of the file with its files, or else the cluster's with a master's.
func (s *Session) TryExternalEtcd(ctx context.Context, fromFile bool) {
	settings := s.Snap.Live
	if fromFile {
		settings = s.File
	}
	if settings == nil || !settings.Spec.Etcd.External.Enabled() || !cmp.Or(s.Snap.Live, s.File).Spec.Etcd.External.Enabled() {
		return
	}
	x := &s.External
	files, err := render.New(settings)
	var prefix string
	if err == nil {
		prefix, err = files.EtcdPrefix()
	}
	if err == nil && fromFile {
		x.Credentials, err = s.ownEtcdCredentials(ctx, files)
	} else if err == nil {
		x.Credentials, err = s.borrowEtcdCredentials(ctx, files)
	}
	x.Failure = err
	if err != nil {
		return
	}
	x.Files = x.Credentials.Files
	for _, h := range s.Snap.Hosts {
		if h.Listed && h.Role == record.Master && h.Facts != nil && s.Snap.Foreign(h, s.Observer.Identity()) == "" {
			for _, url := range settings.Spec.Etcd.External.Endpoints {
				endpoint := etcd.Endpoint{URL: url, Prefix: prefix, Credentials: x.Credentials, Dial: s.Fleet.Host(h.ID()).DialContext}
				x.Trials = append(x.Trials, &EtcdTrial{Master: h, Endpoint: endpoint})
			}
		}
	}
	wait.Each(ctx, s.Concurrency, x.Trials, func(ctx context.Context, t *EtcdTrial) { t.Answer, t.Err = t.Endpoint.Ask(ctx) })
	var first *EtcdTrial
	for _, t := range x.Trials {
		switch {
		case t.Err != nil:
		case first == nil:
			first, s.Snap.EtcdContent = t, &t.Answer.Content
		case t.Answer.ClusterID != first.Answer.ClusterID:
			t.Err = fmt.Errorf("it is not the same etcd as %s is to %s", first.Endpoint.URL, s.Snap.Label(first.Master))
		}
	}
}

// ownEtcdCredentials gives the file's, if this machine has them, and else a master's.
func (s *Session) ownEtcdCredentials(ctx context.Context, files *render.Cluster) (*etcd.Credentials, error) {
	own, err := inputs.EtcdCredentials(files.Spec.Etcd.External)
	if err == nil {
		s.Snap.EtcdClient = own.Sums()
	}
	if !errors.Is(err, inputs.ErrNoEtcdFiles) {
		return own, err
	}
	borrowed, failure := s.borrowEtcdCredentials(ctx, files)
	if failure != nil {
		return nil, fmt.Errorf("%w (such as %s), and %w", err, files.Spec.Etcd.External.CAFile, failure)
	}
	s.Warn(err.Error() + ", so the masters' copies are used")
	return borrowed, nil
}

// borrowEtcdCredentials prefers a master that works, and then the certificate that lasts longest: one may have missed a renewal.
func (s *Session) borrowEtcdCredentials(ctx context.Context, files *render.Cluster) (*etcd.Credentials, error) {
	var best *etcd.Credentials
	var working bool
	var failures string
	for _, h := range s.Snap.Hosts {
		if !s.Snap.Ours(h, s.Observer.Identity()) || !h.Facts.Has(files.EtcdClientPaths()...) || working && !h.APIReady {
			continue
		}
		var c *etcd.Credentials
		held, err := s.Fleet.Host(h.ID()).Fetch(ctx, files.EtcdClientPaths()...)
		if err == nil {
			c, err = etcd.NewCredentials(held[render.ExternalEtcdCA], held[render.ExternalEtcdCert], held[render.ExternalEtcdKey])
		}
		if err != nil {
			failures += fmt.Sprintf("; %s: %v", s.Snap.Label(h), err)
		} else if best == nil || h.APIReady != working || c.Expiry().After(best.Expiry()) {
			best, working = c, h.APIReady
		}
	}
	if best == nil {
		return nil, fmt.Errorf("no master that answers holds the files for the external etcd%s\n"+
			"  put them where spec.etcd.external says, and run: installer apply", failures)
	}
	return best, nil
}
