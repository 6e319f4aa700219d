package op

import (
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// guard is the one way in which a running host's steps enter a plan, and names what they restart.
type guard struct {
	planning
	etcd membership
}

// around puts a check of the other masters before the first step that may take a working API server or etcd member away.
func (g guard) around(h *cluster.Host, steps []plan.Step) []plan.Step {
	steps = slices.Clone(steps)
	for i := range steps {
		// The record has grown since the step was made.
		steps[i].Node = h.Node
	}
	risksAll := func(s plan.Step) bool {
		return plan.Is[step.StartMaster](s) || step.ChangeOf(s).StopsEtcd() || step.ChangeOf(s).RunsScript()
	}
	risksEtcd := func(s plan.Step) bool { return risksAll(s) && g.etcd.holdsVote(h) }
	first := slices.IndexFunc(steps, func(s plan.Step) bool {
		return risksEtcd(s) || (risksAll(s) || step.ChangeOf(s).StopsAPI() || step.ChangeOf(s).Takeover != nil) && h.Serves()
	})
	voters := g.c.Etcd.Voters()
	if !h.Master || first < 0 || len(voters) < 2 {
		return steps
	}
	check := step.CheckMasters{StopsEtcd: slices.ContainsFunc(steps, risksEtcd)}
	// A master whose API server is down takes only its vote away, and must not wait for others that wait for it.
	if h.Serves() {
		others := lists.Filter(slices.Concat(g.c.Masters(), heldMasters(g.c)), func(other *cluster.Host) bool {
			return other != h && slices.Contains(voters, other.IP())
		})
		check.Others = cluster.Nodes(others)
		if down := lists.Filter(others, func(other *cluster.Host) bool { return !other.Wanted() && !other.Serves() }); len(down) > 0 {
			g.b.Refuse(refusal.Health.On(h.Label(), "cannot be restarted while etcd or the API server is down on %s", namesOf(down)).
				Fix("choose that master too, so that it is repaired first"))
		}
	}
	if check.StopsEtcd {
		g.mustSpare(h)
	}
	return slices.Insert(steps, first, append([]plan.Step{h.Step(check)}, moveAddress(g.c, h)...)...)
}

// mustSpare refuses a restart that etcd cannot bear even once the masters that this run reaches are well.
func (g guard) mustSpare(h *cluster.Host) {
	hoped := slices.Clone(g.c.Etcd)
	for i, m := range hoped {
		hoped[i].Healthy = m.Healthy || slices.ContainsFunc(g.c.Wanted, func(other *cluster.Host) bool { return other.IP() == m.IP })
	}
	if err := hoped.CanRestart(h.IP()); err != nil {
		g.b.Refuse(refusal.Quorum.On(h.Label(), "cannot be restarted: %v", err).
			Fix("bring the other masters back, or remove a dead one with: installer delete --force"))
	}
}

// describe names all that a change restarts.
func (g guard) describe(change *step.Change) string {
	programs := change.Restarts()
	if change.EtcdTag != "" || slices.Contains(programs, render.Etcd) {
		programs = append(programs, render.Etcd, render.APIServer)
	}
	if change.RestartsKubelet() {
		programs = append(programs, render.KubeletProgram)
	}
	if slices.Contains(change.Groups, render.Containerd) {
		programs = append(programs, render.Program(render.Containerd))
	}
	programs = lists.Union(programs)
	if change.Makes(render.ControlPlaneComponent) {
		programs = append(programs, "those of its pods that change")
	}
	for _, w := range change.Watches {
		if !slices.Contains(programs, w.Program) {
			programs = append(programs, w.Program+render.Program(" if "+w.Path+" changes"))
		}
	}
	if len(programs) == 0 {
		return ""
	}
	return g.restarts(lists.Join(programs), change)
}

// restarts adds whether the change pauses the API.
func (g guard) restarts(what string, change *step.Change) string {
	pauses := change.StopsAPI() && len(g.c.Etcd.Voters()) == 1 || change.StopsEtcd() && g.etcd.pausesAPI()
	if pauses && !change.Down {
		return "restarts " + what + ", and the API pauses meanwhile"
	}
	return "restarts " + what
}
