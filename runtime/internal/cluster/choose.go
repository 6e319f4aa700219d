package cluster

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

var nodeName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

// Pick selects observed hosts.
type Pick func(*snapshot.Host) bool

// All picks every host.
func All(*snapshot.Host) bool { return true }

// None picks no host.
func None(*snapshot.Host) bool { return false }

// Named picks the hosts with these IDs.
func Named(ids []string) Pick {
	has := lists.Set(ids)
	return func(h *snapshot.Host) bool { return has(h.ID()) }
}

// Choose fills in the hosts. Of the listed ones that may be touched it settles those that it wants, with one name and one address each.
func (c *View) Choose(wants, removes Pick) (reasons refusal.Reasons) {
	for _, seen := range c.Snap.Hosts {
		h := c.known(seen, removes(seen))
		c.add(h)
		switch {
		case h.leaving:
			c.Leaving = append(c.Leaving, h)
		case h.Facts != nil && seen.Listed && wants(seen):
			reasons = append(reasons, c.Want(h)...)
		}
	}
	c.discountMaintenance()
	return append(reasons, c.twins()...)
}

// List fills in the hosts for a plan that installs none, and needs no settings.
func (c *View) List() {
	c.pools = PoolsByHost(c.Snap.Live)
	for _, seen := range c.Snap.Hosts {
		c.add(c.known(seen, false))
	}
}

// known gives a host the identity that its own record, or else the cluster's, has for it.
func (c *View) known(seen *snapshot.Host, leaving bool) *Host {
	h := &Host{view: c, Seen: seen, Node: plan.Node{ID: seen.ID()}, leaving: leaving}
	h.Member, _ = c.Snap.Member(h.ID)
	h.Name, h.Master = c.Snap.Name(seen), seen.Role == record.Master
	h.Pool = seen.Spec.Pool
	if pool, settled := c.pools[h.ID]; settled {
		h.Pool = pool
	}
	if c.Snap.Foreign(seen, c.Identity) == "" {
		h.Facts = seen.Facts
	}
	switch {
	case h.Ours():
		h.Record = *h.Facts.Record
		h.IPs, h.Master = h.Record.NodeIP, h.Record.Role == record.Master
		h.Inherited = h.Facts.Stamps.Inherited()
		h.NoSuperAdmin = h.Master && h.Started() && !h.Facts.Has(render.SuperAdminConf)
	case h.Member.State == record.Active || h.Member.ID != "" && leaving:
		h.Name, h.IPs, h.Master = h.Member.Name, h.Member.NodeIP, h.Member.Role == record.Master
	}
	return h
}

// Want settles a host and adds it to the wanted ones, or gives the reason against that.
func (c *View) Want(h *Host) refusal.Reasons {
	if c.Converges && !c.Creating() && hasMoved(h) {
		h.Former, h.IPs = h.IPs, nil
	}
	for _, settle := range []func(*Host) error{checkIdentity, settleAddresses, settlePaths, checkOtherNetworks} {
		if err := settle(h); err != nil {
			reason := refusal.Files.Of(err)
			reason.Host = h.Label()
			return refusal.Reasons{reason}
		}
	}
	c.Include(h)
	return nil
}

// hasMoved says whether a member has given up its node address, and the file says so. An address that is merely missing,
// as when a link is down, is no reason to wipe a host.
func hasMoved(h *Host) bool {
	if !h.Ours() || h.Facts.HoldsAll(h.IPs) {
		return false
	}
	if stated := h.Seen.Spec.NodeIP; len(stated) > 0 {
		return h.Facts.HoldsAll(stated) && !holdsAll(h.IPs, stated)
	}
	// The record has the new address once an earlier run has begun the move.
	return h.Member.Name != h.Name || !slices.Equal(h.Member.NodeIP, h.IPs)
}

func holdsAll(held, wanted []netip.Addr) bool {
	return !slices.ContainsFunc(wanted, func(ip netip.Addr) bool { return !slices.Contains(held, ip) })
}

