package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/plan"
)

// electionPatience is how long a cluster that does not answer gets to elect a leader or restart an API server.
const electionPatience = 20 * time.Second

// scope observes the hosts that an operation is about, and gives the IDs of those that it was told to add or remove.
type scope func(context.Context, *session) (targets []string, err error)

// planLimit bounds the plans of one run: one to settle an update, one for an external etcd's files, one to bring the API back,
// and the rest.
const planLimit = 4

// change is every operation that alters a cluster: observe, plan, ask, execute. A plan that can be only a first part is
// followed by another, under the same lock.
func change(ctx context.Context, file *clusterfile.Cluster, o Options, removal Removal, intent plan.Intent, look scope) (*Result, error) {
	ctx, s, err := open(ctx, file, o)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.lockAs(intent.Verb)
	intent.Force, intent.DeleteEmptyDir = removal.Force, removal.DeleteEmptyDirData

	if intent.Site, err = s.readSite(ctx, intent.Verb); err != nil {
		return nil, err
	}
	s.observer.PodSelector = removal.PodSelector
	return inTurn(func() (*Result, error) {
		s.observer.Forget()
		s.external = externalEtcd{}
		return s.changeOnce(ctx, removal, intent, look)
	})
}

// inTurn carries out plans until one is the last, and gives one result for all.
func inTurn(next func() (*Result, error)) (*Result, error) {
	result, err := next()
	for plans := 1; err == nil && result.again; plans++ {
		if plans == planLimit {
			return result, errors.New("the masters were repaired, and need it again\n  see: installer status")
		}
		earlier := result.Plan
		later, failure := next()
		if later == nil || later.unapproved {
			// The cause is quoted, not wrapped: a refusal promises that nothing has changed.
			return result, fmt.Errorf("the first part is done, and the rest was not begun:\n%s", failure.Error())
		}
		result, err = later, failure
		result.Plan.Stages = slices.Concat(earlier.Stages, result.Plan.Stages)
		result.Plan.Changes, result.Plan.Disrupts = true, earlier.Disrupts || result.Plan.Disrupts
	}
	return result, err
}

func (s *session) changeOnce(ctx context.Context, removal Removal, intent plan.Intent, look scope) (*Result, error) {
	if err := s.observe(ctx, &intent, look); err != nil {
		return nil, err
	}
	uncompared := s.compareAddons(ctx)
	p, err := s.plan(ctx, intent)
	if err != nil {
		return nil, err
	}
	result, err := s.carryOut(ctx, p, removal)
	if result.again = p.Again && !s.DryRun; result.again {
		return result, err
	}
	switch {
	case err != nil:
	case s.DryRun && intent.Verb == plan.Apply:
		err = errors.Join(s.verifyDry(ctx, p), uncompared)
	case intent.Verb == plan.Reset && !s.DryRun:
		err = s.forgetKubeconfig(p)
	default:
		err = uncompared
	}
	if len(p.Problems) > 0 {
		err = errors.Join(err, errors.New(strings.Join(p.Problems, "\n")+
			"\n  bring it back and run the same command again, or remove it with: installer delete --force"))
	}
	return result, err
}

func (s *session) observe(ctx context.Context, intent *plan.Intent, look scope) error {
	return s.probe(ctx, "Look at the hosts", func(ctx context.Context) (err error) {
		if intent.Targets, err = look(ctx, s); err != nil || intent.Verb == plan.Reset || intent.Verb == plan.Push {
			return err
		}
		if intent.Verb == plan.Apply || intent.Verb == plan.Join {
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
