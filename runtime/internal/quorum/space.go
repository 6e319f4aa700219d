package quorum

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

// Space is what a member's database takes, in bytes. All is 0 if the member did not tell.
type Space struct {
	// Size is that of its file, which is what counts against Quota. InUse is the part that defragmenting would leave.
	Size, InUse int64
	// Quota is negative if there is none.
	Quota int64
}

// Full says that the member would refuse the next write.
func (s Space) Full() bool { return s.Quota > 0 && s.Size >= s.Quota }

// Tight says that it has used four fifths of its quota.
func (s Space) Tight() bool { return s.Quota > 0 && s.Size >= s.Quota-s.Quota/5 }

func (s Space) String() string {
	if s.Quota <= 0 {
		return MiB(s.Size)
	}
	return MiB(s.Size) + " of its quota of " + MiB(s.Quota)
}

// MiB writes a size for people.
func MiB(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

// WithQuota gives this quota to each member that told its size but no quota, as 3.5 and early patches of 3.6 do not.
func (ms Members) WithQuota(quota int64) Members {
	ms = slices.Clone(ms)
	for i, m := range ms {
		if m.Space.Size > 0 && m.Space.Quota == 0 {
			ms[i].Space.Quota = quota
		}
	}
	return ms
}

// Raised says whether any member reports the alarm.
func (ms Members) Raised(alarm Alarm) bool {
	return slices.ContainsFunc(ms, func(m Member) bool { return m.Alarm == alarm })
}

// CanDefragment refuses unless the other voters keep quorum while the member at ip answers nothing. A full etcd takes no
// writes anyway, and lets no dead member be removed, so there the pause is the lesser harm.
func (ms Members) CanDefragment(ip netip.Addr) error {
	if m, _ := ms.At(ip); !m.Readable() {
		return errors.New("its etcd is not a healthy voter")
	}
	if ms.Raised(NoSpace) {
		return nil
	}
	return ms.CanRestart(ip)
}
