package preflight

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/netfilter"
)

// ruleSource is where preflight-host.sh read rules: "nft", a program such as "ip6tables-legacy", or "saved-" and one of
// "nft", "iptables" and "ip6tables" for a file that is loaded at boot.
type ruleSource string

func (r ruleSource) saved() bool  { return strings.HasPrefix(string(r), "saved-") }
func (r ruleSource) legacy() bool { return strings.HasSuffix(string(r), "-legacy") }

// program changes the rules.
func (r ruleSource) program() string { return strings.TrimPrefix(string(r), "saved-") }

func (r ruleSource) parse(lines []string) []netfilter.Chain {
	if r.program() == "nft" {
		return netfilter.ParseNFT(strings.Join(lines, "\n"))
	}
	return netfilter.ParseIPTables(lines, strings.HasPrefix(r.program(), "ip6"))
}

// hostChain is one of a host's base chains.
type hostChain struct {
	netfilter.Chain
	source ruleSource
}

// ofIPTables is also true of iptables' chains as nft lists them.
func (c hostChain) ofIPTables() bool {
	return c.source.program() != "nft" || c.Family != "inet" && c.Table == "filter" && c.Name == strings.ToUpper(c.Hook)
}

// shared says that it is in the kind of iptables that the host's programs and flannel use.
func (c hostChain) shared(f *facts) bool {
	return c.ofIPTables() && (c.source.saved() || c.source.legacy() == f.legacyIPTables)
}

func (c hostChain) String() string {
	if c.source.program() == "nft" {
		return fmt.Sprintf("nftables' chain %s %s %s", c.Family, c.Table, c.Name)
	}
	return fmt.Sprintf("the chain %s of %s", c.Name, c.source.program())
}

// admitting is the command that lets a subnet's packets pass.
func (c hostChain) admitting(subnet netip.Prefix) string {
	nftFamily := "ip"
	if subnet.Addr().Is6() {
		nftFamily = "ip6"
	}
	command := func(end string) string {
		if c.source.program() == "nft" {
			return fmt.Sprintf("nft insert rule %s %s %s %s %saddr %s accept", c.Family, c.Table, c.Name, nftFamily, end, subnet)
		}
		return fmt.Sprintf("%s -I %s -%s %s -j ACCEPT", c.source.program(), c.Name, end, subnet)
	}
	if c.Hook == netfilter.Forward {
		return command("s") + " and " + command("d")
	}
	return command("s")
}

// baseChains gives those in force or those that a boot loads, less what judgeFirewall has.
func (f *facts) baseChains(saved bool) (chains []hostChain) {
	for _, source := range slices.Sorted(maps.Keys(f.rules)) {
		for _, parsed := range source.parse(f.rules[source]) {
			c := hostChain{parsed, source}
			listedTwice := source == "nft" && c.ofIPTables() && f.rules[ruleSource(c.Family+"tables-nft")] != nil
			if source.saved() == saved && !listedTwice && (len(f.firewalls) == 0 || !c.shared(f)) {
				chains = append(chains, c)
			}
		}
	}
	return chains
}

func judgeNetfilter(s *survey, h *subject) []Finding {
	f := h.facts
	if !f.read["rules"] {
		return unknown("cannot read the packet rules")
	}
	var findings []Finding
	if len(f.unreadRules) > 0 {
		findings = unknown("cannot read all packet rules of " + list(f.unreadRules))
	}
	// The saved rules are mostly the same, and then say nothing new.
	cuts := s.judgeChains(h, f.baseChains(false))
	if cuts == nil {
		cuts = s.judgeChains(h, f.baseChains(true))
	}
	findings = append(findings, cuts...)
	if len(f.flushers) > 0 {
		findings = append(findings, warn(
			fmt.Sprintf("nftables.service runs flush ruleset (in %s), so reloading or restarting it removes the rules for Services and pods", list(f.flushers)),
			"have it delete only your own tables: change its file, and override its commands with systemctl edit nftables")...)
	}
	return findings
}

func (s *survey) judgeChains(h *subject, chains []hostChain) (findings []Finding) {
	for _, c := range chains {
		for _, subnet := range s.spec.Network.PodSubnet {
			if c.Hook == netfilter.Forward {
				findings = append(findings, s.judgeForwarding(h, c, subnet.Masked())...)
			} else if h.Master {
				findings = append(findings, s.judgeInput(h, c, subnet.Masked())...)
			}
		}
	}
	return findings
}

// podPacket goes from a pod of this host to a pod of another.
func (s *survey) podPacket(h *subject, subnet netip.Prefix) netfilter.Packet {
	p := netfilter.Packet{From: subnet, To: subnet}
	if s.spec.Network.CNI != clusterfile.Flannel {
		return p
	}
	p.In, p.Out = netfilter.Links{"cni0"}, netfilter.Links{"flannel.1", "flannel-v6.1", "flannel-wg", "flannel-wg-v6"}
	if s.spec.Network.FlannelInUse().Backend == clusterfile.HostGW {
		p.Out = netfilter.Links{h.Interface}
	}
	return p
}

func (s *survey) judgeForwarding(h *subject, c hostChain, subnet netip.Prefix) []Finding {
	p := s.podPacket(h, subnet)
	drop, drops := c.Drops(p)
	p.In, p.Out = p.Out, p.In
	if inward, dropsInward := c.Drops(p); dropsInward && (!drops || !drop.Certain) {
		drop, drops = inward, true
	}
	flannel := s.spec.Network.CNI == clusterfile.Flannel
	// flannel appends rules that accept, which beat the chain's policy but no rule. Other networks do so or better.
	overridden := drop.Rule == "" && c.shared(h.facts) && !h.Traits.NFTablesOnly
	switch {
	case !drops, !flannel && (!drop.Certain || c.shared(h.facts)), overridden && (!c.source.legacy() || h.Claimed):
		return nil
	case flannel && drop.Certain && !overridden && !c.source.saved():
		return fail(c.describe(h.facts, drop, "drops packets between pods"), c.remedy(h.facts, subnet))
	}
	return warn(c.describe(h.facts, drop, "may drop packets between pods"), c.remedy(h.facts, subnet))
}

// judgeInput finds what the test between hosts cannot: a master that lets in the other hosts, but not its own pods.
func (s *survey) judgeInput(h *subject, c hostChain, subnet netip.Prefix) []Finding {
	if len(h.NodeIP) == 0 || h.NodeIP[0].Is6() != subnet.Addr().Is6() {
		return nil
	}
	p := s.podPacket(h, subnet)
	p.To, p.Port = single(h.NodeIP[0]), 6443
	if drop, drops := c.Drops(p); drops && drop.Certain {
		return warn(c.describe(h.facts, drop, "keeps this host's pods from its API server"), c.remedy(h.facts, subnet))
	}
	return nil
}

func (c hostChain) describe(f *facts, drop netfilter.Drop, effect string) string {
	text := fmt.Sprintf("%s %s, by its policy", c, effect)
	if drop.Rule != "" {
		text = fmt.Sprintf("%s %s, by the rule %q", c, effect, drop.Rule)
	}
	if c.source.saved() {
		text = fmt.Sprintf("after a boot, which loads %s, %s", f.ruleFiles[c.source], text)
	}
	return text
}

func (c hostChain) remedy(f *facts, subnet netip.Prefix) string {
	if c.source.saved() {
		return fmt.Sprintf("accept the packets of %s in %s", subnet, f.ruleFiles[c.source])
	}
	return "run " + c.admitting(subnet) + ", and do the same in the file that loads these rules"
}
