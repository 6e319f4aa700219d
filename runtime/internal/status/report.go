package status

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/installer/installer/internal/printable"
	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/certs"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/session"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Report is a cluster's state. runtime.Report describes the fields.
type Report struct {
	Name, ID, Kubernetes      string
	Reachable                 bool
	Hosts                     []Host
	Etcd                      quorum.Members
	ExternalEtcd              []Endpoint
	Snapshots                 Snapshots
	Rotation                  *Rotation
	Floating                  *Floating
	Drift, Problems, Warnings []string
}

// Host is one host's state.
type Host struct {
	Address, Name, Role, State, Version string
	Listed, Cordoned                    bool
	CertificatesExpire, LastSnapshot    time.Time
	VIP                                 *vip.Status
}

// Rotation is one that has not ended.
type Rotation struct {
	Keys, Stage string
	Began       time.Time
	Behind      []string
}

// Floating is the floating address, and the master that has the claim.
type Floating struct {
	Address netip.Addr
	Holder  string
}

// Endpoint is one endpoint of an external etcd.
type Endpoint struct {
	URL, Version string
	Healthy      bool
}

func (r *Report) problem(format string, args ...any) {
	r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
}

// NewReport judges what was observed. found has the certificates of those hosts that told.
func NewReport(in op.Input, v Verdict, found []certs.Host) *Report {
	file, snap := in.File, in.Snap
	identity, _ := snap.Identify(file.Metadata.Name) // NoCluster reports hosts that disagree.
	r := &Report{Name: file.Metadata.Name, ID: identity.ID, Warnings: v.warnings, Reachable: snap.API != nil && snap.Outage == ""}
	r.addEtcd(snap)
	var named []string
	if snap.Record == nil {
		reason := cluster.NoCluster(file, snap)
		r.Problems, named = []string{reason.Error()}, reason.Details
	} else {
		r.Kubernetes, r.Snapshots = snap.Live.Spec.Kubernetes.String(), noSnapshots(snap.Live.Spec.Etcd.Backup.Schedule)
	}
	if loss, lost := cluster.DataLoss(snap); lost {
		r.problem("%v", loss)
	}
	if snap.Outage != "" && snap.Record != nil && snap.Record.Restoring != nil {
		r.problem("a restore was interrupted; %s", snap.Record.FinishRestore())
	}
	if snap.Outage != "" && len(v.problems) == 0 {
		r.problem("%s", snap.Outage)
	}
	r.Problems = slices.Concat(r.Problems, lists.Map(snap.KeyFaults, refusal.Reason.Error), v.problems)
	// The health checks go by hosts, and so leave out a member that has none.
	for _, m := range snap.Etcd {
		if !slices.Contains(v.checked, m.IP) && !slices.Contains(inMaintenance(snap), m.IP) && (!m.Healthy && m.Alarm == "" || m.Learner) {
			r.problem("etcd's member %s is not a healthy voter", m)
		}
	}
	expiries := map[string]time.Time{}
	for _, h := range found {
		expiries[h.Address] = h.FirstExpiry()
	}
	fails := lists.Set(v.failing)
	for _, h := range snap.Hosts {
		r.addHost(snap, identity, h, fails(h.ID()), expiries[h.ID()])
	}
	// With no cluster, the first problem has named the silent masters.
	r.Problems = lists.Filter(r.Problems, func(problem string) bool { return !slices.Contains(named, problem) })
	if snap.Record != nil && snap.Outage == "" {
		r.Drift = drift(in)
	}
	r.addRotation(in, identity)
	if snap.API != nil && snap.API.Floating.Address.IsValid() {
		r.Floating = &Floating{snap.API.Floating.Address, snap.API.Floating.Holder}
	}
	return r
}

func (r *Report) addRotation(in op.Input, identity record.Identity) {
	if in.Snap.Record == nil || in.Snap.Record.Keys.Rotation == nil {
		return
	}
	if in.Snap.Record.Keys.PodsLackCA() {
		r.problem("pods still have the CA that has expired, and cannot call the API; finish with: installer rotate ca")
	}
	open, c := in.Snap.Record.Keys.Rotation, cluster.New(in.File, in.Snap, nil)
	c.Identity = identity
	c.List()
	behind := lists.Filter(c.Hosts, func(h *cluster.Host) bool {
		return h.Active() && (h.Disk().OldKeys() == open.Of || in.Snap.Keys.NewLost && h.Master)
	})
	r.Rotation = &Rotation{string(open.Of), string(open.Stage), open.Began, lists.Map(behind, (*cluster.Host).NodeName)}
}

