package quorum

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Dial is the result of one member's host connecting to another's peer port.
type Dial struct {
	From, To netip.Addr
	Answered bool
}

// WithLinks fills in CutFrom. Two healthy members are linked if one reached the other, and neither failed to.
// A pair that could not be tried is not linked: unknown is never present.
func (ms Members) WithLinks(dials []Dial) Members {
	linked := slices.Clone(ms)
	for i, m := range linked {
		linked[i].CutFrom = nil
		for _, other := range ms {
			tried := func(answered bool) bool {
				return slices.Contains(dials, Dial{m.IP, other.IP, answered}) || slices.Contains(dials, Dial{other.IP, m.IP, answered})
			}
			if m.IP != other.IP && m.Healthy && other.Healthy && (tried(false) || !tried(true)) {
				linked[i].CutFrom = append(linked[i].CutFrom, other.IP)
			}
		}
	}
	return linked
}

// Cuts names each pair of members that is not known to reach each other.
func (ms Members) Cuts() (pairs []string) {
	for i, m := range ms {
		for _, other := range ms[i+1:] {
			if slices.Contains(m.CutFrom, other.IP) {
				pairs = append(pairs, fmt.Sprintf("%s and %s", m, other))
			}
		}
	}
	return pairs
}

// CheckLinks fails if any two members are not known to reach each other.
func (ms Members) CheckLinks() error {
	if cuts := ms.Cuts(); len(cuts) > 0 {
		return fmt.Errorf("no connection on TCP 2380 between %s", strings.Join(cuts, ", or between "))
	}
	return nil
}

// largestGroup counts the most healthy voters that all reach each other. etcd has too few members for the search to cost.
func (ms Members) largestGroup() int {
	if len(ms) == 0 {
		return 0
	}
	first, rest := ms[0], ms[1:]
	if first.Learner || !first.Healthy {
		return rest.largestGroup()
	}
	peers := slices.DeleteFunc(slices.Clone(rest), func(m Member) bool { return slices.Contains(first.CutFrom, m.IP) })
	if len(peers) == len(rest) {
		return 1 + rest.largestGroup()
	}
	return max(1+peers.largestGroup(), rest.largestGroup())
}
