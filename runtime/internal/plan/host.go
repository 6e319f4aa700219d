package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

var nodeName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

// host is an observed host with all that the planner has settled about it.
type host struct {
	Node
	seen *snapshot.Host
	// facts is nil for a host that must not be touched, and describes a blank host once a wipe is planned.
	facts  *snapshot.Facts
	member record.Member
	// wipe says why the host must be wiped before it is installed again.
	wipe string
	// former are the addresses of a member that has moved.
	former clusterfile.Addresses
	// repair is what a running master needs first, if its Repairs is set.
	repair  Step
	rollout rollout
}

func (h *host) ours() bool { return h.facts != nil && h.facts.Record != nil }

func (h *host) step(a Action) Step { return Step{Action: a, Node: h.Node} }

func (h *host) ref(a Action) Ref { return Ref{a, h.ID} }

func isMaster(h *host) bool { return h.Master }
func isWorker(h *host) bool { return !h.Master }

// as gives the host's entry in the cluster's record.
func (p *planner) as(h *host, state record.State) record.Member {
	role := record.Worker
	if h.Master {
		role = record.Master
	}
	return record.Member{ID: h.ID, Name: h.Name, Role: role, NodeIP: h.IPs, State: state, Login: record.LoginOf(p.file, h.seen.Spec)}
}

// known gives a host the identity that its own record, or else the cluster's, has for it.
func (p *planner) known(seen *snapshot.Host) *host {
	h := &host{seen: seen, Node: Node{ID: seen.ID()}}
	h.member, _ = p.snap.Record.Member(h.ID)
	h.Name, h.Master = p.snap.Name(seen), seen.Role == record.Master
	if p.snap.Foreign(seen, p.identity) == "" {
		h.facts = seen.Facts
	}
	switch {
	case h.ours():
		h.Record = *h.facts.Record
		h.IPs, h.Master = h.Record.NodeIP, h.Record.Role == record.Master
		h.NoSuperAdmin = h.Master && h.facts.Stamped(snapshot.Started) && !h.facts.Has(render.SuperAdminConf)
	case h.member.State == record.Active || h.member.ID != "" && p.removes(seen):
		h.Name, h.IPs, h.Master = h.member.Name, h.member.NodeIP, h.member.Role == record.Master
	}
	return h
}

// settleHosts gives each host one name and one address, and sorts the hosts into wanted and leaving.
func (p *planner) settleHosts() {
	for _, seen := range p.snap.Hosts {
		p.check = "identity"
		h := p.known(seen)
		p.hosts = append(p.hosts, h)
		switch {
		case p.removes(seen):
			p.leaving, p.Removes = append(p.leaving, h), append(p.Removes, h.ID)
		case h.facts != nil && seen.Listed && (p.intent.Verb == Apply || slices.Contains(p.intent.Targets, h.ID)):
			if err := p.settle(h); err != nil {
				p.refuse("%s: %v", h.Label(), err)
			} else {
				p.wanted = append(p.wanted, h)
			}
		}
	}
	p.check = "identity"
	p.refuseTwins()
}

func (p *planner) settle(h *host) error {
	spec, f := h.seen.Spec, h.facts
	const rejoin = "\n  a member keeps its role, name and address; to change one, delete the host and join it again"
	if p.hasMoved(h) {
		h.former, h.IPs = h.IPs, nil
	}
	switch {
	case h.Master != (h.seen.Role == record.Master):
		return fmt.Errorf("the file lists it as a %s, which it is not%s", h.seen.Role, rejoin)
	case spec.Name != "" && spec.Name != h.Name:
		return fmt.Errorf("the file names it %s%s", spec.Name, rejoin)
	case h.IPs != nil && slices.ContainsFunc(spec.NodeIP, func(ip netip.Addr) bool { return !slices.Contains(h.IPs, ip) }):
		return fmt.Errorf("its node address is %s and the file says %s%s", h.IPs, spec.NodeIP, rejoin)
	case len(h.Name) > 63 || !nodeName.MatchString(h.Name) || strings.Split(h.Name, ".")[0] == "localhost":
		return fmt.Errorf("its host name %q cannot be a node's name\n  give it a name in the file", h.Name)
	case f.Arch != "amd64" && f.Arch != "arm64":
		return fmt.Errorf("its architecture is %s; only amd64 and arm64 are supported", f.Arch)
	}
	if err := p.settleAddresses(h); err != nil {
		return err
	}
	h.Arch, h.HasZstd, h.Resolver, h.Taints = artifacts.Arch(f.Arch), f.Zstd, f.Resolver, spec.Taints
	if !h.ours() {
		return p.settleBelongings(h)
	}
	h.MaskSwap, h.Record.NodeIP = slices.Contains(h.Record.Files, render.SwapMask), h.IPs
	return p.refuseOtherNetworks(h)
}

// refuseOtherNetworks keeps a new node from turning Ready on a pod network that is not there.
func (p *planner) refuseOtherNetworks(h *host) error {
	others := filter(h.facts.CNIConfigs, func(path string) bool { return path != render.PodNetworkPath })
	if len(others) == 0 || p.Settings.Spec.Network.CNI != clusterfile.Flannel || h.facts.Stamped(snapshot.Started) || finished(h) {
		return nil
	}
	p.check = "files"
	return fmt.Errorf("it has another pod network's %s, which containerd would use for its pods\n  move that away", list(others))
}

