package plan_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/engine"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

var errInjected = errors.New("injected failure")

// fault fails the plan's step at this index once so many of its effects have happened.
type fault struct{ step, effects int }

var noFault = fault{step: -1}

// run performs one plan on the world. Unlike the real steps it never judges quorum again, so the plan alone must be safe.
type run struct {
	*world
	command
	plan  *plan.Plan
	files *render.Cluster

	mu       sync.Mutex
	record   record.Cluster
	recorded *clusterfile.Cluster
	keepers  map[string]bool
	hasPKI   bool
	// harm lists what must never be attempted. complete says that the failed step had all its effects.
	harm     []string
	complete bool
}

func (w *world) run(c command, p *plan.Plan, f fault, concurrency int) (*run, error) {
	r := &run{world: w, command: c, plan: p, record: p.Record, keepers: map[string]bool{}, complete: true}
	r.hasPKI = !slices.ContainsFunc(p.Steps(), func(s plan.Step) bool { return s.Action == plan.CreatePKI })
	if p.Settings != nil {
		r.files, r.recorded = must(render.New(p.Settings)), cmp.Or(p.Earlier, p.Settings)
	}
	for _, n := range p.Keepers {
		r.keepers[n.ID] = true
	}
	if r.harm = disorder(p); len(r.harm) > 0 {
		return r, errors.New("the plan cannot be run")
	}
	first, stage := 0, -1
	begin := func(string) {
		stage++
		first = len((&plan.Plan{Stages: p.Stages[:stage]}).Steps())
	}
	do := func(_ context.Context, _ string, s plan.Step) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		effects, err := r.effects(s)
		if err != nil {
			return err
		}
		if first+slices.IndexFunc(p.Steps()[first:], func(o plan.Step) bool { return o.Ref() == s.Ref() }) == f.step {
			r.complete, effects, err = f.effects >= len(effects), effects[:min(f.effects, len(effects))], errInjected
		}
		for _, effect := range effects {
			effect()
			w.settle()
		}
		if err == nil && r.refuses(s) {
			return errRolledBack
		}
		return err
	}
	return r, engine.Engine{Do: do, Begin: begin, Concurrency: concurrency}.Run(context.Background(), p)
}

// disorder finds the steps that cannot be told apart, and those that would wait for ever.
func disorder(p *plan.Plan) (faults []string) {
	for _, stage := range p.Stages {
		waits := map[plan.Ref][]plan.Ref{}
		for _, lane := range stage.Lanes {
			var before []plan.Ref
			for _, s := range lane.Steps {
				if _, twice := waits[s.Ref()]; twice {
					faults = append(faults, fmt.Sprint("twice in a stage: ", s.Ref()))
				}
				waits[s.Ref()], before = slices.Concat(before, s.Needs, s.After), []plan.Ref{s.Ref()}
			}
		}
		pending := func(ref plan.Ref) bool { _, ok := waits[ref]; return ok }
		for left := -1; left != len(waits); {
			left = len(waits)
			maps.DeleteFunc(waits, func(_ plan.Ref, on []plan.Ref) bool { return !slices.ContainsFunc(on, pending) })
		}
		if len(waits) > 0 {
			faults = append(faults, fmt.Sprint("deadlock: ", waits))
		}
	}
	return faults
}

func (r *run) never(s plan.Step, happens bool, what string) {
	if happens {
		r.harm = append(r.harm, fmt.Sprintf("%s: %s: %s", s.Node.Name, s.Action, what))
	}
}

func unless(ok bool, what string) error {
	if ok {
		return nil
	}
	return errors.New(what)
}

func one(effect func()) []func() { return []func(){effect} }

