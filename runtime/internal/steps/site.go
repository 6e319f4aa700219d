package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/addon"
	"github.com/installer/installer/runtime/internal/inputs"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// hook runs a hook, on a host in use as an update.
func (r *Runner) hook(ctx context.Context, s plan.Step, progress Progress) error {
	if len(s.Hooks) > 0 {
		return r.update(ctx, s, progress)
	}
	if err := r.runHook(ctx, s, s.Hook); err != nil {
		return err
	}
	return r.noteFiles(ctx, s, s.Hook.Noted)
}

func (r *Runner) runHook(ctx context.Context, s plan.Step, planned plan.Hook) error {
	hook := r.Inputs.Hooks[slices.IndexFunc(r.Inputs.Hooks, func(h inputs.Hook) bool { return h.Name == planned.Name })]
	files := append([]render.File{r.hostRecord(s)}, hook.Placed...)
	if hook.Script != "" {
		// Not in /run, which is often mounted noexec.
		files = append(files, render.File{Path: "/etc/installer/hook", Mode: 0o700, Data: hook.Program})
	}
	limit := cmp.Or(time.Duration(hook.Timeout), 10*time.Minute)
	return r.host(s).Send(ctx, "hook", files, planned.Stamp(), hook.Digest, fmt.Sprint(max(int(limit.Seconds()), 1)),
		"INSTALLER_HOOK="+hook.Name, "INSTALLER_WHEN="+string(hook.When), "INSTALLER_CLUSTER="+r.Inputs.File.Metadata.Name,
		"INSTALLER_NODE_NAME="+s.Node.Name, "INSTALLER_NODE_IP="+s.Node.IP().String(), "INSTALLER_ROLE="+string(s.Node.Record.Role))
}

func (r *Runner) saveAddon(ctx context.Context, a record.Addon) error {
	return wait.For(ctx, callLimit, func(ctx context.Context) error { return r.Gateway.API.SaveAddon(ctx, a) })
}

func (r *Runner) applyAddon(ctx context.Context, s plan.Step) error {
	wanted := r.Inputs.Addons[slices.IndexFunc(r.Inputs.Addons, func(a *addon.Addon) bool { return a.Record.Name == s.Addon.Name })]
	cluster, err := addon.Connect(r.Gateway.API.Config())
	if err != nil {
		return err
	}
	if s.Repairs {
		return cluster.Repair(ctx, wanted)
	}
	state := s.Addon
	state.Changing = true
	if err := r.saveAddon(ctx, state); err != nil {
		return err
	}
	if err := cluster.Apply(ctx, wanted); err != nil {
		return err
	}
	state.Digest, state.Changing = wanted.Record.Digest, false
	return r.saveAddon(ctx, state)
}

func (r *Runner) pruneAddon(ctx context.Context, s plan.Step) error {
	cluster, err := addon.Connect(r.Gateway.API.Config())
	if err != nil {
		return err
	}
	if s.Addon.Chart {
		err = cluster.Uninstall(ctx, s.Addon)
	} else {
		err = cluster.Prune(ctx, s.Addon.Name, s.Objects, s.Keep)
	}
	if err != nil {
		return err
	}
	if s.Action == plan.TrimAddon {
		return r.saveAddon(ctx, s.Addon)
	}
	return wait.For(ctx, callLimit, func(ctx context.Context) error { return r.Gateway.API.ForgetAddon(ctx, s.Addon.Name) })
}

func (r *Runner) proxied() bool { return r.files.Spec.Network.ProxyMode != clusterfile.NoProxy }
