package runtime

import (
	"context"
	"errors"
	"fmt"

	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// etcdCredentials gives the file's for apply, if this machine has them, and else a master's.
func (s *session) etcdCredentials(ctx context.Context, files *render.Cluster, intent *plan.Intent) (*etcd.Credentials, error) {
	if intent.Verb != plan.Apply {
		return s.borrowEtcdCredentials(ctx, files)
	}
	own, err := inputs.EtcdCredentials(files.Spec.Etcd.External)
	if err == nil {
		intent.EtcdClient = own.Sums()
	}
	if !errors.Is(err, inputs.ErrNoEtcdFiles) {
		return own, err
	}
	borrowed, failure := s.borrowEtcdCredentials(ctx, files)
	if failure != nil {
		return nil, fmt.Errorf("%w (such as %s), and %w", err, files.Spec.Etcd.External.CAFile, failure)
	}
	s.warn(err.Error() + ", so the masters' copies are used")
	return borrowed, nil
}

// borrowEtcdCredentials prefers a master that works, and then the certificate that lasts longest: one may have missed a renewal.
func (s *session) borrowEtcdCredentials(ctx context.Context, files *render.Cluster) (*etcd.Credentials, error) {
	var best *etcd.Credentials
	var working bool
	var failures string
	for _, h := range s.snap.Hosts {
		if !s.snap.Ours(h, s.observer.Identity()) || !h.Facts.Has(files.EtcdClientPaths()...) || working && !h.APIReady {
			continue
		}
		var c *etcd.Credentials
		held, err := s.fleet.Host(h.ID()).Fetch(ctx, files.EtcdClientPaths()...)
		if err == nil {
			c, err = etcd.NewCredentials(held[render.ExternalEtcdCA], held[render.ExternalEtcdCert], held[render.ExternalEtcdKey])
		}
		if err != nil {
			failures += fmt.Sprintf("; %s: %v", s.snap.Label(h), err)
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
