package run

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/adopt"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// explorer finds the hosts of a cluster that has no Clusterfile yet.
type explorer struct {
	*session.Session
	// base names logins, and may list some of the hosts.
	base *clusterfile.Cluster

	mu sync.Mutex
	// failures has why a host could not be surveyed, by its ID.
	failures map[string]error
}

// Explore describes the cluster of one master, and makes that the session's file. It only reads.
func Explore(ctx context.Context, s *session.Session, master clusterfile.Host, base clusterfile.Cluster, dir string) (found *adopt.Cluster, err error) {
	listed := slices.Concat(base.Spec.Masters, base.Spec.Nodes)
	if i := slices.IndexFunc(listed, func(h clusterfile.Host) bool { return h.ID() == base.Complete(master).ID() }); i >= 0 {
		master = listed[i]
	} else {
		master = base.Complete(master)
	}
	if len(listed) == 0 {
		base.Spec.SSH = master.SSH
	}
	e := &explorer{Session: s, base: &base, failures: map[string]error{}}
	err = s.Probe(ctx, "Read the cluster", func(ctx context.Context) error {
		found, err = e.explore(ctx, master, listed, dir)
		return err
	})
	if err != nil {
		return nil, err
	}
	*s.File = *found.File
	return found, nil
}

func (e *explorer) explore(ctx context.Context, master clusterfile.Host, listed []clusterfile.Host, dir string) (*adopt.Cluster, error) {
	first := e.survey(ctx, master)
	if first == nil {
		return nil, session.RefusedUnlessEnded(ctx, refusal.Reasons{refusal.Access.On(master.ID(), "%v", e.failures[master.ID()])})
	}
	api, err := e.ask(ctx, first)
	if err != nil {
		return nil, session.RefusedUnlessEnded(ctx, refusal.Reasons{refusal.Health.Of(err)})
	}
	known := append([]*adopt.Host{first}, e.surveyAll(ctx, lists.Filter(listed, func(h clusterfile.Host) bool { return h.ID() != master.ID() }))...)
	hosts, reasons := e.match(ctx, known, api)
	if len(reasons) == 0 {
		reasons = e.checkBase(hosts, listed)
	}
	if len(reasons) > 0 || ctx.Err() != nil {
		return nil, session.RefusedUnlessEnded(ctx, reasons)
	}
	found, reasons := adopt.Describe(hosts, api, e.base, dir)
	if len(reasons) > 0 {
		return nil, session.Refused(reasons)
	}
	return found, nil
}

