package step

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/wait"
)

// replacesRuntime says whether the update brings another containerd or runc.
func (j journal) replacesRuntime() bool {
	return slices.Contains(j.kept, artifacts.Containerd.Paths()[0]) || slices.Contains(j.kept, artifacts.Runc.Paths()[0])
}

// tryRuntime proves a new containerd or runc by a new pod. Those that run on show nothing, since they keep their old shims.
func (r restart) tryRuntime(ctx context.Context) error {
	if r.notReady || !r.Files.ChecksPods() {
		return nil
	}
	remove := func(ctx context.Context) error { return r.Nodes.DeleteTrialPod(ctx, r.Node.Name) }
	// One that a killed run left may have started before the change.
	if err := call(ctx, remove); err != nil {
		return err
	}
	_, err := wait.Value(ctx, startLimit, func(ctx context.Context) (types.UID, error) {
		return r.Nodes.RunTrialPod(ctx, r.Node.Name, r.Files.Release.Pause())
	})
	if err != nil {
		err = fmt.Errorf("no pod starts with the new container runtime: %w", err)
	}
	return cmp.Or(err, call(ctx, remove))
}
