package plan

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

const (
	controlPlaneRole         = "node-role.kubernetes.io/control-plane"
	excludeFromLoadBalancers = "node.kubernetes.io/exclude-from-external-load-balancers"
	// oldNodesPods ends what a step disrupts on a host that registers anew, and so may get another pod subnet.
	oldNodesPods = "; ends the pods that are left of the old Node"
)

// equip gives a host whatever it lacks before kubeadm can run on it.
func (p *planner) equip(h *host) []Step {
	var steps []Step
	if h.wipe != "" {
		wipe := h.atFormerAddress(Wipe)
		wipe.Rejoins = true
		wipe.Disrupts, wipe.Confirm = "erases its pods and data, since "+h.wipe, h.Master && p.snap.Etcd != nil && !p.external()
		steps = append(steps, wipe)
	}
	// A record from an earlier try names another CA, which would make the host look foreign once it has joined.
	unclaimed := !h.ours() || h.facts.Record.Cluster != p.Record.Cluster
	if h.Record.ProxyImage != "" || p.files.ProxyLeavesState() {
		// A wipe must find the image, and those of earlier releases may be collected.
		unclaimed, h.Record.ProxyImage = unclaimed || h.Record.ProxyImage != p.files.Release.Proxy(), p.files.Release.Proxy()
	}
	claim := h.step(Claim)
	// The keys of a running master change only in its repair.
	claim.Keys, claim.Disrupts = h.Master && !p.running(h), p.describeReturn(h)
	if h.ours() && slices.Contains(h.facts.DamagedRecords, record.HostPath) {
		claim.Drift = []string{record.HostPath + " is damaged"}
	}
	lacksKeys := slices.ContainsFunc(h.badKeys(), func(path string) bool { return slices.Contains(render.SharedSecrets(), path) })
	if unclaimed || claim.Drift != nil || claim.Keys && lacksKeys || p.snap.Etcd == nil && !began(h) {
		claim.Fresh = !h.ours()
		steps = append(steps, claim)
	}
	return slices.Concat(steps, p.hooks(h, clusterfile.BeforeInstall), p.install(h), p.importBeforeUse(h), p.registries(h))
}

// importBeforeUse orders the two: images need a running containerd, and a new VIP pod needs its image.
func (p *planner) importBeforeUse(h *host) []Step {
	if h.facts.Runs("containerd") && h.facts.Stamped(snapshot.Started) {
		return slices.Concat(p.importImages(h), p.configure(h))
	}
	return slices.Concat(p.configure(h), p.importImages(h))
}

func (p *planner) packages(h *host) []artifacts.Package {
	return filter(p.files.Packages(h.Master), func(pkg artifacts.Package) bool { return !slices.Contains(h.Record.Borrowed, string(pkg)) })
}

func (p *planner) otherVersion(h *host, pkg artifacts.Package) bool {
	return h.facts.Stamps["package-"+string(pkg)] != p.files.Release.VersionOf(pkg)
}

// isTool says whether the package can be replaced at any time, since nothing of it keeps running.
func isTool(pkg artifacts.Package) bool {
	return pkg == artifacts.Kubeadm || pkg == artifacts.Kubectl || pkg == artifacts.VIP
}

// install leaves the programs that a member runs to its rollout. A host that starts anew gets the cluster's kubelet.
func (p *planner) install(h *host) []Step {
	step := h.step(Install)
	_, registered := p.node(h)
	starts := !p.running(h) && (!h.facts.Stamped(snapshot.Started) || !registered || p.intent.Verb == Apply && !p.rolls(h))
	step.Packages = filter(p.packages(h), func(pkg artifacts.Package) bool {
		missing := !h.facts.Stamped("package-"+string(pkg)) || !h.facts.Has(pkg.Paths()...)
		return missing || p.otherVersion(h, pkg) && (isTool(pkg) || pkg == artifacts.Kubelet && starts)
	})
	return when(len(step.Packages) > 0, step)
}

