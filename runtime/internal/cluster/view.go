// Package cluster is the typed view from which operations plan: the hosts and their state, the settings, and etcd's members.
// It follows the plan as that grows, and describes each host as the steps so far will leave it. It does no I/O.
package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// Inputs sums up what the file only refers to. Without them, a plan leaves registries, hooks and add-ons as they are.
type Inputs struct {
	Hooks []step.Hook
	// Logins is nil if the registries' CAs and passwords were not read, and a new host then copies a master's files.
	Logins *render.Credentials
	// Addons are as the cluster should come to remember them.
	Addons []record.Addon
	// Preload are the add-ons' images, which every host gets if there is no local registry to pull them from.
	Preload []string
	// Images is what the local registry should hold. An item with no architecture stands for each that the hosts have.
	Images []registry.Item
	// Bundled lists the versions of each program in the bundle, if there is one.
	Bundled map[string][]string
	// BundleLacksEnforcer says that there is a bundle, made without the image that enforces NetworkPolicy.
	BundleLacksEnforcer bool
	// OwnCA is nil unless the file names one, and the operation asked for it.
	OwnCA *OwnCA
	// Backup is the one to restore.
	Backup *Backup
}

// Backup describes a backup that has been read.
type Backup struct {
	Record     *record.Cluster
	Kubernetes clusterfile.Version
	Created    time.Time
	// Sum is its snapshot's.
	Sum  string
	Keys snapshot.Keys
}

// OwnCA describes spec.certificates.ca.
type OwnCA struct {
	// CA is nil if the certificate cannot be read, and Fault then says why.
	*pki.CA
	Fault error
}

// View is a cluster as one plan sees it.
type View struct {
	File   *clusterfile.Cluster
	Snap   *snapshot.Snapshot
	Inputs *Inputs
	// Identity is the zero value until a cluster is created.
	Identity record.Identity

	// Settings is what hosts are installed with. Files renders it, and Live the record's.
	Settings    *clusterfile.Cluster
	Files, Live *render.Cluster
	// NextVersions are those of containerd, runc and etcd that the record takes with the file's settings.
	NextVersions map[string]string
	// Converges says that Settings are the file's, and that running hosts are brought to them.
	Converges bool
	// Partial says that only the hosts which the operator chose are, and that what all hosts share stays as it is.
	Partial bool
	// EnforcerUnbundled says that File has network.policy: none only because the bundle lacks the enforcer.
	EnforcerUnbundled bool
	// Rebuilds says that the control plane is made anew from other data, so that no master counts as running.
	Rebuilds bool

	// Hosts holds every observed host, Wanted those to install or repair, and Leaving those to remove. Only the view's methods add to them.
	Hosts, Wanted, Leaving []*Host
	// Etcd is the member list as the steps planned so far will leave it.
	Etcd quorum.Members
	// Stacked says that the masters run etcd. If not, Etcd only lists the masters.
	Stacked bool

	// sums are those of Settings, for masters and for workers.
	sums map[bool]render.Sums
	// pools has the pool of each host in Settings.
	pools map[string]string
	index index
}

// New gives a view with no settings and no hosts yet.
func New(file *clusterfile.Cluster, snap *snapshot.Snapshot, inputs *Inputs) *View {
	c := &View{File: file, Inputs: inputs, Stacked: !cmp.Or(snap.Live, file).Spec.Etcd.External.Enabled()}
	if !c.Stacked && snap.Live != nil && snap.API != nil {
		listed := *snap
		listed.Etcd = mastersAsMembers(snap)
		snap = &listed
	}
	c.See(snap)
	c.Etcd = c.Snap.Etcd
	c.dropEnforcerIfUnbundled()
	return c
}

// Workers gives the wanted workers.
func (c *View) Workers() []*Host { return lists.Filter(c.Wanted, (*Host).IsWorker) }

// Nodes gives the hosts as steps take them.
func Nodes(hosts []*Host) []plan.Node {
	return lists.Map(hosts, func(h *Host) plan.Node { return h.Node })
}

// WantedMembers gives the wanted hosts' entries in the cluster's record.
func (c *View) WantedMembers() []record.Member {
	return lists.Map(c.Wanted, func(h *Host) record.Member {
		role := record.Worker
		if h.Master {
			role = record.Master
		}
		return record.Member{ID: h.ID, Name: h.Name, Role: role, NodeIP: h.IPs, State: record.Active, Login: record.LoginOf(c.File, h.Seen.Spec)}
	})
}

// Created says that the first install has ended.
func (c *View) Created() bool { return c.Snap.Record != nil && len(c.Snap.Record.Founders) == 0 }

// Creating says that the first install has yet to get a working API.
func (c *View) Creating() bool { return c.Snap.Record == nil || !c.Created() && c.Snap.API == nil }

// Answers says that both etcd and the API do.
func (c *View) Answers() bool { return c.Snap.Etcd != nil && c.Snap.API != nil }

// WillHaveWorkers says whether any worker is in the cluster after the plan.
func (c *View) WillHaveWorkers() bool {
	if slices.ContainsFunc(c.Wanted, (*Host).IsWorker) {
		return true
	}
	leaves := lists.Set(lists.Map(c.Leaving, func(h *Host) string { return h.ID }))
	stays := func(m record.Member) bool { return m.Role == record.Worker && !leaves(m.ID) }
	return slices.ContainsFunc(c.Snap.Record.Active(), stays)
}

// Ignores says whether spec.preflight.ignore names the check.
func (c *View) Ignores(check string) bool {
	return slices.Contains(c.Settings.Spec.Preflight.Ignore, check)
}
