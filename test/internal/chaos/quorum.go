package chaos

import (
	"context"
	"regexp"
	"slices"
	"sync"
	"time"
)

const (
	// shortestOutage is longer than an election, and shorter than a restart of etcd.
	shortestOutage = 4 * time.Second
	// slowestElection is how long one may take after a fault has hit the leader.
	slowestElection = 10 * time.Second
	// tooLateToSee is how long before a loss of quorum a fault can strike without the installer's last check seeing it.
	tooLateToSee = 20 * time.Second
)

// quorumLog has the times at which each host's etcd served a linearizable read.
type quorumLog struct {
	mu     sync.Mutex
	served map[Host][]time.Time
}

// watch asks every host's etcd until ctx ends.
func (q *quorumLog) watch(ctx context.Context, s *site) {
	var watchers sync.WaitGroup
	for _, h := range allHosts() {
		watchers.Go(func() {
			for etcd := s.etcdHealth(h); ctx.Err() == nil; sleep(ctx, 500*time.Millisecond) {
				if _, err := etcd.get(ctx, "/health"); err == nil {
					q.mu.Lock()
					q.served[h] = append(q.served[h], time.Now())
					q.mu.Unlock()
				}
			}
		})
	}
	watchers.Wait()
}

// outages lists the stretches of a span in which no member served.
func (q *quorumLog) outages(within span) (outages []span) {
	q.mu.Lock()
	defer q.mu.Unlock()
	times := []time.Time{within.began, within.ended}
	for _, served := range q.served {
		for _, at := range served {
			if at.After(within.began) && at.Before(within.ended) {
				times = append(times, at)
			}
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	for i, at := range times[1:] {
		if at.Sub(times[i]) > shortestOutage {
			outages = append(outages, span{times[i], at})
		}
	}
	return outages
}

func (q *quorumLog) servedIn(h Host, s span) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(q.served[h], func(at time.Time) bool { return at.After(s.began) && at.Before(s.ended) })
}

// faultsExplain says whether the faults alone account for an outage of a cluster that had one of these sets of masters.
func (q *quorumLog) faultsExplain(outage span, blows []*blow, memberships [][]Host) bool {
	var harming []Fault
	for _, b := range blows {
		isMaster := func(masters []Host) bool {
			return slices.Contains(masters, b.Host) && (b.Peer == "" || slices.Contains(masters, b.Peer))
		}
		if !b.mayHarmEtcd() || b.began.After(outage.began.Add(shortestOutage)) || !slices.ContainsFunc(memberships, isMaster) {
			continue
		}
		election := outage.began.Sub(b.began) < shortestOutage && outage.ended.Sub(outage.began) < slowestElection
		if election || b.inMidRun && outage.began.Sub(b.began) < tooLateToSee {
			return true
		}
		// A fault is over once its host has served again. A damaged file may strike at any later start.
		if b.Kind.damagesFile() || b.ended.IsZero() || !q.servedIn(b.Host, span{b.ended.Add(time.Second), outage.began}) {
			harming = append(harming, b.Fault)
		}
	}
	return slices.ContainsFunc(memberships, func(masters []Host) bool { return !leaveQuorum(harming, masters) })
}

// startsEtcd matches the files of etcd, and of what starts it.
var startsEtcd = regexp.MustCompile(`etcd/|etcd\.yaml|kubelet|containerd|runc|/(prepare\.sh|adapt\.sh|host\.env|ca\.crt)$`)

func (f Fault) mayHarmEtcd() bool {
	if f.Kind == frozenProcess || f.Kind == killedProcess {
		return f.Target == "etcd"
	}
	if f.Kind.damagesFile() {
		return startsEtcd.MatchString(f.Target)
	}
	return !f.Kind.hitsRun()
}

// leaveQuorum says whether some unharmed master has whole links to enough others.
func leaveQuorum(faults []Fault, masters []Host) bool {
	for _, leader := range masters {
		votes := 0
		for _, voter := range masters {
			if !slices.ContainsFunc(faults, func(f Fault) bool { return f.parts(leader, voter) }) {
				votes++
			}
		}
		if votes > len(masters)/2 {
			return true
		}
	}
	return false
}

func (f Fault) parts(a, b Host) bool {
	if f.Peer == "" {
		return f.Host == a || f.Host == b
	}
	return f.Host == a && f.Peer == b || f.Host == b && f.Peer == a
}