// changedGroups gives the groups whose files must be written: those that restart nothing, and those that do.
func (p *planner) changedGroups(h *host) (quiet, restarts []render.GroupName) {
	groups, err := p.files.Host(h.Node.Node)
	if err != nil {
		p.refuse("%s: %v", h.Label(), err)
	}
	started := h.facts.Stamped(snapshot.Started)
	for _, g := range groups {
		altered := func(f render.File) bool { return h.facts.Sums[f.Path] != checksum.Of(f.Data) }
		stopped := g.Name == render.Containerd && h.facts.Stopped("containerd") || g.Name == render.Kubelet && started && h.facts.Stopped("kubelet") ||
			g.Name == render.System && len(h.facts.WrongSysctls) > 0
		switch {
		case slices.Contains(h.repair.Groups, g.Name), g.Name == render.Audit && p.running(h) && p.auditAltered(h):
		case !stopped && h.facts.Stamps[string(g.Name)] == g.Sum() && !slices.ContainsFunc(g.Files, altered):
		case started && !stopped && g.Name != render.System && g.Name != render.Audit:
			restarts = append(restarts, g.Name)
		default:
			quiet = append(quiet, g.Name)
		}
	}
	return quiet, restarts
}

// auditAltered says whether a master's audit policy is other than the installer's.
func (p *planner) auditAltered(h *host) bool {
	return h.facts.Sums[render.AuditPolicyPath] != checksum.Of(render.AuditPolicy().Data)
}

// alteredIn describes the files of these groups that have changed since the present settings wrote them.
func (p *planner) alteredIn(h *host, names []render.GroupName) (lines []string) {
	groups, _ := p.files.Host(h.Node.Node) // changedGroups reports that failure.
	for _, g := range groups {
		for _, f := range g.Files {
			if slices.Contains(names, g.Name) && h.facts.Stamps[string(g.Name)] == g.Sum() && h.facts.Sums[f.Path] != checksum.Of(f.Data) {
				lines = append(lines, h.describeDamage([]string{f.Path})...)
			}
		}
	}
	return lines
}

func (p *planner) configure(h *host) []Step {
	step := h.step(Configure)
	quiet, restarts := p.changedGroups(h)
	if step.Groups = quiet; len(restarts) > 0 && !p.rolls(h) {
		step.Groups, step.Disrupts = append(quiet, restarts...), "restarts "+list(restarts)
	}
	step.Drift = slices.Concat(p.alteredIn(h, step.Groups), h.facts.WrongSysctls)
	for _, unit := range []render.GroupName{render.Containerd, render.Kubelet} {
		if slices.Contains(step.Groups, unit) && h.facts.Stamped(snapshot.Started) && h.facts.Stopped(string(unit)) {
			step.Drift = append(step.Drift, string(unit)+" is stopped")
		}
	}
	return when(len(step.Groups) > 0, step)
}

func (p *planner) images(h *host) []string {
	wanted := p.files.Images(h.Master)
	if p.intent.Site != nil && !p.Settings.Spec.Registry.Local.Enabled {
		wanted = union(wanted, p.intent.Site.Preload)
	}
	return wanted
}

func (p *planner) importImages(h *host) []Step {
	if len(h.facts.Images) == 0 && slices.Contains(h.facts.Unsure, "containerd") && h.facts.Stamped(snapshot.Started) {
		return nil // Its images are unknown too.
	}
	lacks := func(ref string) bool { return !slices.Contains(h.facts.Images, ref) }
	step, wanted := h.step(ImportImages), p.images(h)
	for _, patch := range h.rollout.etcdPatch {
		wanted = append(wanted, artifacts.Etcd(patch.EtcdTag))
	}
	step.Images = filter(wanted, lacks)
	if sandbox := h.facts.Sandbox; p.Settings.Spec.Containerd.Existing && sandbox != "" && sandbox != p.files.Release.Pause() && lacks(sandbox) {
		step.Sandbox, step.Images = sandbox, union(step.Images, []string{p.files.Release.Pause()})
	}
	return when(len(step.Images) > 0, step)
}

