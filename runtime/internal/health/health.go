// Package health judges a cluster by what works. Its one list of checks serves apply, its dry run and status.
package health

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// answerLimit is how long any one request may take before it counts as failed.
const answerLimit = 5 * time.Second

// Cluster is what the checks reach a cluster with.
type Cluster struct {
	Fleet       *fleet.Fleet
	Gateway     *gateway.Gateway
	Files       *render.Cluster
	CA          []byte
	Concurrency int
}

// Problem is one thing that does not work.
type Problem struct {
	// Node has no ID if the problem is the whole cluster's.
	Node plan.Node
	Text string
	// Program is the one on that node whose log may tell why.
	Program render.Program
}

// round is one pass over the checks.
type round struct {
	*Cluster
	nodes []plan.Node
	// registered is nil while the API does not answer.
	registered map[string]snapshot.Node
	// passed remembers, from round to round, the checks of single nodes that need not be repeated.
	passed *sync.Map
}

type check func(*round, context.Context) []Problem

func checks() []check {
	return []check{
		(*round).etcd, (*round).apiServers, (*round).controllers, (*round).leaders,
		(*round).nodesReady, (*round).kubelets, (*round).nodePods, (*round).proxies, (*round).vips, (*round).podPaths, (*round).podLinks, (*round).registry,
	}
}

// Check runs every check once on these nodes. It describes what fails, with its last log lines, and gives those nodes' IDs.
func (c *Cluster) Check(ctx context.Context, nodes []plan.Node) (lines, failing []string) {
	problems := c.run(ctx, append(checks(), floatingChecks()...), nodes, new(sync.Map))
	for _, p := range problems {
		failing = append(failing, p.Node.ID)
	}
	return c.explain(ctx, problems), failing
}

// Await waits until every check passes, but those of AwaitFloating. It gives up early on a program that keeps exiting.
func (c *Cluster) Await(ctx context.Context, nodes []plan.Node, limit time.Duration) error {
	return c.await(ctx, checks(), nodes, limit)
}

func (c *Cluster) await(ctx context.Context, all []check, nodes []plan.Node, limit time.Duration) error {
	var problems []Problem
	passed, exits, cause := new(sync.Map), map[string]*Exits{}, fmt.Sprint("gave up after ", limit)
	// A round over many hosts may outlast the single try of a wait.
	err := wait.For(ctx, limit, func(context.Context) error {
		problems = c.run(ctx, all, nodes, passed)
		if len(problems) == 0 {
			return nil
		}
		for _, p := range problems {
			if p.Program == "" {
				continue
			}
			if exits[p.Node.ID] == nil {
				exits[p.Node.ID] = NewExits(c.Fleet.Host(p.Node.ID))
			}
			if program := exits[p.Node.ID].Looping(ctx, p.Program); program != "" {
				cause = fmt.Sprintf("%s on %s keeps exiting", program, p.Node.Name)
				return wait.Final(errors.New(cause))
			}
		}
		return errors.New(describe(problems)[0])
	})
	if err == nil || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("%s:\n%s", cause, strings.Join(c.explain(ctx, problems), "\n"))
}

func (c *Cluster) run(ctx context.Context, all []check, nodes []plan.Node, passed *sync.Map) (problems []Problem) {
	r := &round{Cluster: c, nodes: nodes, passed: passed}
	asking, cancel := context.WithTimeout(ctx, 3*answerLimit)
	defer cancel()
	var err error
	if r.registered, err = c.Gateway.API.Nodes().List(asking); err != nil {
		problems = ofCluster(fmt.Errorf("the API does not list the nodes: %w", err))
	}
	found := make([][]Problem, len(all))
	var group sync.WaitGroup
	for i, check := range all {
		group.Go(func() { found[i] = check(r, ctx) })
	}
	group.Wait()
	return append(problems, slices.Concat(found...)...)
}

// each judges nodes side by side, and gives their problems in the nodes' order.
func (r *round) each(ctx context.Context, nodes []plan.Node, program render.Program, judge func(context.Context, plan.Node) error) (problems []Problem) {
	var failures sync.Map
	wait.Each(ctx, r.Concurrency, nodes, func(ctx context.Context, n plan.Node) {
		if err := judge(ctx, n); err != nil {
			failures.Store(n.ID, err.Error())
		}
	})
	for _, n := range nodes {
		if text, failed := failures.Load(n.ID); failed {
			problems = append(problems, Problem{n, fmt.Sprint(text), program})
		}
	}
	return problems
}

// once skips a node that has passed the named check in an earlier round, so that a wait costs only what still fails.
func (r *round) once(name string, judge func(context.Context, plan.Node) error) func(context.Context, plan.Node) error {
	return func(ctx context.Context, n plan.Node) error {
		key := name + " " + n.ID
		if _, passed := r.passed.Load(key); passed {
			return nil
		}
		err := judge(ctx, n)
		if err == nil {
			r.passed.Store(key, true)
		}
		return err
	}
}

// twice gives a request a second chance, since status has no second round.
func twice(ctx context.Context, request func(context.Context) error) (err error) {
	for range 2 {
		try, cancel := context.WithTimeout(ctx, answerLimit)
		err = request(try)
		cancel()
		if err == nil {
			break
		}
	}
	return err
}

func (r *round) where(keep func(plan.Node) bool) []plan.Node {
	return slices.DeleteFunc(slices.Clone(r.nodes), func(n plan.Node) bool { return !keep(n) })
}

func (r *round) masters() []plan.Node { return r.where(func(n plan.Node) bool { return n.Master }) }

func ofCluster(err error) []Problem {
	if err == nil {
		return nil
	}
	return []Problem{{Text: err.Error()}}
}
