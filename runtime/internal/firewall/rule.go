// Package firewall says what a host's firewall must let in. It does no I/O.
package firewall

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Port is written as firewalls write it: 6443/tcp.
type Port string

var portPattern = regexp.MustCompile(`^[0-9]{1,5}/(tcp|udp)$`)

// Rule opens a port to a source. With no Source it opens the port to all, and with no Port it trusts the source.
type Rule struct {
	Port   Port
	Source netip.Prefix
}

// String gives the rule as firewall.sh takes it. A single address has no length, since ufw would list it without.
func (r Rule) String() string {
	switch {
	case r.Port == "":
		return r.Source.String()
	case !r.Source.IsValid():
		return string(r.Port)
	case r.Source.IsSingleIP():
		return string(r.Port) + "@" + r.Source.Addr().String()
	}
	return string(r.Port) + "@" + r.Source.String()
}

// Parse reads what String writes, and nothing else.
func Parse(text string) (Rule, bool) {
	var r Rule
	port, source, _ := strings.Cut(text, "@")
	if portPattern.MatchString(port) {
		r.Port = Port(port)
	} else {
		source = text
	}
	if ip, err := netip.ParseAddr(source); err == nil {
		r.Source = netip.PrefixFrom(ip, ip.BitLen())
	} else if subnet, err := netip.ParsePrefix(source); err == nil {
		r.Source = subnet.Masked()
	}
	return r, r != Rule{} && r.String() == text
}

// Covers says whether the rule lets in, at the same port, all that another does.
func (r Rule) Covers(other Rule) bool {
	inside := other.Source.IsValid() && r.Source.Bits() <= other.Source.Bits() && r.Source.Contains(other.Source.Addr())
	return r.Port == other.Port && (!r.Source.IsValid() || inside)
}

// Uncovered gives those of the old rules that let in something which the new ones do not.
func Uncovered(old, rules []Rule) (uncovered []Rule) {
	// Nearly all stay as they are, which keeps this from taking the square of the hosts for each host.
	same := map[Rule]bool{}
	for _, r := range rules {
		same[r] = true
	}
	for _, o := range old {
		if !same[o] && !slices.ContainsFunc(rules, func(r Rule) bool { return r.Covers(o) }) {
			uncovered = append(uncovered, o)
		}
	}
	return uncovered
}

// ShutOut lists the addresses that lose a port when the new rules replace old ones that name a port and a source.
func ShutOut(old, rules []Rule) (ips []netip.Addr) {
	// No cluster has more, so a wider source was noted by hand.
	const most = 1 << 13
	for _, o := range Uncovered(old, rules) {
		for ip, n := o.Source.Addr(), 0; o.Port != "" && o.Source.Contains(ip) && n < most; ip, n = ip.Next(), n+1 {
			single := Rule{o.Port, netip.PrefixFrom(ip, ip.BitLen())}
			if !slices.ContainsFunc(rules, func(r Rule) bool { return r.Covers(single) }) {
				ips = append(ips, ip)
			}
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return slices.Compact(ips)
}