// joinWorker joins a worker that has not finished joining, or whose Node has gone.
func (p *planner) joinWorker(h *host, masters []netip.Addr) []Step {
	step := h.step(JoinWorker)
	step.Masters = masters
	if !h.facts.Stamped(snapshot.Started) {
		return []Step{step}
	}
	if lost := h.lostLogin(); len(lost) > 0 {
		step.Disrupts, step.Drift = "restarts kubelet", h.describeDamage(lost)
		return []Step{step}
	}
	if _, registered := p.node(h); !registered {
		if finished(h) {
			step.Disrupts = "restarts kubelet, since its Node was deleted" + oldNodesPods
		}
		return []Step{step}
	}
	// The VIP pod catches up by itself as long as it knows one live master.
	step.Action = RepairVIP
	stranded := !slices.ContainsFunc(h.facts.VIPMasters, func(ip netip.Addr) bool { return slices.Contains(masters, ip) })
	leftBehind := !slices.ContainsFunc(h.facts.VIPMasters, func(ip netip.Addr) bool {
		m, ok := p.snap.Etcd.At(ip)
		return ok && m.Healthy
	})
	return when(stranded || leftBehind, step)
}

// lostLogin lists the damaged files of a worker that only joining again makes anew.
func (h *host) lostLogin() []string {
	conf := []string{render.KubeletConf}
	lost := h.damaged(conf, conf)
	if h.facts.CA == "" {
		lost = append(lost, render.Kubernetes+"pki/ca.crt")
	}
	return lost
}

// finish takes a node from registered to ready. It follows the steps so far, and starts says whether they start kubelet.
func (p *planner) finish(h *host, sofar []Step, starts bool) []Step {
	var steps []Step
	node, _ := p.node(h)
	if mark := p.markNode(h); starts || node.Draining || !node.Bears(mark.Marks) {
		steps = append(steps, mark)
	}
	if p.Settings.Spec.Network.CNI == clusterfile.Flannel {
		file := render.PodNetwork(h.Node.Node, render.SubnetNames(node.PodSubnets))
		steps = append(steps, when(starts || h.facts.Sums[file.Path] != checksum.Of(file.Data), h.step(PodNetwork))...)
	}
	steps = append(steps, when(len(sofar) > 0 || !node.Ready && len(steps) > 0, h.step(AwaitNode))...)
	return slices.Concat(steps, p.rearmHooks(h), p.hooks(h, clusterfile.AfterInstall))
}

func (p *planner) markNode(h *host) Step {
	step, spec := h.step(MarkNode), h.seen.Spec
	step.Marks = snapshot.Marks{Labels: map[string]string{}, Taints: slices.Clone(spec.Taints)}
	if h.Master {
		step.Marks.Labels[controlPlaneRole] = ""
		// With no workers, masters take pods and load balancers' traffic.
		if p.willHaveWorkers() {
			step.Marks.Labels[excludeFromLoadBalancers] = ""
			if !slices.ContainsFunc(spec.Taints, func(t clusterfile.Taint) bool { return t.Key == controlPlaneRole && t.Effect == "NoSchedule" }) {
				step.Marks.Taints = append(step.Marks.Taints, clusterfile.Taint{Key: controlPlaneRole, Effect: "NoSchedule"})
			}
		}
	}
	maps.Copy(step.Marks.Labels, spec.Labels)
	node, _ := p.node(h)
	step.Disrupts = describeUnmarking(node, step.Marks)
	return step
}

func (p *planner) willHaveWorkers() bool {
	stays := func(m record.Member) bool {
		return m.Role == record.Worker && !slices.ContainsFunc(p.leaving, func(h *host) bool { return h.ID == m.ID })
	}
	return slices.ContainsFunc(p.wanted, isWorker) || slices.ContainsFunc(p.snap.Record.Active(), stays)
}

func (p *planner) node(h *host) (snapshot.Node, bool) {
	if p.snap.API == nil {
		return snapshot.Node{}, false
	}
	node, ok := p.snap.API.Nodes[h.Name]
	return node, ok
}

// finished tells a host whose Node was deleted from one whose kubelet had yet to register when a run was interrupted.
func finished(h *host) bool { return h.facts.Stamped(snapshot.PodNetwork) }

// began says whether etcd may ever have run on the host.
func began(h *host) bool {
	return h.facts.EtcdData || h.facts.Has(render.EtcdManifest) || h.facts.Has(render.APIManifest) || h.facts.Stamped(snapshot.Started)
}

func has(steps []Step, a Action) bool {
	return slices.ContainsFunc(steps, func(s Step) bool { return s.Action == a })
}

func when(wanted bool, steps ...Step) []Step {
	if wanted {
		return steps
	}
	return nil
}
