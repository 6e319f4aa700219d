package snapshot

import (
	"fmt"
	"slices"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
)

// Identify finds the cluster that a file of this name means: the one on its masters, or else on its workers.
// It gives the zero Identity if there is none, and an error if the hosts disagree.
func (s *Snapshot) Identify(name string) (record.Identity, error) {
	for _, role := range []record.Role{record.Master, record.Worker} {
		var first *Host
		for _, h := range s.Hosts {
			if !h.Listed || h.Role != role || h.Facts == nil || h.Facts.Record == nil || h.Facts.Record.Cluster.Name != name {
				continue
			}
			if first == nil {
				first = h
			}
			if a, b := first.Facts.Record.Cluster.ID, h.Facts.Record.Cluster.ID; a != b {
				return record.Identity{}, refusal.Access.Because("%s and %s belong to different clusters, both named %s (IDs %s and %s)", s.Label(first), s.Label(h), name, a, b).
					Fix("take the host that is not yours out of the file")
			}
			// A host that never started may still name the CA of an earlier try.
			if !first.Facts.Stamps.Started() && h.Facts.Stamps.Started() {
				first = h
			}
		}
		if first != nil {
			return first.Facts.Record.Cluster, nil
		}
	}
	return record.Identity{}, nil
}

// Ours says whether the host carries the record of this cluster.
func (s *Snapshot) Ours(h *Host, cluster record.Identity) bool {
	return h.Facts != nil && h.Facts.Record != nil && s.Foreign(h, cluster) == ""
}

// Foreign says why the host belongs to something other than this cluster, or "" if nothing shows that it does.
func (s *Snapshot) Foreign(h *Host, cluster record.Identity) string {
	f := h.Facts
	switch {
	case f == nil:
		return ""
	case f.Record != nil && f.Record.Cluster.ID != cluster.ID:
		return fmt.Sprintf("it belongs to another cluster, %s (ID %s)", f.Record.Cluster.Name, f.Record.Cluster.ID)
	case f.Record != nil && f.Stamps.Started() && f.CA != "" && !s.gaveCA(f):
		return fmt.Sprintf("it has since been joined to a cluster with another CA (%s)", f.CA)
	case f.Record != nil && f.Stamps.Started() && !cluster.Is(f.Record.Cluster):
		return fmt.Sprintf("it belongs to an earlier cluster of this name, with another CA (%s)", f.Record.Cluster.CA)
	case f.Record != nil:
		return ""
	case slices.Contains(f.DamagedRecords, record.HostPath):
		return "its " + record.HostPath + " is damaged, and no master that answers knows it as a member under this address"
	}
	for _, sign := range []string{"/etc/kubernetes/kubelet.conf", "/etc/kubernetes/admin.conf", "/etc/kubernetes/pki/ca.crt"} {
		if f.Has(sign) {
			return "it belongs to a cluster that installer did not build (it has " + sign + "; installer adopt takes over one of kubeadm's)"
		}
	}
	if f.Runs("kubelet") || f.EtcdData || f.Paths["/etc/kubernetes/manifests"] == FullFolder {
		return "it belongs to a cluster that installer did not build (it has a running kubelet, static pods or etcd data)"
	}
	return ""
}

// gaveCA says whether the host has its CA from the cluster of its record, which may have rotated that since.
func (s *Snapshot) gaveCA(f *Facts) bool {
	// With no record to tell, a master's note of the file does, or a worker's second copy. Only the installer writes those.
	const ca = "/etc/kubernetes/pki/ca.crt"
	noted := f.Sums[ca] != "" && (f.Sums[ca] == f.Made[ca] || f.Sums[ca] == f.Sums["/etc/installer/vip/ca.crt"])
	return f.CA == f.Record.Cluster.CA || f.ClusterRecord.HasHad(f.CA) || s.Record.HasHad(f.CA) || noted
}