// effects checks a step's preconditions, and gives its effects in the order in which the real step has them.
func (r *run) effects(s plan.Step) ([]func(), error) {
	m := r.Hosts[s.Node.ID]
	if s.Action.Bounded() || s.Action == plan.PodNetwork {
		r.never(s, m.Off || m.Deaf || m.Locked, "the host was not observed")
		r.never(s, m.Record == nil && (s.Action != plan.Claim || m.Has(render.KubeletConf)), "the host is not ours")
		r.never(s, m.Record != nil && m.Record.Cluster.Name != "prod", "the host is another cluster's")
		r.never(s, s.Action != plan.Wipe && s.Action != plan.Unclaim && s.Hook.When != clusterfile.AfterRemove && m.Stamped(snapshot.Wiping), "the host is half wiped")
	}
	if r.External != nil && slices.Contains([]plan.Action{plan.ClaimEtcd, plan.SetEtcdClient, plan.StartMaster}, s.Action) {
		return r.onExternalEtcd(s, m)
	}
	switch s.Action {
	case plan.Download:
		return nil, nil
	case plan.CreatePKI:
		return r.createPKI(s), nil
	case plan.Claim:
		return r.claim(s, m), nil
	case plan.Install, plan.Configure, plan.ImportImages:
		return r.equip(s, m), nil
	case plan.StartMaster:
		return r.startMaster(s, m), nil
	case plan.Wipe, plan.Unclaim:
		if s.KeepRecord {
			return r.wipe(s, m)[:3], nil
		}
		return r.wipe(s, m), nil
	case plan.SealEtcd:
		r.never(s, !m.EtcdData, "its etcd could then never start")
		return one(func() { m.EtcdSealed = true }), nil
	case plan.NoteFiles:
		return one(func() {
			for _, path := range s.Files {
				m.Made[path] = m.Sums[path]
			}
		}), nil
	case plan.RunHook, plan.RearmHooks, plan.SetRegistries, plan.CopyImages, plan.FillRegistry:
		if len(s.Hooks) > 0 {
			return r.update(s, m)
		}
		return r.siteOnHost(s, m), nil
	case plan.ApplyAddon, plan.TrimAddon, plan.RemoveAddon:
		return r.addon(s), unless(r.apiUp(), "the API is down")
	case plan.BackUp, plan.Schedule, plan.Unschedule, plan.SendSnapshot, plan.RestoreEtcd, plan.SetAside, plan.DropDeparted, plan.Reattach, plan.AwaitKubelet:
		return r.recovery(s, m)
	case plan.SaveRecord:
		return r.saveRecord(s), nil
	case plan.Update, plan.SettleUpdate, plan.RenewHost, plan.AwaitRestart, plan.CheckMasters, plan.UpdateCluster:
		return r.roll(s, m)
	case plan.WakeKubelet:
		r.never(s, !r.serves(m), "kubelet would only back off again")
		return nil, nil
	case plan.AwaitMaster:
		return nil, unless(r.serves(m), "the API server is not ready")
	}
	if !r.apiUp() {
		return nil, errors.New("the API is down")
	}
	switch s.Action {
	case plan.AddLearner, plan.Promote, plan.RemoveMember, plan.KeepQuorum, plan.SnapshotEtcd, plan.MoveLeader:
		r.never(s, r.External != nil, "etcd is not the installer's")
		return r.changeEtcd(s)
	}
	return r.useAPI(s, m)
}

func (r *run) createPKI(s plan.Step) []func() {
	for _, h := range plan.Listed(r.file) {
		m := r.Hosts[h.ID()]
		r.never(s, m.Off || m.Deaf || m.EtcdData || m.Has(render.KubeletConf), "a listed host is silent or in a cluster")
	}
	return one(func() {
		if r.Serial++; r.record.Cluster.ID == "" {
			r.record.Cluster.ID = fmt.Sprint("id-", r.Serial)
		}
		r.record.Cluster.Name, r.record.Cluster.CA, r.hasPKI = "prod", fmt.Sprint("ca-", r.Serial), true
	})
}

