package plan

import (
	"slices"
)

// guard is the one way in which a running host's steps enter a plan. On a master, it puts a check of the others before the
// first step that may take a working API server or etcd member away.
func (p *planner) guard(h *host, steps []Step) []Step {
	steps = slices.Clone(steps)
	for i := range steps {
		// The record has grown since the step was made.
		steps[i].Node = h.Node
	}
	risksEtcd := func(s Step) bool { return (s.StopsEtcd() || s.runsScript()) && p.votes(h) && !p.external() }
	first := slices.IndexFunc(steps, func(s Step) bool { return risksEtcd(s) || (s.stopsAPI() || s.runsScript()) && p.serves(h) })
	if !h.Master || first < 0 || len(p.etcd.Voters()) < 2 {
		return steps
	}
	check := h.step(CheckMasters)
	// A master whose API server is down takes only its vote away, and must not wait for others that wait for it.
	check.Nodes = nodes(filter(p.wanted, func(other *host) bool {
		return p.serves(h) && other != h && other.Master && slices.Contains(p.etcd.Voters(), other.IP())
	}))
	if check.Restart = slices.ContainsFunc(steps, risksEtcd); check.Restart {
		p.mustSpare(h)
	}
	return slices.Insert(steps, first, check)
}

// mustSpare refuses a restart that etcd cannot bear even once the masters that this run reaches are well.
func (p *planner) mustSpare(h *host) {
	hoped := slices.Clone(p.etcd)
	for i, m := range hoped {
		hoped[i].Healthy = m.Healthy || slices.ContainsFunc(p.wanted, func(other *host) bool { return other.IP() == m.IP })
	}
	if err := hoped.CanRestart(h.IP()); err != nil {
		p.check = healthCheck
		p.refuse("%s: cannot be restarted: %v\n  bring the other masters back, or remove a dead one with: installer delete --force", h.Label(), err)
	}
}
