package bench

import (
	"context"

	"github.com/installer/installer/test/internal/lab"
)

// bytes counts what the operator sends for a cluster, and for one master alone, which is one copy.
// What only workers get is not in that copy, so it counts against the further hosts.
func (b *bench) bytes(ctx context.Context) error {
	earlier := b.ourInstalls
	err := b.inTurn("bytes", b.sides(Ours), func(Side) (s Sample, _ error) {
		if len(earlier) == 0 {
			return b.warmInstall(ctx, installation{layout: lab.Layout{Masters: b.Masters, Nodes: b.Workers}, side: Ours})
		}
		s, earlier = earlier[0], earlier[1:]
		return s, nil
	})
	if err != nil || len(b.sides(Ours)) == 0 {
		return err
	}
	s, err := b.warmInstall(ctx, installation{layout: lab.Layout{Masters: 1}, side: Ours})
	if err != nil {
		return err
	}
	return b.save("one-copy", Ours, s)
}