func (r *run) claim(s plan.Step, m *machine) []func() {
	host, cluster := s.Node.Record, r.record
	host.Cluster = cluster.Cluster
	r.never(s, !r.hasPKI, "there is no CA yet")
	r.never(s, m.EtcdData && m.CA != "" && m.CA != host.Cluster.CA, "a second CA, after etcd has run")
	claim := one(func() { m.Record = must(record.Decode[record.Host](record.Encode(host))) })
	if !s.Node.Master {
		return claim
	}
	if !s.Keys {
		return append(claim, func() { m.ClusterRecord = must(record.Decode[record.Cluster](record.Encode(cluster))) })
	}
	return append(claim,
		func() { m.ClusterRecord = must(record.Decode[record.Cluster](record.Encode(cluster))) },
		func() { m.CA = host.Cluster.CA; m.put(render.Kubernetes + "pki/ca.crt") },
		func() { m.put(render.SharedSecrets()...); r.keepers[s.Node.ID] = true })
}

func (r *run) equip(s plan.Step, m *machine) []func() {
	switch s.Action {
	case plan.Install:
		unpack := func(n int) func() {
			return func() {
				for _, pkg := range s.Packages[:n] {
					m.put(pkg.Paths()...)
					m.Stamps["package-"+string(pkg)] = r.files.Release.VersionOf(pkg)
				}
			}
		}
		return []func(){unpack(1), unpack(len(s.Packages))}
	case plan.ImportImages:
		r.never(s, !m.Runs("containerd"), "containerd does not run")
		return []func(){func() { m.Images = append(m.Images, s.Images[0]) }, func() { m.Images = append(m.Images, s.Images[1:]...) }}
	}
	r.never(s, !m.Stamped("package-containerd"), "containerd is not installed")
	groups := slices.DeleteFunc(must(r.files.Host(s.Node.Node)), func(g render.Group) bool { return !slices.Contains(s.Groups, g.Name) })
	return []func(){func() {
		for _, g := range groups {
			m.write(g.Files...)
		}
	}, func() {
		if m.start("containerd"); m.Has(render.KubeletConf) && !m.Runs("kubelet") {
			m.start("kubelet")
		}
		for _, g := range groups {
			m.Stamps[string(g.Name)] = g.Sum()
		}
	}}
}

// restart is what starting a master and joining a worker begin with.
func (r *run) restart(s plan.Step, m *machine) func() {
	lacks := func(ref string) bool { return !slices.Contains(m.Images, ref) }
	r.never(s, !m.Stamped("kubelet") || !m.Runs("containerd") || slices.ContainsFunc(r.files.Images(s.Node.Master), lacks), "the host is not equipped")
	r.never(s, m.Record != nil && m.Record.Cluster != r.record.Cluster, "its record names another CA")
	return func() {
		delete(m.Stamps, snapshot.Started)
		delete(m.Stamps, snapshot.Updating)
		m.stop("kubelet")
	}
}

func (r *run) startMaster(s plan.Step, m *machine) []func() {
	r.never(s, !m.Has(render.SharedSecrets()...) || m.CA != r.record.Cluster.CA, "etcd would start without the CA")
	for _, peer := range s.Founders {
		r.never(s, r.Hosts[peer.IP.String()].CA != m.CA, "a founder lacks the CA")
	}
	etcd, fresh := r.Etcd, len(s.Founders) > 0 && (r.CA != m.CA || !r.etcdLeft())
	if fresh {
		etcd = nil
		for _, peer := range s.Founders {
			r.Serial++
			etcd = append(etcd, quorum.Member{ID: r.Serial, Name: peer.Name, IP: peer.IP})
		}
	}
	member, inEtcd := etcd.At(s.Node.IP())
	r.never(s, !inEtcd || len(s.Founders) > 0 && len(s.Founders) != len(etcd), "this would be a second etcd")
	r.never(s, len(s.Founders) > 0 && len(r.record.Founders) == 0, "a finished cluster would be founded again")
	r.never(s, m.Stamped(snapshot.Started) && m.EtcdData && r.Verb != plan.Restore && len(s.Founders) == 0 && !member.Learner, "a running master would lose its old files")
	r.never(s, m.EtcdData && m.Member != member.ID, "it holds the data of a removed member")
	r.never(s, !m.EtcdData && member.Started && r.Etcd.HasQuorum(), "its member's data is gone")
	return []func(){r.restart(s, m), func() {
		if fresh {
			r.Etcd, r.CA, r.Nodes, r.Published, r.Bootstrapped = etcd, m.CA, map[string]snapshot.Node{}, nil, false
		}
		m.put(append(render.MasterSecrets(), render.KubeletConf, render.EtcdManifest)...)
		m.write(must(r.files.Kubeadm(s.Node.Node)))
		m.ServingExpiry, m.EtcdTag, m.EtcdSealed = now().AddDate(10, 0, 0), r.files.Release.EtcdTag, s.Seed
	}, func() {
		m.put(render.ControlPlane()...)
		m.APIVersion = r.files.Release.Kubernetes
		m.start("kubelet")
	}, r.started(s, m)}
}

