package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/installer/installer/pkg/progress"
	"github.com/installer/installer/runtime/internal/engine"
	"github.com/installer/installer/runtime/internal/kubeconfig"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/live"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/step"
)

// execute performs the result's plan, and then brings the state folder up to date.
func (r *runner) execute(ctx context.Context, result *Result) error {
	err, first := r.perform(ctx, result), !r.executed
	r.executed = true
	// The downloads come first in a plan, so nothing has changed.
	if errors.Is(err, step.ErrOtherContent) && first {
		return session.Refused(err)
	}
	if err != nil {
		return session.Mark(err, session.ErrFailed)
	}
	if result.Plan.Destroys {
		return r.State.Release()
	}
	return nil
}

func (r *runner) perform(ctx context.Context, result *Result) error {
	p := result.Plan
	// A cluster that is being created has no ID yet, and nothing to back up.
	if p.Record.Cluster.ID != "" {
		if _, err := r.State.Claim(ctx, &p.Record); err != nil {
			return err
		}
	}
	receivers, members := live.Audience(r.Fleet, p)
	site := r.OpenSite(ctx, receivers, members)
	defer site.Close()
	connections := &live.Connections{
		Fleet: r.Fleet, Site: site, Inputs: r.Inputs, Secrets: r.Observer.Secrets, Gateway: r.Gateway,
		EtcdClient: r.External.Credentials, EtcdClientFiles: r.External.Files, Drain: r.request.Drain, Concurrency: r.Concurrency,
	}
	store := func(ctx context.Context, now record.Cluster, renew bool) (err error) {
		r.Observer.Secrets, r.Gateway = connections.Secrets, connections.Gateway
		result.Kubeconfig, err = kubeconfig.Store(ctx, r.Session, &now, p.Settings, renew)
		// The operator of a cluster that stands has asked for something else, which may well have needed no API.
		if errors.Is(err, kubeconfig.ErrNoRights) && r.Snap.Record != nil && ctx.Err() == nil {
			r.Warn(err.Error())
			return nil
		}
		return err
	}
	connections.RenewKubeconfig = func(ctx context.Context, now record.Cluster) error { return store(ctx, now, false) }
	world, err := connections.World(p, &r.backups, r.Note)
	if err != nil {
		return err
	}
	world.Commands = r.request.Commands
	err = engine.Engine{Concurrency: r.Concurrency, Begin: r.Progress.Stage, Do: func(ctx context.Context, lane string, s plan.Step) error {
		return r.performStep(ctx, world, lane, s)
	}}.Run(ctx, p)
	r.EndDownloads()

	now := world.Records.Cluster()
	r.Observer.Secrets, r.Gateway = connections.Secrets, connections.Gateway
	r.State.Identify(now.Cluster.ID)
	result.Backup, result.Removed = r.backups.Written, lists.Filter(p.Removes, func(id string) bool {
		member, known := now.Member(id)
		return err == nil || known && member.State != record.Active
	})
	// Even after a failed worker, the cluster is there to be used.
	if p.Settings == nil || connections.Gateway == nil || len(now.Founders) > 0 || p.Again || ctx.Err() != nil {
		return err
	}
	renewed := slices.ContainsFunc(p.Steps(), func(s plan.Step) bool { return plan.Is[step.RenewCertificates](s) && s.Node.Master })
	return errors.Join(err, store(ctx, now, renewed))
}

func (r *runner) performStep(ctx context.Context, world *step.World, lane string, s plan.Step) error {
	log := r.Log.WithFields(logrus.Fields{"lane": lane, "action": s.Action.Kind().Name, "step": s.String()})
	log.Info("step started")
	started := time.Now()
	err := r.Task(ctx, lane, s.String(), func(ctx context.Context, task *progress.Task) error { return world.Perform(ctx, s, task.Bytes) })
	log = log.WithField("took", time.Since(started).Round(time.Millisecond).String())
	if err != nil {
		log.WithError(err).Error("step failed")
	} else {
		log.Info("step done")
	}
	return err
}

// verifyDry runs the checks of a plan that has nothing else, if the operation asks for that.
func (r *runner) verifyDry(ctx context.Context, p *plan.Plan) error {
	steps := lists.Filter(p.Steps(), plan.Is[step.Verify])
	if !r.request.Operation.Needs().HealthWhenDry || len(steps) == 0 || p.Changes() {
		return nil
	}
	checks, err := r.Health(p.Settings)
	if err != nil {
		return err
	}
	verify, _ := steps[0].Action.(step.Verify)
	return r.Task(ctx, "cluster", steps[0].String(), func(ctx context.Context, _ *progress.Task) error {
		err := checks.Await(ctx, verify.Nodes, electionPatience)
		if err == nil {
			err = checks.AwaitFloating(ctx, verify.Nodes, electionPatience)
		}
		if err != nil {
			return fmt.Errorf("there is nothing to change, but the cluster is not healthy; %w", err)
		}
		if err := checks.PublicAddress(ctx, verify.Nodes); err != nil {
			r.Warn(err.Error())
		}
		return nil
	})
}

// requireHealth runs the checks on every host that the plan is to adopt.
func (r *runner) requireHealth(ctx context.Context, p *plan.Plan) refusal.Reasons {
	nodes := lists.Map(lists.Filter(p.Steps(), plan.Is[step.Inherit]), func(s plan.Step) plan.Node { return s.Node })
	checks, err := r.Health(p.Settings)
	if err == nil {
		err = r.Task(ctx, "cluster", step.Verify{}.Describe(plan.Node{}), func(ctx context.Context, _ *progress.Task) error {
			return checks.Await(ctx, nodes, electionPatience)
		})
	}
	if err != nil {
		return refusal.Reasons{refusal.Health.Because("the cluster is not healthy; %v", err).Fix("repair it first")}
	}
	return nil
}
