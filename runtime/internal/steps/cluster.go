package steps

import (
	"context"
	"fmt"
	"time"

	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// rolloutLimit is how long a rollout may go without one more pod that is up to date.
const rolloutLimit = 3 * time.Minute

// updateCluster makes one part of the cluster again. The record first loses the part's sum, so that a file which goes
// back to the old settings after a failure also has the part made again.
func (r *Runner) updateCluster(ctx context.Context, s plan.Step) error {
	part := s.Parts[0]
	sum := r.files.SharedSums()[part]
	if err := r.saveApplied(ctx, part, "changing"); err != nil {
		return err
	}
	if err := r.store(ctx, s.Node, part); err != nil {
		return err
	}
	api := r.Gateway.API
	var err error
	switch part {
	case render.StoredPart:
		err = wait.For(ctx, callLimit, func(ctx context.Context) error { return api.RevokeTokens(ctx, render.TokenDescription) })
	case render.ProxyPart:
		err = r.restart(ctx, kube.Workload{Namespace: "kube-system", Name: "kube-proxy"}, sum)
	case render.FlannelPart:
		err = r.restart(ctx, kube.Workload{Namespace: "kube-flannel", Name: "kube-flannel-ds"}, sum)
	case render.DNSPart:
		if r.files.Networked() {
			err = r.awaitRollout(ctx, kube.Workload{Namespace: "kube-system", Name: "coredns", Deployment: true})
		}
	}
	if err != nil {
		return err
	}
	return r.saveApplied(ctx, part, sum)
}

func (r *Runner) store(ctx context.Context, master plan.Node, part render.Part) error {
	if part == render.FlannelPart {
		return wait.For(ctx, callLimit, func(ctx context.Context) error { return r.Gateway.API.Apply(ctx, r.files.Flannel()) })
	}
	// kubeadm's own login has no rights without these.
	if err := wait.For(ctx, callLimit, func(ctx context.Context) error { return r.Gateway.API.Apply(ctx, render.Access()) }); err != nil {
		return err
	}
	files, err := r.kubeadmFiles(master, r.sealed(master, ""))
	if err != nil {
		return err
	}
	return r.Fleet.Host(master.ID).Send(ctx, "store", files, string(part))
}

func (r *Runner) restart(ctx context.Context, w kube.Workload, sum string) error {
	if err := wait.For(ctx, callLimit, func(ctx context.Context) error { return r.Gateway.API.Restart(ctx, w, sum) }); err != nil {
		return err
	}
	return r.awaitRollout(ctx, w)
}

// awaitRollout has no limit on the whole, which grows with the cluster, but one on each pod.
func (r *Runner) awaitRollout(ctx context.Context, w kube.Workload) error {
	for best, done := -1, false; !done; {
		err := wait.For(ctx, rolloutLimit, func(ctx context.Context) error {
			state, err := r.Gateway.API.Rollout(ctx, w)
			if err != nil {
				return err
			}
			if pod := state.Crashing; pod != nil {
				return wait.Final(fmt.Errorf("pod %s/%s on %s keeps exiting%s", pod.Namespace, pod.Name, pod.Spec.NodeName, r.Gateway.API.LastLog(ctx, pod)))
			}
			if done = state.Waiting == ""; done || state.Updated > best {
				best = state.Updated
				return nil
			}
			return fmt.Errorf("%d up to date; %s", state.Updated, state.Waiting)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
