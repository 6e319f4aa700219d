// Package op has a type for each operation. It says what must be loaded and observed, and plans from that with no I/O.
package op

import (
	"context"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// Operation is one thing that an operator can ask of a cluster.
type Operation interface {
	Needs() Needs
	// Observe fills in the snapshot, and resolves the hosts that the operator named.
	Observe(context.Context, Observer, Input) error
	Plan(*cluster.View, *plan.Builder)
}

// Installer is an operation that installs hosts, which the preflight then examines.
type Installer interface {
	Operation
	Installs(*snapshot.Host) bool
	// Survey goes as far as Plan's judgement of single hosts, and does not stop at a refusal.
	Survey(*cluster.View, *plan.Builder)
}

// Needs is what an operation asks of the pipeline.
type Needs struct {
	// Name is the command's. Another run that finds the lock taken shows it.
	Name string
	// Bundle says what a bundle is read for.
	Bundle BundleUse
	// Hooks are the times whose hooks may run.
	Hooks []clusterfile.HookTime
	// Registries reads the registries' CAs and passwords, and Addons the add-ons.
	Registries, Addons bool
	// OwnCA reads the certificate of the file's own CA, if it names one.
	OwnCA bool
	// HealthWhenDry has a dry run with nothing to change run the health checks, so that it never passes a broken cluster.
	HealthWhenDry bool
	// HealthFirst refuses a cluster that does not pass them before the plan.
	HealthFirst bool
}

// BundleUse is what an operation takes from a bundle.
type BundleUse int

// The uses of a bundle.
const (
	NoBundle BundleUse = iota
	// ForHooks opens it only if a hook's file is nowhere else, so that a host can leave with no bundle at hand.
	ForHooks
	// ToCompare reads only its catalog.
	ToCompare
	// ToInstall checks every byte first.
	ToInstall
)

// Input is all that a plan is made from, besides the operation.
type Input struct {
	File   *clusterfile.Cluster
	Snap   *snapshot.Snapshot
	Inputs *cluster.Inputs
}

// Observer adds to the snapshot. It locks each host before it looks, unless the run is dry.
type Observer interface {
	// Hosts probes these, and then the members that only the cluster's record names: its masters, and any that also picks.
	Hosts(ctx context.Context, hosts []*snapshot.Host, also func(record.Member) bool) error
	// AwaitNewHosts gives the listed hosts that are silent and not yet members time to boot.
	AwaitNewHosts(context.Context) error
	// Cluster asks etcd and the API, and lets them get over an election. Quorum does without the API.
	Cluster(context.Context) error
	Quorum(ctx context.Context, patient bool) error
	// ExternalEtcd tries it from each master, if there is one: as the file describes it, or else as the cluster does.
	ExternalEtcd(ctx context.Context, fromFile bool)
	// Losses asks what a drain of these nodes would lose.
	Losses(ctx context.Context, drained cluster.Pick) error
	// Boots asks each host about its present boot, and the picked ones whether they need another.
	Boots(ctx context.Context, ask cluster.Pick) error
	// Reboots asks the API how far earlier rolling reboots have got.
	Reboots(context.Context) error
	// Admins asks it for the admin kubeconfigs, and KeyUsers for the pods and tokens that depend on the keys.
	Admins(context.Context) error
	KeyUsers(context.Context) error
	// Assume takes every master to have these files, and each host the records that the operation has put among its facts.
	Assume([]render.File) error
	// BackupTarget gives the file on this machine that a backup to path would replace or make.
	BackupTarget(path string, force bool) (string, error)
}

// Make gives the plan of an operation, or the reasons against it.
func Make(o Operation, in Input) (*plan.Plan, refusal.Reasons) {
	c, b := cluster.New(in.File, in.Snap, in.Inputs), new(plan.Builder)
	alarms := c.Snap.Etcd.CheckAlarms()
	o.Plan(c, b)
	if !b.Refused() {
		b.Settings, b.Release = c.Settings, releaseOf(c)
		return &b.Plan, nil
	}
	// An alarm makes every member count as down, which alone would mislead.
	if alarms != nil {
		b.Refuse(refusal.Quorum.Of(alarms))
	}
	return nil, b.Refusal
}

// releaseOf is empty for an operation that needs no settings.
func releaseOf(c *cluster.View) (release artifacts.Release) {
	if c.Files != nil {
		release = c.Files.Release
	}
	return release
}

// Surveyed is what can be told of the hosts before any plan, however much is wrong with them.
type Surveyed struct {
	// Settings is nil if they cannot be told. FromFile says that they are the file's.
	Settings *clusterfile.Cluster
	FromFile bool
	Release  artifacts.Release
	// Nodes are the hosts that may be touched and whose node address is settled.
	Nodes     []plan.Node
	Obstacles refusal.Reasons
}

// Survey runs the operation's survey.
func Survey(o Installer, in Input) Surveyed {
	c, b := cluster.New(in.File, in.Snap, in.Inputs), new(plan.Builder)
	o.Survey(c, b)
	settled := lists.Filter(c.Hosts, func(h *cluster.Host) bool { return h.Facts != nil && len(h.IPs) > 0 })
	return Surveyed{c.Settings, c.Converges, releaseOf(c), cluster.Nodes(settled), b.Refusal}
}

// A phase is a part of planning.
type phase func(*cluster.View, *plan.Builder)

// inPhases stops after the first phase that refuses, since each relies on those before it.
func inPhases(c *cluster.View, b *plan.Builder, phases ...phase) {
	for _, next := range phases {
		next(c, b)
		if b.Refused() {
			return
		}
	}
}

// survey is the body of every Survey.
func survey(c *cluster.View, b *plan.Builder, admit, settings, choose phase) {
	admit(c, b)
	b.Refuse(b.Problems...)
	settings(c, b)
	if c.Files != nil {
		choose(c, b)
		admitEtcd(c, b)
		admitKernels(c, b)
		admitNamedFiles(c, b)
		admitFloating(c, b)
	}
}

// planning is what every part of a plan is made with.
type planning struct {
	c *cluster.View
	b *plan.Builder
}

// downloadFirst puts a stage before all others, so that nothing changes unless everything is at hand.
func downloadFirst(c *cluster.View, b *plan.Builder) {
	var downloads []step.Download
	for s := range b.All() {
		needy, is := s.Action.(step.Downloader)
		if !is {
			continue
		}
		for _, d := range needy.Downloads(s.Node) {
			if len(d.Packages)+len(d.Images) == 0 {
				continue
			}
			i := slices.IndexFunc(downloads, func(all step.Download) bool { return all.Arch == d.Arch })
			if i < 0 {
				i, downloads = len(downloads), append(downloads, step.Download{Arch: d.Arch})
			}
			all := &downloads[i]
			all.Packages, all.Images, all.Zstd = lists.Union(all.Packages, d.Packages), lists.Union(all.Images, d.Images), all.Zstd || d.Zstd
		}
	}
	later := b.Stages
	b.Stages = nil
	b.Stage("Download", lists.Map(downloads, func(d step.Download) plan.Lane {
		return plan.Lane{Name: "downloads (" + string(d.Arch) + ")", Steps: []plan.Step{plan.OnCluster(d)}}
	})...)
	b.Stage("Remember the downloads", plan.ClusterLane(saveDigests(c, b, downloads, later)...))
	b.Stages = append(b.Stages, later...)
}
