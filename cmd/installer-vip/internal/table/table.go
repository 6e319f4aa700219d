// Package table describes the kernel's table for the VIP as plain data.
package table

import (
	"maps"
	"net/netip"
	"slices"
)

// Role is what a master in the table receives.
type Role int

const (
	// Draining masters keep their flows and get no new ones.
	Draining Role = iota + 1
	// Routed masters get new connections.
	Routed
)

// Table holds the masters that may have flows. Flows to any other are cut.
type Table map[netip.Addr]Role

// Routed returns the masters that get new connections, sorted.
func (t Table) Routed() []netip.Addr {
	return slices.DeleteFunc(t.addresses(), func(a netip.Addr) bool { return t[a] != Routed })
}

func (t Table) addresses() []netip.Addr {
	return slices.SortedFunc(maps.Keys(t), netip.Addr.Compare)
}

// Change moves one master between roles. The zero Role means not in the table.
type Change struct {
	Address  netip.Addr
	From, To Role
}

// Diff returns the fewest changes that turn have into want. Masters are routed
// before any is taken out, so new connections have somewhere to go throughout.
func Diff(have, want Table) []Change {
	var changes []Change
	all := Table{}
	maps.Copy(all, have)
	maps.Copy(all, want)
	for _, a := range all.addresses() {
		if have[a] != want[a] {
			changes = append(changes, Change{Address: a, From: have[a], To: want[a]})
		}
	}
	slices.SortStableFunc(changes, func(a, b Change) int { return int(b.To - a.To) })
	return changes
}
