package wait

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Each calls do for every item, at most limit at once, and waits for all. When some must queue, it reports how far it is.
func Each[T any](ctx context.Context, limit int, items []T, do func(context.Context, T)) {
	var group errgroup.Group
	var finished atomic.Int64
	group.SetLimit(max(limit, 1))
	for _, item := range items {
		group.Go(func() error {
			do(ctx, item)
			if n := finished.Add(1); len(items) > limit {
				Report(ctx, fmt.Sprintf("%d of %d hosts", n, len(items)))
			}
			return nil
		})
	}
	_ = group.Wait() // do keeps its own failures, so that one never hides another.
}
