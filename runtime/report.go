package runtime

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Report is a cluster's state.
type Report struct {
	Name       string `json:"name"`
	ID         string `json:"id"`
	Kubernetes string `json:"kubernetes"`
	// Healthy says that there are no Problems. Drift alone does not make a cluster unhealthy.
	Healthy bool         `json:"healthy"`
	Hosts   []HostReport `json:"hosts"`
	Etcd    []EtcdMember `json:"etcd"`
	// ExternalEtcd takes the place of Etcd if the masters run none.
	ExternalEtcd []EtcdEndpoint `json:"externalEtcd,omitempty"`
	// Drift is how the cluster differs from the file.
	Drift    []string `json:"drift"`
	Problems []string `json:"problems"`
	// Warnings are about what lies outside the cluster, and leave it healthy.
	Warnings []string `json:"warnings,omitempty"`
}

// HostReport is one host's state.
type HostReport struct {
	Address string `json:"address"`
	Name    string `json:"name"`
	Role    string `json:"role"`
	// State is ready, not-ready, unknown (the API is down), unreachable, blank, incomplete, foreign, abandoned or superseded.
	// A host is ready only if every health check passes on it.
	State   string `json:"state"`
	Listed  bool   `json:"listed"`
	Version string `json:"version,omitempty"`
	// CertificatesExpire is when the first of the host's certificates does.
	CertificatesExpire time.Time `json:"certificatesExpire,omitzero"`
	// VIP is nil unless the host runs the VIP's program and that answered.
	VIP *VIPStatus `json:"vip,omitempty"`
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
}

// EtcdEndpoint is one endpoint of an external etcd.
type EtcdEndpoint struct {
	URL     string `json:"url"`
	Version string `json:"version,omitempty"`
	// Healthy says that it answered every master that could be reached.
	Healthy bool `json:"healthy"`
}

func (r *Report) problem(format string, args ...any) {
	r.Problems, r.Healthy = append(r.Problems, fmt.Sprintf(format, args...)), false
}

func newReport(file *clusterfile.Cluster, snap *snapshot.Snapshot, intent plan.Intent, v verdict, expiries map[string]time.Time) *Report {
	identity, _ := snap.Identify(file.Metadata.Name) // NoCluster reports hosts that disagree.
	r := &Report{
		Name: file.Metadata.Name, ID: identity.ID, Healthy: true,
		Hosts: []HostReport{}, Etcd: []EtcdMember{}, Drift: []string{}, Problems: []string{}, Warnings: v.warnings,
	}
	if snap.Record == nil {
		r.problem("%v", plan.NoCluster(file, snap))
	} else {
		r.Kubernetes = snap.Live.Spec.Kubernetes.String()
	}
	if loss := plan.DataLoss(snap); loss != "" {
		r.problem("%s", loss)
	}
	if snap.Outage != "" && len(v.problems) == 0 {
		r.problem("%s", snap.Outage)
	}
	for _, problem := range slices.Concat(snap.KeyFaults, v.problems) {
		r.problem("%s", problem)
	}
	r.addEtcd(snap, v)
	for _, h := range snap.Hosts {
		r.addHost(snap, identity, h, slices.Contains(v.failing, h.ID()), expiries[h.ID()])
	}
	if snap.Record != nil && snap.Outage == "" {
		r.addDrift(file, snap, intent)
	}
	return r
}

// addEtcd judges only the members that the health checks, which go by hosts, have left out.
func (r *Report) addEtcd(snap *snapshot.Snapshot, v verdict) {
	for _, m := range snap.Etcd {
		r.Etcd = append(r.Etcd, EtcdMember{m.Name, m.IP, m.Leader, m.Learner, m.Healthy})
		if !slices.Contains(v.checked, m.IP) && (!m.Healthy && m.Alarm == "" || m.Learner) {
			r.problem("etcd's member %s is not a healthy voter", m)
		}
	}
}

