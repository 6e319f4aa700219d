package preflight

import (
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
)

// otherNetwork is known by how the names of its links, and of its chains or tables, begin.
type otherNetwork struct {
	name          string
	links, chains []string
	// harm, if set, is what its links are sure to do.
	harm string
}

func otherNetworks() []otherNetwork {
	return []otherNetwork{
		{"an earlier cluster's flannel or k3s", []string{"cni0", "flannel"}, []string{"FLANNEL-", "flannel-"}, "pods need links of these names with other addresses"},
		{"Cilium", []string{"cilium_"}, []string{"CILIUM_"}, "its eBPF programs stay attached, and take over Services' traffic"},
		{"Calico", []string{"cali", "vxlan.calico", "vxlan-v6.calico", "wireguard.cali"}, []string{"cali-", "calico"}, ""},
		{"Weave Net", []string{"weave", "vethwe-", "vxlan-6784"}, []string{"WEAVE"}, ""},
		{"kube-router or k3s", []string{"kube-bridge", "kube-dummy-if"}, []string{"KUBE-ROUTER-"}, ""},
		{"Antrea", []string{"antrea-"}, []string{"ANTREA-"}, ""},
		{"OVN", []string{"ovn-k8s-", "ovn0"}, []string{"OVN-KUBE-"}, ""},
		{"an earlier cluster's kube-proxy", []string{"kube-ipvs0"}, []string{"KUBE-SERVICES", "kube-proxy"}, ""},
		{"Docker", []string{"docker0"}, []string{"DOCKER"}, ""},
	}
}

// leftoverChains is the pattern of the chains that the probe names.
func leftoverChains() string {
	var starts []string
	for _, n := range otherNetworks() {
		starts = append(starts, n.chains...)
	}
	return "^(" + strings.Join(starts, "|") + ")"
}

func startingWith(names, starts []string) []string {
	return lists.Filter(names, func(name string) bool {
		return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(name, start) })
	})
}

// leftovers gives the other networks on the host, each with the links and chains that it has there.
func (f *facts) leftovers() (found []otherNetwork) {
	for _, n := range otherNetworks() {
		n.links, n.chains = startingWith(f.links, n.links), startingWith(f.chains, n.chains)
		// A Docker that is installed is for judgeRuntime.
		if len(n.links)+len(n.chains) > 0 && !slices.Contains(f.runtimes, n.name) {
			found = append(found, n)
		}
	}
	return found
}

func judgeLeftovers(s *survey, h *subject) []Finding {
	// On a host of ours, all of this may be the cluster's own or an add-on's.
	if h.Claimed {
		return nil
	}
	var findings []Finding
	for _, unit := range h.facts.rivals {
		findings = append(findings, fail(unit+".service is enabled, and starts another Kubernetes at each boot", "uninstall it and reboot")...)
	}
	// A network that the user brings leaves its links on a host that is deleted, and takes them again when that joins.
	if s.spec.Network.CNI != clusterfile.Flannel {
		return findings
	}
	if !h.facts.read["links"] {
		return append(findings, unknown("cannot list the network links")...)
	}
	const remedy = "reboot the host, which clears them unless something makes them again"
	for _, n := range h.facts.leftovers() {
		var parts []string
		if len(n.links) > 0 {
			parts = append(parts, "links: "+few(n.links))
		}
		if len(n.chains) > 0 {
			parts = append(parts, "packet rules: "+few(n.chains))
		}
		message := fmt.Sprintf("has what %s left behind (%s)", n.name, strings.Join(parts, "; "))
		if n.harm != "" && len(n.links) > 0 {
			findings = append(findings, fail(message+": "+n.harm, remedy)...)
		} else {
			findings = append(findings, warn(message+", which may catch pods' traffic", remedy)...)
		}
	}
	return findings
}
