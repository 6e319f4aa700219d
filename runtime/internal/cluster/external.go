package cluster

import (
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// mastersAsMembers stands a list of the masters in for the member list where etcd is external, so that planning has one
// list to read. A master is on it from when it serves until it is withdrawn from the VIP, and is healthy if its API server
// is. None has Started, since none has data to lose.
func mastersAsMembers(snap *snapshot.Snapshot) quorum.Members {
	members, published := quorum.Members{}, snap.API.Published
	for _, m := range snap.Record.Active() {
		if m.Role != record.Master {
			continue
		}
		ip, silent, ready, wiping := m.NodeIP[0], true, false, false
		// The file may list the master under another SSH address than the record does.
		for _, h := range snap.Hosts {
			if h.Facts != nil && (h.ID() == m.ID || h.APIReady && h.Facts.Record.NodeIP[0] == ip) {
				silent, ready, wiping = false, ready || h.APIReady, wiping || h.Facts.Stamps.Wiping()
			}
		}
		if len(published) == 0 || slices.Contains(published, ip) || ready && !wiping {
			members = append(members, quorum.Member{Name: m.Name, IP: ip, Healthy: ready || silent && snap.API.Nodes[m.Name].Ready})
		}
	}
	// The only masters that answer may hold a record from before another joined.
	for _, node := range snap.API.Nodes {
		for _, ip := range node.IPs {
			if _, known := members.At(ip); !known && slices.Contains(published, ip) {
				members = append(members, quorum.Member{Name: node.Name, IP: ip, Healthy: node.Ready})
			}
		}
	}
	return members
}

// MovesEtcd says whether the file leads the API servers to other endpoints or another prefix than they use.
func MovesEtcd(live, file *clusterfile.Cluster) bool {
	prefix := func(c *clusterfile.Cluster) (prefix string) {
		// Settings that cannot be rendered are refused elsewhere.
		if files, err := render.New(c); err == nil {
			prefix, _ = files.EtcdPrefix()
		}
		return prefix
	}
	return live != nil && (!slices.Equal(live.Spec.Etcd.External.Endpoints, file.Spec.Etcd.External.Endpoints) || prefix(live) != prefix(file))
}
