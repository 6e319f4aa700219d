package plan

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Listed gives the file's hosts, not yet observed.
func Listed(file *clusterfile.Cluster) []*snapshot.Host {
	var hosts []*snapshot.Host
	for _, h := range file.Spec.Masters {
		hosts = append(hosts, &snapshot.Host{Spec: h, Role: record.Master, Listed: true})
	}
	for _, h := range file.Spec.Nodes {
		hosts = append(hosts, &snapshot.Host{Spec: h, Role: record.Worker, Listed: true})
	}
	return hosts
}

// Unlisted gives the members that only the cluster's record names, not yet observed.
func Unlisted(file *clusterfile.Cluster, cluster *record.Cluster, keep func(record.Member) bool) []*snapshot.Host {
	if cluster == nil {
		return nil
	}
	listed := map[string]bool{}
	for _, h := range Listed(file) {
		listed[h.ID()] = true
	}
	var hosts []*snapshot.Host
	for _, m := range cluster.Members {
		if !listed[m.ID] && keep(m) {
			hosts = append(hosts, &snapshot.Host{Spec: m.Host(file), Role: m.Role, Member: m.ID})
		}
	}
	return hosts
}

// Find resolves an address or node name that the operator typed to exactly one host of the file or the record.
func Find(file *clusterfile.Cluster, cluster *record.Cluster, typed clusterfile.Host) (*snapshot.Host, error) {
	ip, _ := netip.ParseAddr(typed.Address) // A name gives the zero address, which no host has.
	var current, former []*snapshot.Host
	for _, h := range append(Listed(file), Unlisted(file, cluster, func(record.Member) bool { return true })...) {
		m, _ := cluster.Member(h.ID())
		byAddress := h.Spec.Address == typed.Address && (typed.SSH.Port == 0 || typed.SSH.Port == h.Spec.SSH.Port)
		byNode := typed.SSH.Port == 0 && (typed.Address == m.Name || typed.Address == h.Spec.Name || slices.Contains(m.NodeIP, ip))
		switch {
		case !byAddress && !byNode:
		case h.Listed || m.State != record.Removed:
			current = append(current, h)
		default:
			former = append(former, h)
		}
	}
	switch {
	case len(current) == 1:
		return current[0], nil
	case len(current) > 1:
		return nil, fmt.Errorf("%s could mean %s or %s; give the SSH address, with its port", typed.Address, current[0].ID(), current[1].ID())
	case len(former) > 0:
		return former[len(former)-1], nil
	}
	return nil, fmt.Errorf("%s is neither in the file nor in the cluster; installer status lists the hosts", typed.Address)
}
