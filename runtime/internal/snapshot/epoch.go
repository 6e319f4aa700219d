package snapshot

import "time"

// epochOf is the last restore that the host knows of.
func epochOf(f *Facts) int {
	epoch := f.Stamps.reattached()
	if f.ClusterRecord != nil {
		epoch = max(epoch, f.ClusterRecord.Epoch)
	}
	return epoch
}

// Epoch is the last restore of a cluster that any host knows of. Workers know too, which tells
// when the only masters that answer are those that a restore left behind.
func (s *Snapshot) Epoch(clusterID string) (epoch int) {
	for _, h := range s.Hosts {
		if h.Facts != nil && h.Facts.Record != nil && h.Facts.Record.Cluster.ID == clusterID {
			epoch = max(epoch, epochOf(h.Facts))
		}
	}
	return epoch
}

// Superseded says whether the host is a master whose etcd is from before the last restore, and so another etcd
// than the cluster's. A master's copy of the record is replaced only once that data is out of the way.
func (s *Snapshot) Superseded(h *Host) bool {
	f := h.Facts
	if f == nil || f.Record == nil || f.ClusterRecord == nil {
		return false
	}
	own := f.ClusterRecord
	// The seed is the exception: it stores the record first, which is what commits the restore.
	unseeded := own.Restoring != nil && own.Restoring.Seed == f.Record.Name && !f.Stamps.Seeded(own.Epoch)
	return unseeded || own.Epoch < s.Epoch(f.Record.Cluster.ID)
}

// EpochTime writes an epoch for people.
func EpochTime(epoch int) string { return time.Unix(int64(epoch), 0).UTC().Format(time.RFC3339) }
