package op_test

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

const externalSection = "  etcd: {external: {endpoints: ['https://192.0.2.91'], caFile: /ca, certFile: /cert, keyFile: /key}}\n"

func etcdFiles(ca, cert string) []render.File {
	return render.EtcdClientFiles([]byte(ca), []byte(cert), []byte(cert))
}

// outside gives the command's file an external etcd. replacements are pairs of old and new text.
func outside(c command, replacements ...string) command {
	c.file = parse(strings.NewReplacer(replacements...).Replace(fileText(c.listed()) + externalSection))
	if c.name == "apply" {
		c.etcdClient = etcdFiles("ca", "cert")
	}
	return c
}

func (c command) bringing(ca, cert string) command { c.etcdClient = etcdFiles(ca, cert); return c }

// fromAnotherMachine has none of the files.
func (c command) fromAnotherMachine() command { c.etcdClient = nil; return c }

// installedOutside replaces the world by one with these hosts on an external etcd, and lets the mishaps happen.
func installedOutside(listed string, mishaps ...func(reporter, *world)) func(reporter, *world) {
	return func(t reporter, w *world) {
		*w = *remembered(w.t, "outside "+listed, func(fresh *world) {
			fresh.External = &externalEtcd{EtcdContent: snapshot.EtcdContent{Prefix: "/registry/"}, Trusted: map[string]string{}}
			if listed != "" {
				fresh.do(t, outside(apply(listed)))
			}
		})
		for _, mishap := range mishaps {
			mishap(t, w)
		}
	}
}

func reimaged(names ...string) func(reporter, *world) {
	return func(_ reporter, w *world) {
		for _, name := range names {
			w.reimage(name)
		}
	}
}

func expired(_ reporter, w *world) { w.External.Expired = "cert" }

func abandonedOutside(listed, name string) func(reporter, *world) {
	return func(t reporter, w *world) {
		w.host(name).Off = true
		w.do(t, outside(remove(listed, name)).forced())
		w.host(name).Off, w.host(name).Registering = false, true
	}
}

// wantClusterOutside is the part of wantCluster that differs where etcd is external.
func (w *world) wantClusterOutside(t reporter, listed string, masters []netip.Addr) {
	t.Helper()
	if nodes := slices.Sorted(maps.Keys(w.Nodes)); !slices.Equal(nodes, strings.Fields(listed)) || len(w.Etcd) > 0 || !slices.Equal(w.Published, masters) {
		t.Fatalf("nodes %v, etcd %v, published %v; want %s", nodes, w.Etcd, w.Published, listed)
	}
	for _, ip := range masters {
		m := w.Hosts[ip.String()]
		if !w.serves(m) || m.has(render.EtcdManifest) || w.External.Trusted[m.Hostname] != m.Files[render.ExternalEtcdCA] {
			t.Fatalf("%s does not serve, has an etcd, or runs with an old CA", m.Hostname)
		}
	}
	w.wantSettled(t, outside(apply(listed)).fromAnotherMachine())
}

func TestAnExternalEtcdsFilesAreRenewedWhileTheAPIIsDownForWantOfThem(t *testing.T) {
	w, c := newWorld(t), outside(apply(three+" w2")).bringing("ca", "renewed")
	installedOutside(three, expired)(t, w)
	p := must(w.plan(c))
	if len(p.Stages) != 1 || len(p.Warnings) != 1 || p.Disrupts() {
		t.Fatalf("want only the renewal:\n%s", show(p))
	}
	w.do(t, c)
	w.do(t, c)
	w.wantCluster(t, three+" w2")
}

func TestEndpointsMayChangeToAnEtcdThatHoldsTheClustersData(t *testing.T) {
	w := newWorld(t)
	installedOutside(three)(t, w)
	if p, err := w.plan(outside(apply(three), ".91", ".92")); err != nil || !p.Changes() {
		t.Fatalf("got %v", err)
	}
}

func TestContentThatWasUnknownIsJudgedBeforeAnyAPIServerStarts(t *testing.T) {
	w, c := newWorld(t), outside(apply(three))
	installedOutside("")(t, w)
	w.External.Used = true
	seen := must(w.observe(c))
	seen.Snapshot.EtcdContent = nil
	if _, err := w.try(t, must(seen.plan()), noFault, 32); err == nil || w.apiUp() {
		t.Fatalf("the install went on: %v", err)
	}
}

func TestAPrefixAdmitsOnlyItsOwnCluster(t *testing.T) {
	ours, earlier, other := record.Identity{ID: "a", CA: "2"}, record.Identity{ID: "a", CA: "1"}, record.Identity{ID: "b", CA: "3"}
	for _, c := range []struct {
		owner, asking record.Identity
		used, want    bool
	}{
		{record.Identity{}, record.Identity{}, false, true},
		{record.Identity{}, record.Identity{}, true, false},
		{record.Identity{}, ours, true, false},
		{ours, ours, true, true},
		{earlier, ours, false, true},
		{earlier, ours, true, false},
		{other, ours, false, false},
		{other, record.Identity{}, false, false},
	} {
		if err := (snapshot.EtcdContent{Owner: c.owner, Used: c.used}).Admit(c.asking); (err == nil) != c.want {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
