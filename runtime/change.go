package runtime

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/engine"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/steps"
)

// electionPatience is how long a cluster that does not answer gets to elect a leader or restart an API server.
const electionPatience = 20 * time.Second

// scope observes the hosts that an operation is about, and gives the IDs of those that it was told to add or remove.
type scope func(context.Context, *session) (targets []string, err error)

// change is every operation that alters a cluster: observe, plan, ask, execute.
func change(ctx context.Context, file *clusterfile.Cluster, o Options, removal Removal, intent plan.Intent, look scope) (*Result, error) {
	ctx, s, err := open(ctx, file, o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if !o.DryRun {
		s.lockAs(intent.Verb)
	}
	intent.Force, intent.DeleteEmptyDir = removal.Force, removal.DeleteEmptyDirData

	if intent.Site, err = s.readSite(ctx, intent.Verb); err != nil {
		return nil, err
	}
	if err := s.observe(ctx, &intent, look); err != nil {
		return nil, err
	}
	p, err := s.plan(ctx, intent)
	if err != nil {
		return nil, err
	}
	result := &Result{Plan: describe(p), again: p.Again && !o.DryRun}
	if !o.DryRun {
		if err = s.approve(result.Plan); err == nil {
			err = s.execute(ctx, p, removal, result)
		}
		if err == nil && intent.Verb == plan.Reset {
			err = s.forgetKubeconfig(p)
		}
	}
	if len(p.Problems) > 0 {
		err = errors.Join(err, errors.New(strings.Join(p.Problems, "\n")+
			"\n  bring it back and run the same command again, or remove it with: installer delete --force"))
	}
	return result, err
}

func (s *session) observe(ctx context.Context, intent *plan.Intent, look scope) error {
	s.Progress.Stage("Look at the hosts")
	return s.task(ctx, "cluster", "connect and probe", func(ctx context.Context, _ *progress.Task) (err error) {
		if intent.Targets, err = look(ctx, s); err != nil || intent.Verb == plan.Reset || intent.Verb == plan.Push {
			return err
		}
		if intent.Verb != plan.Delete {
			// A host that boots late may be a master, whose record names further hosts.
			if err := s.observer.AwaitNewHosts(ctx, s.Wait); err != nil {
				return err
			}
			if _, err := look(ctx, s); err != nil {
				return err
			}
		}
		if err := s.observer.Cluster(ctx, electionPatience); err != nil {
			return err
		}
		s.tryExternalEtcd(ctx, intent)
		var drained []string
		for _, h := range s.snap.Hosts {
			if intent.Verb == plan.Delete && slices.Contains(intent.Targets, h.ID()) || intent.Prune && !h.Listed || intent.Verb == plan.Apply && s.upgrades(h) {
				drained = append(drained, s.snap.Name(h))
			}
		}
		return s.observer.Losses(ctx, drained)
	})
}

// plan refuses with the planner's reasons and the preflight's together, so that one run names them all.
func (s *session) plan(ctx context.Context, intent plan.Intent) (*plan.Plan, error) {
	p, refusal := plan.Make(s.file, s.snap, intent)
	if intent.Verb == plan.Apply || intent.Verb == plan.Join {
		refusal = errors.Join(refusal, s.checkBundle(intent), s.checkOwnCA(intent), s.preflightNewHosts(ctx, intent), s.preflightExternalEtcd(intent))
	}
	if refusal == nil {
		refusal = s.checkUpgrade(ctx, p)
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if refusal != nil {
		return nil, refused(refusal)
	}
	for _, warning := range p.Warnings {
		s.warn(warning)
	}
	return p, nil
}

func (s *session) approve(p *Plan) error {
	s.Log.WithField("plan", p.String()).Debug("planned")
	if s.Approve != nil {
		return s.Approve(p)
	}
	if p.Disrupts {
		return refused(errors.New("the plan removes or restarts something, and Options.Approve is not set"))
	}
	return nil
}

func (s *session) execute(ctx context.Context, p *plan.Plan, removal Removal, result *Result) error {
	state, err := s.stateDir()
	if err != nil {
		return err
	}
	runner := &steps.Runner{
		Fleet: s.fleet, Secrets: s.observer.Secrets, Gateway: s.observer.Gateway, Note: s.note,
		Store: s.inputs.Store, Inputs: s.inputs, EtcdClient: s.external.credentials,
		Drain: removal.drain(), SnapshotDir: filepath.Join(state, "snapshots"),
	}
	s.backups.Dir, runner.Backups = filepath.Join(state, "backups"), &s.backups
	if err := runner.Load(p); err != nil {
		return err
	}
	err = engine.Engine{Concurrency: s.Concurrency, Begin: s.Progress.Stage, Do: func(ctx context.Context, lane string, step plan.Step) error {
		return s.perform(ctx, runner, lane, step)
	}}.Run(ctx, p)
	s.bars.stop()
	result.Backup = s.backups.Written

	now := runner.Record()
	for _, id := range p.Removes {
		if member, known := now.Member(id); known && member.State != record.Active || err == nil {
			result.Removed = append(result.Removed, id)
		}
	}
	// Even after a failed worker, the cluster is there to be used.
	if p.Settings != nil && runner.Secrets != nil && len(now.Founders) == 0 && !p.Again && ctx.Err() == nil {
		var failure error
		if slices.ContainsFunc(p.Steps(), func(s plan.Step) bool { return s.Action == plan.RenewHost && s.Node.Master }) {
			err = errors.Join(err, s.forgetKubeconfig(p))
		}
		result.Kubeconfig, failure = s.refreshKubeconfig(p.Settings, runner.Secrets, runner.Gateway)
		err = errors.Join(err, failure)
	}
	return err
}

func (s *session) perform(ctx context.Context, runner *steps.Runner, lane string, step plan.Step) error {
	log := s.Log.WithFields(logrus.Fields{"lane": lane, "action": step.Action, "step": step.String()})
	log.Info("step started")
	began := time.Now()
	err := s.task(ctx, lane, step.String(), func(ctx context.Context, task *progress.Task) error {
		return runner.Do(ctx, step, task.Bytes)
	})
	if log = log.WithField("took", time.Since(began).Round(time.Millisecond).String()); err != nil {
		log.WithError(err).Error("step failed")
	} else {
		log.Info("step done")
	}
	return err
}

func (r Removal) drain() kube.DrainOptions {
	options := kube.DrainOptions{
		Force: r.Force, DeleteEmptyDirData: r.DeleteEmptyDirData, DisableEviction: r.DisableEviction, PodSelector: r.PodSelector,
		Timeout: cmp.Or(r.Timeout, 5*time.Minute), GracePeriod: -1, SkipWaitForDeleteTimeout: int(r.SkipWaitForDeleteTimeout.Seconds()),
	}
	if r.GracePeriod != nil {
		options.GracePeriod = int(r.GracePeriod.Seconds())
	}
	return options
}

// forgetKubeconfig keeps the logs and the snapshots, which may be all that is left of the cluster.
func (s *session) forgetKubeconfig(p *plan.Plan) error {
	path, err := s.kubeconfigPath()
	if err != nil || !p.Changes() {
		return err
	}
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// downloadBars gives each download that really runs a row of its own.
type downloadBars struct {
	view  *progress.View
	mu    sync.Mutex
	tasks map[string]*progress.Task
}

func (b *downloadBars) update(name string, done, total int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tasks[name] == nil {
		b.tasks[name] = b.view.Start(name, "download")
	}
	if b.tasks[name].Bytes(done, total); done == total {
		b.tasks[name].End(nil)
	}
}

func (b *downloadBars) stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, task := range b.tasks {
		task.End(context.Canceled)
	}
}
