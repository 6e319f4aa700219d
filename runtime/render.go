package runtime

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// File is a rendered file. Its path starts with the host's address, or with "cluster" for objects in the API.
type File struct {
	Path string
	Mode fs.FileMode
	Data []byte
}

// Render gives every file that the installer would write to each host, touching none. Placeholders stand for secrets
// and for what only a host can tell: its name, its interface, and its node address if the file gives only a DNS name.
func Render(file *clusterfile.Cluster) ([]File, error) {
	// The stored form has no passwords.
	text, err := file.Marshal()
	if err != nil {
		return nil, err
	}
	if file, err = (&record.Cluster{Clusterfile: string(text)}).Live(); err != nil {
		return nil, err
	}
	files, err := render.New(file)
	if err != nil {
		return nil, err
	}
	hosts := slices.Concat(file.Spec.Masters, file.Spec.Nodes)
	var nodes []render.Node
	var founders []record.Peer
	for i, h := range hosts {
		n := supposedNode(file, h, i)
		nodes = append(nodes, n)
		if n.Master {
			founders = append(founders, record.Peer{Name: n.Name, IP: n.IP()})
		}
	}
	rendered := []File{{"cluster/access.yaml", 0o644, render.Access()}}
	if flannel := files.PodNetwork().Manifests(); flannel != nil {
		rendered = append(rendered, File{"cluster/flannel.yaml", 0o644, flannel})
	}
	if policy := render.NetworkPolicyOf(files).Manifests; policy != nil {
		rendered = append(rendered, File{"cluster/network-policy.yaml", 0o644, policy})
	}
	for i, n := range nodes {
		preview, err := files.Preview(n, founders)
		if err != nil {
			return nil, err
		}
		for _, f := range preview {
			rendered = append(rendered, File{path.Join(strings.NewReplacer(":", "_", "[", "", "]", "").Replace(hosts[i].ID()), f.Path), f.Mode, f.Data})
		}
	}
	return rendered, nil
}

// supposedNode guesses what a probe of the file's i-th host would find.
func supposedNode(file *clusterfile.Cluster, h clusterfile.Host, i int) render.Node {
	pool, _ := file.Spec.Pool(h.Pool)
	n := render.Node{Master: i < len(file.Spec.Masters), Interface: "INTERFACE", MTU: 1500, Pool: h.Pool, Taints: pool.Complete(h).Taints}
	n.Name = cmp.Or(h.Name, fmt.Sprintf("hostname-%d", i+1))
	ssh, _ := netip.ParseAddr(h.Address) // A name gives the zero address, which is of neither family.
	for _, subnet := range file.Spec.Network.ServiceSubnet {
		standIn := netip.AddrFrom4([4]byte{198, 18, byte((i + 1) >> 8), byte(i + 1)})
		if subnet.Addr().Is6() {
			standIn = netip.MustParseAddr(fmt.Sprintf("2001:db8::%x", i+1))
		}
		known := append(slices.Clone(h.NodeIP), ssh, standIn)
		n.IPs = append(n.IPs, known[slices.IndexFunc(known, func(ip netip.Addr) bool { return ip.BitLen() == standIn.BitLen() })])
	}
	return n
}
