package firewall

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

var master = Policy{
	ForAll: []Port{"6443/tcp"}, ForMasters: []Port{"2380/tcp"}, ForHosts: []Port{"10250/tcp"}, Trusted: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")},
}

func admits(rules []Rule, port Port, ip netip.Addr) bool {
	return slices.ContainsFunc(rules, func(r Rule) bool { return r.Port == port && (!r.Source.IsValid() || r.Source.Contains(ip)) })
}

func addresses(first string, count int) (ips []netip.Addr) {
	for ip := netip.MustParseAddr(first); len(ips) < count; ip = ip.Next() {
		ips = append(ips, ip)
	}
	return ips
}

func TestRulesLetInExactlyThePeers(t *testing.T) {
	random, all := rand.New(rand.NewPCG(1, 2)), append(addresses("192.0.2.245", 24), addresses("2001:db8::fffa", 16)...)
	draw := func() (p Peers) {
		for _, i := range random.Perm(len(all))[:random.IntN(len(all))] {
			p.Add(random.IntN(3) == 0, all[i])
		}
		return p
	}
	for range 500 {
		before, peers := draw(), draw()
		old, rules := master.Rules(before), master.Rules(peers)
		var losers []netip.Addr
		for _, ip := range all {
			isMaster := slices.Contains(peers.Masters, ip)
			isHost := isMaster || slices.Contains(peers.Workers, ip)
			if !admits(rules, "6443/tcp", ip) || admits(rules, "2380/tcp", ip) != isMaster || admits(rules, "10250/tcp", ip) != isHost {
				t.Fatalf("%v are wrong about %s, for %v", rules, ip, peers)
			}
			if slices.Contains(before.Masters, ip) && !isMaster || slices.Contains(before.Workers, ip) && !isHost {
				losers = append(losers, ip)
			}
		}
		if got := ShutOut(old, rules); !slices.Equal(got, losers) || (len(Uncovered(old, rules)) == 0) != (len(losers) == 0) {
			t.Fatalf("from %v to %v: got %v, want %v", old, rules, got, losers)
		}
	}
}

func TestARangeOfHostsTakesFewRules(t *testing.T) {
	rules := Policy{ForHosts: master.ForHosts}.Rules(Peers{Workers: addresses("10.0.0.11", 500)})
	if len(rules) != 14 {
		t.Errorf("got %d: %v", len(rules), rules)
	}
}

func TestOnlyTheAPIsPortMayBeWide(t *testing.T) {
	wide := slices.DeleteFunc(master.Wide(), func(r Rule) bool { return !master.IsWide(r) })
	if got := fmt.Sprint(wide, Uncovered(master.Wide(), master.Rules(Peers{Masters: addresses("192.0.2.1", 1)}))); got != "[2380/tcp 10250/tcp] [2380/tcp 10250/tcp]" {
		t.Errorf("got %s", got)
	}
}

func FuzzARuleIsAWordThatTheScriptTakes(f *testing.F) {
	for _, text := range []string{"6443/tcp", "8472/udp@192.0.2.1", "2379/tcp@2001:db8::/127", "10.244.0.0/16"} {
		if _, ok := Parse(text); !ok {
			f.Errorf("%s is refused", text)
		}
		f.Add(text)
	}
	for _, text := range []string{"", "@", "1/tcp@", "1/tcp@fe80::1%a b", "1/tcp@192.0.2.1/24", "invalid Prefix", "--reload"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, ok := Parse(text)
		foreign := slices.ContainsFunc([]byte(text), func(b byte) bool { return !slices.Contains([]byte("0123456789abcdef:./tpu@"), b) })
		if ok && (foreign || text == "" || !r.Covers(r)) {
			t.Errorf("%q became %#v", text, r)
		}
	})
}
