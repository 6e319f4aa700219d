package preflight

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/wait"
)

// Again runs the named checks on hosts that are in the cluster.
func Again(ctx context.Context, cluster *clusterfile.Cluster, hosts []Host, concurrency int, names ...string) []Finding {
	if len(hosts) == 0 {
		return nil
	}
	s := newSurvey(cluster, hosts)
	s.only = names
	for _, h := range s.hosts {
		h.Examine, h.Claimed = true, true
	}
	wait.Each(ctx, concurrency, s.hosts, func(ctx context.Context, h *subject) { h.facts, h.err = s.probe(ctx, h, rand.Text(), time.Minute) })
	for _, h := range s.hosts {
		// A new release needs as much room as the first did, beside the old.
		h.Claimed = false
	}
	return s.judge(slices.DeleteFunc(checks(), func(c check) bool { return !slices.Contains(names, c.name) })...)
}
