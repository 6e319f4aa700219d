package runtime

import (
	"context"
	"fmt"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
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
	file := &clusterfile.Cluster{}
	ctx, s, err := open(ctx, file, o)
	if err != nil {
		return nil, err
	}
	defer s.close()

	stored, err := s.fleet.Add(master.ID(), master).Fetch(ctx, record.ClusterPath)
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
	*file = *live
	file.Spec.SSH, file.Spec.Masters, file.Spec.Nodes = master.SSH, nil, nil
	if err := s.reach(ctx, []*snapshot.Host{{Spec: master, Role: record.Master, Listed: true}}); err != nil {
		return nil, err
	}
	// The record's own text may hold a token in a URL.
	text, err := s.snap.Live.Marshal()
	if err != nil {
		return nil, err
	}
	path, err := s.refreshKubeconfig(s.snap.Live, s.observer.Secrets, s.observer.Gateway)
	return &Recovered{Clusterfile: text, Kubeconfig: path}, err
}