func checkIdentity(h *Host) error {
	const rejoin = "a member keeps its role, name and address; to change one, delete the host and join it again"
	switch spec, arch := h.Seen.Spec, h.Facts.Arch; {
	case h.Master != (h.Seen.Role == record.Master):
		return refusal.Identity.Because("the file lists it as a %s, which it is not", h.Seen.Role).Fix(rejoin)
	case spec.Name != "" && spec.Name != h.Name:
		return refusal.Identity.Because("the file names it %s", spec.Name).Fix(rejoin)
	case h.IPs != nil && !holdsAll(h.IPs, spec.NodeIP):
		return refusal.Identity.Because("its node address is %s and the file says %s", h.IPs, spec.NodeIP).Fix(rejoin)
	case len(h.Name) > 63 || !nodeName.MatchString(h.Name) || strings.Split(h.Name, ".")[0] == "localhost":
		return refusal.Identity.Because("its host name %q cannot be a node's name", h.Name).Fix("give it a name in the file")
	case arch != "amd64" && arch != "arm64":
		return refusal.Identity.Because("its architecture is %s; only amd64 and arm64 are supported", arch)
	}
	return nil
}

// settlePaths gives a blank host the record of what the installer will own there.
func settlePaths(h *Host) error {
	f, files := h.Facts, h.Disk().Files
	h.Arch, h.HasZstd, h.Resolver, h.Taints = artifacts.Arch(f.Arch), f.Zstd, f.Resolver, h.Disk().Pool().Complete(h.Seen.Spec).Taints
	h.Size, h.Traits = render.Size{CPUs: f.CPUs, MemoryMiB: f.MemoryMiB}, f.Traits
	if h.Ours() {
		h.MaskSwap, h.Record.NodeIP = slices.Contains(h.Record.Files, render.SwapMask), h.IPs
		h.MasksKubeadm = slices.Contains(h.Record.Files, render.KubeadmMask)
		return nil
	}
	h.MaskSwap = f.Swap && h.Disk().Pool().SwapOff() && !f.Has(render.SwapMask)
	// A member that was adopted keeps its packages through a wipe.
	h.MasksKubeadm = h.Member.ID != "" && f.Has(render.PackagedDropIn)
	owned, inTheWay, err := files.Paths().Owned(h.Node.Node, f)
	h.Record = owned
	if err != nil || len(inTheWay) == 0 {
		return err
	}
	reason := refusal.Files.Because("these are in the way: %s", lists.Join(inTheWay))
	if f.Runs("containerd") && !files.Spec.Containerd.Existing {
		return reason.Fix("it runs containerd already; to use that one, set spec.containerd.existing: true")
	}
	return reason.Fix("move them away; the installer overwrites nothing that it did not make")
}

// checkOtherNetworks keeps a new node from turning Ready on a pod network that is not there.
func checkOtherNetworks(h *Host) error {
	others := h.view.Files.PodNetwork().Conflicts(h.Facts.CNIConfigs)
	if len(others) == 0 || h.Started() || h.Facts.Stamps.Networked() {
		return nil
	}
	return refusal.Files.Because("it has another pod network's %s, which containerd would use for its pods", lists.Join(others)).Fix("move that away")
}

// twins keeps names and addresses unique among the wanted hosts, the members and the Nodes.
func (c *View) twins() (reasons refusal.Reasons) {
	owners := map[string]string{}
	if c.Snap.API != nil {
		for name := range c.Snap.API.Nodes {
			if !c.Recorded(name) {
				owners["name "+name] = "a Node that installer did not join"
			}
		}
	}
	for _, m := range c.Snap.Record.Active() {
		if seen := c.Snap.Host(m.ID); seen != nil && seen.Listed || !c.Relisted(m) {
			owners["name "+m.Name], owners["address "+m.NodeIP[0].String()] = m.ID, m.ID
		}
	}
	for _, h := range c.Wanted {
		for _, what := range []string{"name " + h.Name, "address " + h.IP().String()} {
			if owner, taken := owners[what]; taken && owner != h.ID {
				reasons = append(reasons, refusal.Identity.On(h.Label(), "%s already has the %s", owner, what).
					Fix("give each host its own name and nodeIP, or delete the other first"))
			}
			owners[what] = h.ID
		}
	}
	return reasons
}
