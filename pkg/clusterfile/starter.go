package clusterfile

import (
	"fmt"
	"strings"

	"github.com/installer/installer/pkg/clusterfile/internal/tree"
)

// Starter returns the short, commented file of a new cluster. A literal secret becomes {prompt: true}.
// Its pod subnet has room for twice the hosts.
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
	network, err := starterNetwork(c)
	if err != nil {
		return nil, err
	}
	b.WriteString(network)
	if _, err := parse([]byte(b.String()), "", ""); err != nil {
		return nil, unplaced(err)
	}
	return []byte(b.String()), nil
}
