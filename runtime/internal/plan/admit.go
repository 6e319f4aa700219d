package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// admit refuses to go on past a host that is another's or that turned us away.
func (p *planner) admit() {
	p.check = "access"
	var err error
	if p.identity, err = p.snap.Identify(p.file.Metadata.Name); err != nil {
		p.refuse("%v", err)
		return
	}
	for _, h := range p.snap.Hosts {
		p.admitHost(h)
	}
	p.admitPrune()
	if p.snap.Record == nil && slices.Contains([]Verb{Join, Delete, Push, Renew}, p.intent.Verb) && len(p.refusal) == 0 {
		p.refuse("%v", NoCluster(p.file, p.snap))
	}
}

// admitPrune waits for a silent newcomer, which may be the replacement of a host to be pruned, or that very host.
func (p *planner) admitPrune() {
	if !p.intent.Prune || !slices.ContainsFunc(p.snap.Hosts, p.removes) {
		return
	}
	for _, h := range p.snap.Hosts {
		if member, _ := p.snap.Record.Member(h.ID()); h.Listed && h.Facts == nil && !h.Refused && member.State != record.Active {
			p.refuse("%s: %s\n  nothing is pruned while a new host is silent; bring it up, or take it out of the file", p.snap.Label(h), h.Failure)
		}
	}
}

// NoCluster explains why no cluster was found.
func NoCluster(file *clusterfile.Cluster, snap *snapshot.Snapshot) error {
	if _, err := snap.Identify(file.Metadata.Name); err != nil {
		return err
	}
	if silent := silentMasters(snap); silent != "" && !slices.ContainsFunc(snap.Hosts, func(h *snapshot.Host) bool { return h.Role == record.Master && h.Facts != nil }) {
		return fmt.Errorf("no master of cluster %s can be reached%s", file.Metadata.Name, silent)
	}
	return fmt.Errorf("no listed master that answers holds a cluster named %s%s",
		file.Metadata.Name, cmp.Or(silentMasters(snap), "\n  to create it, run: installer apply"))
}

func (p *planner) admitHost(h *snapshot.Host) {
	label, foreign := p.snap.Label(h), p.snap.Foreign(h, p.identity)
	member, known := p.snap.Record.Member(h.ID())
	leaving := p.removes(h) || p.intent.Verb == Reset
	switch {
	case foreign == "" && h.Facts != nil:
	case !h.Listed && !leaving && (p.intent.Verb != Renew || foreign != ""):
		// A master that the file no longer lists is looked at only for its etcd member and its copy of the record.
	case leaving && known && member.State == record.Removed && !h.Listed:
	case leaving && known && p.intent.Force && p.intent.Verb != Apply:
		// It is struck from the cluster without being touched.
	case foreign != "":
		p.refuse("%s: %s\n  nothing on it was touched; take it out of the file, or clean it with the tool that installed it", label, foreign)
	case p.intent.Verb == Reset && p.intent.Force && !h.Refused:
	case leaving && p.intent.Verb == Delete && p.intent.Force:
		// It never joined, so it only leaves the file.
	case leaving && p.intent.Verb == Reset:
		p.refuse("%s: %s\n  bring it back, or leave it as it is with --force", label, h.Failure)
	case leaving:
		p.refuse("%s: %s\n  bring it back, or remove it untouched: installer delete --force --%ss %s", label, h.Failure, h.Role, h.ID())
	case h.Refused || slices.Contains(p.intent.Targets, h.ID()):
		p.refuse("%s: %s", label, h.Failure)
	case p.intent.Verb == Apply || p.intent.Verb == Renew:
		p.Problems = append(p.Problems, fmt.Sprintf("%s: %s", label, h.Failure))
	default:
		p.warn("%s: %s", label, h.Failure)
	}
}

// removes says whether the intent takes this host out of the cluster.
func (p *planner) removes(h *snapshot.Host) bool {
	if p.intent.Verb == Delete {
		return slices.Contains(p.intent.Targets, h.ID())
	}
	member, _ := p.snap.Record.Member(h.ID())
	return p.intent.Prune && !h.Listed && member.State == record.Active && !p.relisted(member)
}

// relisted says whether the file lists the member's machine under another SSH address.
func (p *planner) relisted(m record.Member) bool {
	return slices.ContainsFunc(p.snap.Hosts, func(h *snapshot.Host) bool {
		return h.Listed && h.ID() != m.ID && p.snap.Ours(h, p.identity) && h.Facts.Record.Name == m.Name &&
			slices.Equal(h.Facts.Record.NodeIP, m.NodeIP)
	})
}

func silentMasters(snap *snapshot.Snapshot) string {
	var text string
	for _, h := range snap.Hosts {
		if h.Role == record.Master && h.Facts == nil {
			text += fmt.Sprintf("\n  %s: %s", snap.Label(h), h.Failure)
		}
	}
	return text
}
