package plan_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// world is hosts, etcd and the API, as the scripts and steps leave them.
// Masters m1 to m5 are at 192.0.2.11 and up, and workers w1 to w3 at 192.0.2.21 and up.
type world struct {
	Hosts map[string]*machine
	// Etcd's Healthy is kept by settle.
	Etcd         quorum.Members
	Nodes        map[string]snapshot.Node
	Published    []netip.Addr
	Losses       map[string][]snapshot.Loss
	Bootstrapped bool
	Addons       []record.Addon
	// Ran notes each hook that ran, by host.
	Ran map[string][]string
	// Serial numbers members and CAs. CA is the one that etcd started with.
	Serial uint64
	CA     string
	// External, if set, takes the place of Etcd.
	External *externalEtcd
}

type machine struct {
	snapshot.Facts
	// Off is without power. Deaf and Locked run on, but SSH is silent or turns us away.
	Off, Deaf, Locked bool
	// Pods outlive kubelet, which registers its Node only when it starts.
	Pods, Registering bool
	// Member is the etcd member whose data the host holds.
	Member uint64
	// Broken says that the API server has a flag that it refuses, and Kept is what an update would put back.
	Broken bool
	Kept   *snapshot.Facts
}

var (
	masterNames = []string{"m1", "m2", "m3", "m4", "m5"}
	workerNames = []string{"w1", "w2", "w3"}
	allNames    = slices.Concat(masterNames, workerNames)
	parsed      sync.Map
)

func now() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func id(name string) string {
	return "192.0.2." + map[byte]string{'m': "1", 'w': "2"}[name[0]] + name[1:]
}

func ip(name string) netip.Addr { return netip.MustParseAddr(id(name)) }

// parse remembers its results, since the same few files are read thousands of times.
func parse(text string) *clusterfile.Cluster {
	file, known := parsed.Load(text)
	if !known {
		file = must(clusterfile.Parse(strings.NewReader(text), "Clusterfile", "/"))
		parsed.Store(text, file)
	}
	return file.(*clusterfile.Cluster)
}

func fileText(names string) string {
	lists := map[byte][]string{}
	for _, name := range strings.Fields(names) {
		lists[name[0]] = append(lists[name[0]], id(name))
	}
	return fmt.Sprintf("apiVersion: installer/v1\nkind: Cluster\nmetadata: {name: prod}\nspec:\n  kubernetes: v1.37.2\n  masters: [%s]\n  nodes: [%s]\n",
		strings.Join(lists['m'], ", "), strings.Join(lists['w'], ", "))
}

func blank(name string) *machine {
	return &machine{Facts: snapshot.Facts{
		Hostname: name, Arch: "amd64", Addresses: []snapshot.Address{{IP: ip(name), Interface: "eth0", MTU: 1500}},
		Stamps: map[string]string{}, Paths: map[string]snapshot.PathKind{}, Sums: map[string]string{}, Made: map[string]string{},
	}}
}

func newWorld() *world {
	w := &world{Hosts: map[string]*machine{}, Nodes: map[string]snapshot.Node{}}
	for _, name := range allNames {
		w.reimage(name)
	}
	return w
}

func (w *world) host(name string) *machine { return w.Hosts[id(name)] }

func (w *world) reimage(name string) { w.Hosts[id(name)] = blank(name) }

func (w *world) state() string { return string(must(json.Marshal(w))) }

func thaw(state string) *world {
	w := new(world)
	return must(w, json.Unmarshal([]byte(state), w))
}

func (m *machine) put(paths ...string) {
	for _, path := range paths {
		m.Paths[path] = snapshot.File
		delete(m.Made, path)
	}
}

func (m *machine) write(files ...render.File) {
	for _, f := range files {
		m.Paths[f.Path], m.Sums[f.Path] = snapshot.File, checksum.Of(f.Data)
	}
}

func (m *machine) remove(paths ...string) {
	for _, path := range paths {
		delete(m.Paths, path)
		delete(m.Sums, path)
	}
}

func (m *machine) stop(unit string) {
	m.Active = slices.DeleteFunc(slices.Clone(m.Active), func(u string) bool { return u == unit })
}

func (m *machine) start(unit string) {
	m.stop(unit)
	if m.Active = append(m.Active, unit); unit == "kubelet" {
		m.Pods, m.Registering = true, true
	}
	slices.Sort(m.Active)
}

func (w *world) healthy(m *machine) bool {
	member, _ := w.Etcd.At(m.Addresses[0].IP)
	return member.Healthy
}

func (w *world) serves(m *machine) bool {
	if w.External != nil {
		return w.External.serves(m)
	}
	member, _ := w.Etcd.At(m.Addresses[0].IP)
	return member.Healthy && !member.Learner && m.Has(render.ControlPlane()...) && !m.Broken
}

func (w *world) apiUp() bool {
	return slices.ContainsFunc(allNames, func(name string) bool { return w.serves(w.host(name)) })
}

