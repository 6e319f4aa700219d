package op

import (
	"net/netip"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// admitCreation allows a new cluster only where every host is known not to be part of a working one.
func admitCreation(c *cluster.View, b *plan.Builder) {
	const reset = "or start over with: installer reset"
	name, masters := c.Identity.Name, c.Masters()
	joined := lists.Filter(c.Workers(), func(h *cluster.Host) bool { return h.Facts.Has(render.KubeletConf) })
	// etcd may have started on a founder that the file has since dropped.
	mayRunUnlisted := func(h *cluster.Host) bool {
		founder := func(peer record.Peer) bool { return peer.Name == h.Name }
		return !h.Seen.Listed && c.Snap.Record != nil && slices.ContainsFunc(c.Snap.Record.Founders, founder) && (h.Seen.Facts == nil || h.Ours() && h.MayHaveRun())
	}
	switch {
	case len(b.Problems) > 0:
		b.Refuse(b.Problems...)
		last := &b.Refusal[len(b.Refusal)-1]
		*last = last.Fix("a cluster is created only when every listed host answers, since a silent one may belong to a live cluster")
	case len(joined) > 0:
		b.Refuse(refusal.Identity.Because("%s is a worker of cluster %s (ID %s), but no listed master holds that cluster", joined[0].Label(), name, c.Identity.ID).
			Fix("new masters would orphan it; list the real masters, or rebuild them from a backup with: installer restore --from FILE").Fix(reset))
	case slices.ContainsFunc(c.Wanted, func(h *cluster.Host) bool { return h.Facts.Stamps.Wiping() }):
		b.Refuse(resetInterrupted(c))
	case !slices.ContainsFunc(masters, (*cluster.Host).MayHaveRun) && !slices.ContainsFunc(c.Hosts, mayRunUnlisted):
	case !c.Snap.HasPKI || c.Snap.Record == nil:
		b.Refuse(refusal.Keys.Because("the masters of cluster %s have started, but none holds its CA and a readable %s", name, record.ClusterPath).
			Fix("bring them back with installer restore --from FILE, " + reset))
	case !slices.Equal(founders(masters), c.Snap.Record.Founders):
		b.Refuse(refusal.Identity.Because("the first install of cluster %s began with other masters: %s", name, (&render.Local{Peers: c.Snap.Record.Founders}).Members()).
			Fix("list those again, " + reset))
	case slices.ContainsFunc(masters, (*cluster.Host).LostData):
		b.Refuse(refusal.EtcdData.Because("a master of cluster %s has lost its etcd data, and no API server is ready yet", name).
			Fix("run the same command again once one is, " + reset))
	}
}

func resetInterrupted(c *cluster.View) refusal.Reason {
	return refusal.Health.Because("a reset of cluster %s was interrupted", c.Identity.Name).Fix("finish it with: installer reset")
}

func founders(masters []*cluster.Host) []record.Peer {
	peers := lists.Map(masters, func(h *cluster.Host) record.Peer { return record.Peer{Name: h.Name, IP: h.IP()} })
	slices.SortFunc(peers, func(a, b record.Peer) int { return a.IP.Compare(b.IP) })
	return peers
}

// creation starts all masters together from a fixed member list, and prepares the workers meanwhile.
type creation struct{ installer }

func (cr creation) stage() {
	cr.firstRecord()
	if len(cr.b.Removes) > 0 {
		cr.b.Warn("nothing is pruned during a first install; run the same command again afterwards")
		cr.b.Removes = nil
	}
	lanes := lists.Map(cr.c.Masters(), cr.master)
	for i, h := range cr.c.Workers() {
		lanes = append(lanes, cr.worker(h, i))
	}
	cr.b.Stage("Create the cluster", slices.Insert(lanes, 0, cr.cluster())...)
}

func (cr creation) firstRecord() {
	first := record.Cluster{Cluster: cr.c.Identity}
	if cr.c.Snap.Record != nil {
		first = *cr.c.Snap.Record
	}
	first.Founders, first.Generation, first.Applied = founders(cr.c.Masters()), first.Generation+1, map[string]string{}
	for component, sum := range cr.c.Files.SharedSums() {
		first.Applied[string(component)] = sum
	}
	first.Versions = cr.c.NextVersions
	first, err := first.With(cr.c.Settings, cr.c.WantedMembers()...)
	if err != nil {
		cr.b.Refuse(refusal.Settings.Of(err))
	}
	cr.b.Record, cr.b.Keepers = first, cluster.Nodes(lists.Filter(cr.c.Masters(), (*cluster.Host).Ours))
}

// onMasters names an action on every master.
func (cr creation) onMasters(a plan.Action) []plan.Ref {
	return lists.Map(cr.c.Masters(), func(h *cluster.Host) plan.Ref { return h.Ref(a) })
}

func (cr creation) addresses() []netip.Addr {
	return lists.Map(founders(cr.c.Masters()), func(peer record.Peer) netip.Addr { return peer.IP })
}

// created is the step from which on the cluster exists, and no founder may create it again.
func created() plan.Ref { return plan.OnCluster(step.SaveRecord{}).Ref() }

func (cr creation) cluster() plan.Lane {
	first, workers := cr.c.Masters()[0], cr.c.Workers()
	steps := append(plan.When(!cr.c.Snap.HasPKI, plan.OnCluster(step.CreatePKI{})),
		first.Step(step.Bootstrap{}).Needing(first.Ref(step.AwaitMaster{})),
		plan.OnCluster(step.PublishMasters{Masters: cr.addresses()}),
		plan.OnCluster(step.SaveRecord{}).Needing(cr.onMasters(step.AwaitMaster{})...),
	)
	// CoreDNS can settle while the slower nodes finish.
	if len(workers) >= 2 && cr.c.Files.PodNetwork().Managed() {
		steps = append(steps, plan.OnCluster(step.SpreadDNS{}).Needing(workers[0].Ref(step.AwaitNode{}), workers[1].Ref(step.AwaitNode{})))
	}
	return plan.ClusterLane(steps...)
}

func (cr creation) master(h *cluster.Host) plan.Lane {
	steps := cr.prepareHost(h)
	if config, err := h.Disk().Files.Kubeadm().Config(h.Node.Node); h.MustStart() || err != nil || h.Disk().Differs(config) {
		// No etcd starts before every founder holds the CA and the member list.
		start := h.Step(step.StartMaster{Founders: founders(cr.c.Masters())}).Needing(cr.onMasters(step.Claim{})...)
		steps = slices.Concat(steps, cr.etcd.beforeCreate(h), []plan.Step{start})
	}
	steps = append(steps, h.Step(step.AwaitMaster{}).Needing(cr.onMasters(step.StartMaster{})...), h.Step(step.WakeKubelet{}))
	steps[0] = steps[0].Needing(plan.OnCluster(step.CreatePKI{}).Ref())
	// Labels and taints need no add-on, so they are set first.
	finish := cr.finish(h, steps, true)
	mark, rest := finish[:1], finish[1:]
	rest[0] = rest[0].Needing(created())
	return h.Lane(slices.Concat(steps, mark, cr.etcd.seal(h, created()), rest)...)
}

func (cr creation) worker(h *cluster.Host, index int) plan.Lane {
	steps := append(cr.prepareHost(h), cr.joinWorker(h, cr.addresses())[0].Needing(created()))
	steps[0] = steps[0].Needing(cr.onMasters(step.Claim{})...)
	// Masters get the operator's bandwidth first: they have the longer way to go. A few workers use the line
	// while the masters unpack their images.
	steps[0].After = cr.onMasters(step.ImportImages{})
	if index < len(cr.c.Masters()) {
		steps[0].After = cr.onMasters(step.Install{})
	}
	return h.Lane(append(steps, cr.finish(h, steps, true)...)...)
}
