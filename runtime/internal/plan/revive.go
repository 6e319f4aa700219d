package plan

import (
	"slices"

	"github.com/installer/installer/runtime/internal/record"
)

// revive brings a corrected file, or repairs, to masters whose API is down. The rest is planned once it is back.
func (p *planner) revive() bool {
	masters := filter(p.wanted, func(h *host) bool { return p.running(h) && !h.seen.APIReady && h.former == nil })
	members := filter(p.snap.Record.Active(), func(m record.Member) bool { return m.Role == record.Master })
	hopeless := p.snap.Etcd == nil && !p.external() && len(masters)*2 <= len(members)
	if p.intent.Verb != Apply || p.snap.API != nil || !p.snap.HasPKI || hopeless || slices.ContainsFunc(p.hosts, p.expired) || p.upgrading() && !p.begun() {
		return false
	}
	p.Record = *p.snap.Record
	var lanes []Lane
	var previous, all []Ref
	// With quorum each master can prove itself alone, so they take turns. Without, each needs the others.
	inTurn := p.snap.Etcd != nil || p.external()
	for _, h := range masters {
		p.surveyRepair(h)
		if h.repair.StopsEtcd() && p.votes(h) {
			p.mustSpare(h)
		}
		steps := slices.Concat(p.install(h), p.importBeforeUse(h), when(h.repair.Repairs, h.repair))
		if len(steps) == 0 {
			continue
		}
		steps = append(steps, h.step(AwaitMaster))
		if steps[0].After = previous; inTurn {
			previous = []Ref{h.ref(AwaitMaster)}
		}
		lanes, all = append(lanes, Lane{h.Label(), steps}), append(all, h.repair.Ref())
	}
	for _, lane := range lanes {
		if !inTurn {
			lane.Steps[len(lane.Steps)-1].After = all
		}
	}
	if len(lanes) == 0 {
		return false
	}
	p.Removes, p.Again = nil, true
	p.stage("Bring the API back", lanes...)
	p.warn("%s, so the masters are repaired first, and the rest is planned afterwards", p.snap.Outage)
	return true
}
