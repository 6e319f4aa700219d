package netfilter

import (
	"net/netip"
	"strings"
	"testing"
)

var pods = netip.MustParsePrefix("10.244.0.0/16")

// fate is "" if no chain of the hook drops the packet, and otherwise the rule or "policy", with a question mark if in doubt.
func fate(chains []Chain, hook string) string {
	p := Packet{From: pods, To: pods, In: Links{"cni0"}, Out: Links{"flannel.1"}}
	if hook == Input {
		p.To, p.Port = netip.MustParsePrefix("192.0.2.11/32"), 6443
	}
	for _, c := range chains {
		if d, drops := c.Drops(p); drops && c.Hook == hook {
			if d.Rule == "" {
				d.Rule = "policy"
			}
			if !d.Certain {
				d.Rule += "?"
			}
			return d.Rule
		}
	}
	return ""
}

func TestAnNFTablesChainIsFollowed(t *testing.T) {
	const closed = "policy drop;"
	for _, c := range []struct{ hook, body, want string }{
		{Forward, "", ""},
		{Forward, "policy accept; ct state invalid drop", ""},
		{Forward, closed, "policy"},
		{Forward, `counter packets 1 bytes 2 log prefix "accept; }" reject with icmp type host-prohibited`, `counter packets 1 bytes 2 log prefix "accept; }" reject with icmp type host-prohibited`},
		{Forward, closed + "ct state established,related accept # accept\n ip protocol icmp accept; tcp dport 80 accept; ct status dnat accept", "policy"},
		{Forward, closed + "ct state { established, related } accept; ct state vmap { invalid : drop, established : accept }", "policy"},
		{Forward, closed + `iifname "docker0" oifname != "docker0" accept; ip saddr 172.16.0.0/12 accept; ip6 saddr ::/0 accept`, "policy"},
		{Forward, closed + "ip saddr 10.0.0.0/8 accept", ""},
		{Forward, closed + "ip daddr { 192.0.2.0/24,\n10.244.0.0/16 } counter accept", ""},
		{Forward, closed + `iifname "cni*" accept`, ""},
		{Forward, closed + `iifname != "eth0" accept`, ""},
		{Forward, closed + "ct state new,established accept", ""},
		{Forward, closed + "jump open", ""},
		{Forward, closed + "jump empty; jump loop", "policy"},
		{Forward, closed + "goto empty; accept", "policy"},
		{Forward, closed + "ip saddr @trusted accept", "policy?"},
		{Forward, closed + "ip saddr $PODS jump open", "policy?"},
		{Forward, closed + "ip saddr 10.244.1.0/24 accept", "policy?"},
		{Forward, closed + "meta mark 0x1 accept", "policy?"},
		{Forward, closed + `iifname vmap { "cni0" : jump open }`, "policy?"},
		{Forward, closed + `include "more.nft"`, "policy?"},
		{Forward, "ip saddr 10.0.0.0/8 drop", "ip saddr 10.0.0.0/8 drop"},
		{Forward, "ip saddr @banned drop; limit rate over 10/second drop; tcp dport 25 drop; tcp flags syn drop", ""},
		{Input, closed + "iif lo accept; tcp dport { 22, 6000-7000 } accept", ""},
		{Input, closed + "iif lo accept; tcp dport ssh accept; ip saddr 192.0.2.0/24 accept; udp dport 6443 accept", "policy"},
	} {
		text := "flush ruleset\ndefine A = { 1,\n2 }\ntable inet t {\nset trusted { type ipv4_addr; elements = { 192.0.2.1 } }\nchain open { accept; }\n" +
			"chain empty { return; drop }\nchain loop { jump loop }\nchain c { type filter hook " + c.hook + " priority filter; " + c.body + "\n}\n}"
		if got := fate(ParseNFT(text), c.hook); got != c.want {
			t.Errorf("%s: got %q, want %q", c.body, got, c.want)
		}
	}
}

func TestChainsThatThePacketNeverMeetsAreLeftOut(t *testing.T) {
	const chain = "chain c { type filter hook forward priority 0; policy drop; }; }"
	for start, want := range map[string]string{"table t {": "policy", "table ip6 t {": "", "table arp t {": "", "table ip t { flags dormant;": ""} {
		if got := fate(ParseNFT(start+chain), Forward); got != want {
			t.Errorf("%s: got %q", start, got)
		}
	}
}

func TestAnIPTablesChainIsFollowed(t *testing.T) {
	const reject = "-A FORWARD -j REJECT --reject-with icmp-host-prohibited"
	const flannel = `-A FORWARD -m comment --comment "flanneld forward" -j FLANNEL-FWD;-A FLANNEL-FWD -s 10.244.0.0/16 -m comment --comment "a -j DROP" -j ACCEPT`
	const tailscale = "-A ts-input -s 10.0.0.0/8 ! -i tailscale0 -j DROP"
	for _, c := range []struct{ hook, lines, want string }{
		{Forward, ":FORWARD ACCEPT [0:0];-A FORWARD -j LOG --log-prefix x", ""},
		{Forward, ":FORWARD DROP [0:0];-A FORWARD -j DOCKER-USER;-A DOCKER-USER -j RETURN;-A FORWARD -i docker0 ! -o docker0 -j ACCEPT;" +
			"-A FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT", "policy"},
		{Forward, ":FORWARD DROP [0:0];" + flannel, ""},
		{Forward, ":FORWARD ACCEPT [0:0];" + reject + ";" + flannel, reject},
		{Forward, ":FORWARD ACCEPT [0:0];-A FORWARD -o flannel+ -j ACCEPT;" + reject, ""},
		{Forward, ":FORWARD ACCEPT [0:0];-A FORWARD -i flannel+ -j ACCEPT;" + reject, reject},
		{Forward, ":FORWARD ACCEPT [0:0];-A FORWARD -j cali-FORWARD;" + reject, reject + "?"},
		{Forward, ":FORWARD DROP [0:0];-A FORWARD -m set --match-set pods src -j ACCEPT", "policy?"},
		{Input, ":INPUT DROP [0:0];-A INPUT -p tcp -m multiport --dports 22,6443 -j ACCEPT", ""},
		{Input, ":INPUT ACCEPT [0:0];-A INPUT -j ts-input;" + tailscale, tailscale},
	} {
		if got := fate(ParseIPTables(strings.Split(c.lines, ";"), false), c.hook); got != c.want {
			t.Errorf("%s: got %q, want %q", c.lines, got, c.want)
		}
	}
}

func FuzzNothingIsDroppedWithoutAWordForIt(f *testing.F) {
	f.Add("table ip t { chain c { type filter hook forward priority 0; policy drop; ip saddr != { 1.2.3.4 } jump c }}}")
	f.Add(":FORWARD DROP\n-A FORWARD ! -s -g FORWARD")
	f.Fuzz(func(t *testing.T, text string) {
		chains := append(ParseNFT(text), ParseIPTables(strings.Split(text, "\n"), false)...)
		lower := strings.ToLower(text)
		if fate(chains, Forward)+fate(chains, Input) != "" && !strings.Contains(lower, "drop") && !strings.Contains(lower, "reject") {
			t.Error("it drops")
		}
	})
}
