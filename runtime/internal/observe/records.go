package observe

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// readRecord finds the cluster's record among the masters' copies, and with it stands in for hosts' own damaged records.
func (o *Observer) readRecord() (err error) {
	s := &o.Snapshot
	// A master's copy of the cluster's record tells what it is, even if it is the only master.
	for _, h := range s.Hosts {
		if h.Facts != nil && h.Facts.ClusterRecord != nil {
			rebuild(h, h.Facts.ClusterRecord)
		}
	}
	s.Live = nil
	s.Record = newest(s, o.Identity())
	s.Index()
	if s.Record == nil {
		return nil
	}
	if s.Live, err = s.Record.Live(); err != nil {
		return fmt.Errorf("the cluster's stored settings cannot be read; a newer installer may have written them:\n%w", err)
	}
	for _, h := range s.Hosts {
		rebuild(h, s.Record)
	}
	return nil
}

// newest gives the copy of the highest generation, and of several that differ the one that most masters hold.
func newest(s *snapshot.Snapshot, identity record.Identity) *record.Cluster {
	var copies []*record.Cluster
	for _, h := range s.Hosts {
		if s.Ours(h, identity) && h.Facts.ClusterRecord != nil {
			copies = append(copies, h.Facts.ClusterRecord)
		}
	}
	if len(copies) == 0 {
		return nil
	}
	holders := map[*record.Cluster]int{}
	for _, a := range copies {
		for _, b := range copies {
			if bytes.Equal(record.Encode(*a), record.Encode(*b)) {
				holders[a]++
			}
		}
	}
	return slices.MaxFunc(copies, func(a, b *record.Cluster) int { return cmp.Or(a.Generation-b.Generation, holders[a]-holders[b]) })
}

// rebuild gives a record to a host that has lost its own, if it has the cluster's CA and the addresses of a member.
func rebuild(h *snapshot.Host, cluster *record.Cluster) {
	f := h.Facts
	if f == nil || f.Record != nil || !cluster.HasHad(f.CA) {
		return
	}
	damaged := slices.Contains(f.DamagedRecords, record.HostPath)
	member, known := cluster.Member(h.ID())
	if !known || !f.HoldsAll(member.NodeIP) || !damaged && !f.Stamps.Started() {
		return
	}
	// Settings that cannot be read are reported for the record that counts.
	if rebuilt, err := rebuiltRecord(member, cluster, f); err == nil {
		f.Record = rebuilt
		if !damaged {
			f.DamagedRecords = append(f.DamagedRecords, record.HostPath)
		}
	}
}

func rebuiltRecord(member record.Member, cluster *record.Cluster, f *snapshot.Facts) (*record.Host, error) {
	live, err := cluster.Live()
	if err != nil {
		return nil, err
	}
	files, err := render.New(live)
	if err != nil {
		return nil, err
	}
	return files.Paths().Rebuilt(member, cluster.Cluster, f)
}
