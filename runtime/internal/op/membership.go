package op

import (
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/step"
)

// membership is all that differs between masters that are members of their own etcd, and clients of an external one.
type membership interface {
	memberFacts
	// admit keeps a cluster with its data, and away from another's. admitRecovery comes before a backup or restore.
	admit()
	admitRecovery()
	admitDefrag()
	// renewClient brings running masters new files to log in to etcd with.
	renewClient()
	// beforeAdopt precedes the records of a cluster that has its data already.
	beforeAdopt(h *cluster.Host) []plan.Step
	// beforeCreate precedes the start of a founder, and seal follows that of any master that had no data.
	beforeCreate(h *cluster.Host) []plan.Step
	seal(h *cluster.Host, needs ...plan.Ref) []plan.Step
	// start starts a master that is in the member list.
	start(h *cluster.Host) plan.Step
	// add starts a master that is not yet a voter, and remove takes out a member, with its drain in the right place.
	add(h *cluster.Host) []plan.Step
	remove(h *cluster.Host, drain []plan.Step) []plan.Step
	// removeStale deals with the member of a host that has lost its data, or is about to be wiped.
	removeStale(h *cluster.Host) []plan.Step
	// backUpFirst comes before an upgrade's first change.
	backUpFirst()
	// warnOfAbandoned comes before the key for Secrets is replaced.
	warnOfAbandoned()
	// checkSecrets reads etcd through a master, and fails if any Secret needs another key than the one that writes.
	checkSecrets(via plan.Node) plan.Step
	lacksQuorum() bool
	// pausesAPI says whether the API is away while one master's control plane restarts whole.
	pausesAPI() bool
	warnOfSize()
	// describeReset says what a reset erases on a master, and warnOfReset what it leaves.
	describeReset() string
	warnOfReset()
}

// memberFacts is what a membership tells of one host.
type memberFacts interface {
	// holdsVote says that quorum counts on the host.
	holdsVote(h *cluster.Host) bool
	// wasExpelled says that the host has run a member which etcd no longer has.
	wasExpelled(h *cluster.Host) bool
	// mayWork says that a master whose SSH is silent may still take part in the cluster.
	mayWork(h *cluster.Host) bool
	// wipe gives the action that wipes a host, which may have had a member.
	wipe(h *cluster.Host, mayBeMember bool) step.Wipe
}

func membershipOf(c *cluster.View, b *plan.Builder) membership {
	if c.Stacked {
		return stacked{c, b}
	}
	return external{c, b}
}

func admitEtcd(c *cluster.View, b *plan.Builder) {
	place := map[bool]string{true: "on the masters", false: "external"}
	if wanted := !c.Files.ExternalEtcd(); wanted != c.Stacked {
		b.Refuse(refusal.EtcdData.Because("etcd is %s in the cluster and %s in the file: a cluster cannot switch between the two", place[c.Stacked], place[wanted]).
			Fix("put spec.etcd.external back as it was, or start over with: installer reset"))
		return
	}
	membershipOf(c, b).admit()
}

func renewEtcdClient(c *cluster.View, b *plan.Builder) { membershipOf(c, b).renewClient() }

// publishFrom has a master's lane point the VIP at the voters that the plan has come to.
func publishFrom(c *cluster.View, h *cluster.Host) plan.Step {
	return h.Step(step.PublishMasters{Masters: c.Etcd.Voters()})
}
