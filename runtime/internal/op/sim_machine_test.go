package op_test

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// machine is one host: its files, units and images. The real probe's parser and the real steps see it only through shell.
type machine struct {
	Hostname string
	IP       netip.Addr
	// Files holds each file's content, Stamps those of /etc/installer/done, and Made the lines of /etc/installer/made.
	Files, Stamps, Made map[string]string
	// Full are folders with foreign content.
	Full []string
	// Units has systemd's state of each unit that is not inactive.
	Units        map[string]string
	Images       []string
	RuntimeHangs bool
	WrongSysctls []string
	// LacksQueue is a kernel that cannot enforce NetworkPolicy, and PolicyRules one that has an enforcer's rules.
	LacksQueue, PolicyRules bool
	Traits                  snapshot.Traits
	// Off is without power. Deaf and Locked run on, but SSH is silent or turns us away.
	Off, Deaf, Locked bool
	// Pods outlive kubelet, which registers its Node only when it starts.
	Pods, Registering bool
	// Member is the etcd member whose data the host holds, and DataMinor the latest minor of etcd that has run on that.
	Member    uint64
	DataMinor int
	// Broken says that the API server exits, until its manifest is made again.
	Broken bool
	// Kept is what an update would put back, by path. A file that was absent has no content here either.
	Kept        map[string]*string
	RestartPods bool
	// Snapshot is one that a restore has sent.
	Snapshot string
	Firewall simFirewall
	Boot     simBoot
	// Loaded has the files as each program read them when it started, and Reloads those that an update restarts.
	Loaded  map[render.Program]map[string]string
	Reloads []string
	// TokenKey has signed its pods' tokens. Expired says that its CA has.
	TokenKey string
	Expired  bool

	// Endpoint is the master that a kubelet calls while it has the login that kubeadm gave it.
	Endpoint netip.Addr

	recordText string
	decoded    *record.Host
}

const (
	stampDir  = "/etc/installer/done/"
	caCert    = render.CAPath
	dataDir   = "/var/lib/installer"
	vipList   = dataDir + "/vip/masters.json"
	heldList  = dataDir + "/registry/held.json"
	byKubeadm = "written by kubeadm"
)

func blank(name string) *machine {
	return &machine{Hostname: name, IP: ip(name), Files: map[string]string{}, Stamps: map[string]string{}, Made: map[string]string{}, Units: map[string]string{}}
}

func (m *machine) clone() *machine {
	c := *m
	c.Files, c.Stamps, c.Made, c.Units, c.Kept = maps.Clone(m.Files), maps.Clone(m.Stamps), maps.Clone(m.Made), maps.Clone(m.Units), maps.Clone(m.Kept)
	c.Images = slices.Clone(m.Images)
	return &c
}

func (m *machine) has(paths ...string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool { _, has := m.Files[path]; return !has })
}

func (m *machine) put(content string, paths ...string) {
	for _, path := range paths {
		m.Files[path] = content
	}
}

func (m *machine) remove(paths ...string) {
	for _, path := range paths {
		delete(m.Files, path)
	}
}

func (m *machine) note(paths ...string) {
	for _, path := range paths {
		delete(m.Made, path)
		if m.has(path) {
			m.Made[path] = checksum.Of([]byte(m.Files[path]))
		}
	}
}

func (m *machine) runs(unit string) bool { return m.Units[unit] == "active" }
func (m *machine) stop(unit string)      { delete(m.Units, unit) }

// start leaves kubelet stopped until kubeadm has written its configuration, as its unit does.
func (m *machine) start(unit string) {
	if unit == "kubelet" && !m.has(kubeletConfig) {
		return
	}
	m.Units[unit] = "active"
	if unit == "kubelet" {
		m.Pods, m.Registering = true, true
		m.load(render.KubeletProgram)
	}
}

func (m *machine) loseData() { m.Member, m.DataMinor = 0, 0 }

