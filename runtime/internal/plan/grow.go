package plan

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// chooseGateways finds the masters that can lead the run. None is special, but one that stays is better.
func (p *planner) chooseGateways() {
	p.Record = *p.snap.Record
	masters := filter(p.hosts, func(h *host) bool { return h.Master && h.ours() && !h.facts.Stamped(snapshot.Wiping) })
	masters = filter(masters, func(h *host) bool { return h.member.State == record.Active || slices.Contains(p.wanted, h) })
	// One that is leaving may be doing so because its disk is full.
	if p.Keepers = nodes(filter(masters, p.stays)); len(p.Keepers) == 0 {
		p.Keepers = nodes(masters)
	}
	serving := filter(masters, p.serves)
	p.Via = nodes(slices.Concat(filter(serving, p.stays), filter(serving, func(h *host) bool { return !p.stays(h) })))
	if len(p.Via) == 0 {
		p.refuse("no master of cluster %s that answers has a healthy etcd and API server\n  see: installer status", p.identity.Name)
	}
}

func (p *planner) stays(h *host) bool { return !slices.Contains(p.leaving, h) }

func (p *planner) serves(h *host) bool {
	if !h.Master || !h.ours() {
		return false
	}
	member, _ := p.snap.Etcd.At(h.IP())
	return h.seen.APIReady && member.Healthy && !member.Learner
}

// prepareCluster finishes a first install, clears stale members out of etcd, and records the hosts to come.
func (p *planner) prepareCluster() {
	var steps []Step
	if len(p.Record.Founders) > 0 && len(p.snap.API.Published) == 0 && len(p.Via) > 0 {
		steps = append(steps, Step{Action: Bootstrap, Node: p.Via[0]})
	}
	var stale []Step
	for _, h := range p.wanted {
		stale = append(stale, p.clearRemains(h)...)
	}
	if p.recordOutdated() {
		steps = append(steps, Step{Action: SaveRecord, Members: p.wantedMembers(), Drift: p.describeRecords()})
	}
	steps = append(steps, stale...)
	// A master on its way out may already have been withdrawn, by a run that was interrupted.
	outdated := !slices.Equal(p.snap.API.Published, p.etcd.Voters()) && !slices.ContainsFunc(p.leaving, isMaster)
	if outdated || len(p.snap.API.Published) == 0 {
		steps = append(steps, Step{Action: PublishMasters, Masters: p.etcd.Voters()})
	}
	p.stage("Prepare the cluster", Lane{clusterLane, steps})
}

// clearRemains deals with what an earlier life of the host left, on the host or in etcd.
func (p *planner) clearRemains(h *host) []Step {
	remove := h.atFormerAddress(RemoveMember)
	address := remove.Node.IP()
	member, inEtcd := p.etcd.At(address)
	lost := p.lostData(h)
	p.refuseMovedMember(h)
	switch {
	case !h.ours():
	case h.former != nil:
		if p.planWipe(h, fmt.Sprintf("its address has changed from %s to %s", h.former, h.IPs)); p.external() {
			p.etcd = p.etcd.Without(address)
		}
	case h.facts.Stamped(snapshot.Wiping) && member.Healthy:
		p.refuse("%s: a reset of cluster %s was interrupted\n  finish it with: installer reset", h.Label(), p.identity.Name)
		return nil
	case h.facts.Stamped(snapshot.Wiping):
		p.planWipe(h, "an earlier wipe was interrupted")
	case h.member.ID != "" && h.member.State != record.Active:
		p.refuseOldRecord(h)
		p.planWipe(h, "it was removed from the cluster while it was away")
	case h.Master && began(h) && !inEtcd && !p.external():
		p.planWipe(h, "its etcd member was removed")
	case h.Master && lost:
		p.planWipe(h, "it has lost its etcd data")
	}
	if !inEtcd || !lost && h.wipe == "" || p.external() {
		return nil
	}
	if !h.Master || member.Healthy {
		p.refuse("%s: a working etcd member has its address %s, yet the host does not hold that member's data\n"+
			"  check that SSH leads to the right machine", h.Label(), address)
	} else if err := p.etcd.CanRemove(address); err != nil {
		p.refuse("%s: cannot replace its stale etcd member: %v", h.Label(), err)
	}
	p.etcd = p.etcd.Without(address)
	if remove.Disrupts = "removes an etcd member whose data is gone"; h.former != nil {
		remove.Disrupts = "removes its etcd member at " + address.String()
	}
	return []Step{h.atFormerAddress(SnapshotEtcd), remove}
}