func (r *run) wipe(s plan.Step, m *machine) []func() {
	member, inEtcd := r.Etcd.At(m.Addresses[0].IP)
	if r.Verb != plan.Reset {
		r.never(s, inEtcd, fmt.Sprint("etcd still has its member ", member))
		listed := slices.ContainsFunc(plan.Listed(r.file), func(h *snapshot.Host) bool { return h.ID() == s.Node.ID })
		asked := r.Verb == plan.Delete && slices.Contains(r.Targets, s.Node.ID) || r.Prune && !listed
		was, _ := r.plan.Record.Member(s.Node.ID)
		useless := s.Node.Master || m.Stamped(snapshot.Wiping) || was.State != record.Active
		r.never(s, !asked && (!useless || r.Verb != plan.Apply && !slices.Contains(r.Targets, s.Node.ID)), "nobody asked for it")
	}
	r.never(s, s.Disrupts == "" && s.Action == plan.Wipe, "the operator is not asked")
	if r.External != nil && r.Verb != plan.Reset {
		r.never(s, s.Confirm, "etcd is not the installer's")
		r.never(s, s.Node.Master && !slices.ContainsFunc(masterNames, func(name string) bool { return r.host(name) != m && r.serves(r.host(name)) }), "no other master serves")
	}
	delete(r.keepers, s.Node.ID)
	return []func(){
		func() { m.Stamps[snapshot.Wiping] = "yes" },
		func() { m.Pods, m.Active, m.Images = false, nil, nil },
		func() {
			m.remove(s.Node.Record.Files...)
			m.remove(render.KubeletPart.Paths()...)
			m.CA, m.EtcdData, m.Held.Serial, m.Held.Items = "", false, 0, nil
		},
		func() {
			maps.DeleteFunc(m.Paths, func(path string, _ snapshot.PathKind) bool { return strings.HasPrefix(path, "/etc/installer/") })
			left := m.Paths
			*m = *blank(m.Hostname)
			m.Paths = left
		},
	}
}

func (r *run) saveRecord(s plan.Step) []func() {
	if s.Adopt {
		r.recorded = r.plan.Settings
	}
	next := must(r.record.With(r.recorded, s.Members...))
	next.Generation, next.Founders = next.Generation+1, nil
	next.Restoring = nil
	r.record.Generation = next.Generation
	r.never(s, len(r.keepers) == 0, "no master would hold the record")
	var effects []func()
	for _, id := range slices.Sorted(maps.Keys(r.keepers)) {
		r.never(s, r.Hosts[id].Record == nil, "a record would be left on a wiped host")
		effects = append(effects, func() { r.Hosts[id].ClusterRecord = &next })
	}
	return append(effects, func() { r.record = next })
}

