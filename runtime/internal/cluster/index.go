package cluster

import (
	"net/netip"
	"slices"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// index answers what planning asks about every host, so that no answer takes a search of all the others.
type index struct {
	// members has the record's by name, listed the file's hosts by the name in their own record, and hosts the view's by name.
	members map[string][]record.Member
	listed  map[string][]*snapshot.Host
	hosts   map[string][]*Host
	// names and addresses have the IDs of the active members and wanted hosts that hold each.
	names     map[string][]string
	addresses map[netip.Addr][]string

	masters, wantedMasters []*Host
}

// See makes this the snapshot of a view that has no hosts yet.
func (c *View) See(snap *snapshot.Snapshot) {
	recorded := lists.Filter(snap.Hosts, func(h *snapshot.Host) bool { return h.Listed && h.Facts != nil && h.Facts.Record != nil })
	c.Snap, c.index = snap, index{
		listed: lists.GroupBy(recorded, func(h *snapshot.Host) string { return h.Facts.Record.Name }),
		hosts:  map[string][]*Host{}, names: map[string][]string{}, addresses: map[netip.Addr][]string{},
	}
	if snap.Record != nil {
		c.index.members = lists.GroupBy(snap.Record.Members, func(m record.Member) string { return m.Name })
	}
	for _, m := range snap.Record.Active() {
		c.index.hold(m.ID, m.Name, m.NodeIP)
	}
}

func (x *index) hold(id, name string, ips []netip.Addr) {
	x.names[name] = append(x.names[name], id)
	if len(ips) > 0 {
		x.addresses[ips[0]] = append(x.addresses[ips[0]], id)
	}
}

func (c *View) add(h *Host) {
	c.Hosts, c.index.hosts[h.Name] = append(c.Hosts, h), append(c.index.hosts[h.Name], h)
	if h.Master {
		c.index.masters = append(c.index.masters, h)
	}
}

// Include adds hosts to the wanted ones as they are. Want settles one first.
func (c *View) Include(hosts ...*Host) {
	for _, h := range hosts {
		c.Wanted, h.wanted = append(c.Wanted, h), true
		c.index.hold(h.ID, h.Name, h.IPs)
		if h.Master {
			c.index.wantedMasters = append(c.index.wantedMasters, h)
		}
	}
}

// Masters gives the wanted masters.
func (c *View) Masters() []*Host { return slices.Clone(c.index.wantedMasters) }

// AllMasters gives every observed master, wanted or not.
func (c *View) AllMasters() []*Host { return slices.Clone(c.index.masters) }

// WantedNamed gives the wanted host with this node name, or nil.
func (c *View) WantedNamed(name string) *Host {
	if i := slices.IndexFunc(c.index.hosts[name], (*Host).Wanted); i >= 0 {
		return c.index.hosts[name][i]
	}
	return nil
}

// MembersNamed gives the record's members, in any state, with this node name.
func (c *View) MembersNamed(name string) []record.Member { return c.index.members[name] }

// Relisted says whether the file lists the member's machine under another SSH address.
func (c *View) Relisted(m record.Member) bool {
	return slices.ContainsFunc(c.index.listed[m.Name], func(h *snapshot.Host) bool {
		return h.ID() != m.ID && c.Snap.Ours(h, c.Identity) && slices.Equal(h.Facts.Record.NodeIP, m.NodeIP)
	})
}

// Recorded says whether a Node of this name is the installer's. A name that was removed is anyone's to take.
func (c *View) Recorded(name string) bool {
	holds := func(h *Host) bool { return h.Ours() && h.Facts.Has(render.KubeletConf) }
	return slices.ContainsFunc(c.MembersNamed(name), NotRemoved) || slices.ContainsFunc(c.index.hosts[name], holds)
}

// Replaced says that another host has since taken its name or address, so that those are not its to remove.
func (h *Host) Replaced() bool {
	x, other := &h.view.index, func(id string) bool { return id != h.ID }
	return slices.ContainsFunc(x.names[h.Name], other) || len(h.IPs) > 0 && slices.ContainsFunc(x.addresses[h.IP()], other)
}
