package op

import (
	"cmp"
	"context"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// observeMembers looks at every member, since all of them are behind the gate, and resolves the operator's choice.
func observeMembers(ctx context.Context, w Observer, in Input, on cluster.Selection) (ids []string, _ error) {
	if err := w.Hosts(ctx, cluster.Listed(in.File), cluster.Active); err != nil || in.Snap.Record == nil {
		return nil, err
	}
	chosen, err := on.Find(in.File, in.Snap.Record)
	if err != nil {
		return nil, err
	}
	return cluster.IDs(chosen), w.Cluster(ctx)
}

// inTurns is the planning that comes before a walk through a running cluster.
func inTurns(c *cluster.View, b *plan.Builder, walk phase) {
	// Whether an absent host is in the way is judged with the quorum, so that one refusal names both.
	identify := func(c *cluster.View, b *plan.Builder) { admitHosts(c, b, func(absent) {}) }
	inPhases(c, b, identify, requireCluster, refuseDataLoss, useLiveSettings, chooseNoHosts, requireAnswers, chooseGateways, walk)
}

// turns takes hosts out of service one batch after another, and lets the next go only while the cluster is healthy.
type turns struct {
	guard
	// well are the members that work, as the turns so far will leave them. The gates ask nothing of the others, which may be
	// waiting for this very cure.
	well []*cluster.Host
	// members is etcd at the same point.
	members quorum.Members
}

func newTurns(c *cluster.View, b *plan.Builder) *turns {
	return &turns{guard{planning{c, b}, membershipOf(c, b)}, lists.Filter(c.Hosts, func(h *cluster.Host) bool { return works(c, h) }), c.Etcd}
}

func works(c *cluster.View, h *cluster.Host) bool {
	node, registered := h.KubeNode()
	if !registered || !h.Active() || !h.Started() || h.MayBeAway() || h.Facts.Stopped("kubelet") || h.Facts.Stopped("containerd") {
		return false
	}
	return !node.Silent && (node.Ready || !c.Files.Networked()) && (!h.Master || h.Serves())
}

// admit gives those of the chosen hosts that can take a turn, and warns of the other members that do not work.
func (t *turns) admit(ids []string, named bool) (hosts []*cluster.Host) {
	isChosen := lists.Set(ids)
	for _, h := range t.c.Hosts {
		switch chosen := isChosen(h.ID); {
		case h.MayBeAway() && chosen && named:
			t.b.Refuse(refusal.Health.On(h.Label(), "it is in maintenance").Fix("take that mark off and run installer apply, or work on it with plain installer exec"))
		case h.MayBeAway() && chosen:
			t.b.Warn("%s is in maintenance, and is left out", h.Label())
		case h.MayBeAway(), !chosen && (h.Member.State != record.Active || works(t.c, h)):
		case !chosen:
			t.b.Warn("%s is not healthy, and is not among the chosen hosts; see: installer status", h.Label())
		case h.Seen.Facts == nil:
			t.b.Refuse(silence(t.c, h.Seen).Fix("to go on without it, give it maintenance: true, or choose other hosts"))
		case !h.Active() || !h.Started() || !h.Registered() || t.c.Snap.Superseded(h.Seen):
			t.b.Refuse(refusal.Health.On(h.Label(), "it is no working member of the cluster").Fix("see installer status, or choose other hosts"))
		default:
			hosts = append(hosts, h)
		}
	}
	return hosts
}

// inOrder puts first the hosts that are out of service already, since they cost nothing and the others must wait for them.
// Masters come before workers, and etcd's leader last among them, so that the lead moves once.
func (t *turns) inOrder(hosts []*cluster.Host) []*cluster.Host {
	rank := func(h *cluster.Host) int {
		member, _ := t.members.At(h.IP())
		switch out := !slices.Contains(t.well, h) || cordoned(h); {
		case h.Master && !member.Healthy:
			return 0
		case h.Master && !slices.Contains(t.well, h):
			return 1
		case out:
			return 2
		case h.Master && !member.Leader:
			return 3
		case h.Master:
			return 4
		}
		return 5
	}
	return slices.SortedStableFunc(slices.Values(hosts), func(a, b *cluster.Host) int { return cmp.Compare(rank(a), rank(b)) })
}

// besides gives the working members that are not in the batch.
func (t *turns) besides(batch []*cluster.Host) []*cluster.Host {
	return lists.Filter(t.well, func(h *cluster.Host) bool { return !slices.Contains(batch, h) })
}

// checkFirst runs all the health checks on the rest of the cluster, before the first batch is touched.
func (t *turns) checkFirst(batch []*cluster.Host) []plan.Step {
	rest := t.besides(batch)
	return plan.When(len(rest) > 0, plan.OnCluster(step.CheckHealth{Nodes: cluster.Nodes(rest)}))
}

// spare refuses a master that the others cannot do without, and gives the check that judges it again at the last moment.
func (t *turns) spare(h *cluster.Host, refused string) (check step.CheckMasters, needed bool) {
	if !h.Master || len(t.members.Voters()) < 2 {
		return check, false
	}
	others := lists.Filter(t.besides([]*cluster.Host{h}), (*cluster.Host).IsMaster)
	check = step.CheckMasters{Others: cluster.Nodes(others), StopsEtcd: t.etcd.holdsVote(h)}
	const remedy = "bring the other masters back, or remove a dead one with: installer delete --force"
	if err := t.members.CanRestart(h.IP()); err != nil && check.StopsEtcd {
		t.b.Refuse(refusal.Quorum.On(h.Label(), "%s: %v", refused, err).Fix(remedy))
	} else if len(others) == 0 && h.Serves() {
		t.b.Refuse(refusal.Quorum.On(h.Label(), "%s: no other master serves the API", refused).Fix(remedy))
	}
	return check, true
}

// stepDown spares the cluster an election, and the floating address a pause, when the master goes.
func (t *turns) stepDown(h *cluster.Host) []plan.Step {
	return append(moveAddress(t.c, h), plan.When(t.etcd.holdsVote(h) && len(t.members.Voters()) > 1, h.Step(step.MoveLeader{}))...)
}

// pausesAPI says whether the cluster has no API while the host is down.
func (t *turns) pausesAPI(h *cluster.Host) bool { return h.Serves() && t.etcd.pausesAPI() }

// awaitNode waits until the host's own programs work.
func awaitNode(h *cluster.Host) []plan.Step {
	return append(plan.When(h.Master, h.Step(step.AwaitMaster{})), h.Step(step.AwaitReport{}), h.Step(step.AwaitNode{}))
}

func checkHost(h *cluster.Host) plan.Step {
	return h.Step(step.CheckHealth{Nodes: []plan.Node{h.Node}})
}

// stage adds a batch's turn, which ends with the gate: the other masters pass all checks, and the other workers are Ready.
func (t *turns) stage(title string, batch []*cluster.Host, steps func(*cluster.Host) []plan.Step) {
	plan.Rolling(t.b, title, batch, len(batch), func([]*cluster.Host) (lanes []plan.Lane) {
		rest := t.besides(batch)
		gate := plan.OnCluster(step.CheckHealth{
			Nodes:  cluster.Nodes(lists.Filter(rest, (*cluster.Host).IsMaster)),
			Others: lists.Map(lists.Filter(rest, (*cluster.Host).IsWorker), (*cluster.Host).NodeName),
		})
		for _, h := range batch {
			own := steps(h)
			lanes, gate = append(lanes, h.Lane(own...)), gate.Needing(own[len(own)-1].Ref())
		}
		return append(lanes, plan.ClusterLane(plan.When(len(rest) > 0, gate)...))
	})
	t.well = append(t.besides(batch), batch...)
	if h := batch[0]; h.Master {
		t.members = t.members.WithVoter(h.Name, h.IP())
	}
}

// toVacate drains a node that will come back, and so keeps its local volumes. Replicas get a head start on other nodes.
func (d Drain) toVacate(p planning, h *cluster.Host, leaving []*cluster.Host) []plan.Step {
	losses := lists.Filter(p.c.Snap.API.Losses[h.Name], func(l snapshot.Loss) bool { return l.Kind != snapshot.LocalVolume })
	// A master's kubelet reports through its own API server.
	mute := !h.Ready() || h.Facts != nil && (h.Facts.Stopped("kubelet") || h.Master && !h.Serves())
	s := d.allow(p, h, step.Drain{NoWait: mute}, losses)
	switch {
	case mute:
	case h.Facts == nil:
		s.Action = step.DrainSilent{}
	default:
		return []plan.Step{h.Step(step.HandOver{Leaving: lists.Map(leaving, (*cluster.Host).NodeName)}), s}
	}
	return []plan.Step{s}
}
