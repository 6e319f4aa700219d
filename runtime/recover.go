package runtime

import (
	"context"
	"fmt"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/kubeconfig"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Recovered is what Recover rebuilt.
type Recovered struct {
	// Clusterfile has the live settings and members. Where the original held a secret, it asks for a prompt.
	Clusterfile []byte
	// Kubeconfig is the path of the admin kubeconfig.
	Kubeconfig string
}

// Recover rebuilds the Clusterfile and the kubeconfig from any one master.
func Recover(ctx context.Context, master clusterfile.Host, o Options) (*Recovered, error) {
	master.SSH.DefaultUser, master.SSH.DefaultPort = master.SSH.User == "", master.SSH.Port == 0
	return within(ctx, &clusterfile.Cluster{}, o, func(ctx context.Context, s *session.Session) (*Recovered, error) { return recoverFrom(ctx, s, master) })
}

func recoverFrom(ctx context.Context, s *session.Session, master clusterfile.Host) (*Recovered, error) {
	stored, err := s.Fleet.Add(master.ID(), master).Fetch(ctx, record.ClusterPath)
	if err != nil {
		return nil, fmt.Errorf("%s: reading the cluster's record: %w\n  name a master of a cluster that installer built", master.ID(), err)
	}
	cluster, err := record.Decode[record.Cluster](stored[record.ClusterPath])
	if err != nil {
		return nil, fmt.Errorf("%s: %s: %w", master.ID(), record.ClusterPath, err)
	}
	live, err := cluster.Live()
	if err != nil {
		return nil, err
	}
	// This master may have been away while the cluster changed, so the others are asked too, with the same login.
	*s.File = *live
	s.File.Spec.SSH, s.File.Spec.Masters, s.File.Spec.Nodes = master.SSH, nil, nil
	if err := s.Reach(ctx, []*snapshot.Host{{Spec: master, Role: record.Master, Listed: true}}); err != nil {
		return nil, err
	}
	// The record's own text may hold a token in a URL.
	text, err := s.Snap.Live.Marshal()
	if err != nil {
		return nil, err
	}
	path, err := kubeconfig.Refresh(ctx, s)
	return &Recovered{Clusterfile: text, Kubeconfig: path}, err
}
