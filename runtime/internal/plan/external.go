package plan

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// external says whether the masters run no etcd. Nothing may then be planned from quorum, or for a member.
func (p *planner) external() bool { return cmp.Or(p.snap.Live, p.file).Spec.Etcd.External.Enabled() }

// withRoll stands a roll of the masters in for the member list where etcd is external, so that the rest of the
// planner has one list to read. A master is on it from when it serves until it is withdrawn from the VIP, and is
// healthy if its API server is. None has Started, since none has data to lose.
func withRoll(snap *snapshot.Snapshot) *snapshot.Snapshot {
	if snap.Live == nil || !snap.Live.Spec.Etcd.External.Enabled() || snap.API == nil {
		return snap
	}
	rolled, published := *snap, snap.API.Published
	rolled.Etcd = quorum.Members{}
	for _, m := range snap.Record.Active() {
		if m.Role != record.Master {
			continue
		}
		ip, silent, ready, wiping := m.NodeIP[0], true, false, false
		// The file may list the master under another SSH address than the record does.
		for _, h := range snap.Hosts {
			if h.Facts != nil && (h.ID() == m.ID || h.APIReady && h.Facts.Record.NodeIP[0] == ip) {
				silent, ready, wiping = false, ready || h.APIReady, wiping || h.Facts.Stamped(snapshot.Wiping)
			}
		}
		if len(published) == 0 || slices.Contains(published, ip) || ready && !wiping {
			rolled.Etcd = append(rolled.Etcd, quorum.Member{Name: m.Name, IP: ip, Healthy: ready || silent && snap.API.Nodes[m.Name].Ready})
		}
	}
	// The only masters that answer may hold a record from before another joined.
	for _, node := range snap.API.Nodes {
		for _, ip := range filter(node.IPs, func(ip netip.Addr) bool { return slices.Contains(published, ip) }) {
			if _, known := rolled.Etcd.At(ip); !known {
				rolled.Etcd = append(rolled.Etcd, quorum.Member{Name: node.Name, IP: ip, Healthy: node.Ready})
			}
		}
	}
	return &rolled
}

// founding says whether the first install has yet to get a working API.
func (p *planner) founding() bool {
	return p.snap.Record == nil || len(p.snap.Record.Founders) > 0 && p.snap.API == nil
}

// MovesEtcd says whether the file leads the API servers to other endpoints or another prefix than they use.
func MovesEtcd(live, file *clusterfile.Cluster) bool {
	prefix := func(c *clusterfile.Cluster) (prefix string) {
		// Settings that cannot be rendered are refused elsewhere.
		if files, err := render.New(c); err == nil {
			prefix, _ = files.EtcdPrefix()
		}
		return prefix
	}
	return live != nil && (!slices.Equal(live.Spec.Etcd.External.Endpoints, file.Spec.Etcd.External.Endpoints) || prefix(live) != prefix(file))
}

// admitEtcd keeps a cluster with its data, and away from another's.
func (p *planner) admitEtcd() {
	p.check = "etcd-data"
	content, place := p.snap.EtcdContent, map[bool]string{true: "external", false: "on the masters"}
	switch wanted := p.Settings.Spec.Etcd.External.Enabled(); {
	case wanted != p.external():
		p.refuse("etcd is %s in the cluster and %s in the file: a cluster cannot switch between the two\n"+
			"  put spec.etcd.external back as it was, or start over with: installer reset", place[!wanted], place[wanted])
	case !wanted:
	case p.founding():
		cluster := record.Identity{ID: p.identity.ID}
		if p.snap.Record != nil {
			cluster = p.snap.Record.Cluster
		}
		// Content that is unknown fails the connection test, and ClaimEtcd judges it if that test is ignored.
		if content != nil && content.Admit(cluster) != nil {
			p.refuse("%v", content.Admit(cluster))
		}
	case !MovesEtcd(p.snap.Live, p.Settings):
	case content == nil:
		p.refuse("cannot tell whether the file's etcd holds the data of cluster %s, since no endpoint answers\n"+
			"  correct spec.etcd.external.endpoints", p.identity.Name)
	case content.Owner != p.snap.Record.Cluster:
		p.refuse("the file's etcd holds %s, and not the data of this cluster\n  put the old endpoints and etcd-prefix back", content)
	case slices.ContainsFunc(p.wanted, func(h *host) bool { return p.runsAPI(h) && h.facts.Lacks(p.intent.EtcdClient) }):
		p.refuse("the external etcd's endpoints and its files cannot change in one run, since the files would be in use first\n" +
			"  apply files that suit both the old and the new endpoints, and then change those")
	}
}

