package preflight

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/render"
)

// The packet sizes that IPv4 and IPv6 must carry.
const (
	smallestMTU   = 576
	smallestMTUv6 = 1280
)

func judgePorts(s *survey, h *subject) []Finding {
	if h.Claimed {
		return nil
	}
	if !h.facts.read["ports"] {
		return unknown("cannot list the ports in use")
	}
	var findings []Finding
	for _, p := range boundPorts(s.spec, h.Master) {
		if holder, busy := h.facts.busy[p]; busy && !s.waives("Port-"+p.number()) {
			remedy := "stop that program or move it to another port"
			if p == flannelPort(s.spec) && holder == "" {
				remedy = "delete the VXLAN or WireGuard device that holds it (ip -d link show), or set another spec.network.flannel.port"
			}
			findings = append(findings, fail(fmt.Sprintf("port %s is in use by %s", p, cmp.Or(holder, "the kernel or an unknown process")), remedy)...)
		}
	}
	if len(h.facts.listening) > 0 && h.after == nil {
		findings = append(findings, warn("the check could not stop its listeners on "+list(h.facts.listening), "they end by themselves, and the next check ends them too")...)
	}
	return findings
}

func judgeMTU(s *survey, h *subject) []Finding {
	mtu := h.facts.mtu
	if mtu == 0 {
		return unknown(fmt.Sprintf("cannot read the MTU of interface %q", h.Interface))
	}
	need := int64(smallestMTU)
	if s.usesIPv6(h) {
		need = smallestMTUv6
	}
	need += int64(render.FlannelOverhead(s.spec.Network, s.usesIPv6(h)))
	var findings []Finding
	if mtu < need {
		findings = fail(fmt.Sprintf("%s has MTU %d, and the pod network needs %d", h.Interface, mtu, need), "raise the MTU")
	} else if other := s.usualMTUHost(); other.facts.mtu != mtu {
		findings = warn(fmt.Sprintf("%s has MTU %d but %s has %d, so large packets between pods may be lost", h.Interface, mtu, other.Label, other.facts.mtu),
			"give all hosts the same MTU")
	}
	for _, t := range h.concerns {
		if t.kind != pingTrial {
			continue
		}
		switch to, from := t.path(h); t.outcome {
		case tooBig:
			findings = append(findings, warn(fmt.Sprintf("packets of %d bytes from %s do not reach %s, though small ones do", t.packetSize(), from, to),
				"lower the hosts' MTU to what the network between them carries")...)
		case silent:
			findings = append(findings, unknown(fmt.Sprintf("cannot measure the path MTU from %s to %s: ping gets no answer", from, to))...)
		default:
		}
	}
	return findings
}

// usualMTUHost returns a host with the most common MTU, so that the odd ones get the warning.
func (s *survey) usualMTUHost() *subject {
	if s.usualMTU != nil {
		return s.usualMTU
	}
	counts := map[int64]int{}
	for _, h := range s.hosts {
		if h.facts == nil || h.facts.mtu == 0 {
			continue
		}
		// A tie goes to the hosts that are in the cluster already.
		counts[h.facts.mtu] += 2
		if !h.Examine {
			counts[h.facts.mtu]++
		}
		if s.usualMTU == nil || counts[h.facts.mtu] > counts[s.usualMTU.facts.mtu] {
			s.usualMTU = h
		}
	}
	return s.usualMTU
}

func (n network) String() string {
	if n.own {
		return fmt.Sprintf("the address %s on %s", n.prefix, n.device)
	}
	if n.device == "-" {
		return fmt.Sprintf("the route to %s", n.prefix)
	}
	return fmt.Sprintf("the route to %s on %s", n.prefix, n.device)
}

func judgeRoutes(s *survey, h *subject) []Finding {
	if !h.facts.read["routes"] {
		return unknown("cannot list the addresses and routes")
	}
	var findings []Finding
	for _, subnet := range s.spec.Network.PodSubnet {
		findings = append(findings, judgeOverlap(h, "spec.network.podSubnet", subnet)...)
	}
	for _, subnet := range s.spec.Network.ServiceSubnet {
		findings = append(findings, judgeOverlap(h, "spec.network.serviceSubnet", subnet)...)
	}
	if s.spec.API.VIP.IsValid() {
		findings = append(findings, judgeOverlap(h, "spec.api.vip", single(s.spec.API.VIP))...)
	}
	return findings
}

// judgeOverlap reports the worst overlap with one of the cluster's ranges.
func judgeOverlap(h *subject, field string, ours netip.Prefix) []Finding {
	name := field + " " + ours.String()
	if ours.IsSingleIP() {
		name = field + " " + ours.Addr().String()
	}
	var findings []Finding
	for _, n := range h.facts.networks {
		// VPNs write the default route as two halves.
		if n.prefix.Bits() <= 1 || !n.prefix.Overlaps(ours) {
			continue
		}
		inside := within(n.prefix, ours)
		nodeNetwork := slices.ContainsFunc(h.NodeIP, n.prefix.Contains)
		switch {
		case h.Claimed && inside && !nodeNetwork:
			// Each CNI names its devices differently, so what is inside our ranges is taken as ours.
		case n.device == "cni0" || strings.HasPrefix(n.device, "flannel") || n.device == "kube-ipvs0":
			if !h.Claimed {
				return fail(fmt.Sprintf("%s overlaps %s, which another cluster left behind", name, n), "remove it with ip link delete "+n.device)
			}
		case inside || n.own || (!n.far && !ours.IsSingleIP()):
			remedy := "set " + field + " to something that your network does not use"
			if others := h.facts.leftovers(); others != nil && !h.Claimed {
				remedy = "reboot the host if " + others[0].name + " left that behind, or " + remedy
			}
			return fail(fmt.Sprintf("%s overlaps %s", name, n), remedy)
		case findings == nil && (!n.far || !ours.IsSingleIP()):
			findings = warn(fmt.Sprintf("%s lies within %s, and will hide any machines there", name, n), "change "+field+" if your network uses those addresses")
		}
	}
	return findings
}

