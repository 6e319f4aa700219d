package live

import (
	"context"
	"errors"
	"fmt"

	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
	"github.com/installer/installer/runtime/internal/wait"
)

type keyring struct {
	c     *Connections
	plan  *plan.Plan
	files *render.Cluster
}

func (k keyring) Add(kind record.KeyKind) ([]string, error) {
	var ca *pki.CA
	var key []byte
	if own := k.c.Inputs.OwnCA; own != nil {
		ca, key = own.CA, own.Key
	}
	next, fresh, err := k.c.Secrets.WithNew(kind, ca, key)
	if err == nil {
		k.c.Secrets = next
	}
	return fresh, err
}

// Follow logs in anew: only the CA that signs at a stage is sure to be trusted by every master throughout it.
func (k keyring) Follow(stored record.Keys) (none step.Access, err error) {
	secrets, err := k.c.Secrets.Following(stored)
	if err != nil {
		return none, err
	}
	next, err := gateway.New(secrets.Authority)
	if err != nil && !errors.Is(err, pki.ErrCAExpired) {
		return none, err
	}
	if old := k.c.Gateway; old != nil {
		old.Use()
	}
	k.c.Secrets, k.c.Gateway = secrets, next
	if next == nil {
		return step.Access{Keys: keys{secrets}}, nil
	}
	k.c.lead(k.plan)
	return k.c.access(k.files), nil
}

func (k keyring) RenewKubeconfig(ctx context.Context, now record.Cluster) error {
	return k.c.RenewKubeconfig(ctx, now)
}

type trust struct{ kube.Trust }

func (t trust) RestartPods(ctx context.Context, sum string, awaitDNS bool) (stuck []error, err error) {
	restarted, err := wait.Value(ctx, restartLimit, func(ctx context.Context) ([]kube.Managed, error) { return t.Restart(ctx, sum) })
	if err != nil {
		return nil, err
	}
	for _, w := range restarted {
		if w.System && w.Deployment && !awaitDNS {
			continue
		}
		if err := (system{t.Client}).awaitRollout(ctx, w.Workload); err != nil && (w.System || ctx.Err() != nil) {
			return stuck, fmt.Errorf("%s/%s: %w", w.Namespace, w.Name, err)
		} else if err != nil {
			stuck = append(stuck, fmt.Errorf("the aggregated API server %s/%s has not come back: %w", w.Namespace, w.Name, err))
		}
	}
	return stuck, nil
}
