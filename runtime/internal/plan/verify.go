package plan

import (
	"slices"

	"github.com/installer/installer/runtime/internal/snapshot"
)

// verify checks the hosts that the run is about, and that it harmed no master.
func (p *planner) verify() {
	steps := p.Steps()
	spread := has(steps, StartMaster) || has(steps, JoinWorker) || has(steps, DeleteNode) || has(steps, Drain) || len(p.Record.Founders) > 0
	checked := filter(p.hosts, func(h *host) bool {
		node, _ := p.node(h)
		return slices.Contains(p.wanted, h) || p.stays(h) && p.serves(h) && node.Ready
	})
	p.stageVerify(spread, checked)
}

// stageVerify ends a plan with a real pod on each node that has started anew, then the health checks, then the last steps.
func (p *planner) stageVerify(spreadDNS bool, checked []*host, last ...Step) {
	started := map[string]bool{}
	for _, s := range p.Steps() {
		started[s.Node.ID] = started[s.Node.ID] || s.Action == StartMaster || s.Action == JoinWorker
	}
	var lanes []Lane
	verify := Step{Action: Verify, Nodes: nodes(checked)}
	for _, h := range checked {
		if p.files.ChecksPods() && slices.Contains(p.wanted, h) && (started[h.ID] || h.facts.Stamped(snapshot.Untried)) {
			lanes, verify = append(lanes, Lane{h.Label(), []Step{h.step(TryPod)}}), verify.needing(h.ref(TryPod))
		}
	}
	p.stage("Verify", slices.Insert(lanes, 0, Lane{clusterLane, slices.Concat(when(spreadDNS, Step{Action: SpreadDNS}), []Step{verify}, last)})...)
}
