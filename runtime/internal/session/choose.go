package session

import (
	"context"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Choose resolves a selection. It reaches no host, unless a name may be a node's, which only the masters know.
func (s *Session) Choose(ctx context.Context, on cluster.Selection) ([]*snapshot.Host, error) {
	hosts, err := on.Find(s.File, s.Snap.Record)
	if err == nil || len(on.Hosts) == 0 || len(s.Snap.Hosts) > 0 {
		return hosts, err
	}
	if err := s.Hosts(ctx, cluster.ListedMasters(s.File), cluster.NoOthers); err != nil {
		return nil, err
	}
	return on.Find(s.File, s.Snap.Record)
}