func judgeResolver(s *survey, h *subject) []Finding {
	path := h.resolvConf()
	if path == "" {
		return nil
	}
	if !h.facts.read["resolver"] {
		return unknown("cannot read " + path)
	}
	usable := func(servers []netip.Addr) bool {
		return slices.ContainsFunc(servers, func(a netip.Addr) bool { return !a.IsLoopback() && !a.IsUnspecified() })
	}
	servers, exists := h.facts.resolvers["main"]
	upstream, resolved := h.facts.resolvers["upstream"]
	remedy := "put a nameserver that is not on loopback in " + path
	if resolved {
		remedy = "set DNS= in /etc/systemd/resolved.conf and restart systemd-resolved"
	}
	remedy += " (a site with no DNS can name any other address)"
	switch {
	case usable(servers) || (len(servers) > 0 && usable(upstream)):
		return nil
	case !exists:
		return fail(path+" does not exist, and kubelet starts no pod without it", "create it with a nameserver line")
	case len(servers) == 0:
		return fail(path+" names no nameserver, which makes CoreDNS crash", remedy)
	default:
		return fail(fmt.Sprintf("%s leads only to loopback (%s), so CoreDNS would ask itself and crash", path, list(servers)), remedy)
	}
}

func judgeProxy(s *survey, h *subject) []Finding {
	var findings []Finding
	if !h.facts.read["proxy"] {
		findings = unknown("cannot read systemd's default environment")
	}
	for _, variables := range h.facts.proxies {
		if missed := s.missedBy(variables.noProxy); len(missed) > 0 {
			source := "/etc/environment"
			if variables.source == "systemd" {
				source = "systemd's default environment"
			}
			findings = append(findings, warn(fmt.Sprintf("%s sets a proxy whose NO_PROXY misses %s", source, few(missed)),
				"add them to NO_PROXY there; kubelet ignores these variables, but kubectl and other programs on the host do not")...)
		}
	}
	for _, t := range h.concerns {
		if t.kind != proxyTrial {
			continue
		}
		switch t.outcome {
		case succeeded:
		case silent, refused, unroutable:
			findings = append(findings, fail(fmt.Sprintf("the proxy %s does not answer from this host", t.proxy), "correct spec.proxy or open the way to it")...)
		case unresolved:
			findings = append(findings, fail(fmt.Sprintf("the name of the proxy %s does not resolve on this host", t.proxy), "correct spec.proxy or the host's resolver")...)
		default:
			findings = append(findings, unknown(fmt.Sprintf("cannot tell whether the proxy %s answers: the test, which needs bash, did not run", t.proxy))...)
		}
	}
	return findings
}

// missedBy lists the cluster's names and addresses that a NO_PROXY would send to the proxy.
func (s *survey) missedBy(noProxy []string) []string {
	if slices.Contains(noProxy, "*") {
		return nil
	}
	key := strings.Join(noProxy, ",")
	missed, known := s.missed[key]
	if known {
		return missed
	}
	var exempt []netip.Prefix
	domain := strings.ToLower(s.spec.API.Domain)
	domainExempt := domain == ""
	for _, entry := range noProxy {
		if prefix, ok := parseNetwork(entry); ok {
			exempt = append(exempt, prefix)
		}
		suffix := strings.ToLower(strings.TrimPrefix(entry, "*"))
		domainExempt = domainExempt || domain == suffix || strings.HasSuffix(domain, "."+strings.TrimPrefix(suffix, "."))
	}
	if !domainExempt {
		missed = append(missed, domain)
	}
	need := func(p netip.Prefix, name fmt.Stringer) {
		if p.IsValid() && !slices.ContainsFunc(exempt, func(e netip.Prefix) bool { return within(p, e) }) {
			missed = append(missed, name.String())
		}
	}
	need(single(s.spec.API.VIP), s.spec.API.VIP)
	for _, subnet := range subnets(s.spec) {
		need(subnet, subnet)
	}
	for _, h := range s.hosts {
		for _, addr := range h.NodeIP {
			need(single(addr), addr)
		}
	}
	s.missed[key] = missed
	return missed
}

func judgeFirewall(s *survey, h *subject) []Finding {
	f := h.facts
	if !f.read["firewall"] {
		return unknown("cannot read the rules of " + cmp.Or(list(f.firewalls), "the firewall"))
	}
	if len(f.closed) == 0 {
		return nil
	}
	message := fmt.Sprintf("%s is active and does not allow %s", list(f.firewalls), list(f.closed))
	const remedy = "allow them, or set spec.preflight.openFirewall: true to have the installer do it"
	portClosed := slices.ContainsFunc(sharedPorts(s.spec, h.Master), func(p port) bool { return slices.Contains(f.closed, string(p)) })
	switch {
	case s.spec.Preflight.OpenFirewall:
		return warn(message+"; the installer will open them", "")
	case f.customRules:
		return unknown(message + " outright, but has other rules that may")
	case portClosed:
		return fail(message, remedy)
	default:
		return warn(message+", so pods may not reach each other or the host", remedy)
	}
}
