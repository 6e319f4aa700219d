package steps

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/installer/installer/runtime/internal/health"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/wait"
)

const verifyLimit = 2 * time.Minute

func (r *Runner) health() *health.Cluster {
	return &health.Cluster{Fleet: r.Fleet, Gateway: r.Gateway, Files: r.files, CA: r.Secrets.CACert(), Concurrency: r.Concurrency}
}

func (r *Runner) spreadDNS(ctx context.Context) error {
	if !r.files.Networked() {
		return nil // CoreDNS cannot start before the user's own pod network has.
	}
	moves := 2
	return wait.For(ctx, startLimit, func(ctx context.Context) error { return r.Gateway.API.SpreadDNS(ctx, &moves) })
}

func (r *Runner) verify(ctx context.Context, s plan.Step) error {
	if err := r.health().Await(ctx, s.Nodes, verifyLimit); err != nil {
		return err
	}
	if err := r.health().PublicAddress(ctx, s.Nodes); err != nil {
		r.Note("warning: " + err.Error())
	}
	return nil
}

// checkMasters keeps a master from restarting while the others could not do without it.
func (r *Runner) checkMasters(ctx context.Context, s plan.Step) error {
	return wait.For(ctx, verifyLimit, func(ctx context.Context) error { return r.health().CanSpare(ctx, s.Node, s.Nodes, s.Restart) })
}

// tryPod proves a node by a real pod, since a node is Ready as soon as any pod network's file is there.
func (r *Runner) tryPod(ctx context.Context, s plan.Step) error {
	api := r.Gateway.API
	uid, err := wait.Value(ctx, startLimit, func(ctx context.Context) (types.UID, error) {
		return api.RunTrialPod(ctx, s.Node.Name, r.files.Release.Pause())
	})
	if err == nil {
		// The stage's other lanes may be waiting for CoreDNS to start.
		if err = wait.For(ctx, startLimit, api.DNSReady); err == nil {
			err = wait.For(ctx, verifyLimit, func(ctx context.Context) error { return r.health().FromPod(ctx, s.Node, string(uid)) })
		}
	}
	deleted := wait.For(ctx, callLimit, func(ctx context.Context) error { return api.DeleteTrialPod(ctx, s.Node.Name) })
	if err = cmp.Or(err, deleted); err != nil {
		return err
	}
	return r.host(s).Change(ctx, "tried", nil)
}
