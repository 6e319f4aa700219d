package preflight

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
)

// flannelPort is empty if the pod network has none that the installer knows of.
func flannelPort(spec clusterfile.Spec) port {
	if number := spec.Network.FlannelInUse().Port; number != 0 {
		return port(fmt.Sprintf("%d/udp", number))
	}
	return ""
}

func judgeFlannel(s *survey, h *subject) []Finding {
	switch options := s.spec.Network.FlannelInUse(); {
	case options.Backend == clusterfile.HostGW:
		return judgeHostGW(s, h)
	case options.Backend == clusterfile.VXLAN && options.Port == 8472 && h.facts.vmxnet3 && !h.Claimed:
		return warn("is a VMware guest, and NSX drops VXLAN on port 8472/udp though it lets other UDP through",
			"if this network has NSX, set spec.network.flannel.port to another, such as 8473, before the cluster is created")
	}
	return nil
}

func judgeHostGW(s *survey, h *subject) []Finding {
	if !h.facts.read["routes"] {
		return unknown("cannot tell whether the other hosts are on its link, as host-gw needs")
	}
	const otherBackend = "create the cluster with spec.network.flannel.backend: vxlan or wireguard"
	var findings []Finding
	if far := fewBesides(s.hostsOffLink(h), h); far != "" {
		findings = fail(fmt.Sprintf("host-gw needs all hosts on one link, and %s does not lead straight to %s", h.Interface, far),
			"put the hosts in one subnet, or "+otherBackend)
	}
	// In a tunnel such a packet has an address of the pod subnet. Trusting the hosts would open etcd's ports to workers.
	if slices.ContainsFunc(h.facts.firewalls, func(name string) bool { return strings.EqualFold(name, "firewalld") }) {
		findings = append(findings, fail("with host-gw, firewalld rejects what other hosts send to this host's pods, such as the API servers' calls to webhooks",
			"give firewalld a policy that forwards to the pod subnet and add flannel to spec.preflight.ignore, or "+otherBackend)...)
	}
	return findings
}

// hostsOffLink gives those with an address that this host's interface does not lead straight to.
func (s *survey) hostsOffLink(h *subject) []*subject {
	link := lists.Map(lists.Filter(h.facts.networks, func(n network) bool { return n.device == h.Interface && !n.far }),
		func(n network) netip.Prefix { return n.prefix.Masked() })
	key := fmt.Sprint(link)
	if _, known := s.offLink[key]; !known {
		isOff := func(ip netip.Addr) bool {
			return !slices.ContainsFunc(link, func(p netip.Prefix) bool { return p.Contains(ip) })
		}
		s.offLink[key] = lists.Filter(s.hosts, func(other *subject) bool { return slices.ContainsFunc(other.NodeIP, isOff) })
	}
	return s.offLink[key]
}
