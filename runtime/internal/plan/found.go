package plan

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// mayFound allows a new cluster only where every host is known not to be part of a working one.
func (p *planner) mayFound() bool {
	masters := filter(p.wanted, isMaster)
	joined := filter(p.wanted, func(h *host) bool { return !h.Master && h.facts.Has(render.KubeletConf) })
	switch {
	case p.snap.Record != nil && len(p.snap.Record.Founders) == 0 && slices.ContainsFunc(p.hosts, p.expired):
		p.refuse("cluster %s cannot be changed now: its certificates have expired\n  revive it with: installer certs renew", p.identity.Name)
	case p.snap.Record != nil && len(p.snap.Record.Founders) == 0 && slices.ContainsFunc(masters, func(h *host) bool { return h.former != nil }):
		p.refuse("cluster %s cannot be changed now: a master's address has changed, and %s\n"+
			"  give the old address back, or go on from a master's data at the new ones: installer restore --from-survivor ADDRESS", p.identity.Name, p.snap.Outage)
	case p.snap.Record != nil && len(p.snap.Record.Founders) == 0:
		p.refuse("cluster %s cannot be changed now: %s%s\n%s",
			p.identity.Name, p.snap.Outage, silentMasters(p.snap), p.outageRemedy())
	case p.intent.Verb != Apply:
		p.refuse("cluster %s has no working API%s\n  finish its first install with: installer apply", p.identity.Name, silentMasters(p.snap))
	case len(p.Problems) > 0:
		p.refuse("%s\n  a cluster is created only when every listed host answers, since a silent one may belong to a live cluster",
			strings.Join(p.Problems, "\n"))
	case len(joined) > 0:
		p.refuse("%s is a worker of cluster %s (ID %s), but no listed master holds that cluster\n"+
			"  new masters would orphan it; list the real masters, or rebuild them from a backup with: installer restore --from FILE\n"+
			"  or start over with: installer reset",
			joined[0].Label(), p.identity.Name, p.identity.ID)
	case slices.ContainsFunc(p.wanted, func(h *host) bool { return h.facts.Stamped(snapshot.Wiping) }):
		p.refuse("a reset of cluster %s was interrupted\n  finish it with: installer reset", p.identity.Name)
	case !slices.ContainsFunc(masters, began) && !slices.ContainsFunc(p.hosts, p.mayRunUnlisted):
		return true
	case !p.snap.HasPKI || p.snap.Record == nil:
		p.refuse("the masters of cluster %s have started, but none holds its CA and a readable %s\n"+
			"  bring them back with installer restore --from FILE, or start over with: installer reset", p.identity.Name, record.ClusterPath)
	case !slices.Equal(founders(masters), p.snap.Record.Founders):
		p.refuse("the first install of cluster %s began with other masters: %s\n  list those again, or start over with: installer reset",
			p.identity.Name, (&render.Local{Peers: p.snap.Record.Founders}).Members())
	case slices.ContainsFunc(masters, p.lostData):
		p.refuse("a master of cluster %s has lost its etcd data, and no API server is ready yet\n"+
			"  run the same command again once one is, or start over with: installer reset", p.identity.Name)
	default:
		return true
	}
	return false
}

// mayRunUnlisted says whether etcd may have started on a founder that the file has since dropped.
func (p *planner) mayRunUnlisted(h *host) bool {
	founder := func(peer record.Peer) bool { return peer.Name == h.Name }
	return !h.seen.Listed && p.snap.Record != nil && slices.ContainsFunc(p.snap.Record.Founders, founder) &&
		(h.seen.Facts == nil || h.ours() && began(h))
}

// lostData says whether etcd counts on data that the host no longer has.
func (p *planner) lostData(h *host) bool {
	member, _ := p.snap.Etcd.At(h.IP())
	return member.Started && !h.facts.EtcdData
}

func founders(masters []*host) []record.Peer {
	var peers []record.Peer
	for _, h := range masters {
		peers = append(peers, record.Peer{Name: h.Name, IP: h.IP()})
	}
	slices.SortFunc(peers, func(a, b record.Peer) int { return a.IP.Compare(b.IP) })
	return peers
}

