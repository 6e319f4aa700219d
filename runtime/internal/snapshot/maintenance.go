package snapshot

import "github.com/installer/installer/runtime/internal/record"

// InMaintenance says that the file lets this member of a finished cluster be away.
func (s *Snapshot) InMaintenance(h *Host) bool {
	member, _ := s.Member(h.ID())
	return h.Spec.Maintenance && member.State == record.Active && len(s.Record.Founders) == 0
}

// Stranded is a workload whose ready pods would all go with a drain. The zero value is none.
type Stranded struct {
	Workload string
	// NoRoom says that the scheduler has found no other node for it.
	NoRoom bool
}