// settle lets etcd, the kubelets and the VIP pods do what they do unasked.
func (w *world) settle() {
	up, voters := 0, 0
	for i, member := range w.Etcd {
		m := w.Hosts[member.IP.String()]
		runs := m != nil && !m.Off && m.Pods && m.Has(render.EtcdManifest)
		if runs && !m.EtcdData && !member.Started && !m.EtcdSealed {
			m.EtcdData, m.Member = true, member.ID
		}
		w.Etcd[i].Healthy = runs && m.EtcdData && m.Member == member.ID
		if !member.Learner {
			if voters++; w.Etcd[i].Healthy {
				up++
			}
		}
	}
	for i := range w.Etcd {
		member := &w.Etcd[i]
		if member.Healthy = member.Healthy && up*2 > voters; member.Healthy {
			member.Started, member.Name = true, w.Hosts[member.IP.String()].Hostname
		}
	}
	if !w.apiUp() {
		return
	}
	for _, name := range allNames {
		m := w.host(name)
		routed := slices.ContainsFunc(m.VIPMasters, func(ip netip.Addr) bool { return w.serves(w.Hosts[ip.String()]) })
		reports := !m.Off && m.Runs("kubelet") && m.Has(render.KubeletConf) && m.CA == w.CA && (routed || w.serves(m))
		if reports && routed && len(w.Published) > 0 {
			m.VIPMasters = w.Published
		}
		node, registered := w.Nodes[name]
		if reports && m.Registering {
			if m.Registering = false; !registered {
				subnet := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 244, ip(name).As4()[3], 0}), 24)
				node, registered = snapshot.Node{Name: name, PodSubnets: []netip.Prefix{subnet}}, true
			}
		}
		if node.Ready = reports && m.Has(render.PodNetworkPath); registered {
			w.Nodes[name] = node
		}
	}
}

// command is a file and an intent.
type command struct {
	file *clusterfile.Cluster
	plan.Intent
}

func ask(verb plan.Verb, listed, targets string) command {
	c := command{parse(fileText(listed)), plan.Intent{Verb: verb}}
	for _, name := range strings.Fields(targets) {
		c.Targets = append(c.Targets, id(name))
	}
	return c
}

func apply(listed string) command           { return ask(plan.Apply, listed, "") }
func join(listed, targets string) command   { return ask(plan.Join, listed, targets) }
func remove(listed, targets string) command { return ask(plan.Delete, listed, targets) }
func reset(listed string) command           { return ask(plan.Reset, listed, "") }
func (c command) forced() command           { c.Force = true; return c }
func (c command) pruning() command          { c.Prune = true; return c }

// observe looks at the hosts that the runtime would look at for the command.
func (w *world) observe(c command) *snapshot.Snapshot {
	w.settle()
	seen := thaw(w.state())
	s := &snapshot.Snapshot{Now: now()}
	hosts := slices.DeleteFunc(plan.Listed(c.file), func(h *snapshot.Host) bool {
		return len(c.Targets) > 0 && h.Role == record.Worker && !slices.Contains(c.Targets, h.ID())
	})
	var identity record.Identity
	for len(hosts) > 0 {
		for _, h := range hosts {
			switch m := seen.Hosts[h.ID()]; {
			case m == nil || m.Off || m.Deaf:
				h.Failure = "no answer"
			case m.Locked:
				h.Failure, h.Refused = "login refused", true
			default:
				h.Facts = &m.Facts
			}
		}
		s.Hosts = append(s.Hosts, hosts...)
		identity, _ = s.Identify(c.file.Metadata.Name)
		for _, h := range s.Hosts {
			if s.Ours(h, identity) && h.Facts.ClusterRecord != nil && (s.Record == nil || h.Facts.ClusterRecord.Generation > s.Record.Generation) {
				s.Record, s.Live = h.Facts.ClusterRecord, parse(h.Facts.ClusterRecord.Clusterfile)
			}
		}
		hosts = plan.Unlisted(c.file, s.Record, func(m record.Member) bool {
			return s.Host(m.ID) == nil && (m.State == record.Active && (m.Role == record.Master || c.Prune) ||
				c.Verb == plan.Reset && m.State != record.Removed || slices.Contains(c.Targets, m.ID))
		})
	}
	if seen.External != nil {
		s.EtcdContent = &seen.External.EtcdContent
	}
	if s.Record != nil && c.Verb != plan.Reset {
		seen.observeCluster(s, identity)
	}
	return s
}

func (w *world) observeCluster(s *snapshot.Snapshot, identity record.Identity) {
	masters := slices.DeleteFunc(slices.Clone(s.Hosts), func(h *snapshot.Host) bool {
		member, known := s.Record.Member(h.ID())
		return !s.Ours(h, identity) || h.Facts.Record.Role != record.Master || known && member.State != record.Active
	})
	s.Outage = "etcd has no quorum"
	s.HasPKI = slices.ContainsFunc(masters, func(h *snapshot.Host) bool {
		return h.Facts.Has(render.SharedSecrets()...) && h.Facts.CA == s.Record.Cluster.CA
	})
	if !s.HasPKI || s.Record.Cluster.CA != w.CA {
		return
	}
	for _, h := range slices.DeleteFunc(masters, s.Superseded) {
		if w.healthy(w.Hosts[h.ID()]) {
			s.Etcd = w.Etcd
		}
		if h.APIReady = w.serves(w.Hosts[h.ID()]); h.APIReady {
			s.API = &snapshot.API{Nodes: w.Nodes, Published: w.Published, Losses: w.Losses, Addons: w.Addons, Empty: !w.Bootstrapped}
		}
	}
}

func (w *world) plan(c command) (*plan.Plan, error) { return plan.Make(c.file, w.observe(c), c.Intent) }

// etcdLeft says whether any host still has something of the etcd that was started.
func (w *world) etcdLeft() bool {
	return slices.ContainsFunc(allNames, func(name string) bool { return w.host(name).EtcdData || w.host(name).Has(render.EtcdManifest) })
}
