package runtime

import (
	"context"
	"net/netip"
	"time"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/status"
)

// Report is a cluster's state.
type Report struct {
	Name       string `json:"name"`
	ID         string `json:"id"`
	Kubernetes string `json:"kubernetes"`
	// Healthy says that there are no Problems. Drift alone does not make a cluster unhealthy.
	Healthy bool `json:"healthy"`
	// Reachable says that etcd and the API answered. If not, drift and cordons are unknown.
	Reachable bool         `json:"reachable"`
	Hosts     []HostReport `json:"hosts"`
	Etcd      []EtcdMember `json:"etcd"`
	// ExternalEtcd takes the place of Etcd if the masters run none.
	ExternalEtcd []EtcdEndpoint `json:"externalEtcd,omitempty"`
	// Snapshots is empty if etcd is external.
	Snapshots Snapshots `json:"snapshots,omitzero"`
	// Rotation is nil unless one has begun and not ended.
	Rotation *Rotation `json:"rotation,omitempty"`
	// Floating is nil unless the cluster has a floating address, and its API answers.
	Floating *Floating `json:"floating,omitempty"`
	// Drift is how the cluster differs from the file.
	Drift    []string `json:"drift"`
	Problems []string `json:"problems"`
	// Warnings are about what lies outside the cluster or may yet heal by itself, and leave it healthy.
	Warnings []string `json:"warnings,omitempty"`
}

// HostReport is one host's state.
type HostReport struct {
	Address string `json:"address"`
	Name    string `json:"name"`
	Role    string `json:"role"`
	// State is ready, not-ready, unknown (the API is down), unreachable, blank, incomplete, foreign, abandoned, superseded
	// or maintenance.
	// A host is ready only if every health check passes on it.
	State   string `json:"state"`
	Listed  bool   `json:"listed"`
	Version string `json:"version,omitempty"`
	// CertificatesExpire is when the first of the host's certificates does.
	CertificatesExpire time.Time `json:"certificatesExpire,omitzero"`
	// VIP is nil unless the host runs the VIP's program and that answered.
	VIP *VIPStatus `json:"vip,omitempty"`
	// LastSnapshot is when a master took its newest scheduled snapshot of etcd.
	LastSnapshot time.Time `json:"lastSnapshot,omitzero"`
	// Cordoned says that its Node takes no new pods.
	Cordoned bool `json:"cordoned,omitempty"`
}

// Snapshots tells of the newest scheduled snapshot of etcd on any master that answered.
type Snapshots struct {
	// Schedule is the cluster's. It may be never.
	Schedule string `json:"schedule"`
	// Host is the master's name, and Path the file there.
	Host  string    `json:"host,omitempty"`
	Path  string    `json:"path,omitempty"`
	Taken time.Time `json:"taken,omitzero"`
	// AgeSeconds is by that master's clock, and -1 if there is no snapshot.
	AgeSeconds int64 `json:"ageSeconds"`
}

// Floating is api.floatingAddress. Holder is the master that last claimed it, if any.
type Floating struct {
	Address netip.Addr `json:"address"`
	Holder  string     `json:"holder"`
}

// Rotation is a rotation of keys, as Rotate names them, at its stage: trust, switch or drop.
type Rotation struct {
	Keys  string    `json:"keys"`
	Stage string    `json:"stage"`
	Began time.Time `json:"began"`
	// Behind names the nodes that answer and have yet to reach that stage.
	Behind []string `json:"behind,omitempty"`
}

// VIPStatus is how one worker routes the API's virtual IP.
type VIPStatus struct {
	// Format and Version are those of the program that routes it.
	Format  int    `json:"format"`
	Version string `json:"version"`
	// Mode is ipvs, nftables, or none if the kernel has no table for the VIP.
	Mode     string       `json:"mode"`
	Backends []VIPBackend `json:"backends"`
}

// VIPBackend is one master as a worker sees it.
type VIPBackend struct {
	Address netip.Addr `json:"address"`
	// State is ready, not-ready, down or unknown.
	State string `json:"state"`
	// Routed says whether new connections go to this master.
	Routed bool `json:"routed"`
}

func describeVIP(status *vip.Status) *VIPStatus {
	if status == nil {
		return nil
	}
	described := &VIPStatus{status.Format, status.Version, status.Mode, []VIPBackend{}}
	for _, b := range status.Backends {
		described.Backends = append(described.Backends, VIPBackend{b.Address, b.State, b.Routed})
	}
	return described
}

// EtcdMember is one member of etcd.
type EtcdMember struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	Leader  bool       `json:"leader"`
	Learner bool       `json:"learner"`
	Healthy bool       `json:"healthy"`
	// Alarm is NOSPACE or CORRUPT. The sizes of its database are 0 if unknown, and so is the quota if there is none.
	Alarm      string `json:"alarm,omitempty"`
	SizeBytes  int64  `json:"sizeBytes,omitempty"`
	InUseBytes int64  `json:"inUseBytes,omitempty"`
	QuotaBytes int64  `json:"quotaBytes,omitempty"`
}

// EtcdEndpoint is one endpoint of an external etcd.
type EtcdEndpoint struct {
	URL     string `json:"url"`
	Version string `json:"version,omitempty"`
	// Healthy says that it answered every master that could be reached.
	Healthy bool `json:"healthy"`
}

// Status reports on a cluster, however degraded. It changes nothing there, apart from keeping the stored kubeconfig in working order.
func Status(ctx context.Context, file *clusterfile.Cluster, o Options) (*Report, error) {
	return within(ctx, file, o, func(ctx context.Context, s *session.Session) (*Report, error) {
		report, err := status.Read(ctx, s)
		if err != nil {
			return nil, err
		}
		return describeStatus(report), nil
	})
}

func describeStatus(r *status.Report) *Report {
	return &Report{
		Name: r.Name, ID: r.ID, Kubernetes: r.Kubernetes, Healthy: len(r.Problems) == 0, Reachable: r.Reachable,
		Drift: listed(r.Drift), Problems: listed(r.Problems), Warnings: r.Warnings, Snapshots: Snapshots(r.Snapshots), Rotation: (*Rotation)(r.Rotation), Floating: (*Floating)(r.Floating),
		Hosts: listed(lists.Map(r.Hosts, func(h status.Host) HostReport {
			return HostReport{h.Address, h.Name, h.Role, h.State, h.Listed, h.Version, h.CertificatesExpire, describeVIP(h.VIP), h.LastSnapshot, h.Cordoned}
		})),
		Etcd: listed(lists.Map(r.Etcd, func(m quorum.Member) EtcdMember {
			return EtcdMember{m.Name, m.IP, m.Leader, m.Learner, m.Healthy, string(m.Alarm), m.Space.Size, m.Space.InUse, max(m.Space.Quota, 0)}
		})),
		ExternalEtcd: lists.Map(r.ExternalEtcd, func(e status.Endpoint) EtcdEndpoint { return EtcdEndpoint(e) }),
	}
}
