// Package plan is a plan as data: stages, lanes and steps. It knows no operation and no action.
package plan

import (
	"iter"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Plan is stages in order, lanes side by side within a stage, and steps in order within a lane.
// A failed step ends its lane and whatever needs it; the other lanes finish, and later stages do not start, unless it was an aside.
type Plan struct {
	Stages   []Stage
	Warnings []string
	// Problems are what the plan leaves undone, so that the run cannot succeed.
	Problems refusal.Reasons
	// Removes holds the IDs of the hosts that are to leave the cluster, and Unlisted of those that stay outside the file.
	Removes, Unlisted []string
	// Destroys says that there is no cluster afterwards.
	Destroys bool

	// Settings is what hosts are installed with: the live settings, and every host that is or will be a member.
	Settings *clusterfile.Cluster
	// Release has the versions that they get.
	Release artifacts.Release
	// Earlier, if set, is what the record keeps in place of Settings until the masters have taken them. Diff is the difference.
	Earlier *clusterfile.Cluster
	Diff    []string
	// Again says that there is more to do, which can be planned only after this.
	Again bool
	// Record is the cluster's record as the plan begins.
	Record record.Cluster
	// Via are the masters through which the API and etcd are reached at first, the best first.
	Via []Node
	// Keepers are the masters that hold the record and can be reached.
	Keepers []Node
}

// Stage is a barrier: the next begins when all its lanes have succeeded.
type Stage struct {
	Title string
	Lanes []Lane
}

// Lane is the work on one host, or on the cluster as a whole.
type Lane struct {
	Name  string
	Steps []Step
}

// ClusterLane holds steps that belong to no one host.
func ClusterLane(steps ...Step) Lane { return Lane{"cluster", steps} }

// Node is a host with its identity in the cluster settled. One that could not be probed has only ID, Name, IPs and Master.
type Node struct {
	render.Node
	ID   string
	Arch artifacts.Arch
	// HasZstd says that the host can unpack zstd.
	HasZstd bool
	// Record is the host's record, as it is or will be.
	Record record.Host
	// NoSuperAdmin says that a master's super-admin.conf was taken away, and must not come back.
	NoSuperAdmin bool
	// Inherited says that it was adopted, and has none of the installer's programs yet, nor the VIP.
	Inherited bool
}

// Label names the node for people.
func (n Node) Label() string { return snapshot.Label(n.Name, n.ID) }

// NodeName is the name of its Node.
func (n Node) NodeName() string { return n.Name }

// Lane gives a lane of work on this node.
func (n Node) Lane(steps ...Step) Lane { return Lane{n.Label(), steps} }

// Step gives a step on this node.
func (n Node) Step(a Action) Step { return Step{Action: a, Node: n} }

// Ref names the step with this action on this node.
func (n Node) Ref(a Action) Ref { return n.Step(a).Ref() }

// All yields every step, stage by stage.
func (p *Plan) All() iter.Seq[Step] {
	return func(yield func(Step) bool) {
		for _, stage := range p.Stages {
			for _, lane := range stage.Lanes {
				for _, s := range lane.Steps {
					if !yield(s) {
						return
					}
				}
			}
		}
	}
}

// Steps copies them into a list, which for a large cluster takes tens of megabytes.
func (p *Plan) Steps() []Step { return slices.Collect(p.All()) }

// Any says whether the plan has such a step.
func (p *Plan) Any(is func(Step) bool) bool {
	for s := range p.All() {
		if is(s) {
			return true
		}
	}
	return false
}

// Changes says whether the plan does more than look.
func (p *Plan) Changes() bool { return p.Any(Step.Changes) }

// Disrupts says whether the plan removes or restarts anything.
func (p *Plan) Disrupts() bool { return p.Any(func(s Step) bool { return s.Disrupts != "" }) }
