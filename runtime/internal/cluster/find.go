package cluster

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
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
	return newDirectory(file, cluster).find(typed)
}

// directory has the hosts of the file and the record under every word that may mean them.
type directory struct {
	known  *snapshot.Snapshot
	byWord map[string][]*snapshot.Host
}

func newDirectory(file *clusterfile.Cluster, cluster *record.Cluster) directory {
	hosts := append(Listed(file), Unlisted(file, cluster, func(record.Member) bool { return true })...)
	d := directory{&snapshot.Snapshot{Record: cluster}, map[string][]*snapshot.Host{}}
	d.known.Index()
	for _, h := range hosts {
		m, _ := d.known.Member(h.ID())
		for _, word := range lists.Union(lists.Map([]string{h.Spec.Address, h.Spec.Name, m.Name}, usualSpelling), lists.Map(m.NodeIP, netip.Addr.String)) {
			d.byWord[word] = append(d.byWord[word], h)
		}
	}
	return d
}

// usualSpelling leaves a name as it is. An IPv6 address can be written in several ways.
func usualSpelling(word string) string {
	if ip, err := netip.ParseAddr(word); err == nil {
		return ip.String()
	}
	return word
}

func (d directory) find(typed clusterfile.Host) (*snapshot.Host, error) {
	ip, _ := netip.ParseAddr(typed.Address) // A name gives the zero address, which no host has.
	var current, former []*snapshot.Host
	for _, h := range d.byWord[usualSpelling(typed.Address)] {
		m, _ := d.known.Member(h.ID())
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
		return nil, NoSuchHost(fmt.Sprintf("%s could mean %s or %s; give the SSH address, with its port", typed.Address, current[0].ID(), current[1].ID()))
	case len(former) > 0:
		return former[len(former)-1], nil
	}
	return nil, NoSuchHost(fmt.Sprintf("%s is neither in the file nor in the cluster; installer status lists the hosts", typed.Address))
}

// ListedMasters gives the file's masters, not yet observed.
func ListedMasters(file *clusterfile.Cluster) []*snapshot.Host {
	return Listed(file)[:len(file.Spec.Masters)]
}

// NoOthers picks none of the members of the record, where an observation takes some besides the masters.
func NoOthers(record.Member) bool { return false }

// Active picks the present members.
func Active(m record.Member) bool { return m.State == record.Active }

// NotRemoved also picks those that left with their files.
func NotRemoved(m record.Member) bool { return m.State != record.Removed }

// NoSuchHost is a host argument that names no host of the wanted role, or more than one.
type NoSuchHost string

// ErrNoSuchHost matches every NoSuchHost.
var ErrNoSuchHost = errors.New("no such host")

func (e NoSuchHost) Error() string { return string(e) }
func (NoSuchHost) Unwrap() error   { return ErrNoSuchHost }

// Targets are the hosts that the operator typed, by role.
type Targets struct{ Masters, Nodes []clusterfile.Host }

// Find resolves them. A host must be named under its own role, so that a slip removes no master.
func (t Targets) Find(file *clusterfile.Cluster, cluster *record.Cluster) (found []*snapshot.Host, err error) {
	d, taken := newDirectory(file, cluster), map[string]bool{}
	for i, typed := range slices.Concat(t.Masters, t.Nodes) {
		h, err := d.find(typed)
		if err != nil {
			return nil, err
		}
		if (h.Role == record.Master) != (i < len(t.Masters)) {
			return nil, NoSuchHost(fmt.Sprintf("%s is a %s; name it with --%ss", typed.Address, h.Role, h.Role))
		}
		if !taken[h.ID()] {
			found, taken[h.ID()] = append(found, h), true
		}
	}
	return found, nil
}

// IDs gives those of the hosts.
func IDs(hosts []*snapshot.Host) []string { return lists.Map(hosts, (*snapshot.Host).ID) }
