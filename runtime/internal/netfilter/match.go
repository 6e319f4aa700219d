package netfilter

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// answer is ordered so that min is "and", and max is "or".
type answer int

const (
	no answer = iota
	maybe
	yes
)

func when(condition bool) answer {
	if condition {
		return yes
	}
	return no
}

// matches takes the words of a rule's conditions, in nft's or iptables' syntax.
func (p Packet) matches(words []string) answer {
	all, negated := yes, false
	for len(words) > 0 {
		key := words[0]
		words = words[1:]
		test := p.test(key)
		switch {
		case key == "!":
			negated = true
		case key == "-m" && len(words) > 0:
			words = words[1:]
		case key == "ip" || key == "ip6":
			all = min(all, when((key == "ip6") == p.From.Addr().Is6()))
		case slices.Contains([]string{"meta", "ct", "tcp", "th"}, key):
		case slices.Contains([]string{"udp", "icmp", "icmpv6", "igmp", "sport", "--sport", "--sports"}, key):
			return no
		case test == nil:
			all, negated = min(all, maybe), false
		default:
			if len(words) > 0 && words[0] == "!=" {
				negated, words = true, words[1:]
			}
			var values []string
			values, words = valuesOf(words)
			one := anyOf(values, test)
			if negated {
				one = yes - one
			}
			all, negated = min(all, one), false
		}
	}
	return all
}

// valuesOf takes one word, or the words in braces, off the front. A verdict map stands for its keys.
func valuesOf(words []string) (values, rest []string) {
	if len(words) > 0 && words[0] == "vmap" {
		words = words[1:]
	}
	end := 1
	if len(words) > 0 && words[0] == "{" {
		end = slices.Index(words, "}") + 1
	}
	if end < 1 || end > len(words) {
		return []string{"@"}, nil
	}
	for item := range strings.SplitSeq(strings.Trim(strings.Join(words[:end], " "), "{ }"), ",") {
		key, _, _ := strings.Cut(item, " : ")
		values = append(values, strings.Trim(key, `" `))
	}
	return values, words[end:]
}

func anyOf(values []string, test func(string) answer) (best answer) {
	for _, value := range values {
		// A named set, a variable, or a concatenation.
		if strings.ContainsAny(value, "@$ ") || value == "." {
			best = max(best, maybe)
		} else {
			best = max(best, test(value))
		}
	}
	return best
}

// test judges one value of a match. It is nil for a match that is not known.
func (p Packet) test(key string) func(value string) answer {
	switch key {
	case "iif", "iifname", "-i":
		return p.In.fit
	case "oif", "oifname", "-o":
		return p.Out.fit
	case "saddr", "-s":
		return func(value string) answer { return covers(value, p.From) }
	case "daddr", "-d":
		return func(value string) answer { return covers(value, p.To) }
	case "state", "--state", "--ctstate", "status":
		return func(value string) answer { return when(strings.EqualFold(value, "new")) }
	case "protocol", "l4proto", "nexthdr", "-p":
		return func(value string) answer { return when(value == "tcp" || value == "6" || value == "all") }
	case "dport", "--dport", "--dports":
		return p.usesPort
	}
	return nil
}

func (l Links) fit(pattern string) answer {
	start := strings.TrimRight(pattern, "*+")
	fits := func(link string) bool { return link == pattern || start != pattern && strings.HasPrefix(link, start) }
	switch {
	case slices.ContainsFunc(l, fits):
		return yes
	case l == nil && pattern != "lo":
		return maybe
	}
	return no
}

func (p Packet) usesPort(value string) answer {
	first, last, isRange := strings.Cut(strings.Replace(value, ":", "-", 1), "-")
	if !isRange {
		last = first
	}
	low, _ := strconv.Atoi(first) // A service's name is none of the cluster's ports.
	high, _ := strconv.Atoi(last)
	return when(p.Port != 0 && low <= p.Port && p.Port <= high)
}

func covers(value string, subnet netip.Prefix) answer {
	prefix, err := netip.ParsePrefix(value)
	if addr, single := netip.ParseAddr(value); single == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	switch {
	case err != nil:
		return maybe
	case !prefix.Overlaps(subnet):
		return no
	case prefix.Bits() <= subnet.Bits():
		return yes
	}
	return maybe
}
