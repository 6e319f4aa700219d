package spread

import (
	"context"
	"math/bits"
	"net/netip"
	"slices"
	"sync"
)

const (
	// sendsAtOnce is for each holder of a blob. The holders then triple in each round.
	sendsAtOnce = 2
	// recentHolders bounds the choice, which stays quick with thousands of hosts.
	recentHolders = 64

	// A source that so many hosts could not reach, and none could, is not offered again.
	retireAfter = 2
	// Once so many sources are retired and no host has reached any other, a firewall parts them all.
	giveUpAfter = 3
	// A host that could not reach so many sources is cut off. It then tries a few that are cut off too, which may share its side.
	cutOffAfter, lastTry = 3, 5
)

// station is a host as a source and a receiver.
type station struct {
	label string
	// ip is known from the start, and address once its relay listens.
	ip      netip.Addr
	address netip.AddrPort

	// gone is for good: its relay has ended, or served wrong bytes.
	gone bool
	// reached has the sources that it has tried, and whether it could.
	reached map[*station]bool
	// misses counts the false ones there. served and missedBy count the hosts that tried this one.
	misses, served, missedBy int
}

func (s *station) retired() bool { return s.served == 0 && s.missedBy >= retireAfter }

func (s *station) mayTry(source *station) bool {
	if reached, tried := s.reached[source]; tried || source.gone || source.retired() {
		return reached && !source.gone
	}
	return s.misses < cutOffAfter || s.misses < lastTry && source.misses >= cutOffAfter
}

// nearness counts the leading bits that two addresses share.
func nearness(a, b netip.Addr) (shared int) {
	x, y := a.As16(), b.As16()
	for i := range x {
		if shared += bits.LeadingZeros8(x[i] ^ y[i]); x[i] != y[i] {
			break
		}
	}
	return shared
}

// whereabouts is where one blob is, and where it is going.
type whereabouts struct {
	holders, receivers []*station
	sends              map[*station]int
	// changed is closed, and replaced, to wake those that wait.
	changed chan struct{}
}

// outcome is how a transfer ended.
type outcome int

const (
	arrived outcome = iota
	// unreached and corrupt are the source's faults, and failed is the receiver's.
	unreached
	corrupt
	failed
)

// routes decides from where each host gets each blob. It does no I/O.
type routes struct {
	mu    sync.Mutex
	blobs map[string]*whereabouts
	// passed counts the transfers from host to host, and retired the sources.
	passed, retired int
}

func (r *routes) of(blob string) *whereabouts {
	if r.blobs == nil {
		r.blobs = map[string]*whereabouts{}
	}
	if r.blobs[blob] == nil {
		r.blobs[blob] = &whereabouts{sends: map[*station]int{}, changed: make(chan struct{})}
	}
	return r.blobs[blob]
}

// parted says that hosts cannot pass anything on.
func (r *routes) parted() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.passed == 0 && r.retired >= giveUpAfter
}

// choose begins a transfer, from the operator if source is nil, or else gives a channel to wait on before asking again.
// A host waits only for a transfer that is under way, so some host always goes on.
func (r *routes) choose(to *station, blob string) (source *station, later <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w, coming := r.of(blob), false
	for _, holder := range w.holders {
		switch {
		case !to.mayTry(holder):
		case w.sends[holder] >= sendsAtOnce:
			coming = true
		case source == nil || nearness(to.ip, holder.ip) > nearness(to.ip, source.ip):
			source = holder
		}
	}
	parted := r.passed == 0 && r.retired >= giveUpAfter
	if source == nil && !parted && (coming || slices.ContainsFunc(w.receivers, to.mayTry)) {
		return nil, w.changed
	}
	if parted {
		source = nil
	}
	w.receivers = append(w.receivers, to)
	w.sends[source]++
	return source, nil
}

// await is choose, once that begins a transfer.
func (r *routes) await(ctx context.Context, to *station, blob string) (*station, error) {
	for {
		source, later := r.choose(to, blob)
		if later == nil {
			return source, nil
		}
		select {
		case <-later:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// end follows each transfer that choose began.
func (r *routes) end(to, source *station, blob string, result outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.of(blob)
	w.sends[source]--
	w.receivers = slices.DeleteFunc(w.receivers, func(s *station) bool { return s == to })
	// A member may be its own source, which says nothing of the network.
	if source != nil && source != to {
		r.judge(to, source, result)
	}
	if result == arrived {
		w.add(to)
	}
	w.wake()
}

func (r *routes) judge(to, source *station, result outcome) {
	reached, tried := to.reached[source]
	switch result {
	case arrived:
		r.passed++
		source.served++
		if !tried {
			to.reached[source] = true
		}
	case corrupt:
		source.gone = true
	case unreached:
		if tried && !reached {
			return
		}
		to.reached[source] = false
		// A source that has served this host before has failed by itself, and would keep each other host waiting too.
		if source.gone = source.gone || reached; source.gone {
			return
		}
		to.misses++
		if source.missedBy++; source.retired() && source.missedBy == retireAfter {
			r.retired++
		}
	case failed:
	}
}

// found notes a holder that got the blob in no transfer.
func (r *routes) found(holder *station, blob string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.of(blob).add(holder)
	r.of(blob).wake()
}

// drop takes a source out of every later choice.
func (r *routes) drop(s *station) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.gone = true
}

func (w *whereabouts) add(holder *station) {
	if slices.Contains(w.holders, holder) {
		return
	}
	if w.holders = append(w.holders, holder); len(w.holders) > recentHolders {
		// Those that have proved reachable are the last to go.
		w.holders = slices.Delete(w.holders, w.spare(), w.spare()+1)
	}
}

func (w *whereabouts) spare() int {
	return max(0, slices.IndexFunc(w.holders[:recentHolders/2], func(s *station) bool { return s.gone || s.served == 0 }))
}

func (w *whereabouts) wake() {
	close(w.changed)
	w.changed = make(chan struct{})
}
