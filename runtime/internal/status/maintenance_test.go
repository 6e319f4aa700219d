package status

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

func TestAMasterInMaintenanceCountsAgainstQuorumAlsoWhileItRuns(t *testing.T) {
	// A letter is a master: in maintenance, healthy or down.
	for masters, want := range map[string]string{
		"m":     "the API stops when it is away",
		"mh":    "the API stops when it is away",
		"mhh":   "no other master may fail",
		"mhd":   "the API stops when it is away",
		"mhhhh": "only 1 more of the masters may fail",
		"mmhhh": "no other master may fail",
	} {
		snap := &snapshot.Snapshot{Record: new(record.Cluster)}
		for i, state := range masters {
			ip, name := netip.AddrFrom4([4]byte{192, 0, 2, byte(11 + i)}), fmt.Sprint("m", i+1)
			h := &snapshot.Host{Spec: clusterfile.Host{Address: ip.String(), Maintenance: state == 'm'}}
			snap.Hosts, snap.Etcd = append(snap.Hosts, h), append(snap.Etcd, quorum.Member{Name: name, IP: ip, Healthy: state != 'd'})
			snap.Record.Members = append(snap.Record.Members, record.Member{ID: h.ID(), Name: name, Role: record.Master, NodeIP: []netip.Addr{ip}, State: record.Active})
		}
		r := new(Report)
		r.addHost(snap, record.Identity{}, snap.Hosts[0], false, snap.Now)
		if r.Hosts[0].State != "maintenance" || r.Problems != nil || !strings.HasSuffix(strings.Join(r.Warnings, ""), "still counts against etcd's quorum, so "+want) {
			t.Errorf("with %s: %+v", masters, r)
		}
	}
}

func TestTheMarkDoesNotHideAMasterFromBeforeARestore(t *testing.T) {
	snap := &snapshot.Snapshot{Record: new(record.Cluster)}
	for epoch, address := range []string{"192.0.2.11", "192.0.2.12"} {
		h := &snapshot.Host{Spec: clusterfile.Host{Address: address, Maintenance: true}, Listed: true}
		h.Facts = &snapshot.Facts{Record: new(record.Host), ClusterRecord: &record.Cluster{Epoch: epoch}}
		snap.Hosts = append(snap.Hosts, h)
		snap.Record.Members = append(snap.Record.Members, record.Member{ID: h.ID(), Role: record.Master, State: record.Active})
	}
	snap.Live = new(clusterfile.Cluster)
	r := new(Report)
	r.addHost(snap, record.Identity{}, snap.Hosts[0], false, snap.Now)
	if r.Hosts[0].State != "superseded" || !strings.Contains(strings.Join(r.Problems, ""), "take its mark for maintenance off") {
		t.Errorf("got %+v", r)
	}
}
