// Package health turns probe results into the table that the kernel should
// hold. It does no input or output, and is told the time.
package health

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/installer/installer/cmd/installer-vip/internal/table"
)

const (
	// Timeout is how long a master may keep a probe waiting. An interval and two of these must fit in 5 s.
	Timeout = 1800 * time.Millisecond
	// DrainTime is how long a master that says it is not ready keeps its flows.
	DrainTime = 10 * time.Second

	interval = time.Second
	recheck  = 250 * time.Millisecond
	// confirmations is how many like results in a row make a master down, or ready again.
	confirmations = 2
)

// Result is the outcome of one probe.
type Result int

const (
	// OK is status 200 from /readyz.
	OK Result = iota
	// Unready is any other answer.
	Unready
	// Failed is no answer: a refusal, a time-out or an untrusted certificate.
	Failed
)

// Pause returns the time from the start of a probe to the start of the next.
// A first failure is checked again soon, so that confirming it costs little.
func Pause(previous, latest Result) time.Duration {
	if latest == Failed && previous != Failed {
		return recheck
	}
	return interval
}

// State is the verdict on a master, as status shows it.
type State string

// The states of a master.
const (
	Unknown  State = "unknown"
	Ready    State = "ready"
	NotReady State = "not-ready"
	Down     State = "down"
)

type record struct {
	state      State
	last       Result
	streak     int       // how many times in a row last was seen
	lastOK     time.Time // when it last passed a probe
	lastBad    time.Time // when it last did not
	readySince time.Time
	badSince   time.Time // its first bad probe since it was last ready
	// inherited masters were routed before this process started and have not been probed yet.
	inherited bool
}

// Tracker holds the health of each listed master. Its zero value lists none.
type Tracker struct {
	masters map[netip.Addr]*record
}

// SetMasters replaces the list. Masters that stay keep their history.
func (t *Tracker) SetMasters(list []netip.Addr) {
	next := make(map[netip.Addr]*record, len(list))
	for _, a := range list {
		if next[a] = t.masters[a]; next[a] == nil {
			next[a] = &record{state: Unknown}
		}
	}
	t.masters = next
}

// Inherit trusts an earlier process's choice until probes say more, so that a
// restart neither drops a good master nor brings back a dead one.
func (t *Tracker) Inherit(routed []netip.Addr) {
	for _, a := range routed {
		if m := t.masters[a]; m != nil && m.streak == 0 {
			m.inherited = true
		}
	}
}

// Masters returns the list, sorted.
func (t *Tracker) Masters() []netip.Addr {
	return slices.SortedFunc(maps.Keys(t.masters), netip.Addr.Compare)
}

// State returns the verdict on one master.
func (t *Tracker) State(a netip.Addr) State {
	if m := t.masters[a]; m != nil {
		return m.state
	}
	return Unknown
}

// Observe records a probe that ended at now.
func (t *Tracker) Observe(a netip.Addr, result Result, now time.Time) {
	m := t.masters[a]
	if m == nil {
		return
	}
	if result != m.last {
		m.last, m.streak = result, 0
	}
	m.streak++
	m.inherited = false
	confirmed := m.streak >= confirmations

	if result == OK {
		m.lastOK = now
		if m.state == Unknown || m.state != Ready && confirmed {
			m.state, m.readySince = Ready, now
		}
		if m.state == Ready {
			m.badSince = time.Time{}
		}
		return
	}
	m.lastBad = now
	if m.badSince.IsZero() {
		m.badSince = now
	}
	if result == Unready {
		m.state = NotReady
	} else if confirmed {
		m.state = Down
	}
}

// Table returns what the kernel should hold at now. While any master is
// listed, at least one is routed.
func (t *Tracker) Table(now time.Time) table.Table {
	best := hopeless
	for _, m := range t.masters {
		best = max(best, m.rank())
	}
	want := table.Table{}
	for a, m := range t.masters {
		switch {
		case m.rank() == best:
			want[a] = table.Routed
		case !t.condemned(m, now):
			want[a] = table.Draining
		}
	}
	return want
}

// condemned says whether m loses its flows. That takes another master that was
// ready while m was bad. When all fail or return together, as with a fault in
// this node's link or in etcd's quorum, the order of probes must cut nothing.
func (t *Tracker) condemned(m *record, now time.Time) bool {
	// Time in which no probe ran, because this process stood still, is no evidence against m.
	if limit := m.lastBad.Add(interval + Timeout); now.After(limit) {
		now = limit
	}
	for _, other := range t.masters {
		if other.state != Ready || !other.lastOK.After(m.badSince) || !m.lastBad.After(other.readySince) {
			continue
		}
		if m.state == Down || m.state == NotReady && min(now.Sub(m.badSince), now.Sub(other.readySince)) >= DrainTime {
			return true
		}
	}
	return false
}

// Only masters of the best rank present get new connections.
const (
	hopeless = iota
	possible
	trusted
)

func (m *record) rank() int {
	switch {
	case m.state == Ready || m.inherited:
		return trusted
	case m.state == Down && m.last == Failed, m.state == Unknown && m.last == Failed:
		return hopeless
	default:
		return possible
	}
}