// found starts all masters together from a fixed member list, and prepares the workers meanwhile.
func (p *planner) found() {
	masters := filter(p.wanted, isMaster)
	peers := founders(masters)
	var addresses []netip.Addr
	for _, peer := range peers {
		addresses = append(addresses, peer.IP)
	}
	p.Record = record.Cluster{Cluster: p.identity}
	if p.snap.Record != nil {
		p.Record = *p.snap.Record
	}
	p.Record.Founders = peers
	p.Record.Generation++
	p.Record.Applied = map[string]string{}
	for part, sum := range p.files.SharedSums() {
		p.Record.Applied[string(part)] = sum
	}
	var err error
	if p.Record, err = p.Record.With(p.Settings, p.wantedMembers()...); err != nil {
		p.refuse("%v", err)
	}
	p.Keepers = nodes(filter(masters, (*host).ours))
	if len(p.Removes) > 0 {
		p.warn("nothing is pruned during a first install; run the same command again afterwards")
		p.Removes = nil
	}

	pki, saved := Step{Action: CreatePKI}, Step{Action: SaveRecord}
	var lanes []Lane
	var claimed, installed, loaded, started, serving []Ref
	for _, h := range masters {
		claimed, installed, loaded = append(claimed, h.ref(Claim)), append(installed, h.ref(Install)), append(loaded, h.ref(ImportImages))
		started, serving = append(started, h.ref(StartMaster)), append(serving, h.ref(AwaitMaster))
	}
	for _, h := range masters {
		steps := p.equip(h)
		if p.mustStart(h) || p.configChanged(h) {
			start := h.step(StartMaster)
			start.Founders = peers
			// No etcd starts before every founder holds the CA and the member list.
			steps = append(append(steps, p.claimEtcd(h)...), start.needing(claimed...))
		}
		steps = append(steps, h.step(AwaitMaster).needing(started...), h.step(WakeKubelet))
		steps[0] = steps[0].needing(pki.Ref())
		rest := p.finish(h, steps, true)
		// Only the marks can do without the add-ons.
		rest[1] = rest[1].needing(saved.Ref())
		// From then on the cluster exists, and no founder may found it again.
		steps = slices.Concat(steps, rest[:1], p.seal(h, saved.Ref()), rest[1:])
		lanes = append(lanes, Lane{h.Label(), steps})
	}
	for i, h := range filter(p.wanted, isWorker) {
		steps := append(p.equip(h), p.joinWorker(h, addresses)[0].needing(saved.Ref()))
		steps[0] = steps[0].needing(claimed...)
		// Masters get the operator's bandwidth first: they have the longer way to go. A few workers use the line
		// while the masters unpack their images.
		if steps[0].After = loaded; i < len(masters) {
			steps[0].After = installed
		}
		lanes = append(lanes, Lane{h.Label(), append(steps, p.finish(h, steps, true)...)})
	}
	p.stage("Create the cluster", slices.Insert(lanes, 0, Lane{clusterLane, slices.Concat(when(!p.snap.HasPKI, pki), []Step{
		masters[0].step(Bootstrap).needing(masters[0].ref(AwaitMaster)),
		{Action: PublishMasters, Masters: addresses},
		saved.needing(serving...),
	}, p.spreadDNSEarly())})...)
	p.schedule()
	p.stock()
	p.addons()
	p.stageVerify(true, p.wanted)
}

// spreadDNSEarly lets CoreDNS settle while the slower nodes finish.
func (p *planner) spreadDNSEarly() []Step {
	workers := filter(p.wanted, isWorker)
	if len(workers) < 2 || p.Settings.Spec.Network.CNI != clusterfile.Flannel {
		return nil
	}
	return []Step{Step{Action: SpreadDNS}.needing(workers[0].ref(AwaitNode), workers[1].ref(AwaitNode))}
}

// seal follows the start of a master whose etcd had no data.
func (p *planner) seal(h *host, needs ...Ref) []Step {
	return when(!p.external(), h.step(SealEtcd).needing(needs...))
}

// mustStart says whether a master that is not running has yet to be started, or started again.
func (p *planner) mustStart(h *host) bool {
	return !h.facts.Stamped(snapshot.Started) || !h.facts.Has(p.files.StaticPods()...) || len(h.badKeys()) > 0 || h.facts.EtcdSealed && !h.facts.EtcdData
}

func (p *planner) configChanged(h *host) bool {
	config, err := p.files.Kubeadm(h.Node.Node)
	return err != nil || h.facts.Sums[config.Path] != checksum.Of(config.Data)
}

func (p *planner) wantedMembers() []record.Member {
	var members []record.Member
	for _, h := range p.wanted {
		members = append(members, p.as(h, record.Active))
	}
	return members
}

func nodes(hosts []*host) []Node {
	var all []Node
	for _, h := range hosts {
		all = append(all, h.Node)
	}
	return all
}
