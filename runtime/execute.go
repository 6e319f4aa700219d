package runtime

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/installer/installer/internal/state"
	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/engine"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/steps"
)

// carryOut asks and executes, unless the run is dry. It always gives a result.
func (s *session) carryOut(ctx context.Context, p *plan.Plan, removal Removal) (*Result, error) {
	result := &Result{Plan: describe(p)}
	if s.DryRun {
		return result, nil
	}
	if err := s.approve(result.Plan); err != nil {
		result.unapproved = true
		return result, err
	}
	if err := s.execute(ctx, p, removal, result); err != nil {
		return result, marked{err, ErrFailed}
	}
	return result, nil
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
	runner := &steps.Runner{
		Fleet: s.fleet, Secrets: s.observer.Secrets, Gateway: s.observer.Gateway, Note: s.note, Concurrency: s.Concurrency,
		Store: s.inputs.Store, Inputs: s.inputs, EtcdClient: s.external.credentials,
		Drain: removal.drain(), Backups: &s.backups,
	}
	// A cluster that is being created has no ID yet, and nothing to back up.
	if p.Record.Cluster.ID != "" {
		dir, err := s.claimState(ctx, &p.Record)
		if err != nil {
			return err
		}
		runner.SnapshotDir, s.backups.Dir = filepath.Join(dir, state.Snapshots), filepath.Join(dir, state.Backups)
	}
	if err := runner.Load(p); err != nil {
		return err
	}
	err := engine.Engine{Concurrency: s.Concurrency, Begin: s.Progress.Stage, Do: func(ctx context.Context, lane string, step plan.Step) error {
		return s.perform(ctx, runner, lane, step)
	}}.Run(ctx, p)
	s.bars.stop()
	result.Backup = s.backups.Written

	now := runner.Record()
	s.observer.Secrets, s.claimed = runner.Secrets, now.Cluster.ID
	for _, id := range p.Removes {
		if member, known := now.Member(id); known && member.State != record.Active || err == nil {
			result.Removed = append(result.Removed, id)
		}
	}
	// Even after a failed worker, the cluster is there to be used.
	if p.Settings != nil && runner.Secrets != nil && len(now.Founders) == 0 && !p.Again && ctx.Err() == nil {
		var failure error
		renewed := slices.ContainsFunc(p.Steps(), func(s plan.Step) bool { return s.Action == plan.RenewHost && s.Node.Master })
		result.Kubeconfig, failure = s.writeKubeconfig(ctx, &now, p.Settings, runner.Secrets, runner.Gateway, renewed)
		err = errors.Join(err, failure)
	}
	return err
}

func (s *session) perform(ctx context.Context, runner *steps.Runner, lane string, step plan.Step) error {
	log := s.Log.WithFields(logrus.Fields{"lane": lane, "action": step.Action, "step": step.String()})
	log.Info("step started")
	began := time.Now()
	err := s.task(ctx, lane, step.String(), func(ctx context.Context, task *progress.Task) error {
		return s.guardState(ctx, step, func() error { return runner.Do(ctx, step, task.Bytes) })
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
