package kubeconfig

import (
	"cmp"
	"errors"
	"net/netip"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// server is where a kubeconfig points. The name is set when the certificate may not hold the URL's own.
type server struct{ url, name string }

// chooseServer takes the named master, or else the public or the floating address, or else a live master.
func chooseServer(s *session.Session, master *clusterfile.Host) (server, error) {
	if master != nil {
		found, err := cluster.Targets{Masters: []clusterfile.Host{*master}}.Find(s.File, s.Snap.Record)
		if err != nil {
			return server{}, err
		}
		member, _ := s.Snap.Member(found[0].ID())
		if member.State != record.Active {
			return server{}, cluster.NoSuchHost(found[0].ID() + " is not in the cluster")
		}
		return serverOf(s.Snap, member.NodeIP[0]), nil
	}
	servers, err := liveServers(s, s.Snap.Live)
	if err != nil {
		return server{}, err
	}
	return servers[0], nil
}

// liveServers gives the public or the floating address, or else the live masters, the best first. It gives at least one.
func liveServers(s *session.Session, settings *clusterfile.Cluster) (servers []server, err error) {
	files, err := render.New(settings)
	if err != nil {
		return nil, err
	}
	if public := cmp.Or(files.PublicServer(), render.FloatingOf(files).Server()); public != "" {
		return []server{{url: public}}, nil
	}
	for _, ip := range s.Gateway.Addresses() {
		servers = append(servers, serverOf(s.Snap, ip))
	}
	if len(servers) == 0 {
		return nil, errors.New("no master is live to point the kubeconfig at; see: installer status")
	}
	return servers, nil
}

// serverOf prefers the address by which SSH reached the master, since the node address may be on a private network.
func serverOf(snap *snapshot.Snapshot, ip netip.Addr) server {
	at := func(ip netip.Addr) string { return "https://" + netip.AddrPortFrom(ip, render.APIPort).String() }
	for _, h := range snap.Hosts {
		if h.Facts == nil {
			continue
		}
		_, isMaster := h.Facts.Holds(ip)
		if _, held := h.Facts.Holds(h.Peer); isMaster && held && h.Peer != ip {
			return server{at(h.Peer), "kubernetes"}
		}
	}
	return server{url: at(ip)}
}
