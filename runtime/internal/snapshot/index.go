package snapshot

import (
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
)

// Index makes Host and Member quick. Whoever sets Hosts or Record calls it afterwards.
func (s *Snapshot) Index() {
	s.hostIndex, s.memberIndex = lists.NewIndex(s.Hosts, (*Host).ID), lists.NewIndex(s.members(), memberID)
}

// Host finds an observed host by its ID.
func (s *Snapshot) Host(id string) *Host {
	h, _ := s.hostIndex.Find(s.Hosts, (*Host).ID, id)
	return h
}

// Member finds a member of the cluster's record, in any state, by its ID.
func (s *Snapshot) Member(id string) (record.Member, bool) {
	return s.memberIndex.Find(s.members(), memberID, id)
}

func (s *Snapshot) members() []record.Member {
	if s.Record == nil {
		return nil
	}
	return s.Record.Members
}

func memberID(m record.Member) string { return m.ID }
