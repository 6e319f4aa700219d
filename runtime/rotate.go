package runtime

import (
	"context"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/run"
)

// RotateOptions are the options of Rotate.
type RotateOptions struct {
	Options
	// StopAfter is trust or switch, for a rotation that is to pause. The same call without it goes on.
	StopAfter string
	// Now drops the old service account key before pods have new tokens.
	Now bool
	// MaxUnavailable is how many workers' kubelets restart at once. The default is one.
	MaxUnavailable int
}

// Rotate replaces the keys of one kind, which is ca, service-account-key or encryption-key, while the cluster serves.
// It takes a backup first. After a failure, the same call goes on with the same new keys.
func Rotate(ctx context.Context, file *clusterfile.Cluster, keys string, o RotateOptions) (*Result, error) {
	rotate := &op.Rotate{Of: record.KeyKind(keys), StopAfter: record.Stage(o.StopAfter), Now: o.Now, MaxUnavailable: o.MaxUnavailable}
	if err := rotate.Check(); err != nil {
		return nil, err
	}
	return perform(ctx, file, o.Options, run.Request{Operation: rotate})
}
