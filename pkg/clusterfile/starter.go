package clusterfile

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Starter returns the short, commented file of a new cluster. A literal secret becomes {prompt: true}.
func Starter(name string, v Version, masters, nodes []Host, ssh SSH) ([]byte, error) {
	c := Cluster{Metadata: Metadata{name}, Spec: Spec{Kubernetes: v, SSH: ssh, Masters: masters, Nodes: nodes}}
	doc := c.document(prompted)
	var b strings.Builder
	b.WriteString("# Test the hosts with `installer check`, then build with `installer apply`.\n")
	fmt.Fprintf(&b, "apiVersion: %s\nkind: Cluster\nmetadata:\n  name: %s\nspec:\n  kubernetes: %s\n", apiVersion, tree.Quote(name), v)
	for _, section := range []struct{ key, comment, example string }{
		{"ssh", "Any user but root means sudo. ~/.ssh/config and the agent give the rest.",
			"  # ssh:\n  #   user: ops\n  #   keyFile: ~/.ssh/id_ed25519\n  #   password: {env: SSH_PASSWORD}\n"},
		{"masters", "One master, or three to survive the loss of one.", ""},
		{"nodes", "Workers. With none, the masters take pods.", "  nodes:\n"},
	} {
		b.WriteString("\n  # " + section.comment + "\n")
		if n := doc.Get("spec", section.key); n != nil {
			b.WriteString("  " + section.key + ":\n" + n.Block("    "))
		} else {
			b.WriteString(section.example)
		}
	}
	b.WriteString("\n  # The subnets must not overlap the hosts' networks, and cannot change later.\n")
	b.WriteString(starterNetwork(c))
	if _, err := parse([]byte(b.String()), "", ""); err != nil {
		return nil, unplaced(err)
	}
	return []byte(b.String()), nil
}

// starterNetwork shows the default subnets as a comment, or sets others if a host lies in one.
func starterNetwork(c Cluster) string {
	d := decoder{cluster: c}
	d.defaultSubnets()
	holdsHost := func(subnet netip.Prefix) bool {
		return slices.ContainsFunc(slices.Concat(c.Spec.Masters, c.Spec.Nodes), func(h Host) bool { return slices.ContainsFunc(h.knownIPs(), subnet.Contains) })
	}
	const section = "  %[1]snetwork:\n  %[1]s  podSubnet: %[2]s\n  %[1]s  serviceSubnet: %[3]s\n"
	pods, services := d.cluster.Spec.Network.PodSubnet[0], d.cluster.Spec.Network.ServiceSubnet[0]
	if pods.Addr().Is4() && (holdsHost(pods) || holdsHost(services)) {
		for _, pair := range [][2]string{{"172.28.0.0/16", "172.29.0.0/16"}, {"100.64.0.0/16", "100.65.0.0/16"}} {
			if pods, services := netip.MustParsePrefix(pair[0]), netip.MustParsePrefix(pair[1]); !holdsHost(pods) && !holdsHost(services) {
				return "  # These are not the defaults, since those hold your hosts.\n" + fmt.Sprintf(section, "", pods, services)
			}
		}
	}
	return fmt.Sprintf(section, "# ", pods, services)
}