func (r *Report) addHost(snap *snapshot.Snapshot, identity record.Identity, h *snapshot.Host, failing bool, expiry time.Time) {
	host := Host{Address: h.ID(), Name: snap.Name(h), Role: string(h.Role), Listed: h.Listed, CertificatesExpire: expiry}
	member, _ := snap.Member(h.ID())
	var node snapshot.Node
	if snap.API != nil && member.State == record.Active {
		node = snap.API.Nodes[host.Name]
	}
	label, ours := snap.Label(h), snap.Ours(h, identity)
	host.Version, host.Cordoned = node.Version, node.Cordoned
	if snap.InMaintenance(h) && (!ours || !snap.Superseded(h)) {
		host.State = "maintenance"
		r.Hosts, r.Warnings = append(r.Hosts, host), append(r.Warnings, describeMaintenance(snap, h))
		return
	}
	switch {
	case member.State == record.Abandoned && (ours || !h.Listed):
		host.State = "abandoned"
		if ours {
			r.problem("%s was removed while away, and is back with its files and keys; wipe it: installer delete --%ss %s", label, h.Role, h.ID())
		}
	case h.Facts == nil:
		host.State = "unreachable"
		r.problem("%s: %s", label, h.Failure)
	case snap.Foreign(h, identity) != "":
		host.State = "foreign"
		r.problem("%s: %s", label, snap.Foreign(h, identity))
	case !ours:
		host.State = "blank"
		if member.State == record.Active {
			r.problem("%s is a member but holds nothing of the cluster; repair it: installer apply", label)
		}
	case snap.Superseded(h):
		host.State = "superseded"
		r.problem("%s", cluster.DescribeSuperseded(snap, h))
	case !h.Facts.Stamps.Started() || h.Facts.Stamps.Wiping():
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
	if node.GoesWithoutEnforcer() {
		r.Warnings = append(r.Warnings, label+": its kernel cannot enforce NetworkPolicy, so none applies to the pods that run there")
	}
	if ours {
		host.VIP, host.LastSnapshot = h.Facts.VIP, r.addSnapshots(snap, h)
	}
	if ours && host.State != "incomplete" && host.State != "abandoned" {
		r.addDamage(label, h)
	}
	if host.State == "ready" && snap.HasDroppedTokens(h) {
		host.State = "not-ready"
		r.problem("%s: its pods have tokens of a key that was dropped, and cannot call the API; renew them: installer apply", label)
	}
	// It also fails while the API is away, and the drift tells once a certificate is overdue.
	if ours && h.Facts.RenewalFailed {
		r.Warnings = append(r.Warnings, label+": its timer for certificates failed when it last ran; see journalctl -u installer-renew there")
	}
	if !expiry.IsZero() && expiry.Before(snap.Now) {
		r.problem("%s: a certificate expired on %s", label, expiry.Format(time.DateOnly))
	}
	r.Hosts = append(r.Hosts, host)
}

// addDamage names the files that would fail the host at its next start, although it may work now.
func (r *Report) addDamage(label string, h *snapshot.Host) {
	if damaged := slices.Concat(cluster.Unusable(h), h.Facts.DamagedRecords); len(damaged) > 0 {
		r.problem("%s: it has no good copy of %s; repair it: installer apply", label, strings.Join(damaged, ", "))
	}
}

func (r *Report) addExternalEtcd(snap *snapshot.Snapshot, x session.ExternalEtcd) {
	if x.Failure != nil {
		r.problem("%v", x.Failure)
	}
	for _, t := range x.Trials {
		i := slices.IndexFunc(r.ExternalEtcd, func(e Endpoint) bool { return e.URL == t.Endpoint.URL })
		if i < 0 {
			i, r.ExternalEtcd = len(r.ExternalEtcd), append(r.ExternalEtcd, Endpoint{URL: t.Endpoint.URL, Healthy: true})
		}
		e := &r.ExternalEtcd[i]
		e.Version = cmp.Or(e.Version, printable.Clean(t.Answer.Version))
		if t.Err != nil {
			e.Healthy = false
			r.problem("%s: %s", snap.Label(t.Master), t.Problem(snap.Now))
		}
	}
}
