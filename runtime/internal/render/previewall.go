package render

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
)

// PreviewAll gives the preview of every host below its address, and the objects for the API below "cluster".
func PreviewAll(file *clusterfile.Cluster) ([]File, error) {
	// The stored form has no passwords.
	text, err := file.Marshal()
	if err != nil {
		return nil, err
	}
	if file, err = (&record.Cluster{Clusterfile: string(text)}).Live(); err != nil {
		return nil, err
	}
	files, err := New(file)
	if err != nil {
		return nil, err
	}
	hosts := slices.Concat(file.Spec.Masters, file.Spec.Nodes)
	var nodes []Node
	var founders []record.Peer
	for i, h := range hosts {
		n := supposedNode(file, h, i)
		nodes = append(nodes, n)
		if n.Master {
			founders = append(founders, record.Peer{Name: n.Name, IP: n.IP()})
		}
	}
	rendered := []File{{Path: "cluster/access.yaml", Mode: 0o644, Data: Access()}}
	if flannel := files.PodNetwork().Manifests(); flannel != nil {
		rendered = append(rendered, File{Path: "cluster/flannel.yaml", Mode: 0o644, Data: flannel})
	}
	if policy := NetworkPolicyOf(files).Manifests; policy != nil {
		rendered = append(rendered, File{Path: "cluster/network-policy.yaml", Mode: 0o644, Data: policy})
	}
	for i, n := range nodes {
		preview, err := files.Preview(n, founders)
		if err != nil {
			return nil, err
		}
		for _, f := range preview {
			rendered = append(rendered, File{Path: path.Join(strings.NewReplacer(":", "_", "[", "", "]", "").Replace(hosts[i].ID()), f.Path), Mode: f.Mode, Data: f.Data})
		}
	}
	return rendered, nil
}

// supposedNode guesses what a probe of the file's i-th host would find.
func supposedNode(file *clusterfile.Cluster, h clusterfile.Host, i int) Node {
	pool, _ := file.Spec.Pool(h.Pool)
	n := Node{Master: i < len(file.Spec.Masters), Interface: "INTERFACE", MTU: 1500, Pool: h.Pool, Taints: pool.Complete(h).Taints}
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
