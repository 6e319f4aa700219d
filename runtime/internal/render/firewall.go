package render

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/installer/installer/internal/relay"
	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/firewall"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/templates"
)

// FirewallPolicy gives that of a host of this role. kubelet is open to workers too: a pod such as metrics-server reaches
// another node's from its own node's address.
func FirewallPolicy(c *Cluster, master bool) firewall.Policy {
	tcp := func(number int) firewall.Port { return firewall.Port(fmt.Sprintf("%d/tcp", number)) }
	subnets := slices.Concat(c.Spec.Network.PodSubnet, c.Spec.Network.ServiceSubnet)
	p := firewall.Policy{ForHosts: []firewall.Port{tcp(10250)}, Helpful: []firewall.Port{tcp(relay.Port)}, Trusted: lists.Map(subnets, netip.Prefix.Masked)}
	if port := c.Spec.Network.FlannelInUse().Port; port != 0 {
		p.ForHosts = append(p.ForHosts, firewall.Port(fmt.Sprintf("%d/udp", port)))
	}
	if master {
		p.ForAll, p.ForMasters = []firewall.Port{tcp(APIPort)}, lists.Map(c.etcd().Ports, tcp)
	}
	if master && c.Spec.Registry.Local.Enabled {
		p.ForHosts = append(p.ForHosts, tcp(vip.RegistryPort))
	}
	return p
}

// Firewall is what one host's firewall is to let in.
type Firewall struct {
	// Interface holds the node's address.
	Interface string
	Rules     []firewall.Rule
	// Kept are earlier rules that stay for now, if the host still has them.
	Kept []firewall.Rule
}

// Files gives the script and its arguments. The probe asks the one whether the other is in force.
func (f Firewall) Files() []File {
	wanted := fmt.Appendf(nil, "interface=%s\n", f.Interface)
	for _, r := range f.Rules {
		wanted = append(wanted, r.String()+"\n"...)
	}
	for _, kept := range lists.Union(lists.Map(f.Kept, firewall.Rule.String)) {
		wanted = append(wanted, "keep="+kept+"\n"...)
	}
	return []File{{own + "/firewall.sh", 0o644, []byte(templates.Text("scripts/firewall.sh"))}, {own + "/firewall.wanted", 0o644, wanted}}
}

// Sum is that of the files' content, one after the other.
func (f Firewall) Sum() string {
	files := f.Files()
	return checksum.Of(slices.Concat(files[0].Data, files[1].Data))
}