// claimEtcd comes before a founder's API server can write.
func (p *planner) claimEtcd(h *host) []Step { return when(p.external(), h.step(ClaimEtcd)) }

// runsAPI says whether the host is a master that has, and will keep, an API server.
func (p *planner) runsAPI(h *host) bool {
	return h.Master && h.ours() && began(h) && !h.facts.Stamped(snapshot.Wiping) && (h.member.ID == "" || h.member.State == record.Active)
}

// renewEtcdClient brings new files to the masters that have started; StartMaster brings them to the others. It needs no
// API, which may be down for want of them. An API server reads the certificate for each connection, and the CA only once.
func (p *planner) renewEtcdClient() {
	if !p.external() {
		return
	}
	masters := filter(p.wanted, p.runsAPI)
	// One that is down goes first, so that no other restarts until it is back.
	masters = slices.Concat(filter(masters, func(h *host) bool { return !h.seen.APIReady }), filter(masters, func(h *host) bool { return h.seen.APIReady }))
	var lanes []Lane
	var previous []Ref
	for _, h := range masters {
		step, ca := h.step(SetEtcdClient), p.intent.EtcdClient[render.ExternalEtcdCA]
		step.Restart = h.facts.Stamped(snapshot.StaleEtcdCA) || ca != "" && ca != h.facts.Sums[render.ExternalEtcdCA]
		if !step.Restart && h.facts.Has(p.files.EtcdClientPaths()...) && !h.facts.Lacks(p.intent.EtcdClient) {
			continue
		}
		if step.Restart {
			step.Disrupts = "restarts the API server, since etcd's CA has changed"
		}
		steps := []Step{step.needing(previous...)}
		if (step.Restart || p.snap.API == nil) && !p.founding() && !p.mustStart(h) && h.facts.Runs("kubelet") {
			steps = append(steps, h.step(AwaitMaster))
			if p.snap.API != nil {
				previous = []Ref{h.ref(AwaitMaster)}
			}
		}
		lanes = append(lanes, Lane{h.Label(), steps})
	}
	p.stage("Renew the files for etcd", lanes...)
}

// revivesAPI lets a cluster whose API is down get its new files for etcd, and nothing else.
func (p *planner) revivesAPI() bool {
	if p.founding() || !p.snap.HasPKI || !has(p.Steps(), SetEtcdClient) {
		return false
	}
	p.Record, p.Removes, p.Again = *p.snap.Record, nil, p.intent.Verb == Apply
	p.warn("%s, so the files for etcd are renewed first, and the rest is planned afterwards", p.snap.Outage)
	return true
}

// enterRoll starts a master that has no member to add, and then lets the VIP lead to it.
func (p *planner) enterRoll(h *host) []Step {
	p.etcd = p.etcd.WithVoter(h.Name, h.IP())
	publish := h.step(PublishMasters)
	publish.Masters = p.etcd.Voters()
	return []Step{h.step(StartMaster), h.step(AwaitMaster), publish}
}

// leaveRoll takes a master that has no member to remove out of the VIP.
func (p *planner) leaveRoll(h *host) []Step {
	if p.etcd = p.etcd.Without(h.IP()); len(p.etcd) == 0 {
		p.refuse("%s: cannot be removed: it is the last master\n  join another master first, or destroy the cluster with: installer reset", h.Label())
	}
	withdraw := h.step(PublishMasters)
	withdraw.Masters = p.etcd.Voters()
	return append(p.drain(h), withdraw)
}

// spareEtcd says what a reset leaves.
func (p *planner) spareEtcd() {
	if p.external() && p.Changes() {
		p.warn("the external etcd is not touched and keeps this cluster's data, but the key to its Secrets goes with the masters; " +
			"a new cluster needs that data deleted, or another etcd-prefix")
	}
}
