package plan

import (
	"cmp"
	"slices"

	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

func (p *planner) removeWorkers() {
	var lanes []Lane
	for _, h := range filter(p.leaving, isWorker) {
		lanes = append(lanes, Lane{h.Label(), slices.Concat(p.beforeRemoval(h), p.drain(h), p.wipe(h), p.deleteNode(h), p.forget(h))})
	}
	p.stage("Remove workers", lanes...)
}

// removeMasters takes one master a stage, the dead first: each of those that goes makes quorum safer.
func (p *planner) removeMasters() {
	masters := filter(p.leaving, isMaster)
	rank := func(h *host) int {
		if member, _ := p.etcdMember(h); member.Healthy && !member.Learner {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(masters, func(a, b *host) int { return cmp.Compare(rank(a), rank(b)) })
	before := len(p.etcd.Voters())
	for _, h := range masters {
		p.stage("Remove master "+h.Name, Lane{h.Label(), slices.Concat(p.beforeRemoval(h), p.removeMaster(h))})
		p.keepImages(h)
		p.keepKeys(h)
	}
	survives := func(h *host) bool { return h.Master && p.stays(h) && (p.serves(h) || slices.Contains(p.wanted, h)) }
	if len(masters) > 0 && len(p.refusal) == 0 && !slices.ContainsFunc(p.hosts, survives) {
		p.refuse("no master that would remain answers over SSH with a healthy API server\n  see: installer status")
	}
	if voters := len(p.etcd.Voters()); voters%2 == 0 && !p.external() && p.intent.Verb != Apply && (voters != before || voters != len(p.snap.Etcd.Voters())) {
		p.warn("the cluster will have %d masters: an even number survives no more failures than one fewer", voters)
	}
}

func (p *planner) removeMaster(h *host) []Step {
	rest := slices.Concat(p.wipe(h), p.deleteNode(h), p.forget(h))
	if p.inCluster(h) {
		p.refuseMovedMember(h)
	}
	member, inEtcd := p.etcdMember(h)
	if member.Healthy && !h.ours() && !p.intent.Force {
		p.refuse("%s: its etcd member works, yet the host that SSH leads to is blank\n"+
			"  correct the address, or remove it untouched: installer delete --force --masters %s", h.Label(), h.ID)
	}
	if !inEtcd {
		withdraw := when(!slices.Equal(p.snap.API.Published, p.snap.Etcd.Voters()), Step{Action: PublishMasters, Masters: p.etcd.Voters()})
		return slices.Concat(withdraw, p.drain(h), rest)
	}
	if p.external() {
		return append(p.leaveRoll(h), rest...)
	}
	if err := p.etcd.CanRemove(h.IP()); err != nil {
		remedy := "bring the others back, or first remove a dead one with --force, which never overrides quorum"
		if p.etcd.CheckLinks() != nil {
			remedy = "open TCP 2379-2380 between the masters, and see that SSH reaches them"
		}
		if len(p.etcd.Without(h.IP()).Voters()) == 0 {
			remedy = "join another master first, or destroy the cluster with: installer reset"
		}
		p.refuse("%s: cannot be removed: %v\n  %s", h.Label(), err, remedy)
	}
	p.etcd = p.etcd.Without(h.IP())
	withdraw, remove := h.step(PublishMasters), h.step(RemoveMember)
	withdraw.Masters, remove.Disrupts = p.etcd.Voters(), "removes its etcd member"
	return slices.Concat(
		[]Step{h.step(KeepQuorum), h.step(SnapshotEtcd)},
		p.drain(h),
		[]Step{withdraw, h.step(MoveLeader), remove},
		rest,
	)
}

// succeeded says whether another host has since taken this one's name or address, so that those are not its to remove.
func (p *planner) succeeded(h *host) bool {
	return slices.ContainsFunc(slices.Concat(p.snap.Record.Active(), p.wantedMembers()), func(m record.Member) bool {
		return m.ID != h.ID && (m.Name == h.Name || len(h.IPs) > 0 && m.NodeIP[0] == h.IP())
	})
}

// inCluster says whether the Node and the etcd member that match the host are really its own.
func (p *planner) inCluster(h *host) bool {
	// Whatever has the name of a host that is long gone was joined by someone else.
	gone := !h.ours() && (h.member.State == record.Removed || h.member.State == record.Abandoned && h.facts == nil && h.seen.Facts != nil)
	return len(h.IPs) > 0 && !gone && !p.succeeded(h)
}

func (p *planner) drain(h *host) []Step {
	node, registered := p.node(h)
	if !registered || !p.inCluster(h) || !h.ours() || h.facts.Stamped(snapshot.Wiping) {
		return nil
	}
	step := h.step(Drain)
	member, inEtcd := p.etcdMember(h)
	// A master's kubelet reports through its own API server.
	mute := h.Master && (!inEtcd || !member.Healthy || !h.seen.APIReady)
	step.Disrupts, step.NoWait = "evicts its pods", mute || !node.Ready || h.facts.Stopped("kubelet")
	step.Losses = p.snap.API.Losses[h.Name]
	for _, loss := range step.Losses {
		switch {
		case loss.Kind == snapshot.NoController && !p.intent.Force:
			p.refuse("%s: would lose the %s\n  delete the pod, or allow it with --force", h.Label(), loss)
		case loss.Kind == snapshot.EmptyDir && !p.intent.DeleteEmptyDir:
			p.refuse("%s: would lose the %s\n  allow it with --delete-emptydir-data", h.Label(), loss)
		}
	}
	return []Step{step}
}

func (p *planner) wipe(h *host) []Step {
	if !h.ours() {
		return nil
	}
	if h.member.State == record.Active && (h.member.Name != h.Name || !slices.Equal(h.member.NodeIP, h.IPs)) {
		p.refuse("%s: this address was %s's, but SSH now leads to %s at %s\n  nothing was touched; correct the address", h.ID, h.member.Name, h.Name, h.IPs)
	} else if h.member.ID == "" && p.succeeded(h) || p.answersElsewhere(h) {
		p.refuse("%s: this is the member %s under another address\n  delete it by that name", h.ID, h.Name)
	}
	step := h.step(Wipe)
	step.Disrupts, step.Confirm = "erases its pods and data", h.Master && p.inCluster(h) && !p.external()
	return p.wipeThenHooks(h, step)
}

// answersElsewhere says whether an active member with another SSH address is this very machine.
func (p *planner) answersElsewhere(h *host) bool {
	return slices.ContainsFunc(p.snap.Record.Active(), func(m record.Member) bool {
		return m.ID != h.ID && m.Name == h.Name && slices.Equal(m.NodeIP, h.IPs)
	})
}

func (p *planner) deleteNode(h *host) []Step {
	if _, registered := p.node(h); !registered || !p.inCluster(h) {
		return nil
	}
	step := h.step(DeleteNode)
	step.Disrupts = "deletes the Node"
	if !h.ours() {
		step.Disrupts, step.Losses = "deletes the Node and its pods, with no drain", p.snap.API.Losses[h.Name]
	}
	return []Step{step}
}

// forget comes last: as long as the record lists the host, a second run knows whom to finish.
func (p *planner) forget(h *host) []Step {
	state := record.Removed
	if h.seen.Facts == nil && h.member.ID != "" && h.member.State != record.Removed {
		state = record.Abandoned
		p.warn("%s keeps the installer's files and keys; if it comes back, run the same delete to wipe it", h.Label())
	}
	if h.member.ID == "" || h.member.State == state {
		return nil
	}
	member := h.member
	member.State = state
	return []Step{{Action: SaveRecord, Node: h.Node, Members: []record.Member{member}}}
}

// reportStrangers names what is in the cluster and not in the file.
func (p *planner) reportStrangers() {
	if p.intent.Verb != Apply {
		return
	}
	for _, m := range p.snap.Record.Active() {
		if seen := p.snap.Host(m.ID); (seen == nil || !seen.Listed) && !p.intent.Prune && !p.relisted(m) {
			p.Unlisted = append(p.Unlisted, m.ID)
			p.warn("%s is in the cluster but not in the file; it stays unless you run: installer apply --prune", snapshot.Label(m.Name, m.ID))
		}
	}
	var strangers []string
	for name := range p.snap.API.Nodes {
		if !p.recorded(name) {
			strangers = append(strangers, name)
		}
	}
	if slices.Sort(strangers); len(strangers) > 0 {
		p.warn("installer did not join these nodes, and leaves them alone: %s", list(strangers))
	}
}

// reset wipes the workers first, while the masters' record can still say who they are.
// For the same reason, the masters that the file lists go last.
func (p *planner) reset() {
	var workers, unlisted, masters []Lane
	for _, seen := range p.snap.Hosts {
		h := p.known(seen)
		if seen.Facts == nil {
			p.warn("%s is left as it is: %s", h.Label(), seen.Failure)
		}
		if !h.ours() {
			continue
		}
		before := p.beforeRemoval(h)
		wipe := h.step(Wipe)
		wipe.Disrupts = "erases its pods, etcd's data and the cluster's keys"
		if p.external() {
			wipe.Disrupts = "erases its pods and the cluster's keys"
		}
		group := &masters
		if !h.Master {
			group, wipe.Disrupts = &workers, "erases its pods and data"
		} else if !seen.Listed {
			group = &unlisted
		}
		*group = append(*group, Lane{h.Label(), append(before, p.wipeThenHooks(h, wipe)...)})
	}
	p.stage("Wipe workers", workers...)
	p.stage("Wipe unlisted masters", unlisted...)
	p.stage("Wipe masters", masters...)
}

func (p *planner) etcdMember(h *host) (quorum.Member, bool) {
	// A host is abandoned only after its member has gone, so one at its address is another's.
	if !h.Master || !p.inCluster(h) || h.member.State == record.Abandoned && !h.ours() {
		return quorum.Member{}, false
	}
	return p.snap.Etcd.At(h.IP())
}
