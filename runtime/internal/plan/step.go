package plan

import (
	"slices"

	"github.com/installer/installer/runtime/internal/snapshot"
)

// Action is what a step does. Package step has a type for each.
type Action interface {
	Kind() Kind
	// Describe says what the action does on this node, as an imperative.
	Describe(Node) string
}

// Kind is what the engine and reports need to know of an action.
type Kind struct {
	// Name appears in JSON plans and logs, and so never changes.
	Name string
	// Subject tells apart the steps of one name that one host has in a stage.
	Subject string
	// ReadOnly says that it alters neither a host nor the cluster.
	ReadOnly bool
	// Bounded says that it counts against --concurrency. An action that waits for other hosts must not.
	Bounded bool
	// Asked says that an entry of the file asks for it, so that it never just follows from another step, and drift names it.
	Asked bool
}

// Step is one action on one node, or on the cluster as a whole. Running it twice does no harm.
type Step struct {
	Action Action
	Node   Node
	// Needs must have succeeded before the step starts. After need only have ended.
	Needs, After []Ref
	// Disrupts says what the step removes or restarts. The operator is asked before such a plan runs.
	Disrupts string
	// Losses is what cannot be brought back afterwards.
	Losses []snapshot.Loss
	// Drift says what was found otherwise than it was left, and makes the step needed.
	Drift []string
	// Aside says that its failure ends only its own lane. The later stages run, and the run fails after them.
	Aside bool
}

// Ref names a step of the same stage.
type Ref struct{ Action, Host, Subject string }

// OnCluster gives a step that belongs to no one host.
func OnCluster(a Action) Step { return Step{Action: a} }

// Ref names the step.
func (s Step) Ref() Ref {
	kind := s.Action.Kind()
	return Ref{kind.Name, s.Node.ID, kind.Subject}
}

func (s Step) String() string { return s.Action.Describe(s.Node) }

// Changes says whether the step alters a host or the cluster.
func (s Step) Changes() bool { return !s.Action.Kind().ReadOnly }

// Needing gives the step with further needs.
func (s Step) Needing(refs ...Ref) Step {
	s.Needs = slices.Concat(s.Needs, refs)
	return s
}

// Disrupting gives the step with what it removes or restarts.
func (s Step) Disrupting(what string) Step {
	s.Disrupts = what
	return s
}

// Is says whether the step has an action of type A.
func Is[A Action](s Step) bool {
	_, is := s.Action.(A)
	return is
}

// Has says whether any of the steps has an action of type A.
func Has[A Action](steps []Step) bool { return slices.ContainsFunc(steps, Is[A]) }

// When gives the steps, or none if they are not wanted.
func When(wanted bool, steps ...Step) []Step {
	if wanted {
		return steps
	}
	return nil
}
