package renew

import (
	"slices"
	"time"
)

// turns shares time out among the masters, by the clock alone, so that it needs no API. A round takes a sixth of the
// lifetime and has a slot for each master. Only a slot's first half is used, which allows for clocks that differ.
type turns struct {
	lifetime     time.Duration
	index, count int
}

// turnsOf gives a master that the record does not list, or that cannot read it, no turn: it waits until renewal is urgent.
func turnsOf(node string, members []member, lifetime time.Duration) turns {
	var masters []string
	for _, host := range members {
		if host.Role == "master" {
			masters = append(masters, host.Name)
		}
	}
	slices.Sort(masters)
	return turns{lifetime, slices.Index(masters, node), len(masters)}
}

// due says whether to renew now: in this master's turn once a quarter of the lifetime is over, and at any time after half.
// The other half is left for clients, which look for a new certificate only every five minutes, and for a master that is off.
func (t turns) due(now, expiry time.Time) bool {
	left := expiry.Sub(now)
	if left < t.lifetime/2 {
		return true
	}
	if t.index < 0 || left > t.lifetime/4*3 {
		return false
	}
	round := t.lifetime / 6
	slot := round / time.Duration(t.count)
	into := time.Duration(now.UnixNano())%round - slot*time.Duration(t.index)
	return into >= 0 && into < slot/2
}
