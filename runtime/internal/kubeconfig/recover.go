package kubeconfig

import (
	"context"
	"fmt"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Recover gives a session with no file the cluster of one master. It returns that as a Clusterfile, and the path of the admin
// kubeconfig, which is empty while the API is down.
func Recover(ctx context.Context, s *session.Session, master clusterfile.Host) (text []byte, path string, err error) {
	stored, err := s.Fleet.Add(master.ID(), master).Fetch(ctx, record.ClusterPath)
	if err != nil {
		return nil, "", fmt.Errorf("%s: reading the cluster's record: %w\n  name a master of a cluster that installer built", master.ID(), err)
	}
	cluster, err := record.Decode[record.Cluster](stored[record.ClusterPath])
	if err != nil {
		return nil, "", fmt.Errorf("%s: %s: %w", master.ID(), record.ClusterPath, err)
	}
	live, err := cluster.Live()
	if err != nil {
		return nil, "", err
	}
	// This master may have been away while the cluster changed, so the others are asked too, with the same login.
	*s.File = *live
	s.File.Spec.SSH, s.File.Spec.Masters, s.File.Spec.Nodes = master.SSH, nil, nil
	// Replacing a CA that has expired takes the file.
	if err := s.Reach(ctx, []*snapshot.Host{{Spec: master, Role: record.Master, Listed: true}}); err != nil && !s.Snap.Keys.Expired {
		return nil, "", err
	}
	// The record's own text may hold a token in a URL.
	if text, err = s.Snap.Live.Marshal(); err != nil {
		return nil, "", err
	}
	if s.Snap.API == nil {
		s.Warn("the API does not answer, so there is no admin kubeconfig yet; the next run that finds it working writes one")
		return text, "", nil
	}
	path, err = Refresh(ctx, s)
	return text, path, err
}
