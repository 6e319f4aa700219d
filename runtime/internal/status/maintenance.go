package status

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// inMaintenance gives the node addresses of the masters that may be away.
func inMaintenance(snap *snapshot.Snapshot) (masters []netip.Addr) {
	for _, h := range snap.Hosts {
		if member, _ := snap.Member(h.ID()); snap.InMaintenance(h) && member.Role == record.Master {
			masters = append(masters, member.NodeIP[0])
		}
	}
	return masters
}

// describeMaintenance tells of a host that may be away, and of what that leaves of etcd's quorum.
func describeMaintenance(snap *snapshot.Snapshot, h *snapshot.Host) string {
	text := snap.Label(h) + " is in maintenance"
	if h.Facts == nil {
		text += ", and does not answer"
	}
	member, _ := snap.Member(h.ID())
	if !slices.Contains(snap.Etcd.Voters(), member.NodeIP[0]) {
		return text
	}
	members := snap.Etcd
	for _, ip := range inMaintenance(snap) {
		members = members.InMaintenance(ip)
	}
	text += "; it still counts against etcd's quorum, so "
	switch spare := members.Spare(); {
	case spare < 0:
		return text + "the API stops when it is away"
	case spare == 0:
		return text + "no other master may fail"
	default:
		return text + fmt.Sprintf("only %d more of the masters may fail", spare)
	}
}
