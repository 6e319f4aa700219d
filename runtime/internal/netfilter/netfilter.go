// Package netfilter reads a host's packet rules, and says whether a chain drops the first packet of a pod's connection.
// It knows the common matches. Any other may or may not apply, and then no drop is certain.
package netfilter

import "net/netip"

// The hooks whose chains are read.
const (
	Forward = "forward"
	Input   = "input"
)

// Chain is a base chain.
type Chain struct {
	// Family is ip, ip6 or inet.
	Family, Table, Name, Hook string

	dropsByPolicy bool
	table         *table
}

type table struct {
	chains map[string][]rule
	// incomplete says that rules are added from elsewhere.
	incomplete bool
}

type verdict int

const (
	goOn verdict = iota
	accept
	drop
	jump
	goTo
	back
	// unknown may accept.
	unknown
)

type rule struct {
	text    string
	match   []string
	verdict verdict
	target  string
}

// Packet opens a connection.
type Packet struct {
	From, To netip.Prefix
	// Port is the TCP port, or 0 for traffic of every kind.
	Port    int
	In, Out Links
}

// Links are the names that a packet's link may have; nil if they are not known.
type Links []string

// Drop is why a chain drops a packet.
type Drop struct {
	// Rule is empty for the chain's policy.
	Rule string
	// Certain is false if an earlier rule may accept the packet.
	Certain bool
}

// Drops follows the packet through the chain and those that it jumps to.
func (c Chain) Drops(p Packet) (Drop, bool) {
	if c.Family != "inet" && (c.Family == "ip6") != p.From.Addr().Is6() {
		return Drop{}, false
	}
	w := walk{table: c.table, packet: p, doubt: c.table.incomplete, seen: map[string]rule{}}
	last := w.through(c.Name)
	return Drop{last.text, !w.doubt}, last.verdict == drop || last.verdict == goOn && c.dropsByPolicy
}

type walk struct {
	table  *table
	packet Packet
	doubt  bool
	// seen has the outcome of each chain, which also ends a loop.
	seen map[string]rule
}

// through gives the rule that accepts or drops the packet, or the zero value if it comes back.
func (w *walk) through(chain string) (last rule) {
	if known, again := w.seen[chain]; again {
		return known
	}
	w.seen[chain] = rule{}
	defer func() { w.seen[chain] = last }()
	for _, r := range w.table.chains[chain] {
		applies := w.packet.matches(r.match)
		if applies == no || r.verdict == goOn {
			continue
		}
		leaves := r.verdict == back || r.verdict == goTo
		switch r.verdict {
		case jump, goTo:
			r = w.through(r.target)
		case back:
			r = rule{}
		default:
		}
		switch {
		case applies == maybe || r.verdict == unknown:
			w.doubt = w.doubt || leaves || r.verdict == accept || r.verdict == unknown
		case leaves || r.verdict != goOn:
			return r
		}
	}
	return rule{}
}
