package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// pending lists the chosen measures that need a running cluster of this side's, and have not had one.
func (b *bench) pending(side Side) (steps []step) {
	if slices.Contains(b.hadCluster, side) || slices.Contains(b.Skip, side) {
		return nil
	}
	// noop is first, since join makes the cluster larger.
	if b.wants("noop") && (side == Ours || side == Previous) {
		steps = append(steps, step{"noop", func(ctx context.Context) error { return b.noop(ctx, side) }})
	}
	if b.wants("join") && (side == Ours || side == Baseline) {
		steps = append(steps, step{"join", func(ctx context.Context) error { return b.joins(ctx, side) }})
	}
	return steps
}

// useCluster takes those measures on the cluster that the side has just built, which spares each an install of its own.
func (b *bench) useCluster(ctx context.Context, side Side) {
	steps := b.pending(side)
	b.hadCluster = append(b.hadCluster, side)
	for _, s := range steps {
		b.take(ctx, s)
	}
}

// onNewClusters builds a cluster for each side that no timed install has left one for.
func (b *bench) onNewClusters(sides ...Side) func(context.Context) error {
	return func(ctx context.Context) (failures error) {
		for _, side := range sides {
			if len(b.pending(side)) == 0 || ctx.Err() != nil {
				continue
			}
			if _, err := b.install(ctx, installation{layout: b.cluster(side), side: side}); err != nil && !errors.Is(err, errCold) {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", side, err))
				continue
			}
			b.useCluster(ctx, side)
		}
		return failures
	}
}

func (b *bench) noop(ctx context.Context, side Side) error {
	if _, err := b.operate(ctx, "drift-"+string(side), b.apply(side, "--dry-run", "--exit-code")...); err != nil {
		return fmt.Errorf("%s: apply has something to do: %w", side, err)
	}
	runs := func(series string) error {
		return b.inTurn(series, []Side{side}, func(Side) (Sample, error) {
			o, err := b.lab.metered(ctx, func() (outcome, error) { return b.operate(ctx, series+"-"+string(side), b.apply(side)...) })
			return o.Sample, err
		})
	}
	if err := runs("noop"); err != nil || side != Ours {
		return err
	}
	return b.over(ctx, distant, func() error { return runs("noop-delayed") })
}

// joins adds a bare spare in each run.
func (b *bench) joins(ctx context.Context, side Side) error {
	return b.over(ctx, vpn, func() error {
		return b.inTurn("join", []Side{side}, func(Side) (Sample, error) {
			s, err := b.join(ctx, side, b.lab.takeSpare())
			if err != nil {
				b.keepLastWords(ctx)
			}
			return s, err
		})
	})
}

func (b *bench) join(ctx context.Context, side Side, worker host) (Sample, error) {
	args := b.installer("join", "--nodes", worker.address)
	if side == Baseline {
		args = b.byHand("join", worker.address)
	}
	requests := b.mirrorLogSize()
	o, err := b.operateUntil(ctx, "join-"+string(side), args, func(ctx context.Context) error { return b.lab.awaitReady(ctx, worker) })
	if b.mirrorLogSize() != requests {
		o.Note = errCold.Error()
	}
	return o.Sample, err
}