func (p *planner) settleBelongings(h *host) error {
	p.check = "files"
	h.MaskSwap = h.facts.Swap && p.files.SwapOff && !h.facts.Has(render.SwapMask)
	belongings, inTheWay, err := p.files.Belongings(h.Node.Node, h.facts)
	if err == nil && len(inTheWay) > 0 {
		remedy := "move them away; the installer overwrites nothing that it did not make"
		if h.facts.Runs("containerd") && !p.Settings.Spec.Containerd.Existing {
			remedy = "it runs containerd already; to use that one, set spec.containerd.existing: true"
		}
		err = fmt.Errorf("these are in the way: %s\n  %s", strings.Join(inTheWay, ", "), remedy)
	}
	h.Record = belongings
	return cmp.Or(err, p.refuseOtherNetworks(h))
}

// settleAddresses picks one address for each of the cluster's families, the primary first.
func (p *planner) settleAddresses(h *host) error {
	f, stated := h.facts, h.IPs
	if stated == nil {
		stated = h.seen.Spec.NodeIP
	}
	ssh, err := netip.ParseAddr(h.seen.Spec.Address)
	if err != nil {
		ssh = h.seen.Peer
	}
	anchor, anchored := f.Holds(ssh)
	if len(stated) > 0 {
		anchor, anchored = f.Holds(stated[0])
	}

	h.IPs, h.Networks = nil, nil
	for _, subnet := range p.Settings.Spec.Network.ServiceSubnet {
		inFamily := func(ip netip.Addr) bool { return ip.Is4() == subnet.Addr().Is4() }
		candidates := filter(f.Addresses, func(a snapshot.Address) bool {
			switch {
			case slices.ContainsFunc(stated, inFamily):
				return inFamily(a.IP) && slices.Contains(stated, a.IP)
			case anchored && inFamily(anchor.IP):
				return a == anchor
			}
			return inFamily(a.IP) && (!anchored || a.Interface == anchor.Interface)
		})
		if len(candidates) != 1 {
			h.IPs = nil
			return unclearAddress(f, filter(stated, inFamily), subnet)
		}
		if network := candidates[0].Subnet; network.IsValid() {
			h.Networks = append(h.Networks, network)
		}
		if h.IPs = append(h.IPs, candidates[0].IP); len(h.IPs) == 1 {
			h.Interface, h.MTU = candidates[0].Interface, candidates[0].MTU
		}
	}
	return nil
}

func unclearAddress(f *snapshot.Facts, stated clusterfile.Addresses, subnet netip.Prefix) error {
	var held []string
	for _, a := range f.Addresses {
		held = append(held, fmt.Sprintf("%s on %s", a.IP, a.Interface))
	}
	if len(stated) > 0 {
		return fmt.Errorf("it does not hold its node address %s; it has %s\n  give that back, or write its new address or nodeIP in the file", stated, strings.Join(held, ", "))
	}
	family := "IPv6"
	if subnet.Addr().Is4() {
		family = "IPv4"
	}
	return fmt.Errorf("cannot tell its %s node address; it has %s\n  set nodeIP for it in the file", family, strings.Join(held, ", "))
}

// refuseTwins keeps names and addresses unique among the wanted hosts, the members and the Nodes.
func (p *planner) refuseTwins() {
	owners := map[string]string{}
	take := func(h *host, what string) {
		if owner, taken := owners[what]; taken && owner != h.ID {
			p.refuse("%s: %s already has the %s\n  give each host its own name and nodeIP, or delete the other first", h.Label(), owner, what)
		}
		owners[what] = h.ID
	}
	if p.snap.API != nil {
		for name := range p.snap.API.Nodes {
			if !p.recorded(name) {
				owners["name "+name] = "a Node that installer did not join"
			}
		}
	}
	for _, m := range p.snap.Record.Active() {
		if seen := p.snap.Host(m.ID); seen != nil && seen.Listed || !p.relisted(m) {
			owners["name "+m.Name], owners["address "+m.NodeIP[0].String()] = m.ID, m.ID
		}
	}
	for _, h := range p.wanted {
		take(h, "name "+h.Name)
		take(h, "address "+h.IP().String())
	}
}

// recorded says whether a Node of this name is the installer's. A name that was removed is anyone's to take.
func (p *planner) recorded(name string) bool {
	holds := func(h *host) bool { return h.ours() && h.Name == name && h.facts.Has(render.KubeletConf) }
	lists := func(m record.Member) bool { return m.Name == name && m.State != record.Removed }
	return p.snap.Record != nil && slices.ContainsFunc(p.snap.Record.Members, lists) || slices.ContainsFunc(p.hosts, holds)
}

// planWipe makes the rest of the plan treat the host as the wipe will leave it.
func (p *planner) planWipe(h *host, why string) {
	blank, old := *h.facts, h.facts.Record
	blank.Record, blank.ClusterRecord, blank.Stamps, blank.Sums = nil, nil, nil, nil
	blank.EtcdData, blank.EtcdSealed, blank.Active, blank.Unsure, blank.Images, blank.Made = false, false, nil, nil, nil, nil
	blank.Held = registry.Held{}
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
	// The record stays as it is: it lists the same belongings as a new one would.
	h.facts, h.wipe = &blank, why
}
