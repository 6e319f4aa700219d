package firewall

import (
	"net/netip"
	"slices"
)

// Policy is who may reach what on a host of one role.
type Policy struct {
	// ForAll are open to any source, ForHosts to the cluster's hosts, and ForMasters to its masters.
	ForAll, ForHosts, ForMasters []Port
	// Helpful are open to the cluster's hosts too, but only make runs quicker. No release has opened them to any source.
	Helpful []Port
	// Trusted are the pod and service subnets.
	Trusted []netip.Prefix
}

// Peers are the node addresses of the cluster's hosts.
type Peers struct{ Masters, Workers []netip.Addr }

// Add adds a host's.
func (p *Peers) Add(master bool, ips ...netip.Addr) {
	if master {
		p.Masters = append(p.Masters, ips...)
	} else {
		p.Workers = append(p.Workers, ips...)
	}
}

// Rules lets in exactly these peers.
func (p Policy) Rules(peers Peers) []Rule {
	anyone := []netip.Prefix{{}}
	return slices.Concat(
		each(p.ForAll, anyone),
		each([]Port{""}, p.Trusted),
		each(p.ForMasters, subnetsOf(peers.Masters)),
		each(slices.Concat(p.ForHosts, p.Helpful), subnetsOf(slices.Concat(peers.Masters, peers.Workers))),
	)
}

// Wide gives the rules of earlier releases, which opened every port to any source.
func (p Policy) Wide() []Rule {
	return Policy{ForAll: slices.Concat(p.ForAll, p.ForMasters, p.ForHosts), Trusted: p.Trusted}.Rules(Peers{})
}

// IsWide says whether the rule opens a port to any source that the policy keeps from strangers.
func (p Policy) IsWide(r Rule) bool {
	return !r.Source.IsValid() && !slices.Contains(p.ForAll, r.Port)
}

func each(ports []Port, sources []netip.Prefix) (rules []Rule) {
	for _, port := range ports {
		for _, source := range sources {
			rules = append(rules, Rule{port, source})
		}
	}
	return rules
}

// subnetsOf gives the fewest subnets that hold these addresses and no other, so that a range of hosts takes a handful of rules.
func subnetsOf(ips []netip.Addr) (subnets []netip.Prefix) {
	for _, ip := range slices.Compact(slices.SortedFunc(slices.Values(ips), netip.Addr.Compare)) {
		next := netip.PrefixFrom(ip, ip.BitLen())
		for len(subnets) > 0 {
			last := subnets[len(subnets)-1]
			both := netip.PrefixFrom(last.Addr(), last.Bits()-1).Masked()
			if last.Bits() != next.Bits() || !both.Contains(next.Addr()) {
				break
			}
			next, subnets = both, subnets[:len(subnets)-1]
		}
		subnets = append(subnets, next)
	}
	return subnets
}
