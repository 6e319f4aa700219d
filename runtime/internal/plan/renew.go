package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// renewAll needs neither etcd nor the API, which may be down for the very want of it.
func (p *planner) renewAll() {
	p.Record = *p.snap.Record
	if !p.snap.HasPKI || len(p.Record.Founders) > 0 {
		p.refuse("no master that answers holds a finished cluster %s and its CAs%s\n  see: installer status", p.identity.Name, silentMasters(p.snap))
		return
	}
	p.refuseKeyFaults()
	for _, h := range p.hosts {
		running := h.ours() && h.member.State == record.Active && h.facts.Stamped(snapshot.Started) && !h.facts.Stamped(snapshot.Wiping)
		if !running {
			continue
		}
		if p.snap.Superseded(h.seen) {
			p.warn("%s", SupersededText(p.snap, h.seen))
			continue
		}
		if err := p.settle(h); err != nil {
			p.refuse("%s: %v", h.Label(), err)
		}
		p.wanted = append(p.wanted, h)
	}
	if len(p.refusal) > 0 {
		return
	}
	masters := filter(p.wanted, isMaster)
	p.Keepers, p.Via = nodes(masters), nodes(filter(masters, p.serves))
	// Saving the record would close a restore that is yet to be resumed.
	changed := p.Record.Restoring == nil && p.Settings.Spec.Certificates.Lifetime != p.snap.Live.Spec.Certificates.Lifetime
	p.stage("Prepare the cluster", Lane{clusterLane, when(changed, Step{Action: SaveRecord})})
	p.renew(p.wanted)
	p.stage("Verify", Lane{clusterLane, []Step{{Action: Verify, Nodes: nodes(p.wanted)}}})
}

// renewOutdated renews where the names or the lifetime have changed, or two thirds of the lifetime are over.
func (p *planner) renewOutdated() {
	p.renew(filter(p.wanted, func(h *host) bool {
		// All of a host's certificates are issued together, so kubelet's stands for them. An upgrade renews them anyway.
		return p.rolls(h) && (p.outdated(h, render.CertificatesPart) || p.due(h.facts.ServingExpiry) && !p.behind(h, render.KubeletPart))
	}))
}

// renew first takes the masters that are down, together, since each may need the others. Those that serve follow in turn.
func (p *planner) renew(hosts []*host) {
	lane := func(h *host, previous ...Ref) Lane {
		node, _ := p.node(h)
		renew, await := h.step(RenewHost).needing(previous...), h.step(AwaitRestart)
		renew.Disrupts, await.NoWait = "restarts kubelet, while its pods run on", !node.Ready
		if h.Master {
			renew.Disrupts = "restarts kubelet, the scheduler and the controller manager"
		}
		return Lane{h.Label(), slices.Concat([]Step{renew}, p.renewReplica(h), []Step{await})}
	}
	var lanes []Lane
	var previous, down []Ref
	masters := filter(hosts, isMaster)
	for _, h := range filter(masters, func(h *host) bool { return !p.serves(h) }) {
		lanes, down = append(lanes, lane(h)), append(down, h.ref(AwaitRestart))
	}
	for _, h := range filter(masters, p.serves) {
		next := lane(h, previous...)
		next.Steps[0].After = down
		lanes, previous = append(lanes, next), []Ref{h.ref(AwaitRestart)}
	}
	p.stage("Renew the masters' certificates", lanes...)
	lanes = nil
	for _, h := range filter(hosts, isWorker) {
		lanes = append(lanes, lane(h))
	}
	p.stage("Renew the workers' certificates", lanes...)
}

// renewReplica keeps the master's own files about registries, so that it needs no password. apply has its own step for it.
func (p *planner) renewReplica(h *host) []Step {
	step := h.step(SetRegistries)
	step.From, step.Serve, step.Disrupts = h.Node, true, "restarts the local registry"
	step.Paths = filter(h.Record.Registries, func(path string) bool { return strings.HasPrefix(path, render.CertsDir+"/") })
	return when(p.intent.Verb == Renew && p.hasReplica(h) && h.facts.Stamped(snapshot.Registry), step)
}

func (p *planner) expired(h *host) bool {
	return h.Master && h.ours() && !h.facts.ServingExpiry.IsZero() && h.facts.ServingExpiry.Before(p.snap.Now)
}

// due says whether a certificate of the cluster's CA is in the last third of its life, and a new one would last longer.
func (p *planner) due(expiry time.Time) bool {
	endsWithCA := !p.snap.CAExpiry.IsZero() && !expiry.Before(p.snap.CAExpiry)
	return !endsWithCA && expiry.Sub(p.snap.Now) < time.Duration(p.Settings.Spec.Certificates.Lifetime)/3
}
