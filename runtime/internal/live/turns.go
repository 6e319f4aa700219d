package live

import (
	"context"

	"github.com/installer/installer/runtime/internal/snapshot"
)

func (n nodes) HandOver(ctx context.Context, name string, leaving []string) (snapshot.Stranded, error) {
	return n.Nodes.HandOver(ctx, name, leaving, n.drain)
}
