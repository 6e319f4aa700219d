package cluster

import (
	"maps"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Host is an observed host with all that planning has settled about it.
type Host struct {
	plan.Node
	Seen *snapshot.Host
	// Facts is nil for a host that must not be touched, and describes a blank host once a wipe is planned.
	Facts *snapshot.Facts
	// Member is its entry in the cluster's record, if it has one.
	Member record.Member
	// Wipe says why the host must be wiped before it is installed again.
	Wipe string
	// Former are the addresses of a member that has moved.
	Former clusterfile.Addresses
	// Planned is what its repair and rollout bring or need, so that no other step brings it too.
	Planned Planned

	view            *View
	wanted, leaving bool
	// groups remembers the answer of Disk.Groups.
	groups []render.Group
}

// Planned is the part of a host's plan that its other steps must know of.
type Planned struct {
	Components []render.Component
	Groups     []render.GroupName
	Hooks      []string
	// EtcdTag is the one that its repair starts, if that makes etcd again.
	EtcdTag string
	// Images must be imported beforehand.
	Images []string
}

// IsMaster is Master as a function.
func (h *Host) IsMaster() bool { return h.Master }

// IsWorker is its opposite.
func (h *Host) IsWorker() bool { return !h.Master }

// Wanted says whether the plan installs or repairs the host.
func (h *Host) Wanted() bool { return h.wanted }

// Stays says that the plan does not remove it.
func (h *Host) Stays() bool { return !h.leaving }

// Ours says that it answers, and carries this cluster's record.
func (h *Host) Ours() bool { return h.Facts != nil && h.Facts.Record != nil }

// Kept says that it is ours, and that no wipe has begun.
func (h *Host) Kept() bool { return h.Ours() && !h.Facts.Stamps.Wiping() }

// Active says that it is kept, and a member in the cluster's record.
func (h *Host) Active() bool { return h.Kept() && h.Member.State == record.Active }

// Deleted says that the cluster's record has it as a former member.
func (h *Host) Deleted() bool { return h.Member.ID != "" && h.Member.State != record.Active }

// Started says that kubeadm has finished on it.
func (h *Host) Started() bool { return h.Facts.Stamps.Started() }

// MayHaveRun says whether a control plane may ever have run on it.
func (h *Host) MayHaveRun() bool {
	return h.Facts.EtcdData || h.Facts.Has(render.EtcdManifest) || h.Facts.Has(render.APIManifest) || h.Started()
}

// KubeNode gives its Node object, if the API answers and has one.
func (h *Host) KubeNode() (node snapshot.Node, registered bool) {
	if api := h.view.Snap.API; api != nil {
		node, registered = api.Nodes[h.Name]
	}
	return node, registered
}

// Registered says that it has a Node.
func (h *Host) Registered() bool { _, registered := h.KubeNode(); return registered }

// Ready says that its Node is.
func (h *Host) Ready() bool { node, _ := h.KubeNode(); return node.Ready }

// Votes says that etcd's member at its address is healthy.
func (h *Host) Votes() bool {
	member, _ := h.view.Snap.Etcd.At(h.IP())
	return member.Healthy
}

// Serves says that it is a master whose etcd and API server work.
func (h *Host) Serves() bool {
	if !h.Master || !h.Ours() {
		return false
	}
	member, _ := h.view.Snap.Etcd.At(h.IP())
	return h.Seen.APIReady && member.Healthy && !member.Learner
}

// Running says that it is a master that was started and has its data. Whatever else it lacks, it is never started
// afresh: it is repaired by an update, which keeps its old files.
func (h *Host) Running() bool {
	c := h.view
	if !h.Master || !h.Ours() || !h.Started() || c.Stacked && !h.Facts.EtcdData || c.Rebuilds || c.Creating() {
		return false
	}
	if c.Snap.Etcd == nil {
		return h.Active() && !c.Snap.Superseded(h.Seen)
	}
	member, inEtcd := c.Snap.Etcd.At(h.IP())
	return inEtcd && !member.Learner
}

// Rolls says that it is a registered, working member. A change reaches such a host in its turn, behind health checks.
func (h *Host) Rolls() bool {
	if !h.view.Converges || h.view.Snap.Etcd == nil || !h.Registered() || !h.Ours() {
		return false
	}
	if !h.Master {
		return h.Started() && len(h.Disk().LostLogin()) == 0
	}
	return h.Running()
}

// InUse says that a change could take something down on it.
func (h *Host) InUse() bool { return h.Rolls() || h.view.Converges && h.Running() }

// LostData says that etcd counts on data that it no longer has.
func (h *Host) LostData() bool {
	member, _ := h.view.Snap.Etcd.At(h.IP())
	return member.Started && !h.Facts.EtcdData
}

// MustStart says that a master which is not running has yet to be started, or started again.
func (h *Host) MustStart() bool {
	f := h.Facts
	return !h.Started() || !f.Has(h.view.Files.StaticPods()...) || len(h.Disk().BadKeys()) > 0 || f.EtcdSealed && !f.EtcdData
}

// InCluster says that the Node and the etcd member that match it are really its own.
func (h *Host) InCluster() bool {
	// Whatever has the name of a host that is long gone was joined by someone else.
	gone := !h.Ours() && (h.Member.State == record.Removed || h.Member.State == record.Abandoned && h.Facts == nil && h.Seen.Facts != nil)
	return len(h.IPs) > 0 && !gone && !h.Replaced()
}

// EtcdMember gives its own member, if it has one.
func (h *Host) EtcdMember() (quorum.Member, bool) {
	// A host is abandoned only after its member has gone, so one at its address is another's.
	if !h.Master || !h.InCluster() || h.Member.State == record.Abandoned && !h.Ours() {
		return quorum.Member{}, false
	}
	return h.view.Snap.Etcd.At(h.IP())
}

// AtFormerAddress gives the host as etcd knows it.
func (h *Host) AtFormerAddress() plan.Node {
	n := h.Node
	if h.Former != nil {
		n.IPs = h.Former
	}
	return n
}

// PlanWipe makes the rest of the plan treat the host as the wipe will leave it.
func (h *Host) PlanWipe(why string) {
	blank, old := *h.Facts, h.Facts.Record
	blank.Record, blank.ClusterRecord, blank.Stamps, blank.Sums = nil, nil, nil, nil
	blank.EtcdData, blank.EtcdSealed, blank.Active, blank.Unsure, blank.Images, blank.Made = false, false, nil, nil, nil, nil
	blank.Held, blank.Stored, blank.Broken = registry.Held{}, nil, nil
	blank.Paths = maps.Clone(blank.Paths)
	maps.DeleteFunc(blank.Paths, func(path string, _ snapshot.PathKind) bool {
		below := func(dir string) bool { return strings.HasPrefix(path, dir+"/") }
		return slices.Contains(old.Files, path) || slices.Contains(old.Folders, path) ||
			slices.ContainsFunc(old.Contents, below) || strings.HasPrefix(path, "/etc/installer")
	})
	for _, dir := range old.Contents {
		if blank.Has(dir) {
			blank.Paths[dir] = snapshot.EmptyFolder
		}
	}
	// The record stays as it is: it lists the same paths as a new one would.
	h.Facts, h.Wipe, h.Inherited = &blank, why, false
}

// PlanStop makes the rest of the plan treat a master as never started, since a restore sets its data aside.
func (h *Host) PlanStop() {
	f := *h.Facts
	f.Stamps, f.Paths, f.EtcdData, f.EtcdSealed = f.Stamps.Stopped(), maps.Clone(f.Paths), false, false
	f.Active = lists.Filter(f.Active, func(unit string) bool { return unit == "containerd" || unit == render.RenewalTimer })
	for _, manifest := range render.ControlPlane() {
		delete(f.Paths, manifest)
	}
	h.Facts, h.Inherited = &f, false
}
