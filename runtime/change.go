package runtime

import (
	"context"
	"errors"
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

// change is every operation that alters a cluster: observe, plan, ask, execute.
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
	if err := s.observe(ctx, &intent, look); err != nil {
		return nil, err
	}
	p, err := s.plan(ctx, intent)
	if err != nil {
		return nil, err
	}
	result, err := s.carryOut(ctx, p, removal)
	result.again = p.Again && !o.DryRun
	if err == nil && intent.Verb == plan.Reset && !o.DryRun {
		err = s.forgetKubeconfig(p)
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
