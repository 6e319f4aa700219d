package preflight

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/pkg/clusterfile"
)

// Again runs the named checks on hosts that are in the cluster.
func Again(ctx context.Context, cluster *clusterfile.Cluster, hosts []Host, concurrency int, names ...string) []Finding {
	if len(hosts) == 0 {
		return nil
	}
	s := newSurvey(cluster, hosts)
	var group errgroup.Group
	group.SetLimit(max(concurrency, 1))
	for _, h := range s.hosts {
		h.Examine, h.Claimed = true, true
		group.Go(func() error {
			h.facts, h.err = s.probe(ctx, h, rand.Text(), time.Minute)
			return nil
		})
	}
	_ = group.Wait() // each host keeps its own error
	for _, h := range s.hosts {
		// A new release needs as much room as the first did, beside the old.
		h.Claimed = false
	}
	return s.judge(slices.DeleteFunc(checks(), func(c check) bool { return !slices.Contains(names, c.name) })...)
}
