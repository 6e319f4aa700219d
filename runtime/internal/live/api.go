package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/addon"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

type nodes struct {
	kube.Nodes
	drain kube.DrainOptions
}

func (n nodes) Find(ctx context.Context, name string) (snapshot.Node, bool, error) {
	node, err := n.Get(ctx, name)
	if errors.Is(err, kube.ErrNoNode) {
		return snapshot.Node{}, false, nil
	}
	return node, err == nil, err
}

func (n nodes) Drain(ctx context.Context, name string, noWait bool) error {
	if noWait {
		n.drain.GracePeriod, n.drain.SkipWaitForDeleteTimeout = 1, 1
	}
	return n.Nodes.Drain(ctx, name, n.drain)
}

const (
	// restartLimit covers an API server's restart.
	restartLimit = time.Minute
	// rolloutLimit is how long a rollout may go without one more pod that is up to date.
	rolloutLimit = 3 * time.Minute
)

type system struct{ *kube.Client }

func workloadOf(component render.Component) kube.Workload {
	return map[render.Component]kube.Workload{
		render.ProxyComponent:   {Namespace: "kube-system", Name: "kube-proxy"},
		render.FlannelComponent: {Namespace: "kube-flannel", Name: "kube-flannel-ds"},
		render.PolicyComponent:  {Namespace: "kube-system", Name: snapshot.EnforcerName, MayLackImage: true},
		render.DNSComponent:     {Namespace: "kube-system", Name: "coredns", Deployment: true},
	}[component]
}

func (s system) Fit(ctx context.Context, component render.Component) error {
	_, err := wait.Value(ctx, rolloutLimit, kube.Fitting{Client: s.Client, Workload: workloadOf(component)}.Do)
	return err
}

func (s system) KeepingEdits(ctx context.Context, component render.Component, replace func() error) error {
	edits := kube.Edits{Client: s.Client, Workload: workloadOf(component)}
	if err := wait.For(ctx, restartLimit, edits.Save); err != nil {
		return err
	}
	if err := replace(); err != nil {
		return err
	}
	return wait.For(ctx, restartLimit, edits.Restore)
}

func (s system) RollOut(ctx context.Context, component render.Component, sum string) error {
	w := workloadOf(component)
	// CoreDNS follows a new image by itself. The others read their ConfigMap only as they start.
	if !w.Deployment {
		if err := wait.For(ctx, restartLimit, func(ctx context.Context) error { return s.Restart(ctx, w, sum) }); err != nil {
			return err
		}
	}
	if component != render.ProxyComponent && component != render.FlannelComponent {
		return s.awaitRollout(ctx, w)
	}
	// The DaemonSet was made anew, for nodes with no traits.
	fitting := kube.Fitting{Client: s.Client, Workload: w}
	copied, err := wait.Value(ctx, rolloutLimit, fitting.Do)
	if err == nil && copied {
		err = s.awaitRollout(ctx, fitting.Copy())
	}
	if err != nil {
		return err
	}
	return s.awaitRollout(ctx, w)
}

// awaitRollout has no limit on the whole, which grows with the cluster, but one on each pod.
func (s system) awaitRollout(ctx context.Context, w kube.Workload) error {
	for best, done := -1, false; !done; {
		err := wait.For(ctx, rolloutLimit, func(ctx context.Context) error {
			state, err := s.Rollout(ctx, w)
			if err != nil {
				return err
			}
			if pod := state.Crashing; pod != nil {
				return wait.Final(fmt.Errorf("pod %s/%s on %s keeps exiting%s", pod.Namespace, pod.Name, pod.Spec.NodeName, s.LastLog(ctx, pod)))
			}
			done = state.Waiting == ""
			if done || state.Updated > best {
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

type addons struct {
	api    *kube.Client
	loaded []*addon.Addon
}

func (a addons) named(name string) *addon.Addon {
	return a.loaded[slices.IndexFunc(a.loaded, func(each *addon.Addon) bool { return each.Record.Name == name })]
}

// with connects anew each time, since an earlier add-on may have brought further kinds.
func (a addons) with(use func(*addon.Cluster) error) error {
	cluster, err := addon.Connect(a.api.Config())
	if err != nil {
		return err
	}
	return use(cluster)
}

func (a addons) Apply(ctx context.Context, name string) error {
	return a.with(func(c *addon.Cluster) error { return c.Apply(ctx, a.named(name)) })
}

func (a addons) Repair(ctx context.Context, name string) error {
	return a.with(func(c *addon.Cluster) error { return c.Repair(ctx, a.named(name)) })
}

func (a addons) Remove(ctx context.Context, r record.Addon, objects, keep []record.Object) error {
	return a.with(func(c *addon.Cluster) error {
		if r.Chart {
			return c.Uninstall(ctx, r)
		}
		return c.Prune(ctx, r.Name, objects, keep)
	})
}

func (a addons) Save(ctx context.Context, r record.Addon) error { return a.api.SaveAddon(ctx, r) }
func (a addons) Forget(ctx context.Context, name string) error  { return a.api.ForgetAddon(ctx, name) }
