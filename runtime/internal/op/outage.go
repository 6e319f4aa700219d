package op

import (
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

func requireAnswers(c *cluster.View, b *plan.Builder) {
	if !c.Answers() {
		b.Refuse(outage(c))
	}
}

// outage refuses a change to a cluster whose etcd or API does not answer.
func outage(c *cluster.View) refusal.Reason {
	switch {
	case !c.Created():
		return refusal.Health.Because("cluster %s has no working API", c.Identity.Name).
			Showing(cluster.SilentMasters(c.Snap)...).Fix("finish its first install with: installer apply")
	case c.Expired():
		return notNow(c, "changed", refusal.Health.Because("its certificates have expired").Fix("revive it with: installer certs renew"))
	case slices.ContainsFunc(c.Masters(), func(h *cluster.Host) bool { return h.Former != nil }):
		return notNow(c, "changed", refusal.Health.Because("a master's address has changed, and %s", c.Snap.Outage).
			Fix("give the old address back, or go on from a master's data at the new ones: installer restore --from-survivor ADDRESS"))
	}
	return notNow(c, "changed", unanswered(c, c.Snap.Outage))
}

// unanswered says how to get over an outage.
func unanswered(c *cluster.View, why string) refusal.Reason {
	reason := refusal.Health.Because("%s", why).Showing(cluster.SilentMasters(c.Snap)...)
	switch {
	case c.Snap.Record.Restoring != nil:
		return reason.Fix("a restore was interrupted; %s", c.Snap.Record.FinishRestore())
	case c.Snap.Etcd != nil:
		return reason.Fix("see why with installer status; a setting or a hook's file that you correct is applied while the API is down")
	}
	return reason.Fix("bring its masters back, then run the same command again; see: installer status").
		Fix("if most are lost for good: installer restore --from-survivor ADDRESS, or installer restore --from FILE")
}

// notNow puts before a reason what it prevents.
func notNow(c *cluster.View, prevented string, reason refusal.Reason) refusal.Reason {
	reason.Message = fmt.Sprintf("cluster %s cannot be %s now: %s", c.Identity.Name, prevented, reason.Message)
	return reason
}

// revivesByEtcdClient lets a cluster whose API is down get its new files for an external etcd, and nothing else.
func revivesByEtcdClient(c *cluster.View, b *plan.Builder) bool {
	if c.Creating() || !c.Snap.HasPKI || !b.Any(plan.Is[step.SetEtcdClient]) {
		return false
	}
	b.Record, b.Removes = *c.Snap.Record, nil
	b.Warn("%s, so the files for etcd are renewed first, and the rest is planned afterwards", c.Snap.Outage)
	return true
}

// revive brings a corrected file, or repairs, to masters whose API is down. The rest is planned once it is back.
func revive(c *cluster.View, b *plan.Builder) bool {
	in := newInstaller(c, b)
	masters := lists.Filter(c.Wanted, func(h *cluster.Host) bool { return h.Running() && !h.Seen.APIReady && h.Former == nil })
	members := lists.Filter(c.Snap.Record.Active(), func(m record.Member) bool { return m.Role == record.Master })
	// With quorum each master can prove itself alone, so they take turns. Without, each needs the others.
	together := in.etcd.lacksQuorum()
	if together && len(masters)*2 <= len(members) || c.Snap.API != nil || !c.Snap.HasPKI || c.Expired() || c.UpgradeAhead() {
		return false
	}
	b.Record = *c.Snap.Record
	var lanes []plan.Lane
	var previous, repaired []plan.Ref
	for _, h := range masters {
		repair := planRepair(in, h)
		for _, s := range repair {
			repaired = append(repaired, s.Ref())
			if step.ChangeOf(s).StopsEtcd() && h.Votes() {
				in.guard.mustSpare(h)
			}
		}
		steps := slices.Concat(in.recordFiles(h), in.install(h), withoutNewImages(h, in.importAndConfigure(h)), repair)
		if len(steps) == 0 {
			continue
		}
		if !together {
			steps[0].After, previous = previous, []plan.Ref{h.Ref(step.AwaitMaster{})}
		}
		lanes = append(lanes, h.Lane(append(steps, h.Step(step.AwaitMaster{}))...))
	}
	if len(lanes) == 0 {
		return false
	}
	for _, lane := range lanes {
		if together {
			lane.Steps[len(lane.Steps)-1].After = repaired
		}
	}
	b.Removes, b.Again = nil, true
	b.Stage("Bring the API back", lanes...)
	b.Warn("%s, so the masters are repaired first, and the rest is planned afterwards", c.Snap.Outage)
	return true
}

// withoutNewImages leaves out those that only a later rollout starts. A site's mirror may lack them, and the outage must not wait for that.
func withoutNewImages(h *cluster.Host, steps []plan.Step) (kept []plan.Step) {
	disk := h.Disk()
	needed := func(ref string) bool {
		isEtcd := strings.HasPrefix(ref, artifacts.Etcd(""))
		return ref != artifacts.Enforcer() && !strings.HasPrefix(ref, artifacts.Registry("")) && (!isEtcd || ref == artifacts.Etcd(disk.RepairedEtcdTag()))
	}
	for _, s := range steps {
		if load, imports := s.Action.(step.ImportImages); imports {
			if load.Images = lists.Filter(load.Images, needed); len(load.Images) == 0 {
				continue
			}
			s.Action = load
		}
		kept = append(kept, s)
	}
	return kept
}

// interrupted lists the hosts on which an update began and did not end. A worker's can be judged only through the API.
func interrupted(c *cluster.View) []*cluster.Host {
	return lists.Filter(c.Wanted, func(h *cluster.Host) bool {
		return c.Snap.HasPKI && h.Active() && h.Facts.Stamps.Updating() && h.Started() && !c.Snap.Superseded(h.Seen) && (h.Master || c.Snap.API != nil)
	})
}

// settleUpdates keeps or takes back each interrupted update. What follows depends on which, so it is planned afterwards.
func settleUpdates(c *cluster.View, b *plan.Builder) {
	b.Record, b.Again, b.Problems, b.Removes = *c.Snap.Record, true, nil, nil
	b.Via = cluster.Nodes(lists.Filter(c.Hosts, (*cluster.Host).Serves))
	plan.Together(b, "Settle interrupted updates", interrupted(c), func(h *cluster.Host) []plan.Step {
		way := h.Facts.Stamps.WayBack()
		settle := step.SettleUpdate{NotReady: !h.Ready(), OneWay: way == snapshot.NoWayBack, StillDown: way == snapshot.ToDown && !h.Serves()}
		if settle.Takeover = h.Inherited; settle.Takeover {
			return []plan.Step{h.Step(settle).Disrupting("puts the old files back, and restarts containerd and kubelet")}
		}
		if settle.OneWay {
			settle.EtcdTag = h.Facts.EtcdTag
		}
		return []plan.Step{h.Step(settle).Disrupting("restarts what it had changed, and puts the old files back if the host does not work")}
	})
	b.Warn("an earlier update was interrupted; the rest is planned once that is settled")
}
