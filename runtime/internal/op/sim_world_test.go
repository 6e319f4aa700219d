package op_test

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// world is hosts, etcd and the API, in memory. The real observer, operations, engine and steps run against it.
// Masters m1 to m5 are at 192.0.2.11 and up, and workers w1 to w3 at 192.0.2.21 and up.
type world struct {
	// t lends each run a fake clock. A benchmark has none to lend, and its world runs in real time.
	t *testing.T
	// Elapsed is how far that clock has got.
	Elapsed time.Duration

	Hosts map[string]*machine
	// Etcd's Healthy is kept by settle.
	Etcd quorum.Members
	stored
	Losses map[string][]snapshot.Loss
	// Ran notes each hook that ran, by host.
	Ran map[string][]string
	// Serial numbers members. CA is what etcd started with, or what a master was last given.
	Serial uint64
	CA     string
	// Unmirrored cannot be downloaded.
	Unmirrored artifacts.Package
	// External, if set, takes the place of Etcd.
	External *externalEtcd
	Watched  *watched
}

// stored is what etcd holds.
type stored struct {
	Nodes        map[string]snapshot.Node
	Published    []netip.Addr
	Bootstrapped bool
	Policies     snapshot.NetworkPolicies
	// Fitted are the DaemonSets that suit nodes with traits.
	Fitted  []render.Component
	Addons  []record.Addon
	Reboots record.Reboots
	storedKeys
	storedClaim
}

var (
	masterNames = []string{"m1", "m2", "m3", "m4", "m5"}
	workerNames = []string{"w1", "w2", "w3"}
	allNames    = slices.Concat(masterNames, workerNames)
)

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

func newWorld(t *testing.T) *world {
	w := &world{t: t, Hosts: map[string]*machine{}, stored: stored{Nodes: map[string]snapshot.Node{}}, Ran: map[string][]string{}}
	for _, name := range allNames {
		w.reimage(name)
	}
	return w
}

func (w *world) clone(t *testing.T) *world {
	c := *w
	c.t, c.Hosts, c.Ran = t, map[string]*machine{}, maps.Clone(w.Ran)
	c.Etcd, c.Nodes, c.Addons = slices.Clone(w.Etcd), maps.Clone(w.Nodes), slices.Clone(w.Addons)
	for id, m := range w.Hosts {
		c.Hosts[id] = m.clone()
	}
	if w.External != nil {
		c.External = new(*w.External)
		c.External.Trusted = maps.Clone(w.External.Trusted)
	}
	return &c
}

// inTime runs do on the world's clock, on which a wait takes no time.
func (w *world) inTime(do func()) {
	if w.t == nil {
		do()
		return
	}
	synctest.Test(w.t, func(*testing.T) {
		start := time.Now()
		time.Sleep(w.Elapsed)
		do()
		w.Elapsed = time.Since(start) + time.Second
	})
}

func (w *world) host(name string) *machine { return w.Hosts[id(name)] }

func (w *world) reimage(name string) { w.Hosts[id(name)] = blank(name) }

func (w *world) any(is func(*machine) bool) bool {
	return slices.ContainsFunc(allNames, func(name string) bool { return is(w.host(name)) })
}

func (w *world) anyVoter(is func(*machine) bool) bool {
	return slices.ContainsFunc(w.Etcd.Voters(), func(ip netip.Addr) bool { return is(w.Hosts[ip.String()]) })
}

func (w *world) healthy(m *machine) bool {
	member, _ := w.Etcd.At(m.IP)
	return member.Healthy && member.ID == m.Member
}

func (w *world) serves(m *machine) bool {
	if m.Off || !m.Pods || m.apiCrashes() || !m.has(render.ControlPlane()[1:]...) {
		return false
	}
	if w.External != nil {
		return w.External.admits(m)
	}
	member, _ := w.Etcd.At(m.IP)
	return w.healthy(m) && !member.Learner
}

func (w *world) apiUp() bool { return w.any(w.serves) }

// etcdRuns is false for an etcd that is older than its data.
func (m *machine) etcdRuns() bool {
	return !m.Off && m.Pods && m.etcdTag() != "" && artifacts.Minor(m.etcdTag()) >= m.DataMinor
}

// settle lets etcd, the kubelets and the VIP pods do what they do unasked.
func (w *world) settle() {
	w.settleEtcd()
	if !w.apiUp() {
		return
	}
	w.settleClaim()
	for _, name := range allNames {
		m := w.host(name)
		if w.reports(m) && m.has(vipList) && len(w.Published) > 0 && !slices.Equal(m.vipMasters(), w.Published) {
			m.put(string(must(json.Marshal(vip.Masters{Addresses: w.Published}))), vipList)
		}
		node, registered := w.Nodes[m.Hostname]
		if w.reports(m) && m.Registering {
			m.Registering = false
			if !registered {
				subnet := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 244, ip(name).As4()[3], 0}), 24)
				node, registered = snapshot.Node{Name: m.Hostname, IPs: []netip.Addr{m.IP}, PodSubnets: []netip.Prefix{subnet}}, true
			}
		}
		w.settleEnforcer(m)
		if w.reports(m) {
			node.BootID = m.bootID()
		}
		node.Ready = w.reports(m) && (m.has(render.PodNetworkPath) || m.has(sitesNetwork))
		if registered && node.IPs[0] == m.IP {
			w.Nodes[m.Hostname] = node
		}
	}
}

func (w *world) settleEtcd() {
	up, voters := 0, 0
	for i, member := range w.Etcd {
		m := w.Hosts[member.IP.String()]
		runs := m != nil && m.etcdRuns()
		if runs && m.Member == 0 && !member.Started && !m.sealed() {
			m.Member = member.ID
		}
		w.Etcd[i].Healthy = runs && m.Member == member.ID
		if w.Etcd[i].Healthy {
			m.DataMinor = artifacts.Minor(m.etcdTag())
		}
		if !member.Learner {
			voters++
			if w.Etcd[i].Healthy {
				up++
			}
		}
	}
	for i := range w.Etcd {
		member := &w.Etcd[i]
		member.Healthy = member.Healthy && up*2 > voters
		if member.Healthy {
			member.Started, member.Name = true, w.Hosts[member.IP.String()].Hostname
		}
	}
}

// reports says whether the host's kubelet reaches the API.
func (w *world) reports(m *machine) bool {
	if m.Off || !m.runs("kubelet") || !m.has(render.KubeletConf) || !w.accepts(m.ca()) {
		return false
	}
	if m.Endpoint.IsValid() && m.Files[render.KubeletConf] == byKubeadm {
		return w.serves(w.Hosts[m.Endpoint.String()])
	}
	return w.serves(m) || slices.ContainsFunc(m.vipMasters(), func(ip netip.Addr) bool { return w.serves(w.Hosts[ip.String()]) })
}

// externalEtcd is an etcd that no master runs.
type externalEtcd struct {
	snapshot.EtcdContent
	// Expired is a client certificate that it no longer takes.
	Expired string
	// Trusted is the CA that each master's API server started with.
	Trusted map[string]string
}

func (e *externalEtcd) admits(m *machine) bool {
	cert := m.Files[render.ExternalEtcdCert]
	return m.has(render.ExternalEtcdCA, render.ExternalEtcdCert) && cert == m.Files[render.ExternalEtcdKey] && cert != e.Expired
}
