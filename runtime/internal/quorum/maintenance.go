package quorum

import (
	"net/netip"
	"slices"
)

// InMaintenance gives the list with the member at ip counted as down, since it may be at any moment.
func (ms Members) InMaintenance(ip netip.Addr) Members {
	ms = slices.Clone(ms)
	for i := range ms {
		if ms[i].IP == ip {
			ms[i].Healthy, ms[i].Maintenance, ms[i].CutFrom = false, true, nil
		}
		ms[i].CutFrom = slices.DeleteFunc(slices.Clone(ms[i].CutFrom), func(other netip.Addr) bool { return other == ip })
	}
	return ms
}

// Spare is how many more voters can fail before quorum is lost. It is negative if the healthy ones are too few already.
func (ms Members) Spare() int { return ms.largestGroup() - len(ms.Voters())/2 - 1 }