// field gives the value of a line "NAME: VALUE" of a file.
func (m *machine) field(path, name string) string {
	_, rest, _ := strings.Cut(m.Files[path], name+": ")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (m *machine) etcdTag() string    { return artifacts.Tag(m.field(render.EtcdManifest, "image")) }
func (m *machine) apiVersion() string { return artifacts.Tag(m.field(render.APIManifest, "image")) }

func (m *machine) sealed() bool {
	return m.field(render.EtcdManifest, "state") == "existing" && strings.Count(m.field(render.EtcdManifest, "members"), "=") == 1
}

func (m *machine) setEtcd(tag, state, members string) {
	m.put(fmt.Sprintf("image: %s\nstate: %s\nmembers: %s\n", artifacts.Etcd(tag), state, members), render.EtcdManifest)
	m.load(render.Etcd)
}

// unseal leaves etcd's manifest as a release before sealing did.
func (m *machine) unseal() {
	m.setEtcd(m.etcdTag(), "new", m.Hostname+"="+render.PeerURL(m.IP))
	m.note(render.EtcdManifest)
}

func (m *machine) apiCrashes() bool {
	return m.Broken || m.Expired || strings.Contains(m.Files[render.APIManifest], badFlag) || m.refusesDocument()
}

// ca tells the cluster CAs apart.
func (m *machine) ca() string { return m.Files[caCert] }

// record is nil if there is none. It is read only when it has changed, since every script's checks ask for it.
func (m *machine) record() *record.Host {
	if text := m.Files[record.HostPath]; text != m.recordText {
		m.decoded, _ = record.Decode[record.Host]([]byte(text))
		m.recordText = text
	}
	return m.decoded
}

func (m *machine) clusterRecord() *record.Cluster {
	held, _ := record.Decode[record.Cluster]([]byte(m.Files[record.ClusterPath])) // None is nil.
	return held
}

func (m *machine) editRecord(change func(*record.Host)) {
	held := *cmp.Or(m.record(), &record.Host{Format: record.Format, Role: record.Worker, Name: m.Hostname, NodeIP: []netip.Addr{m.IP}, KubeletDir: "/var/lib/kubelet"})
	change(&held)
	m.put(string(record.Encode(held)), record.HostPath)
}

func (m *machine) vipMasters() []netip.Addr {
	var list vip.Masters
	_ = json.Unmarshal([]byte(m.Files[vipList]), &list) // None has no addresses.
	return list.Addresses
}

func (m *machine) held() registry.Held { return must(registry.DecodeHeld([]byte(m.Files[heldList]))) }

// garbage is what the probe finds to be no whole program or key.
const garbage = "garbage"

// probe prints what probe.sh does, of the paths that it is asked for.
func (m *machine) probe(etcdDir string, paths []string) []byte {
	var out bytes.Buffer
	say := func(words ...string) { out.WriteString(strings.Join(words, " ") + "\n") }
	say("system", m.Hostname, "x86_64")
	say("size 4 7900")
	say("address 2: eth0 inet", m.IP.String()+"/24")
	say("link 2: eth0: mtu 1500")
	for unit, state := range m.Units {
		say("unit", unit, state)
	}
	for key, path := range map[string]string{
		"host-record": record.HostPath, "cluster-record": record.ClusterPath, "ca": caCert,
		"serving-certificate": render.ServingCertPath, "registry-certificate": render.RegistryCert,
		"vip-masters": vipList, "registry-held": heldList, "containerd-config": render.ContainerdConfig,
	} {
		if m.has(path) {
			say(key, base64.StdEncoding.EncodeToString([]byte(m.Files[path])))
		}
	}
	if m.TokenKey != "" {
		say("token-header", base64.RawURLEncoding.EncodeToString([]byte(`{"kid": "`+m.TokenKey+`"}`)))
	}
	for name, value := range m.Stamps {
		say("stamp", stampDir+name+":"+value)
	}
	for path, sum := range m.Made {
		say("made", sum, path)
	}
	for key, manifest := range map[string]string{"etcd": render.EtcdManifest, "kube-apiserver": render.APIManifest} {
		if image := m.field(manifest, "image"); image != "" {
			say(key, "image:", image)
		}
	}
	say("etcd-flag - --initial-cluster=" + m.field(render.EtcdManifest, "members"))
	say("etcd-flag - --initial-cluster-state=" + m.field(render.EtcdManifest, "state"))
	if m.Member != 0 && etcdDir != "" {
		say("etcd-data yes")
	}
	if m.Traits.NFTablesOnly {
		say("trait nftables-only")
	}
	if m.Traits.Confines {
		say("trait confines")
	}
	if m.LacksQueue {
		say("lacks-queue yes")
	}
	if m.PolicyRules {
		say("enforcer-ran yes")
	}
	for _, line := range m.WrongSysctls {
		say("wrong-sysctl", line)
	}
	for _, ref := range m.Images {
		if m.runs("containerd") && !m.RuntimeHangs {
			say("image", ref)
		}
	}
	if m.RuntimeHangs {
		say("images-unlisted", "yes")
	}
	for _, path := range m.Full {
		say("path full", path)
	}
	for path, content := range m.Files {
		if content == garbage {
			say("broken", path)
		}
		if strings.HasPrefix(path, "/etc/cni/net.d/") {
			say("cni-config", path)
		}
		if strings.HasPrefix(path, "/etc/containerd/conf.d/") {
			say("containerd-drop-in", base64.StdEncoding.EncodeToString([]byte(content)), path)
		}
		always := strings.HasPrefix(path, render.CertsDir) || strings.HasPrefix(path, "/etc/installer/registry/") || path == render.RegistryManifest
		if always || slices.Contains(paths, path) {
			say("path file", path)
			say("sum", checksum.Of([]byte(content)), path)
		}
	}
	for line := range strings.Lines(m.Files[render.DescribedPath]) {
		if sum, path, _ := strings.Cut(strings.TrimSpace(line), "  "); checksum.Of([]byte(m.Files[path])) != sum {
			say("changed-since-adoption", path)
		}
	}
	m.probeFirewall(say)
	say("end")
	return out.Bytes()
}
