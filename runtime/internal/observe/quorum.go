package observe

import (
	"context"
	"errors"
	"time"

	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// Quorum is Cluster for those who can do without the API: its patience ends as soon as etcd answers.
func (o *Observer) Quorum(ctx context.Context, patience time.Duration) error {
	s := &o.Snapshot
	err := o.Cluster(ctx, 0)
	if err != nil || !s.HasPKI || o.etcdErr == nil || patience == 0 || len(o.current(o.masters())) == 0 {
		return err
	}
	if wait.For(ctx, patience, func(ctx context.Context) error { _, err := o.cluster.List(ctx); return err }) != nil {
		return context.Cause(ctx)
	}
	return o.Cluster(ctx, 0)
}

var errSuperseded = errors.New("every master that answers holds etcd data from before its last restore")

// current leaves out the masters that a restore left behind. Those may have a quorum of their own, which is not the cluster's.
func (o *Observer) current(masters []*snapshot.Host) (current []*snapshot.Host) {
	for _, h := range masters {
		if !o.Snapshot.Superseded(h) {
			current = append(current, h)
		}
	}
	return current
}
