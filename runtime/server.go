package runtime

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// server is where a kubeconfig points. The name is set when the certificate may not hold the URL's own.
type server struct{ url, name string }

// chooseServer takes the named master, or else the public address, or else a live master.
func (s *session) chooseServer(master *clusterfile.Host) (server, error) {
	if master != nil {
		_, ids, err := s.find(Hosts{Masters: []clusterfile.Host{*master}})
		if err != nil {
			return server{}, err
		}
		member, _ := s.snap.Record.Member(ids[0])
		if member.State != record.Active {
			return server{}, marked{fmt.Errorf("%s is not in the cluster", ids[0]), ErrNoSuchHost}
		}
		return s.serverOf(member.NodeIP[0]), nil
	}
	servers, err := s.servers(s.snap.Live, s.observer.Gateway)
	if err != nil {
		return server{}, err
	}
	return servers[0], nil
}

// servers gives the public address, or else the live masters, the best first. It gives at least one.
func (s *session) servers(settings *clusterfile.Cluster, via *gateway.Gateway) (servers []server, err error) {
	files, err := render.New(settings)
	if err != nil {
		return nil, err
	}
	if public := files.PublicServer(); public != "" {
		return []server{{url: public}}, nil
	}
	for _, ip := range via.Addresses() {
		servers = append(servers, s.serverOf(ip))
	}
	if len(servers) == 0 {
		return nil, errors.New("no master is live to point the kubeconfig at; see: installer status")
	}
	return servers, nil
}

// serverOf prefers the address by which SSH reached the master, since the node address may be on a private network.
func (s *session) serverOf(ip netip.Addr) server {
	at := func(ip netip.Addr) string { return "https://" + netip.AddrPortFrom(ip, render.APIPort).String() }
	for _, h := range s.snap.Hosts {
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
