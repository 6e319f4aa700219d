package health

import (
	"flag"
	"net/netip"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/installer/installer/cmd/installer-vip/internal/table"
)

func address(i int) netip.Addr { return netip.AddrFrom4([4]byte{198, 18, 0, byte(i + 1)}) }

func tracking(n int) *Tracker {
	var list []netip.Addr
	for i := range n {
		list = append(list, address(i))
	}
	var tracker Tracker
	tracker.SetMasters(list)
	return &tracker
}

// A history has one probe a second: o is OK, u unready, x failed and . none.
// A verdict has a letter for each master: R routed, D draining and - cut.
func TestHistoriesOfProbesGiveTheRightTable(t *testing.T) {
	for _, c := range []struct{ name, histories, want string }{
		{"before any probe all are routed", ". .", "RR"},
		{"an unprobed master waits but keeps its flows", "o .", "RD"},
		{"one slow reply evicts nobody", "oxoxox oooooo", "RR"},
		{"two failures cut a master", "oxx ooo", "-R"},
		{"one success does not bring it back", "oxxo oooo", "-R"},
		{"two do", "oxxoo ooooo", "RR"},
		{"not ready stops new connections at once", "ou oo", "DR"},
		{"and keeps flows for nine seconds", "uuuuuuuuuu oooooooooo", "DR"},
		{"but not for ten", "uuuuuuuuuuu ooooooooooo", "-R"},
		{"a pause in its probes drains nobody", "u........... oooooooooooo", "DR"},
		{"a flapping master drains too", "uououououou ooooooooooo", "-R"},
		{"with nobody ready no flow is cut", "uuuuuuuuuuuu uuuuuuuuuuuu", "RR"},
		{"when all fail all are routed", "oxx oxx", "RR"},
		{"one that answers beats one that does not", "oxx ouu", "DR"},
		{"losing the node's own link cuts nothing", "oxx o.x", "DR"},
		{"nor does getting it back", "oxxoo oxx.o", "RD"},
		{"but one that stays down is then cut", "oxxooo oxxxxx", "R-"},
		{"draining starts when there is somewhere to go", "uuuuuuuuuuuooo uuuuuuuuuuuuuu", "RD"},
		{"a lone master is never dropped", "oxxxxxxxxxxxx", "R"},
	} {
		t.Run(c.name, func(t *testing.T) {
			histories := strings.Fields(c.histories)
			tracker, now := tracking(len(histories)), time.Unix(0, 0)
			for step := range histories[0] {
				now = now.Add(time.Second)
				for i, h := range histories {
					if result := strings.IndexByte("oux", h[step]); result >= 0 {
						tracker.Observe(address(i), Result(result), now)
					}
				}
			}
			got := ""
			for i := range histories {
				got += string("-DR"[tracker.Table(now)[address(i)]])
			}
			if got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestARestartKeepsTheEarlierChoice(t *testing.T) {
	tracker, now := tracking(3), time.Unix(1, 0)
	tracker.Inherit([]netip.Addr{address(0), address(1)})
	tracker.Observe(address(0), OK, now)
	if got := tracker.Table(now); len(got) != 3 || got[address(1)] != table.Routed || got[address(2)] != table.Draining {
		t.Errorf("got %v", got)
	}
}

func TestTheScheduleMeetsItsPromisesOnAFakeClock(t *testing.T) {
	for name, c := range map[string]struct{ takes, within time.Duration }{
		"refusing": {0, 2 * time.Second},
		"silent":   {Timeout, 5 * time.Second},
	} {
		// The worst case: the master dies just after passing a probe.
		tracker, died := tracking(1), time.Unix(1, 0)
		tracker.Observe(address(0), OK, died)
		start, end, previous := died.Add(Pause(OK, OK)), died, OK
		for tracker.State(address(0)) != Down && end.Sub(died) < time.Minute {
			end = start.Add(c.takes)
			tracker.Observe(address(0), Failed, end)
			start, previous = start.Add(max(c.takes, Pause(previous, Failed))), Failed
		}
		if took := end.Sub(died); took >= c.within {
			t.Errorf("a %s master takes %v, want under %v", name, took, c.within)
		}
	}
}

func TestAnyHistoryKeepsTheTableSafe(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	addresses := rapid.Map(rapid.IntRange(0, 3), address)
	rapid.Check(t, func(t *rapid.T) {
		tracker, now := tracking(3), time.Unix(1, 0)
		probe := func(t *rapid.T) {
			now = now.Add(time.Duration(rapid.IntRange(1, 4000).Draw(t, "ms")) * time.Millisecond)
			tracker.Observe(addresses.Draw(t, "master"), Result(rapid.IntRange(0, 2).Draw(t, "result")), now)
		}
		t.Repeat(map[string]func(*rapid.T){
			"probe":  probe,
			"probes": func(t *rapid.T) { probe(t); probe(t); probe(t) },
			"relist": func(t *rapid.T) { tracker.SetMasters(rapid.SliceOfN(addresses, 1, 6).Draw(t, "list")) },
			"": func(t *rapid.T) {
				got, ready, listed := tracker.Table(now), 0, 0
				for _, a := range tracker.Masters() {
					if got[a] != 0 {
						listed++
					}
					if tracker.State(a) == Ready {
						if ready++; got[a] != table.Routed {
							t.Fatalf("%s is ready and not routed", a)
						}
					}
				}
				switch {
				case len(got.Routed()) == 0:
					t.Fatal("nothing is routed")
				case listed != len(got):
					t.Fatal("an unlisted master is in the table")
				case ready > 0 && len(got.Routed()) != ready:
					t.Fatal("a bad master is routed beside a ready one")
				case ready == 0 && listed != len(tracker.Masters()):
					t.Fatal("flows are cut with nowhere to go")
				}
			},
		})
	})
}
