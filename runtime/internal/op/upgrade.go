package op

import (
	"fmt"
	"maps"
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// EtcdVersionCheck is what spec.preflight.ignore names to let etcd change its minor from any patch.
const EtcdVersionCheck = "etcd-version"

// kubeletSkew is how many minors a kubelet may be behind the API servers.
const kubeletSkew = 3

// versionChanges says whether any master has another version than the settings, and refuses those that etcd has left behind.
func versionChanges(c *cluster.View, b *plan.Builder) bool {
	if c.Snap.Live == nil {
		return false
	}
	oldest, newest := c.Versions()
	if c.EtcdAhead(c.Files.Release) {
		b.Refuse(refusal.Version.Because("an upgrade from %s has begun: a master has the etcd of the next minor, which cannot be taken back", oldest).
			Fix("set spec.kubernetes to that upgrade's version again, and run installer apply"))
		return false
	}
	return oldest != c.Files.Release.Kubernetes || newest != c.Files.Release.Kubernetes
}

func refuseMidUpgrade(c *cluster.View, b *plan.Builder) {
	if versionChanges(c, b) {
		oldest, newest := c.Versions()
		b.Refuse(refusal.Version.Because("an upgrade from %s to %s has begun", oldest, newest).Fix("finish it first: set spec.kubernetes to %s, and run installer apply", newest))
	}
}

// checkUpgradePath holds the file's version against the version skew policy.
func checkUpgradePath(c *cluster.View, b *plan.Builder) {
	if !versionChanges(c, b) {
		return
	}
	oldest, newest := c.Versions()
	switch target := c.Files.Release.Kubernetes; {
	case !c.Created():
		b.Refuse(refusal.Version.Because("spec.kubernetes is %s, and the first install began with %s", target, oldest).
			Fix("finish it with that version, or start over with: installer reset"))
	case artifacts.Older(target, newest):
		b.Refuse(refusal.Version.Because("spec.kubernetes is %s, and the cluster has %s: Kubernetes cannot be downgraded", target, newest).
			Fix("set %s or later; the only way back is a backup from before the upgrade: installer restore --from FILE", newest))
	case artifacts.Minor(target) > artifacts.Minor(oldest)+1:
		var path []string
		for minor := artifacts.Minor(oldest) + 1; minor < artifacts.Minor(target); minor++ {
			path = append(path, fmt.Sprintf("v1.%d.x", minor))
		}
		b.Refuse(refusal.Version.Because("spec.kubernetes is %s, and the cluster has %s: an upgrade cannot skip a minor", target, oldest).
			Fix("set and apply each of these in turn: %s", lists.Join(append(path, target))))
	case c.Snap.API != nil:
		for _, name := range slices.Sorted(maps.Keys(c.Snap.API.Nodes)) {
			version := c.Snap.API.Nodes[name].Version
			if minor := artifacts.Minor(version); minor > artifacts.Minor(target) || minor > 0 && minor < artifacts.Minor(target)-kubeletSkew {
				b.Refuse(refusal.Version.Because("%s has kubelet %s, which cannot work with API servers of %s", name, version, target).
					Fix("bring that node to %s, or delete it", oldest))
			}
		}
	}
}

func requireAllMasters(c *cluster.View, b *plan.Builder) {
	remedy := "bring it back, or remove it with installer delete, before this change"
	// Once an upgrade has begun, a master can be repaired only at the new version.
	if c.UpgradeAhead() {
		remedy = "set the cluster's present version and run installer apply to repair it, or remove it with installer delete"
	}
	masters := slices.Concat(c.Masters(), heldMasters(c))
	for _, member := range c.Snap.Etcd {
		i := slices.IndexFunc(masters, func(h *cluster.Host) bool { return h.IP() == member.IP })
		if away, _ := c.Etcd.At(member.IP); away.Maintenance {
			// It takes changed settings when it returns, but must not return as an API server of an older release.
			if c.Upgrading() {
				b.Refuse(refusal.Health.Because("master %s is in maintenance, and an upgrade needs every master", member).Fix("end its maintenance first"))
			}
		} else if i < 0 {
			b.Refuse(refusal.Health.Because("master %s does not answer or is not in the file, and masters change only all together", member).Fix("list it and %s", remedy))
		} else if h := masters[i]; c.UpgradeAhead() && (!h.Rolls() || !h.Serves() || !h.Facts.Has(c.Files.StaticPods()...)) {
			b.Refuse(refusal.Health.On(h.Label(), "its etcd or API server is not healthy, and an upgrade needs every master").Fix("%s", remedy))
		}
	}
}

func requireAllWorkers(c *cluster.View, b *plan.Builder) {
	for _, m := range c.Snap.Record.Active() {
		fault := "does not answer or is not in the file"
		if h := c.WantedNamed(m.Name); h != nil {
			if !h.Rolls() || h.Ready() || !c.Files.PodNetwork().Managed() {
				continue
			}
			fault = "is not Ready"
		} else if seen := c.Snap.Host(m.ID); c.Partial || seen != nil && c.Snap.InMaintenance(seen) {
			continue
		}
		if m.Role == record.Worker {
			b.Refuse(refusal.Health.Because("%s %s, so the upgrade may leave it behind", snapshot.Label(m.Name, m.ID), fault).
				Fix("fix or delete it, or add %s to spec.preflight.ignore and apply again once it is back", refusal.Health))
		}
	}
}