// refuseMovedMember keeps a member whose peer URL someone changed from passing for one that was removed.
func (p *planner) refuseMovedMember(h *host) {
	for _, m := range p.snap.Etcd {
		if h.Master && m.Name == h.Name && m.IP != h.IP() && !slices.Contains(h.former, m.IP) {
			p.refuse("%s: etcd has a member of this name, but not at %s\n  put its peer URL back with etcdctl member update, or remove it", h.Label(), h.IP())
		}
	}
}

// refuseOldRecord lets the record condemn a host only if no working master can hold a newer one.
func (p *planner) refuseOldRecord(h *host) {
	for _, master := range p.hosts {
		if member, listed := p.etcdMember(master); (member.Healthy || listed && p.external()) && master.seen.Facts == nil {
			p.refuse("%s: it seems to have been removed, but %s may know better: %s\n  bring that master's SSH back first",
				h.Label(), master.Label(), master.seen.Failure)
		}
	}
}

func (p *planner) describeRecords() (lines []string) {
	for _, keeper := range p.Keepers {
		if slices.Contains(p.snap.Host(keeper.ID).Facts.DamagedRecords, record.ClusterPath) {
			lines = append(lines, fmt.Sprintf("%s on %s is damaged", record.ClusterPath, keeper.Name))
		}
	}
	return lines
}

func (p *planner) recordOutdated() bool {
	for _, h := range p.wanted {
		if h.member.State != record.Active || h.member.Name != h.Name || !slices.Equal(h.member.NodeIP, h.IPs) {
			return true
		}
	}
	for _, keeper := range p.Keepers {
		held := p.snap.Host(keeper.ID).Facts.ClusterRecord
		if held == nil || !bytes.Equal(record.Encode(*held), record.Encode(p.Record)) {
			return true
		}
	}
	if len(p.Record.Founders) > 0 {
		return true
	}
	next, err := p.Record.With(cmp.Or(p.Earlier, p.Settings))
	if err != nil || p.intent.Verb != Apply {
		return err != nil
	}
	described, err := next.Live()
	return err != nil || !sameDescription(described, p.snap.Live)
}

// addAndRepair prepares all hosts side by side, and lets masters into etcd one at a time.
func (p *planner) addAndRepair(due func(*host) bool) {
	hosts := filter(p.wanted, due)
	masters := filter(hosts, isMaster)
	// Those that etcd already counts on go first, since it takes no other until they are in.
	slices.SortStableFunc(masters, func(a, b *host) int { return cmp.Compare(p.turn(a), p.turn(b)) })
	var lanes []Lane
	var previous []Ref
	for _, h := range masters {
		steps, entry := p.equip(h), p.enter(h)
		// Two masters never restart, or join, at the same time.
		first := slices.IndexFunc(steps, func(s Step) bool { return (s.Action == Configure || s.Serve) && s.Disrupts != "" })
		if first < 0 {
			first = len(steps)
		} else if len(entry) == 0 {
			entry = []Step{h.step(AwaitMaster)}
		}
		// A master that is to be wiped may hold the last good copy of a key, until the others have theirs.
		if h.wipe != "" && slices.ContainsFunc(masters, (*host).repairsKeys) {
			first = 0
		}
		if steps = append(steps, entry...); len(entry) > 0 {
			steps[first] = steps[first].needing(previous...)
			previous = []Ref{steps[len(steps)-1].Ref()}
		}
		lanes = append(lanes, p.installLane(h, steps))
	}
	lanes = append(lanes, p.remarkMasters(due)...)
	for _, h := range filter(hosts, isWorker) {
		lanes = append(lanes, p.installLane(h, append(p.equip(h), p.joinWorker(h, p.etcd.Voters())...)))
	}
	title := "Install hosts"
	if slices.ContainsFunc(hosts, func(h *host) bool { return !h.rollout.empty() }) {
		title = "Prepare hosts"
	}
	p.stage(title, lanes...)
}

