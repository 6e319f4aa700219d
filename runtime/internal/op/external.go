package op

import (
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// external is the membership of masters that run no etcd. Nothing is planned from quorum, or for a member.
type external planning

func (external) warnOfSize()                                 {}
func (external) lacksQuorum() bool                           { return false }
func (external) seal(*cluster.Host, ...plan.Ref) []plan.Step { return nil }
func (external) describeReset() string                       { return "erases its pods and the cluster's keys" }

func (external) beforeCreate(h *cluster.Host) []plan.Step {
	return []plan.Step{h.Step(step.ClaimEtcd{})}
}

func (external) beforeAdopt(h *cluster.Host) []plan.Step {
	return []plan.Step{h.Step(step.ClaimEtcd{Adopts: true})}
}

func (external) start(h *cluster.Host) plan.Step    { return h.Step(step.StartMaster{}) }
func (external) holdsVote(*cluster.Host) bool       { return false }
func (external) wasExpelled(*cluster.Host) bool     { return false }
func (external) wipe(*cluster.Host, bool) step.Wipe { return step.Wipe{} }
func (external) mayWork(h *cluster.Host) bool       { _, listed := h.EtcdMember(); return listed }

func (e external) pausesAPI() bool { return len(e.c.Etcd.Voters()) == 1 }

func (e external) admit() {
	c, content := e.c, e.c.Snap.EtcdContent
	switch {
	case c.Creating():
		identity := record.Identity{ID: c.Identity.ID}
		if c.Snap.Record != nil {
			identity = c.Snap.Record.Cluster
		}
		// Content that is unknown fails the connection test, and ClaimEtcd judges it if that test is ignored.
		if content != nil && content.Admit(identity) != nil {
			e.b.Refuse(refusal.EtcdData.Of(content.Admit(identity)))
		}
	case !cluster.MovesEtcd(c.Snap.Live, c.Settings):
	case content == nil:
		e.b.Refuse(refusal.EtcdData.Because("cannot tell whether the file's etcd holds the data of cluster %s, since no endpoint answers", c.Identity.Name).
			Fix("correct spec.etcd.external.endpoints"))
	case !c.Snap.Record.Cluster.Is(content.Owner):
		e.b.Refuse(refusal.EtcdData.Because("the file's etcd holds %s, and not the data of this cluster", content).Fix("put the old endpoints and etcd-prefix back"))
	case slices.ContainsFunc(e.clients(), func(h *cluster.Host) bool { return h.Facts.Lacks(c.Snap.EtcdClient) }):
		e.b.Refuse(refusal.EtcdData.Because("the external etcd's endpoints and its files cannot change in one run, since the files would be in use first").
			Fix("apply files that suit both the old and the new endpoints, and then change those"))
	}
}

func (e external) admitRecovery() {
	e.b.Refuse(refusal.EtcdData.Because("etcd is external, so its data is not the installer's to save or replace").
		Fix("use that etcd's own tools, and keep a copy of a master's /etc/kubernetes/pki, which has the key to the Secrets"))
}

func (e external) admitDefrag() {
	e.b.Refuse(refusal.EtcdData.Because("etcd is external, so its members are not the installer's to pause").Fix("use that etcd's own tools"))
}

// clients lists the masters that have, and will keep, an API server.
func (e external) clients() []*cluster.Host {
	return lists.Filter(e.c.Masters(), func(h *cluster.Host) bool { return h.Kept() && h.MayHaveRun() && !h.Deleted() })
}

// renewClient is for the masters that have started; StartMaster brings the files to the others. It needs no API, which may
// be down for want of them. An API server reads the certificate for each connection, and the CA only once.
func (e external) renewClient() {
	c, wanted := e.c, e.c.Snap.EtcdClient
	var previous []plan.Ref
	// One that is down goes first, so that no other restarts until it is back.
	masters := lists.FirstThose(e.clients(), func(h *cluster.Host) bool { return !h.Seen.APIReady })
	plan.Together(e.b, "Renew the files for etcd", masters, func(h *cluster.Host) []plan.Step {
		ca := wanted[render.ExternalEtcdCA]
		restart := h.Facts.Stamps.StaleEtcdCA() || ca != "" && ca != h.Facts.Sums[render.ExternalEtcdCA]
		if !restart && h.Facts.Has(c.Files.EtcdClientPaths()...) && !h.Facts.Lacks(wanted) {
			return nil
		}
		set := h.Step(step.SetEtcdClient{Restart: restart}).Needing(previous...)
		if restart {
			set.Disrupts = "restarts the API server, since etcd's CA has changed"
		}
		if !restart && c.Snap.API != nil || c.Creating() || h.MustStart() || !h.Facts.Runs("kubelet") {
			return []plan.Step{set}
		}
		if c.Snap.API != nil {
			previous = []plan.Ref{h.Ref(step.AwaitMaster{})}
		}
		return []plan.Step{set, h.Step(step.AwaitMaster{})}
	})
}

func (e external) add(h *cluster.Host) []plan.Step {
	e.c.Etcd = e.c.Etcd.WithVoter(h.Name, h.IP())
	return []plan.Step{e.start(h), h.Step(step.AwaitMaster{}), publishFrom(e.c, h)}
}

func (e external) remove(h *cluster.Host, drain []plan.Step) []plan.Step {
	e.c.Etcd = e.c.Etcd.Without(h.IP())
	if len(e.c.Etcd) == 0 {
		e.b.Refuse(refusal.Quorum.On(h.Label(), "cannot be removed: it is the last master").Fix(lastMasterRemedy))
	}
	return append(drain, publishFrom(e.c, h))
}

func (e external) removeStale(h *cluster.Host) []plan.Step {
	if h.Former != nil {
		e.c.Etcd = e.c.Etcd.Without(h.Former[0])
	}
	return nil
}

func (e external) backUpFirst() {
	e.b.Warn("no backup is taken, since etcd is external; have one of it, and of /etc/kubernetes/pki, before you go on")
}

func (e external) warnOfReset() {
	e.b.Warn("the external etcd is not touched and keeps this cluster's data, but the key to its Secrets goes with the masters; " +
		"a new cluster needs that data deleted, or another etcd-prefix")
}

func (external) checkSecrets(via plan.Node) plan.Step { return via.Step(step.CheckExternalSecrets{}) }

// warnOfAbandoned cannot refuse, since such a master may be gone for good.
func (e external) warnOfAbandoned() {
	for _, m := range e.c.Snap.Record.Members {
		if m.Role == record.Master && m.State == record.Abandoned {
			e.b.Warn("%s was removed with its files, and if it ever runs again it writes Secrets with the old key, which no master can then read; "+
				"first wipe it with installer delete, or have etcd refuse its certificate", snapshot.Label(m.Name, m.ID))
		}
	}
}
