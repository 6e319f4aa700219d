package op_test

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// large is what an apply has observed of a large cluster. Running so many hosts through the world would take minutes,
// so it has the world's three masters, and copies of its one worker.
type large struct {
	// text is the Clusterfile.
	text   string
	snap   *snapshot.Snapshot
	inputs *cluster.Inputs
}

// largeSpec has room for 8,192 hosts.
const largeSpec = "  network: {podSubnet: 10.224.0.0/11}\n"

// model is the cluster of which a large one is made. more continues its spec.
func model(version, more string) command {
	c := apply(three)
	c.file = parse(strings.Replace(fileText(three), "v1.37.2", version, 1) + largeSpec + more)
	return c
}

func largeWorker(i int) (name string, ip netip.Addr) {
	return fmt.Sprint("worker-", i), netip.AddrFrom4([4]byte{198, 18, byte(i / 250), byte(i%250 + 1)})
}

// largeFile spells out each worker, which costs more to read than a range.
func largeFile(version, more string, workers int) string {
	var nodes strings.Builder
	for i := range workers {
		name, ip := largeWorker(i)
		fmt.Fprintf(&nodes, "\n    - {address: %s, name: %s}", ip, name)
	}
	return strings.NewReplacer("v1.37.2", version, " ["+id("w1")+"]", nodes.String()).Replace(fileText(three)) + largeSpec + more
}

func parseAnew(text string) *clusterfile.Cluster {
	return must(clusterfile.Parse(strings.NewReader(text), "Clusterfile", "/"))
}

// enlarge observes the world for the model of this version, and multiplies its worker until there are so many hosts.
func (w *world) enlarge(version, more string, hosts int) large {
	seen := must(w.observe(model(version, more)))
	l := large{largeFile(version, more, hosts-3), &seen.Snapshot, seen.input.Inputs}
	file, worker := parseAnew(l.text), l.snap.Host(id("w1"))
	l.snap.Hosts = slices.Clone(l.snap.Hosts[:3])
	for i, spec := range file.Spec.Nodes {
		l.snap.Hosts = append(l.snap.Hosts, copyWorker(worker, spec, i))
	}
	if l.snap.Record != nil {
		l.joinWorkers(file, more)
	}
	l.snap.Index()
	if l.snap.Record != nil {
		l.writeFiles(file)
	}
	return l
}

func copyWorker(worker *snapshot.Host, spec clusterfile.Host, i int) *snapshot.Host {
	h, f := *worker, *worker.Facts
	name, ip := largeWorker(i)
	h.Spec, h.Peer, h.Facts = spec, ip, &f
	f.Hostname, f.Addresses = name, []snapshot.Address{{IP: ip, Subnet: netip.PrefixFrom(ip, 16).Masked(), Interface: "eth0", MTU: 1500}}
	f.Stamps, f.Paths, f.Sums, f.Made = maps.Clone(f.Stamps), maps.Clone(f.Paths), maps.Clone(f.Sums), maps.Clone(f.Made)
	if f.Record != nil {
		f.Record = new(*f.Record)
		f.Record.Name, f.Record.NodeIP = name, []netip.Addr{ip}
	}
	return &h
}

// joinWorkers puts the copies in the worker's place, in the API and in the cluster's record.
func (l large) joinWorkers(file *clusterfile.Cluster, more string) {
	masters, workers := l.snap.Hosts[:3], l.snap.Hosts[3:]
	node, stored := l.snap.API.Nodes["w1"], *l.snap.Record
	delete(l.snap.API.Nodes, "w1")
	stored.Members = slices.DeleteFunc(stored.Active(), func(m record.Member) bool { return m.Role == record.Worker })
	var members []record.Member
	for _, h := range workers {
		node.Name, node.IPs = h.Facts.Record.Name, h.Facts.Record.NodeIP
		l.snap.API.Nodes[node.Name] = node
		members = append(members, record.Member{ID: h.ID(), Name: node.Name, Role: record.Worker, NodeIP: node.IPs, State: record.Active, Login: record.LoginOf(file, h.Spec)})
	}
	stored = must(stored.With(parseAnew(largeFile(l.snap.Live.Spec.Kubernetes.String(), more, len(workers))), members...))
	l.snap.Record, l.snap.Live = &stored, must(stored.Live())
	for _, h := range masters {
		h.Facts.ClusterRecord = new(stored)
	}
}

// writeFiles gives each copy the files that hold its own name and address.
func (l large) writeFiles(file *clusterfile.Cluster) {
	files := must(render.New(l.snap.Live))
	for i, n := range op.Survey(new(op.Apply), op.Input{File: file, Snap: l.snap, Inputs: l.inputs}).Nodes {
		facts := l.snap.Hosts[i].Facts
		for _, g := range must(files.Host(n.Node)) {
			facts.Stamps[string(g.Name)] = g.Sum()
			for _, f := range g.Files {
				facts.Sums[f.Path] = checksum.Of(f.Data)
			}
		}
	}
}