func (r *Report) addHost(snap *snapshot.Snapshot, identity record.Identity, h *snapshot.Host, failing bool, expiry time.Time) {
	host := HostReport{Address: h.ID(), Name: snap.Name(h), Role: string(h.Role), Listed: h.Listed, CertificatesExpire: expiry}
	member, _ := snap.Record.Member(h.ID())
	var node snapshot.Node
	if snap.API != nil && member.State == record.Active {
		node = snap.API.Nodes[host.Name]
	}
	label, ours := snap.Label(h), snap.Ours(h, identity)
	switch host.Version = node.Version; {
	case member.State == record.Abandoned && (ours || !h.Listed):
		if host.State = "abandoned"; ours {
			r.problem("%s was removed while away, and is back with its files and keys; wipe it: installer delete --%ss %s", label, h.Role, h.ID())
		}
	case h.Facts == nil:
		host.State = "unreachable"
		// With no cluster, the first problem has named the silent masters.
		if snap.Record != nil || !strings.Contains(r.Problems[0], label+": "+h.Failure) {
			r.problem("%s: %s", label, h.Failure)
		}
	case snap.Foreign(h, identity) != "":
		host.State = "foreign"
		r.problem("%s: %s", label, snap.Foreign(h, identity))
	case !ours:
		if host.State = "blank"; member.State == record.Active {
			r.problem("%s is a member but holds nothing of the cluster; repair it: installer apply", label)
		}
	case snap.Superseded(h):
		host.State = "superseded"
		r.problem("%s", plan.SupersededText(snap, h))
	case !h.Facts.Stamped(snapshot.Started) || h.Facts.Stamped(snapshot.Wiping):
		host.State = "incomplete"
		r.problem("%s is half installed or half removed; run that command again", label)
	case snap.API == nil:
		host.State = "unknown"
	case h.Facts.Stopped("kubelet") || h.Facts.Stopped("containerd"):
		host.State = "not-ready"
		r.problem("%s: kubelet or containerd is stopped; start it: installer apply", label)
	case len(h.Facts.Unsure) > 0:
		host.State = "not-ready"
		r.problem("%s: systemd does not say that %s runs", label, strings.Join(h.Facts.Unsure, ", "))
	case failing:
		host.State = "not-ready"
	case !node.Ready && member.State == record.Active:
		host.State = "not-ready"
		r.problem("%s: the node is not Ready", label)
	default:
		host.State = "ready"
	}
	if ours {
		host.VIP = describeVIP(h.Facts.VIP)
	}
	if ours && host.State != "incomplete" && host.State != "abandoned" {
		r.addDamage(label, h)
	}
	if ours && h.Facts.BackupFailed {
		r.problem("%s: its last scheduled snapshot failed; see journalctl -u installer-backup there", label)
	}
	if !expiry.IsZero() && expiry.Before(snap.Now) {
		r.problem("%s: a certificate expired on %s", label, expiry.Format(time.DateOnly))
	}
	r.Hosts = append(r.Hosts, host)
}

// addDamage names the files that would fail the host at its next start, although it may work now.
func (r *Report) addDamage(label string, h *snapshot.Host) {
	if damaged := slices.Concat(h.BadKeys, h.Facts.DamagedRecords); len(damaged) > 0 {
		r.problem("%s: it has no good copy of %s; repair it: installer apply", label, strings.Join(damaged, ", "))
	}
}

func (r *Report) addExternalEtcd(snap *snapshot.Snapshot, x externalEtcd) {
	if x.failure != nil {
		r.problem("%v", x.failure)
	}
	for _, t := range x.trials {
		i := slices.IndexFunc(r.ExternalEtcd, func(e EtcdEndpoint) bool { return e.URL == t.endpoint.URL })
		if i < 0 {
			i, r.ExternalEtcd = len(r.ExternalEtcd), append(r.ExternalEtcd, EtcdEndpoint{URL: t.endpoint.URL, Healthy: true})
		}
		e := &r.ExternalEtcd[i]
		if e.Version = cmp.Or(e.Version, remote.Clean(t.answer.Version)); t.err != nil {
			e.Healthy = false
			r.problem("%s: %s", snap.Label(t.master), t.problem(snap.Now))
		}
	}
}