// survey gives nil for a host that fails.
func (e *explorer) survey(ctx context.Context, spec clusterfile.Host) *adopt.Host {
	ctx, cancel := context.WithTimeout(ctx, 5*session.ProbeLimit)
	defer cancel()
	h, shell := &adopt.Host{Spec: spec}, e.Fleet.Add(spec.ID(), spec)
	read := func(paths ...string) error {
		out, err := shell.Read(ctx, "survey", paths...)
		if err != nil {
			return err
		}
		return h.Read(out)
	}
	err := read()
	if err == nil && h.Master() {
		err = read(h.MasterFiles()...)
	}
	if err == nil {
		return h
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failures[spec.ID()] = err
	return nil
}

func (e *explorer) surveyAll(ctx context.Context, specs []clusterfile.Host) []*adopt.Host {
	var mu sync.Mutex
	var hosts []*adopt.Host
	wait.Each(ctx, e.Concurrency, specs, func(ctx context.Context, spec clusterfile.Host) {
		if h := e.survey(ctx, spec); h != nil {
			mu.Lock()
			defer mu.Unlock()
			hosts = append(hosts, h)
		}
	})
	return hosts
}

// ask reads the API through the master, with a login of its own CA.
func (e *explorer) ask(ctx context.Context, master *adopt.Host) (none snapshot.Kubeadm, err error) {
	if !master.Master() {
		return none, refusal.Identity.On(master.Label(), "it runs no API server as a static pod").Fix("name a master of a cluster that kubeadm built")
	}
	if err := master.Admit(); err != nil {
		return none, err
	}
	authority, err := master.Authority()
	if err != nil {
		return none, err
	}
	way, err := gateway.New(authority)
	if err != nil {
		return none, refusal.Keys.On(master.Label(), "%v", err)
	}
	way.Add(gateway.Master{IP: master.APIAddress(), Host: e.Fleet.Host(master.Spec.ID())})
	defer way.Use()
	// A large cluster's pods take longer than the single try of a wait may.
	reading, cancel := context.WithTimeout(ctx, 5*session.ProbeLimit)
	defer cancel()
	api, err := wait.Value(ctx, electionPatience, func(context.Context) (snapshot.Kubeadm, error) { return kube.Kubeadm(reading, way.API) })
	if err != nil {
		return none, refusal.Health.On(master.Label(), "the cluster is not healthy: its API does not answer at port 6443: %v", err).Fix("repair it first")
	}
	return api, nil
}

// match gives each Node its host, and dials those that are not known at the Node's own address.
func (e *explorer) match(ctx context.Context, known []*adopt.Host, api snapshot.Kubeadm) (hosts []*adopt.Host, reasons refusal.Reasons) {
	nodes := slices.SortedFunc(maps.Values(api.Nodes), snapshot.Node.Compare)
	hostOf := func(node snapshot.Node) int {
		return slices.IndexFunc(known, func(h *adopt.Host) bool { return h.Is(node) })
	}
	specOf := func(node snapshot.Node) clusterfile.Host {
		return e.base.Complete(clusterfile.Host{Address: node.IPs[0].String()})
	}
	unknown := lists.Filter(nodes, func(node snapshot.Node) bool {
		return len(node.IPs) > 0 && hostOf(node) < 0 && e.failures[specOf(node).ID()] == nil
	})
	known = append(known, e.surveyAll(ctx, lists.Map(unknown, specOf))...)
	const remedy = "bring it back or delete its Node; if SSH reaches it otherwise, list it so in a Clusterfile, and name that with -f"
	for _, node := range nodes {
		switch i := hostOf(node); {
		case i >= 0:
			known[i].Node, hosts = node, append(hosts, known[i])
		case len(node.IPs) == 0:
			reasons = append(reasons, refusal.Identity.On(node.Name, "its Node has no internal address").Fix("give its kubelet a --node-ip, or delete the Node"))
		case e.failures[specOf(node).ID()] != nil:
			reasons = append(reasons, refusal.Access.On(snapshot.Label(node.Name, specOf(node).ID()), "%v", e.failures[specOf(node).ID()]).Fix(remedy))
		default:
			reasons = append(reasons, refusal.Health.On(snapshot.Label(node.Name, specOf(node).ID()), "no kubelet of this name runs at its address").Fix(remedy))
		}
	}
	if len(reasons) == 0 && !slices.Contains(hosts, known[0]) {
		reasons = append(reasons, refusal.Health.On(known[0].Label(), "it has no Node").Fix("repair it first"))
	}
	return hosts, reasons
}

// checkBase keeps the file of another cluster from being taken for this one's, and replaced.
func (e *explorer) checkBase(hosts []*adopt.Host, listed []clusterfile.Host) refusal.Reasons {
	strangers := lists.Filter(lists.Map(listed, clusterfile.Host.ID), func(id string) bool {
		return !slices.ContainsFunc(hosts, func(h *adopt.Host) bool { return h.Spec.ID() == id })
	})
	if len(strangers) > 0 && len(strangers) == len(listed) {
		return refusal.Reasons{refusal.Identity.Because("the file of cluster %s lists no host of the cluster to adopt", e.base.Metadata.Name).
			Fix("list its masters there, or name another file with -f")}
	}
	if len(strangers) > 0 {
		e.Warn(fmt.Sprintf("these are in the file and not in the cluster, so the new file leaves them out: %s", lists.Some(strangers, 20)))
	}
	return nil
}
