package plan_test

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// externalEtcd is an etcd that no master runs.
type externalEtcd struct {
	snapshot.EtcdContent
	// Expired is the sum of a client certificate that it no longer takes.
	Expired string
	// Trusted is the sum of the CA that each master's API server started with.
	Trusted map[string]string
}

const externalSection = "  etcd: {external: {endpoints: ['https://192.0.2.91'], caFile: /ca, certFile: /cert, keyFile: /key}}\n"

func etcdFiles(ca, cert string) map[string]string {
	return map[string]string{render.ExternalEtcdCA: ca, render.ExternalEtcdCert: cert, render.ExternalEtcdKey: cert}
}

// outside gives the command's file an external etcd. replacements are pairs of old and new text.
func outside(c command, replacements ...string) command {
	var names []string
	for _, h := range plan.Listed(c.file) {
		names = append(names, allNames[slices.IndexFunc(allNames, func(name string) bool { return id(name) == h.ID() })])
	}
	c.file = parse(strings.NewReplacer(replacements...).Replace(fileText(strings.Join(names, " ")) + externalSection))
	if c.Verb == plan.Apply {
		c.EtcdClient = etcdFiles("ca", "cert")
	}
	return c
}

func (c command) bringing(ca, cert string) command { c.EtcdClient = etcdFiles(ca, cert); return c }

// fromAnotherMachine has none of the files.
func (c command) fromAnotherMachine() command { c.EtcdClient = nil; return c }

// installedOutside replaces the world by one with these hosts on an external etcd, and lets the mishaps happen.
func installedOutside(listed string, mishaps ...func(reporter, *world)) func(reporter, *world) {
	return func(t reporter, w *world) {
		state, known := clusters.Load("outside " + listed)
		if !known {
			fresh := newWorld()
			fresh.External = &externalEtcd{EtcdContent: snapshot.EtcdContent{Prefix: "/registry/"}, Trusted: map[string]string{}}
			if listed != "" {
				fresh.do(t, outside(apply(listed)))
			}
			state = fresh.state()
			clusters.Store("outside "+listed, state)
		}
		*w = *thaw(state.(string))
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

func (e *externalEtcd) serves(m *machine) bool {
	return !m.Off && m.Pods && m.Has(render.ControlPlane()[1:]...) && m.Has(render.ExternalEtcdCA, render.ExternalEtcdCert) &&
		m.Sums[render.ExternalEtcdCert] == m.Sums[render.ExternalEtcdKey] && m.Sums[render.ExternalEtcdCert] != e.Expired
}

// etcdClientEffects gives the files one at a time, from the operator's machine or else from a master.
func (r *run) etcdClientEffects(s plan.Step, m *machine) (effects []func()) {
	sums := r.EtcdClient
	for _, name := range masterNames {
		if from := r.host(name); sums == nil && from.Has(r.files.EtcdClientPaths()...) {
			sums = maps.Clone(from.Sums)
		}
	}
	for _, path := range r.files.EtcdClientPaths() {
		r.never(s, m.Record != nil && !slices.Contains(m.Record.Files, path), path+" is not in the host's record")
		effects = append(effects, func() { m.Paths[path], m.Sums[path] = snapshot.File, sums[path] })
	}
	return effects
}

func (r *run) onExternalEtcd(s plan.Step, m *machine) ([]func(), error) {
	e, trust := r.External, func() { r.External.Trusted[m.Hostname] = m.Sums[render.ExternalEtcdCA] }
	switch {
	case s.Action == plan.ClaimEtcd:
		return one(func() { e.Owner = r.record.Cluster }), e.Admit(r.record.Cluster)
	case s.Action == plan.SetEtcdClient && !s.Restart:
		return r.etcdClientEffects(s, m), nil
	case s.Action == plan.SetEtcdClient:
		r.never(s, s.Disrupts == "", "the operator is not asked")
		return slices.Concat(one(func() { m.Stamps[snapshot.StaleEtcdCA] = "yes" }), r.etcdClientEffects(s, m),
			one(trust), one(func() { delete(m.Stamps, snapshot.StaleEtcdCA) })), nil
	}
	r.never(s, !m.Has(render.SharedSecrets()...) || m.CA != r.record.Cluster.CA, "the API server would start without the CA")
	r.never(s, e.Owner != r.record.Cluster, "the API server would write under a prefix that is not the cluster's")
	r.never(s, slices.ContainsFunc(m.Images, func(ref string) bool { return strings.Contains(ref, "/etcd:") }), "it has etcd's image")
	return slices.Concat(one(r.restart(s, m)), r.etcdClientEffects(s, m), []func(){func() {
		m.put(append(render.MasterSecrets(), render.KubeletConf, render.APIManifest)...)
		m.write(must(r.files.Kubeadm(s.Node.Node)))
		m.ServingExpiry = now().AddDate(10, 0, 0)
	}, func() {
		m.put(r.files.StaticPods()...)
		m.APIVersion = r.files.Release.Kubernetes
		m.start("kubelet")
		e.Used, r.CA = true, m.CA
		trust()
	}, r.started(s, m)}), nil
}

// wantClusterOutside is the part of wantCluster that differs where etcd is external.
func (w *world) wantClusterOutside(t reporter, listed string, masters []netip.Addr) {
	t.Helper()
	if nodes := slices.Sorted(maps.Keys(w.Nodes)); !slices.Equal(nodes, strings.Fields(listed)) || len(w.Etcd) > 0 || !slices.Equal(w.Published, masters) {
		t.Fatalf("nodes %v, etcd %v, published %v; want %s", nodes, w.Etcd, w.Published, listed)
	}
	for _, ip := range masters {
		m := w.Hosts[ip.String()]
		if !w.serves(m) || m.Has(render.EtcdManifest) || w.External.Trusted[m.Hostname] != m.Sums[render.ExternalEtcdCA] {
			t.Fatalf("%s does not serve, has an etcd, or runs with an old CA", m.Hostname)
		}
	}
	w.wantSettled(t, outside(apply(listed)).fromAnotherMachine())
}

func TestAnExternalEtcdsFilesAreRenewedWhileTheAPIIsDownForWantOfThem(t *testing.T) {
	w, c := newWorld(), outside(apply(three+" w2")).bringing("ca", "renewed")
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
	w := newWorld()
	installedOutside(three)(t, w)
	if p, err := w.plan(outside(apply(three), ".91", ".92")); err != nil || !p.Changes() {
		t.Fatalf("got %v", err)
	}
}

func TestContentThatWasUnknownIsJudgedBeforeAnyAPIServerStarts(t *testing.T) {
	w, c := newWorld(), outside(apply(three))
	installedOutside("")(t, w)
	w.External.Used = true
	snap := w.observe(c)
	snap.EtcdContent = nil
	if _, err := w.try(t, c, must(plan.Make(c.file, snap, c.Intent)), noFault, 32); err == nil || w.apiUp() {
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
