package table

import (
	"flag"
	"maps"
	"net/netip"
	"testing"

	"pgregory.net/rapid"
)

func TestADiffReachesItsGoalWithoutWasteOrAGap(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	address := rapid.Map(rapid.ByteRange(1, 6), func(b byte) netip.Addr { return netip.AddrFrom4([4]byte{198, 18, 0, b}) })
	tables := rapid.MapOf(address, rapid.SampledFrom([]Role{Draining, Routed}))
	rapid.Check(t, func(t *rapid.T) {
		have, want := Table(tables.Draw(t, "have")), Table(tables.Draw(t, "want"))
		serving := len(have.Routed()) > 0 && len(want.Routed()) > 0
		touched := map[netip.Addr]bool{}
		for _, c := range Diff(have, want) {
			if touched[c.Address] || c.From == c.To || have[c.Address] != c.From {
				t.Fatalf("needless or wrong change %v", c)
			}
			touched[c.Address] = true
			if have[c.Address] = c.To; c.To == 0 {
				delete(have, c.Address)
			}
			if serving && len(have.Routed()) == 0 {
				t.Fatalf("nothing is routed after %v", c)
			}
		}
		if !maps.Equal(have, want) {
			t.Fatalf("ended at %v, want %v", have, want)
		}
	})
}
