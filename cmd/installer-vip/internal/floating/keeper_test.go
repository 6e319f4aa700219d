package floating

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var address = netip.MustParseAddr("192.0.2.10")

// site is one Lease, and the masters that claim it.
type site struct {
	t *testing.T
	sync.Mutex
	claim   Claim
	serial  int
	masters []*master
}

// master is one keeper's API server and link.
type master struct {
	*site
	name string
	stop context.CancelFunc
	// cut loses requests, mute their answers, and deaf the watch's events. lag delays each answer.
	cut, mute, deaf, unready, linkless bool
	lag                                time.Duration

	holds  bool
	events chan Claim
}

func inSite(t *testing.T, masters int, test func(*site)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{t: t}
		s.edit(func(c *Claim) { c.Address = address })
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		for i := range masters {
			s.masters = append(s.masters, &master{site: s, name: fmt.Sprint("m", i+1), events: make(chan Claim, 4096)})
		}
		for _, m := range s.masters {
			own, stop := context.WithCancel(ctx)
			m.stop = stop
			running.Go(func() {
				(&Keeper{Node: m.name, Address: address, API: m, Link: m, Log: slog.New(slog.DiscardHandler)}).Run(own)
			})
		}
		defer running.Wait()
		defer cancel()
		time.Sleep(time.Second)
		test(s)
	})
}

func (s *site) with(change func()) {
	s.Lock()
	defer s.Unlock()
	change()
}

func (s *site) edit(change func(*Claim)) { s.with(func() { change(&s.claim); s.publish() }) }

func (s *site) publish() {
	s.serial++
	s.claim.Version = strconv.Itoa(s.serial)
	for _, m := range s.masters {
		if !m.cut && !m.deaf {
			m.events <- s.claim
		}
	}
}

func (s *site) holder() (holder *master) {
	s.with(func() {
		for _, m := range s.masters {
			if m.holds {
				holder = m
			}
		}
	})
	return holder
}

// movesWithin fails unless a master other than from holds the address in time.
func (s *site) movesWithin(limit time.Duration, from *master) {
	s.t.Helper()
	time.Sleep(limit)
	if to := s.holder(); to == nil || to == from {
		s.t.Fatalf("no other master holds the address after %s", limit)
	}
}

func (m *master) request(ctx context.Context, serve func() error) (err error) {
	var lost bool
	var lag time.Duration
	m.with(func() {
		if lost, lag = m.cut || m.mute, m.lag; !m.cut {
			err = serve()
		}
	})
	if lost {
		lag = time.Hour
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(lag):
		return err
	}
}

func (m *master) Ready(context.Context) (err error) {
	m.with(func() {
		if m.unready {
			err = errors.New("not ready")
		}
	})
	return err
}

func (m *master) Read(ctx context.Context) (claim Claim, err error) {
	err = m.request(ctx, func() error { claim = m.claim; return nil })
	return claim, err
}

func (m *master) Write(ctx context.Context, wanted Claim) (claim Claim, err error) {
	err = m.request(ctx, func() error {
		if wanted.Version != m.claim.Version {
			return ErrOutdated
		}
		m.claim.Holder, m.claim.Avoid = wanted.Holder, wanted.Avoid
		m.publish()
		claim = m.claim
		return nil
	})
	return claim, err
}

func (m *master) Watch(ctx context.Context, changes chan<- Claim) {
	m.with(func() { m.events <- m.claim })
	for {
		select {
		case <-ctx.Done():
			return
		case claim := <-m.events:
			select {
			case <-ctx.Done():
			case changes <- claim:
			}
		}
	}
}

func (m *master) Raise() (err error) {
	m.with(func() {
		if m.linkless {
			err = errors.New("no such network")
			return
		}
		for _, other := range m.masters {
			if other != m && other.holds {
				m.t.Errorf("%s takes the address while %s holds it", m.name, other.name)
			}
		}
		m.holds = true
	})
	return err
}

func (m *master) Announce() error { return nil }
func (m *master) Drop() error     { m.with(func() { m.holds = false }); return nil }

func TestTheAddressMovesInTime(t *testing.T) {
	for name, c := range map[string]struct {
		limit time.Duration
		fault func(*master)
	}{
		"cut off":         {4 * time.Second, func(m *master) { m.with(func() { m.cut = true }) }},
		"slow to answer":  {7 * time.Second, func(m *master) { m.with(func() { m.lag = 2 * time.Second }) }},
		"not ready":       {4 * time.Second, func(m *master) { m.with(func() { m.unready = true }) }},
		"with no network": {time.Second, func(m *master) { m.with(func() { m.linkless = true }) }},
		"ended":           {100 * time.Millisecond, func(m *master) { m.stop() }},
		"asked":           {300 * time.Millisecond, func(m *master) { m.edit(func(c *Claim) { c.Avoid = m.name }) }},
	} {
		t.Run(name, func(t *testing.T) {
			inSite(t, 3, func(s *site) {
				first := s.holder()
				c.fault(first)
				s.movesWithin(c.limit, first)
			})
		})
	}
}

func TestAHiccupMovesNothing(t *testing.T) {
	inSite(t, 3, func(s *site) {
		first := s.holder()
		s.with(func() { first.cut = true })
		time.Sleep(time.Second)
		s.with(func() { first.cut = false })
		for range 100 {
			if time.Sleep(100 * time.Millisecond); s.holder() != first {
				t.Fatal("the holder has lost the address")
			}
		}
	})
}

func TestAMasterThatNobodyRelievesTakesTheAddressBack(t *testing.T) {
	inSite(t, 1, func(s *site) {
		s.edit(func(c *Claim) { c.Avoid = "m1" })
		if time.Sleep(time.Second); s.holder() != nil {
			t.Fatal("it gives the others no time")
		}
		s.movesWithin(2*time.Second, nil)
		s.movesWithin(time.Minute, nil)
	})
}

func TestNobodyHoldsAnAddressThatIsNoLongerOffered(t *testing.T) {
	for _, offered := range []netip.Addr{{}, address.Next()} {
		inSite(t, 3, func(s *site) {
			s.edit(func(c *Claim) { c.Address = offered })
			for _, wait := range []time.Duration{time.Second, time.Minute} {
				if time.Sleep(wait); s.holder() != nil {
					t.Fatalf("it is held after %s", wait)
				}
			}
		})
	}
}

func TestNoFaultsMakeTwoHoldersAndOneIsBackAfterThem(t *testing.T) {
	for seed := range uint64(60) {
		inSite(t, 3, func(s *site) {
			random := rand.New(rand.NewPCG(seed, 0))
			often := func() bool { return random.IntN(4) == 0 }
			for range 30 {
				m := s.masters[random.IntN(len(s.masters))]
				s.with(func() {
					m.cut, m.mute, m.deaf, m.unready = often(), often(), often(), often()
					m.lag = time.Duration(random.IntN(2)*random.IntN(1200)) * time.Millisecond
				})
				if often() {
					s.edit(func(c *Claim) { c.Avoid = m.name })
				}
				time.Sleep(time.Duration(random.IntN(5000)) * time.Millisecond)
			}
			s.with(func() {
				for _, m := range s.masters {
					m.cut, m.mute, m.deaf, m.unready, m.lag = false, false, false, false, 0
				}
			})
			s.movesWithin(9*time.Second, nil)
		})
	}
}
