package op_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
)

func edited(c command, listed, old, replacement string) command {
	c.file = parse(strings.Replace(fileText(listed), old, replacement, 1))
	return c
}

func with(setting string) command {
	return edited(apply(three), three, "spec:\n", "spec:\n  "+setting+"\n")
}

func on(name string, change func(*machine)) func(reporter, *world) {
	return func(_ reporter, w *world) { change(w.host(name)) }
}

func losing(kind snapshot.LossKind) func(reporter, *world) {
	return func(_ reporter, w *world) {
		w.Losses = map[string][]snapshot.Loss{"w1": {{Kind: kind, Name: "default/db"}}}
	}
}

func TestWhatIsUnsafeIsRefusedWithItsCause(t *testing.T) {
	otherCA := func(m *machine) { m.put(string(must(pki.New(pki.Policy{})).CACert()), caCert) }
	locked := func(m *machine) { m.Locked = true }
	movedMember := func(_ reporter, w *world) { w.Etcd[2].IP = netip.Addr{} }
	for _, c := range []struct {
		name, before string
		mishap       func(reporter, *world)
		command      command
		want         string
	}{
		{"creating beside a silent master", "", off("m2"), apply(three), "only when every listed host answers"},
		{"creating beside a silent worker", "", off("w1"), apply(three), "only when every listed host answers"},
		{"blank masters beside a live worker", "m1 w1", func(_ reporter, w *world) { w.reimage("m1") }, apply("m1 w1"), "would orphan it"},
		{"creating over another tool's node", "", foreign("w1"), apply(three), "installer did not build"},
		{"resetting another tool's node", "", foreign("m1"), reset("m1").forced(), "installer did not build"},
		{"joining another cluster's host", "m1", on("w1", func(m *machine) {
			m.editRecord(func(r *record.Host) { r.Cluster = record.Identity{ID: "other", Name: "prod"} })
		}), join("m1 w1", "w1"), "belongs to another cluster"},
		{"masters of two clusters of one name", three, on("m2", func(m *machine) {
			m.editRecord(func(r *record.Host) { r.Cluster.ID = "other" })
		}), apply(three), "different clusters"},
		{"a worker since joined elsewhere", three, on("w1", otherCA), remove(three, "w1"), "another CA"},
		{"a worker of an earlier CA", three, on("w1", func(m *machine) {
			otherCA(m)
			m.editRecord(func(r *record.Host) { r.Cluster.CA = must(pki.Fingerprint([]byte(m.ca()))) })
		}), apply(three), "another CA"},
		{"switching to an external etcd", three, nil, outside(apply(three)), "cannot switch"},
		{"switching from an external etcd", "", installedOutside(three), apply(three), "cannot switch"},
		{"creating on another's data", "", installedOutside("", func(_ reporter, w *world) { w.External.Used = true }), outside(apply(three)), "another cluster's data"},
		{"creating on the data of lost masters", "", installedOutside("m1", reimaged("m1")), outside(apply("m1")), "holds the data of cluster prod"},
		{"moving to an empty etcd", "", installedOutside(three, func(_ reporter, w *world) {
			w.External.Owner, w.External.Used = record.Identity{}, false
		}), outside(apply(three), ".91", ".92"), "holds nothing under /registry/"},
		{"new endpoints and files at once", "", installedOutside(three), outside(apply(three), ".91", ".92").bringing("new", "new"), "cannot change in one run"},
		{"deleting an external etcd's last master", "", installedOutside(three), outside(remove(three, "m1 m2 m3")), "last master"},
		{"deleting its last working master", "", installedOutside(three, off("m2", "m3")), outside(remove(three, "m1")), "no master that would remain"},
		{"any change while it turns the masters away", "", installedOutside(three, expired), outside(apply(three + " w2")), "cannot be changed now"},
		{"wiping on the word of its only master that answers", "", installedOutside(three, abandonedOutside(three, "w1"), off("m2", "m3")),
			outside(apply(three)), "may know better"},
		{"renewing its files when no master has the cluster's keys", "", installedOutside("m1", on("m1", removing(caCert))),
			outside(apply("m1")).bringing("ca", "new"), "no master that answers holds a usable"},
		{"joining no cluster", "", nil, join("m1 w1", "w1"), "to create it, run: installer apply"},
		{"any change without quorum", three, off("m2", "m3"), remove(three, "m2").forced(), "cannot be changed now"},
		{"founding anew when most masters are blank", "m1 m2 m3", func(_ reporter, w *world) {
			w.reimage("m1")
			w.reimage("m2")
		}, apply("m1 m2 m3"), "cannot be changed now"},
		{"other founders once etcd has run", "", func(t reporter, w *world) {
			w.failAt(t, apply("m1 m2"), "start-master", "m2", 0)
		}, apply("m1 m3"), "began with other masters"},
		{"founding again without the founders that started", "", func(t reporter, w *world) {
			w.failAt(t, apply("m1 m2 m3"), "start-master", "m3", 0)
			off("m1", "m2")(t, w)
		}, apply("m3"), "began with other masters"},
		{"applying over an interrupted reset", "m1", func(t reporter, w *world) {
			w.failAt(t, reset("m1"), "wipe", "m1", 1)
		}, apply("m1"), "finish it with: installer reset"},
		{"deleting a live master beside a dead one", three, off("m2"), remove(three, "m1").forced(), "would lose quorum"},
		{"deleting the last master", "m1 w1", nil, remove("m1 w1", "m1").forced(), "last master"},
		{"deleting every master", three, nil, remove(three, "m1 m2 m3"), "last master"},
		{"deleting a silent host without force", three, off("w1"), remove(three, "w1"), "installer delete --force --nodes 192.0.2.21"},
		{"joining a master beside a dead one", three, off("m2"), join("m1 m2 m3 m4", "m4"), "no new member"},
		{"pruning a silent host", three, off("w1"), apply("m1 m2 m3").pruning().forced(), "no answer"},
		{"pruning while its replacement is silent", three, off("w2"), apply("m1 m2 m3 w2").pruning(), "nothing is pruned"},
		{"pruning with a login that fails", three, on("m1", locked), apply("m1 m2 m3").pruning(), "login refused"},
		{"resetting past a silent host", three, off("w1"), reset(three), "--force"},
		{"losing a pod with no controller", three, losing(snapshot.NoController), remove(three, "w1"), "default/db"},
		{"losing emptyDir data", three, losing(snapshot.EmptyDir), remove(three, "w1").forced(), "--delete-emptydir-data"},
		{"deleting an address that leads to another member", "m1 w1 w2", func(_ reporter, w *world) {
			w.Hosts[id("w1")] = w.host("w2")
		}, remove("m1 w1 w2", "w1"), "SSH now leads to w2"},
		{"wiping a master whose peer URL was changed", three, movedMember, apply(three), "etcd has a member of this name"},
		{"deleting a master whose peer URL was changed", three, movedMember, remove(three, "m3"), "etcd has a member of this name"},
		{"wiping on the word of a record that may be old", three, func(t reporter, w *world) {
			abandon(three, "w1")(t, w)
			old := w.host("m1").Files[record.ClusterPath]
			w.do(t, apply(three))
			w.host("m1").Files[record.ClusterPath], w.host("m2").Deaf, w.host("m3").Deaf = old, true, true
		}, apply(three), "may know better"},
		{"another pod subnet", three, nil, with("network: {podSubnet: 10.8.0.0/16}"), "spec.network.podSubnet"},
		{"another backend", three, nil, with("network: {flannel: {backend: wireguard}}"), "spec.network.flannel.backend"},
		{"another VXLAN port", three, nil, with("network: {flannel: {port: 4789}}"), "spec.network.flannel.port"},
		{"another DNS domain", three, nil, with("network: {dnsDomain: other.local}"), "spec.network.dnsDomain"},
		{"another etcd folder", three, nil, with("dataDirs: {etcd: /data/etcd}"), "spec.dataDirs.etcd"},
		{"a downgrade", three, nil, at("v1.36.1", three), "cannot be downgraded"},
		{"a skipped minor", "", installed("v1.34.3", three), apply(three), "v1.35.x, v1.36.x, v1.37.2"},
		{"an upgrade beside a dead master", "", then(installed("v1.36.3", three), off("m2")), apply(three), "masters change only all together"},
		{"an upgrade beside a dead worker", "", then(installed("v1.36.3", three), off("w1")), apply(three), "add health to spec.preflight.ignore"},
		{"an upgrade beside a reimaged master", "", then(installed("v1.36.3", three), func(_ reporter, w *world) { w.reimage("m3") }), apply(three), "needs every master"},
		{"an upgrade that would lose emptyDir data", "", then(installed("v1.36.3", three), losing(snapshot.EmptyDir)), apply(three), "--delete-emptydir-data"},
		{"an upgrade past an old kubelet", "", then(installed("v1.36.3", three), func(_ reporter, w *world) {
			w.Nodes["theirs"] = snapshot.Node{Name: "theirs", Version: "v1.33.4"}
		}), apply(three), "theirs has kubelet v1.33.4"},
		{"a join in the middle of an upgrade", "", then(installed("v1.36.3", three), func(t reporter, w *world) {
			w.failAt(t, apply(three), "drain", "m1", 0)
		}), join(three+" w2", "w2"), "finish it first"},
		{"going back once etcd has its next minor", "", then(installed("v1.36.3", "m1"), on("m1", func(m *machine) { m.setEtcd("3.7.0-0", "existing", "m1=") })),
			at("v1.36.3", "m1"), "cannot be taken back"},
		{"a new flag beside a dead master", three, off("m2"), withFlag(three, "v"), "masters change only all together"},
		{"switching kube-proxy off", three, nil, with("network: {proxyMode: none, cni: none}"), "spec.network.proxyMode"},
		{"another role", "m1 w1", nil, edited(apply("m1"), "m1", id("m1"), id("m1")+", "+id("w1")), "keeps its role"},
		{"two hosts of one name", "", on("w1", func(m *machine) { m.Hostname = "m1" }), apply("m1 w1"), "already has the name m1"},
		{"a name that no node can have", "", on("m1", func(m *machine) { m.Hostname = "$(reboot)" }), apply("m1"), "cannot be a node's name"},
		{"a host with no address", "", on("m1", func(m *machine) { m.IP = netip.IPv6Loopback() }), apply("m1"), "set nodeIP"},
		{"a data folder that is in use", "", on("m1", func(m *machine) { m.Full = []string{"/var/lib/etcd"} }), apply("m1"), "/var/lib/etcd (not empty)"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := built(t, c.before)
			if c.mishap != nil {
				c.mishap(t, w)
			}
			seen, err := w.observe(c.command)
			if installer, installs := seen.operation.(op.Installer); installs {
				op.Survey(installer, seen.input) // It goes on past refusals, and must not panic there.
			}
			var p planned
			if err == nil {
				p, err = seen.plan()
			}
			if err == nil {
				t.Fatalf("it was planned:\n%s", show(p))
			}
			if !errors.As(err, new(refusal.Reasons)) && !errors.As(err, new(refusal.Reason)) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %q, want a refusal with %q", err, c.want)
			}
		})
	}
}

func TestAWorkingMemberIsKeptWhenSSHLeadsToABlankHost(t *testing.T) {
	for _, c := range []command{apply(three), remove(three, "m3"), apply("m1 m2 w1").pruning()} {
		seen := must(built(t, three).observe(c))
		seen.Snapshot.Host(id("m3")).Facts = must(newWorld(t).observe(apply("m3"))).Snapshot.Hosts[0].Facts
		if _, err := seen.plan(); err == nil || !strings.Contains(err.Error(), "SSH leads") {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

func TestFindTakesAddressesAndNodeNames(t *testing.T) {
	file, stored := apply("m1 m2").file, built(t, three).host("m1").clusterRecord()
	for typed, want := range map[string]string{"m2": id("m2"), id("m1"): id("m1"), "w1": id("w1"), "w2": "", id("m1") + ":2222": ""} {
		h, err := cluster.Find(file, stored, must(clusterfile.ParseHosts(typed))[0])
		if (err != nil) != (want == "") || err == nil && h.ID() != want {
			t.Errorf("%s: got %v, %v; want %q", typed, h, err, want)
		}
	}
}
