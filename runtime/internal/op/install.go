package op

import (
	"net/netip"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// oldNodesPods ends what a step disrupts on a host that registers anew, and so may get another pod subnet.
const oldNodesPods = "; ends the pods that are left of the old Node"

// installer plans the way of one host from whatever it has to a Ready node, apart from a master's entry into etcd.
type installer struct {
	planning
	etcd      membership
	guard     guard
	hooks     hooks
	firewalls firewalls
}

func newInstaller(c *cluster.View, b *plan.Builder) installer {
	p, etcd := planning{c, b}, membershipOf(c, b)
	return installer{p, etcd, guard{p, etcd}, hooks{planning: p}, newFirewalls(p)}
}

// prepareHost gives a host whatever it lacks before kubeadm can run on it.
func (in installer) prepareHost(h *cluster.Host) []plan.Step {
	return slices.Concat(
		in.wipeFirst(h),
		in.claim(h),
		in.hooks.onInstall(h, clusterfile.BeforeInstall),
		in.firewalls.onInstall(h),
		in.install(h, tools(in.planning).packages(h)...),
		tools(in.planning).write(h),
		in.importAndConfigure(h),
		registries(in.planning).set(h),
	)
}

func (in installer) wipeFirst(h *cluster.Host) []plan.Step {
	wipe := in.etcd.wipe(h, in.c.Snap.Etcd != nil)
	wipe.Rejoins = true
	return plan.When(h.Wipe != "", h.AtFormerAddress().Step(wipe).Disrupting("erases its pods and data, since "+h.Wipe))
}

func (in installer) claim(h *cluster.Host) []plan.Step {
	// A record from an earlier try names another CA, which would make the host look foreign once it has joined.
	ownsTools := tools(in.planning).own(h)
	outdated := in.ownsMore(h) || ownsTools || !h.Ours() || h.Facts.Record.Cluster != in.b.Record.Cluster
	if files := h.Disk().Files; h.Record.ProxyImage != "" || files.ProxyLeavesState() {
		// A wipe must find the image, and those of earlier releases may be collected.
		outdated = outdated || h.Record.ProxyImage != files.Release.Proxy()
		h.Record.ProxyImage = files.Release.Proxy()
	}
	// The keys of a running master change only in its repair.
	claim := step.Claim{Fresh: !h.Ours(), Keys: h.Master && !h.Running()}
	s := h.Step(claim)
	// join names a host that was deleted, and so needs no question. An older copy of the file only lists it.
	if in.c.Converges && !h.Ours() && h.Wipe == "" && h.Deleted() {
		s.Disrupts = h.Member.Name + " was deleted from the cluster, and this installs on whatever now has its address"
	}
	if h.Ours() && slices.Contains(h.Facts.DamagedRecords, record.HostPath) {
		s.Drift = []string{record.HostPath + " is damaged"}
	}
	lacksKeys := claim.Keys && slices.ContainsFunc(h.Disk().BadKeys(), isSharedKey)
	return plan.When(outdated || s.Drift != nil || lacksKeys || in.c.Snap.Etcd == nil && !h.MayHaveRun(), s)
}

// ownsMore adds to the record of a master from an earlier release what such a master did not get, and says whether it lacked any.
func (in installer) ownsMore(h *cluster.Host) bool {
	before := len(h.Record.Files)
	if h.Master {
		in.b.Refuse(h.Disk().Own(slices.Concat(render.RenewalUnits(), artifacts.VIP.Paths(), []string{render.SignerPath}))...)
	}
	return len(h.Record.Files) > before
}

// recordFiles is for a master that gets those files with no claim.
func (in installer) recordFiles(h *cluster.Host) []plan.Step {
	if !h.Ours() || !in.ownsMore(h) {
		return nil
	}
	return []plan.Step{h.Step(step.RecordFiles{Record: *h.Seen.Facts.Record})}
}

func isSharedKey(path string) bool { return slices.Contains(render.SharedSecrets(), path) }

// isTool says whether the package can be replaced at any time, since nothing of it keeps running.
func isTool(pkg artifacts.Package) bool {
	return pkg == artifacts.Kubeadm || pkg == artifacts.Kubectl || pkg == artifacts.VIP
}

// install leaves the programs that a member runs to its rollout. A host that starts anew gets the cluster's kubelet.
func (in installer) install(h *cluster.Host, further ...artifacts.Package) []plan.Step {
	starts := !h.Running() && (!h.Started() || !h.Registered() || in.c.Converges && !h.Rolls())
	packages := lists.Filter(h.Disk().Packages(), func(pkg artifacts.Package) bool {
		missing := h.Facts.Stamps.PackageVersion(string(pkg)) == "" || !h.Facts.HasWhole(pkg.Paths()...)
		return missing || h.Disk().OtherVersion(pkg) && (isTool(pkg) || pkg == artifacts.Kubelet && starts)
	})
	packages = append(packages, further...)
	s := h.Step(step.Install{Packages: packages})
	for _, pkg := range packages {
		if h.Started() && h.Facts.Stamps.PackageVersion(string(pkg)) != "" {
			s.Drift = append(s.Drift, h.Disk().Describe(lists.Filter(pkg.Paths(), func(path string) bool { return !h.Facts.HasWhole(path) }))...)
		}
	}
	return plan.When(len(packages) > 0, s)
}

// importAndConfigure orders the two: images need a running containerd, and a new VIP pod needs its image.
func (in installer) importAndConfigure(h *cluster.Host) []plan.Step {
	if h.Facts.Runs("containerd") && h.Started() {
		return slices.Concat(importImages(h), in.configure(h))
	}
	return slices.Concat(in.configure(h), importImages(h))
}

func (in installer) changedGroups(h *cluster.Host) (quiet, restarts []render.GroupName) {
	quiet, restarts, err := h.Disk().ChangedGroups()
	if err != nil {
		in.b.Refuse(refusal.Settings.On(h.Label(), "%v", err))
	}
	return quiet, restarts
}

func (in installer) configure(h *cluster.Host) []plan.Step {
	groups, restarts := in.changedGroups(h)
	var disrupts string
	if len(restarts) > 0 && !h.Rolls() {
		groups, disrupts = append(groups, restarts...), "restarts "+lists.Join(restarts)
	}
	s := h.Step(step.Configure{Groups: groups}).Disrupting(disrupts)
	s.Drift = slices.Concat(h.Disk().EditedIn(groups), h.Facts.WrongSysctls)
	for _, unit := range []render.GroupName{render.Containerd, render.Kubelet} {
		if slices.Contains(groups, unit) && h.Started() && h.Facts.Stopped(string(unit)) {
			s.Drift = append(s.Drift, string(unit)+" is stopped")
		}
	}
	if slices.Contains(groups, render.Renewal) && h.Facts.Stamps.Sum(string(render.Renewal)) != "" && h.Facts.Stopped(render.RenewalTimer) {
		s.Drift = append(s.Drift, render.RenewalTimer+" is stopped")
	}
	return append(checkRoom(h, groups), plan.When(len(groups) > 0, s)...)
}

func importImages(h *cluster.Host) []plan.Step {
	if len(h.Facts.Images) == 0 && slices.Contains(h.Facts.Unsure, "containerd") && h.Started() {
		return nil // Its images are unknown too.
	}
	lacks := func(ref string) bool { return !slices.Contains(h.Facts.Images, ref) }
	load := step.ImportImages{Images: lists.Filter(slices.Concat(h.Disk().Images(), h.Planned.Images), lacks)}
	files := h.Disk().Files
	if sandbox := h.Facts.Sandbox; files.Spec.Containerd.Existing && sandbox != "" && sandbox != files.Release.Pause() && lacks(sandbox) {
		load.Sandbox, load.Images = sandbox, lists.Union(load.Images, []string{files.Release.Pause()})
	}
	return plan.When(len(load.Images) > 0, h.Step(load))
}

// joinWorker joins a worker that has not finished joining, or whose Node has gone.
func (in installer) joinWorker(h *cluster.Host, masters []netip.Addr) []plan.Step {
	join := h.Step(step.JoinWorker{Masters: masters})
	switch lost := h.Disk().LostLogin(); {
	case !h.Started():
	case len(lost) > 0:
		join.Disrupts, join.Drift = "restarts kubelet", h.Disk().Describe(lost)
	case h.Registered():
		return append(in.repairVIP(h, masters), plan.When(isCutOff(h), catchUp(h))...)
	case h.Facts.Stamps.Networked():
		join.Disrupts = "restarts kubelet, since its Node was deleted" + oldNodesPods
	}
	return []plan.Step{join}
}

// repairVIP does nothing as long as the VIP pod knows one live master, from which it catches up by itself.
func (in installer) repairVIP(h *cluster.Host, masters []netip.Addr) []plan.Step {
	knowsStaying := slices.ContainsFunc(h.Facts.VIPMasters, func(ip netip.Addr) bool { return slices.Contains(masters, ip) })
	knowsLive := slices.ContainsFunc(h.Facts.VIPMasters, func(ip netip.Addr) bool {
		member, _ := in.c.Snap.Etcd.At(ip)
		return member.Healthy
	})
	return plan.When(!knowsStaying || !knowsLive, h.Step(step.RepairVIP{Masters: masters}))
}

// finish takes a node from registered to ready. It follows the steps so far, and starts says whether they start kubelet.
func (in installer) finish(h *cluster.Host, sofar []plan.Step, starts bool) []plan.Step {
	node, _ := h.KubeNode()
	marks := wantedMarks(in.c, h)
	steps := plan.When(starts || node.Draining || !node.Bears(marks), markNode(h, marks))
	files := in.c.Files.PodNetwork().NodeFiles(h.Node.Node, render.SubnetNames(node.PodSubnets))
	unconnected := starts || slices.ContainsFunc(files, h.Disk().Differs)
	steps = append(steps, fitSystemPods(in.c, h, unconnected)...)
	if len(files) > 0 && unconnected {
		steps = append(steps, h.Step(step.ConnectPods{AwaitsEnforcer: startsBehindEnforcer(in.c, in.b, h)}))
	}
	return slices.Concat(
		steps,
		plan.When(len(sofar) > 0 || !node.Ready && len(steps) > 0, h.Step(step.AwaitNode{})),
		plan.When(h.Facts.Stamps.RemovalBegan(), h.Step(step.RearmHooks{})),
		in.hooks.onInstall(h, clusterfile.AfterInstall),
	)
}
