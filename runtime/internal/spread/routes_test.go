package spread

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"
)

type tally struct{ fromOperator, missed, rounds int }

// play has every host ask for each blob in rounds, in each of which one transfer ends.
func play(t *testing.T, hosts, blobs int, reaches func(to, from int) bool) (sum tally) {
	t.Helper()
	var r routes
	stations, index := make([]*station, hosts), map[*station]int{}
	for i := range stations {
		stations[i] = &station{ip: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), reached: map[*station]bool{}}
		index[stations[i]] = i
	}
	for blob := range blobs {
		name, has := string(rune('a'+blob)), map[*station]bool{}
		for len(has) < hosts {
			var ends []func()
			for _, to := range stations {
				if has[to] {
					continue
				}
				source, later := r.choose(to, name)
				if later != nil {
					continue
				}
				result := arrived
				switch {
				case source == nil:
					sum.fromOperator++
				case !has[source]:
					t.Fatal("a host was sent to one that lacks the blob")
				case !reaches(index[to], index[source]):
					sum.missed, result = sum.missed+1, unreached
				}
				ends = append(ends, func() {
					r.end(to, source, name, result)
					if result == arrived {
						has[to] = true
					}
				})
			}
			if len(ends) == 0 {
				t.Fatal("every host waits for another")
			}
			for _, end := range ends {
				end()
			}
			sum.rounds++
		}
	}
	return sum
}

func TestTheOperatorSendsOneCopyAndTheHoldersTripleInEachRound(t *testing.T) {
	for _, hosts := range []int{2, 6, 27, 100} {
		got := play(t, hosts, 1, func(int, int) bool { return true })
		if most := 1 + int(math.Ceil(math.Log(float64(hosts))/math.Log(3)-1e-9)); got.fromOperator != 1 || got.rounds > most {
			t.Errorf("%d hosts: %+v, want one copy in %d rounds", hosts, got, most)
		}
	}
}

func TestHostsThatCannotReachEachOtherCostFewCopiesAndFewTries(t *testing.T) {
	const hosts, blobs = 40, 5
	for name, c := range map[string]struct {
		reaches       func(to, from int) bool
		copies, tries int
	}{
		"the first lets nobody in":     {func(_, from int) bool { return from != 0 }, 2 * blobs, 2},
		"one may not call out":         {func(to, _ int) bool { return to != 7 }, 2 * blobs, lastTry},
		"two sites":                    {func(to, from int) bool { return to/32 == from/32 }, 3 * blobs, 2 * hosts},
		"a firewall on every host":     {func(int, int) bool { return false }, hosts * blobs, giveUpAfter * sendsAtOnce * giveUpAfter},
		"only the first lets hosts in": {func(_, from int) bool { return from == 0 }, 2 * hosts, hosts * lastTry},
	} {
		if got := play(t, hosts, blobs, c.reaches); got.fromOperator > c.copies || got.missed > c.tries {
			t.Errorf("%s: %+v, want at most %d copies and %d misses", name, got, c.copies, c.tries)
		}
	}
}

func TestEveryHostGetsEveryBlobOnAnyNetwork(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		hosts, open, links := 2+random.IntN(30), random.Float64(), map[[2]int]bool{}
		got := play(t, hosts, 3, func(to, from int) bool {
			if _, drawn := links[[2]int{to, from}]; !drawn {
				links[[2]int{to, from}] = random.Float64() < open
			}
			return links[[2]int{to, from}]
		})
		if got.missed > hosts*lastTry {
			t.Fatalf("seed %d: %d hosts waited for %d sources in vain", seed, hosts, got.missed)
		}
	}
}

func TestAMemberThatServesItselfDoesNotCountAsReachable(t *testing.T) {
	var r routes
	member := &station{reached: map[*station]bool{}}
	r.found(member, "a")
	source, _ := r.choose(member, "a")
	r.end(member, source, "a", arrived)
	if source != member || r.passed != 0 || member.served != 0 {
		t.Errorf("%d transfers count as passed on, and %d as served", r.passed, member.served)
	}
}