func (r *run) changeEtcd(s plan.Step) ([]func(), error) {
	i := slices.IndexFunc(r.Etcd, func(m quorum.Member) bool { return m.IP == s.Node.IP() })
	switch s.Action {
	case plan.AddLearner:
		r.never(s, i >= 0 || slices.ContainsFunc(r.Etcd, func(m quorum.Member) bool { return m.Learner }), "two members change at once")
		r.never(s, slices.ContainsFunc(r.Etcd, func(m quorum.Member) bool { return !m.Healthy }), "a voter is down")
		r.Serial++
		return one(func() { r.Etcd = append(r.Etcd, quorum.Member{ID: r.Serial, IP: s.Node.IP(), Learner: true}) }), nil
	case plan.Promote:
		return one(func() { r.Etcd[i].Learner = false }), unless(i >= 0 && r.Etcd[i].Healthy, "the learner does not answer")
	case plan.RemoveMember:
		r.never(s, i < 0 || r.Etcd[i].Healthy && !slices.Contains(r.plan.Removes, s.Node.ID), "nobody asked for it")
		return one(func() {
			r.Etcd = slices.Delete(r.Etcd, i, i+1)
			r.settle()
			r.never(s, !r.apiUp(), "quorum is lost")
		}), nil
	}
	return nil, nil
}

func (r *run) useAPI(s plan.Step, m *machine) ([]func(), error) {
	node, registered := r.Nodes[s.Node.Name]
	edit := func(change func()) ([]func(), error) {
		return one(func() { change(); r.Nodes[node.Name] = node }), unless(registered, "there is no Node")
	}
	switch s.Action {
	case plan.Bootstrap:
		r.never(s, len(r.record.Founders) == 0 && r.Verb != plan.Restore, "a finished cluster would be bootstrapped again")
		return one(func() { r.Bootstrapped = true }), nil
	case plan.TryPod:
		return one(func() { delete(m.Stamps, snapshot.Untried) }), unless(node.Ready, "no pod starts")
	case plan.PublishMasters:
		r.never(s, !r.Bootstrapped, "the list would pass for a finished bootstrap")
		r.never(s, len(s.Masters) == 0, "the list is empty")
		return one(func() { r.Published = s.Masters }), nil
	case plan.JoinWorker:
		r.never(s, !r.Bootstrapped, "the cluster has no settings to join with")
		return []func(){
			r.restart(s, m),
			func() {
				m.remove(render.KubeletConf)
				m.VIPMasters, m.ServingExpiry = s.Masters, now().AddDate(10, 0, 0)
			},
			func() { m.put(render.KubeletConf, render.Kubernetes+"pki/ca.crt"); m.CA = r.CA; m.start("kubelet") },
			r.started(s, m),
		}, nil
	case plan.RepairVIP:
		return one(func() { m.VIPMasters = s.Masters }), nil
	case plan.MarkNode:
		return edit(func() { node.Marks, node.Managed, node.Draining = s.Marks, s.Marks.Keys(), false })
	case plan.PodNetwork:
		r.never(s, !r.Bootstrapped, "there is no kube-proxy yet")
		return edit(func() {
			m.write(render.PodNetwork(s.Node.Node, render.SubnetNames(node.PodSubnets)))
			m.Stamps[snapshot.PodNetwork] = "yes"
		})
	case plan.AwaitNode:
		return nil, unless(node.Ready, "the node is not Ready")
	case plan.Drain:
		upgraded := !strings.HasPrefix(m.Stamps[string(render.KubeletPart)], r.files.Release.Kubernetes)
		r.never(s, !upgraded && !slices.Contains(r.plan.Removes, s.Node.ID), "nobody asked for it")
		return edit(func() { node.Draining = true })
	case plan.DeleteNode:
		r.never(s, !slices.Contains(r.plan.Removes, s.Node.ID), "nobody asked for it")
		return one(func() { delete(r.Nodes, s.Node.Name) }), nil
	case plan.SpreadDNS:
		return nil, nil
	case plan.Verify:
		for _, n := range s.Nodes {
			if !r.Nodes[n.Name].Ready || n.Master && !r.serves(r.Hosts[n.ID]) {
				return nil, errors.New(n.Name + " is not healthy")
			}
		}
		return nil, nil
	}
	r.never(s, true, "the world does not know this action")
	return nil, nil
}