// installLane leaves the finish of a host that has a rollout ahead to the end of that.
func (p *planner) installLane(h *host, steps []Step) Lane {
	if h.rollout.empty() {
		steps = append(steps, p.finish(h, steps, has(steps, StartMaster) || has(steps, JoinWorker))...)
	}
	return Lane{h.Label(), steps}
}

// turn orders the masters so that each makes the cluster sounder for the next: those that are down, those that lack a key,
// those that are joining, and last those that serve and so cost something to restart.
func (p *planner) turn(h *host) int {
	switch member, inEtcd := p.etcd.At(h.IP()); {
	case !inEtcd:
		return 4
	case member.Learner:
		return 3
	case !member.Healthy:
		return 0
	case !h.repair.Repairs || h.repair.Down:
		return 1
	case h.repairsKeys():
		return 2
	}
	return 5
}

// enter makes a master a voter that serves, from wherever it stands.
func (p *planner) enter(h *host) []Step {
	member, inEtcd := p.etcd.At(h.IP())
	start := h.step(StartMaster)
	switch voter := inEtcd && !member.Learner; {
	case voter && p.running(h):
		return p.repairLane(h)
	case voter && !p.mustStart(h):
		return when(!h.facts.EtcdSealed && h.facts.EtcdData, p.seal(h)...)
	case voter:
		// Its start was interrupted. If it works all the same, starting it again may take it away for a moment.
		steps := []Step{start}
		if p.votes(h) && !p.external() {
			steps = p.guard(h, steps)
		}
		if finished(h) && p.intent.Verb != Restore {
			steps[len(steps)-1].Disrupts = "restarts kubelet, and those of its pods that change"
		}
		p.etcd = p.etcd.WithVoter(h.Name, h.IP())
		return slices.Concat(steps, []Step{h.step(AwaitMaster)}, p.seal(h))
	}
	if p.external() {
		return p.enterRoll(h)
	}
	if err := p.etcd.CanAdd(h.IP()); err != nil {
		p.refuse("%s: cannot join as a master: %v\n  bring that master back, or remove it with: installer delete --force --masters NAME", h.Label(), err)
	}
	p.etcd = p.etcd.WithVoter(h.Name, h.IP())
	publish := h.step(PublishMasters)
	publish.Masters = p.etcd.Voters()
	return slices.Concat(when(!inEtcd, h.step(AddLearner)), []Step{start, h.step(Promote), h.step(SealEtcd), h.step(AwaitMaster), publish})
}

// remarkMasters lets join and delete taint the masters for the first worker, and free them before the last goes.
func (p *planner) remarkMasters(due func(*host) bool) []Lane {
	var lanes []Lane
	for _, h := range p.hosts {
		node, registered := p.node(h)
		if !h.Master || !registered || !h.seen.Listed || !p.stays(h) || slices.Contains(p.wanted, h) || !due(h) {
			continue
		}
		mark, taint := p.markNode(h), snapshot.TaintKey(controlPlaneRole, "NoSchedule")
		if slices.Contains(node.Managed, taint) != slices.Contains(mark.Marks.Keys(), taint) {
			// The file's own labels and taints are apply's to change.
			mark.Marks, mark.Disrupts = node.ManagedMarks(mark.Marks, taint, snapshot.LabelKey(excludeFromLoadBalancers)), ""
			lanes = append(lanes, Lane{h.Label(), []Step{mark}})
		}
	}
	return lanes
}
