package status

import (
	"fmt"

	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// addEtcd lists the members, and warns while defragmenting can still keep them from their quota.
func (r *Report) addEtcd(snap *snapshot.Snapshot) {
	if snap.Etcd == nil {
		return
	}
	r.Etcd = snap.Etcd.WithQuota(render.EtcdQuota(snap.Live))
	for _, m := range r.Etcd {
		if !m.Space.Tight() || m.Alarm == quorum.NoSpace {
			continue
		}
		remedy := "give back what is free with: installer defrag"
		if (quorum.Space{Size: m.Space.InUse, Quota: m.Space.Quota}).Tight() {
			remedy = "delete what fills it, or raise the quota, and run: installer defrag"
		}
		r.Warnings = append(r.Warnings, fmt.Sprintf("etcd's database on %s takes %s; %s", m, m.Space, remedy))
	}
}
