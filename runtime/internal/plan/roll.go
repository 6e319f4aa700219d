package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// rollout is a running host's way to the file's settings, in the order in which the cluster takes its sections.
type rollout struct{ etcdPatch, controlPlane, node, lastHooks []Step }

func (r rollout) empty() bool {
	return len(r.etcdPatch)+len(r.controlPlane)+len(r.node)+len(r.lastHooks) == 0
}

func (r rollout) onNode() bool { return len(r.node)+len(r.lastHooks) > 0 }

// rolls says whether the host is a running member. A change reaches such a host in its turn, behind health checks.
func (p *planner) rolls(h *host) bool {
	if _, registered := p.node(h); p.intent.Verb != Apply || p.snap.Etcd == nil || !registered || !h.ours() {
		return false
	}
	if !h.Master {
		return h.facts.Stamped(snapshot.Started) && len(h.lostLogin()) == 0
	}
	return p.running(h)
}

// outdated says whether the host has this part, made from other settings.
func (p *planner) outdated(h *host, part render.Part) bool {
	want, has := p.sums[h.Master][part]
	return has && h.facts.Stamps[string(part)] != want && !slices.Contains(h.repair.Parts, part)
}

// behind says whether the host's part was made for another version of Kubernetes.
func (p *planner) behind(h *host, part render.Part) bool {
	return !strings.HasPrefix(h.facts.Stamps[string(part)], p.files.Release.Kubernetes+" ")
}

// surveyRollouts finds what each running host has to change.
func (p *planner) surveyRollouts() {
	for _, h := range filter(p.wanted, p.running) {
		p.surveyRepair(h)
	}
	for _, h := range filter(p.wanted, p.inUse) {
		first := p.dueHooks(h, clusterfile.BeforeInstall)
		r := rollout{p.patchEtcd(h), slices.Concat(p.updateEtcd(h), p.updateControlPlane(h)), p.updateNode(h), nil}
		switch {
		case !h.Master:
			r.node = append(p.updateHooks(h, first), r.node...)
		case len(r.controlPlane) > 0 && p.reachControlPlane(h, first):
			// A new file may suit only the new flags.
			step := &r.controlPlane[0]
			p.addHooks(h, step, first)
			step.Disrupts = p.describeRestarts(*step)
		default:
			r.controlPlane = append(p.updateHooks(h, first), r.controlPlane...)
		}
		r.lastHooks = p.updateHooks(h, p.dueHooks(h, clusterfile.AfterInstall))
		h.rollout = r
	}
	p.judgeRollout()
}

func (p *planner) updateEtcd(h *host) []Step {
	if !p.outdated(h, render.EtcdPart) {
		return nil
	}
	step := h.step(Update)
	step.Parts, step.Disrupts = []render.Part{render.EtcdPart}, p.restartsEtcd(etcdRestart)
	p.chooseEtcdTag(h, &step)
	step.OneWay = artifacts.Minor(step.EtcdTag) != artifacts.Minor(h.facts.EtcdTag)
	return []Step{step}
}

func (p *planner) updateControlPlane(h *host) []Step {
	step := h.step(Update)
	step.Parts, step.Disrupts = []render.Part{render.ControlPlanePart}, restarts("those of its pods that change", len(p.etcd.Voters()) == 1)
	step.Renews = p.behind(h, render.ControlPlanePart)
	return when(p.outdated(h, render.ControlPlanePart), step)
}

const etcdRestart = "etcd and the API server"

func (p *planner) restartsEtcd(what string) string {
	masters := len(p.etcd.Voters())
	return restarts(what, masters == 1 || masters == 2 && !p.external())
}

func restarts(what string, pauses bool) string {
	if pauses {
		return "restarts " + what + ", and the API pauses meanwhile"
	}
	return "restarts " + what
}

// updateNode changes kubelet, containerd and the VIP's pod. Only a new kubelet needs the node drained.
func (p *planner) updateNode(h *host) []Step {
	step := h.step(Update)
	_, step.Groups = p.changedGroups(h)
	programs := slices.Clone(step.Groups)
	step.Drift = p.alteredIn(h, step.Groups)
	if damage := h.damaged(render.KubeletPart.Paths(), render.KubeletPart.Required()); !h.Master && len(damage) > 0 {
		step.Parts, step.Drift = []render.Part{render.KubeletPart}, append(step.Drift, h.describeDamage(damage)...)
	}
	if p.outdated(h, render.KubeletPart) {
		step.Parts = []render.Part{render.KubeletPart}
	}
	if step.RestartsKubelet() {
		programs = union(programs, []render.GroupName{render.Kubelet})
	}
	node, _ := p.node(h)
	step.NoWait, step.Disrupts = !node.Ready, "restarts "+list(programs)
	if !p.behind(h, render.KubeletPart) {
		return when(len(programs) > 0, step)
	}

	step.Renews = true
	step.Packages = filter(p.packages(h), func(pkg artifacts.Package) bool { return !isTool(pkg) && p.otherVersion(h, pkg) })
	if slices.Contains(step.Packages, artifacts.Containerd) && !slices.Contains(step.Groups, render.Containerd) {
		step.Groups = append(step.Groups, render.Containerd)
		step.Disrupts = "restarts " + list(append(programs, render.Containerd))
	}
	version, _, _ := strings.Cut(h.facts.Stamps[string(render.KubeletPart)], " ")
	step.RestartsPods = artifacts.Minor(version) != artifacts.Minor(p.files.Release.Kubernetes)
	if step.RestartsPods && h.Master {
		step.Disrupts = p.restartsEtcd("kubelet, and with it the whole control plane")
	}
	current := p.images(h)
	step.Unpin = filter(h.facts.Images, func(ref string) bool {
		return artifacts.System(ref) && !slices.Contains(current, ref) && ref != h.facts.Sandbox
	})
	for _, patch := range p.patchEtcd(h) {
		step.Unpin = union(step.Unpin, []string{artifacts.Etcd(patch.EtcdTag)})
	}
	return append(p.drainToUpgrade(h), step)
}

// roll takes the changes through the cluster in the order that the version skew policy demands.
func (p *planner) roll() {
	masters := filter(p.wanted, isMaster)
	// One that is down already goes first: it costs nothing, and the others must wait for it anyway.
	slices.SortStableFunc(masters, func(a, b *host) int {
		return cmp.Or(cmp.Compare(rank(p.votes(a)), rank(p.votes(b))), cmp.Compare(rank(p.serves(a)), rank(p.serves(b))))
	})
	if changing := filter(masters, func(h *host) bool { return p.rolls(h) && p.outdated(h, render.ControlPlanePart) }); len(changing) > 0 {
		steps := changing[len(changing)-1].rollout.controlPlane
		steps[len(steps)-1].Last = true
	}
	for _, h := range masters {
		p.stage("Patch etcd on "+h.Name, p.masterLane(h, h.rollout.etcdPatch, len(h.rollout.controlPlane) == 0 && !h.rollout.onNode()))
	}
	for _, h := range masters {
		p.stage("Update the control plane on "+h.Name, p.masterLane(h, h.rollout.controlPlane, !h.rollout.onNode()))
	}
	// Workers take kubelet's settings from the cluster, which stores them only once the masters work with them.
	p.rollNodes(masters, 1)
	p.updateCluster()
	p.rollNodes(filter(p.wanted, isWorker), max(p.intent.MaxUnavailable, 1))
}

func (p *planner) votes(h *host) bool {
	member, _ := p.snap.Etcd.At(h.IP())
	return member.Healthy
}

func rank(later bool) int {
	if later {
		return 1
	}
	return 0
}

func (p *planner) masterLane(h *host, updates []Step, last bool) Lane {
	if len(updates) == 0 {
		return Lane{}
	}
	steps := p.guard(h, updates)
	if last {
		steps = append(steps, p.finish(h, nil, false)...)
	}
	return Lane{h.Label(), steps}
}

func (p *planner) rollNodes(hosts []*host, batch int) {
	hosts = filter(hosts, func(h *host) bool { return h.rollout.onNode() })
	cordoned := func(h *host) bool { node, _ := p.node(h); return node.Draining }
	// A node that an earlier run left cordoned goes first, so that no more are unavailable than were allowed.
	slices.SortStableFunc(hosts, func(a, b *host) int { return cmp.Compare(rank(!cordoned(a)), rank(!cordoned(b))) })
	for some := range slices.Chunk(hosts, batch) {
		var lanes []Lane
		var names []string
		spread, drains := Step{Action: SpreadDNS}, false
		for _, h := range some {
			steps, rest := slices.Clone(h.rollout.node), p.finish(h, nil, false)
			if has(steps, Drain) {
				steps[0], drains = steps[0].needing(spread.Ref()), true
				rest = slices.Concat(when(!has(rest, MarkNode), p.markNode(h)), rest)
			}
			lanes, names = append(lanes, Lane{h.Label(), p.guard(h, slices.Concat(steps, rest, h.rollout.lastHooks))}), append(names, h.Name)
		}
		if len(names) > 3 {
			names = []string{fmt.Sprintf("%s to %s", names[0], names[len(names)-1])}
		}
		p.stage("Update "+list(names), append([]Lane{{clusterLane, when(drains && !slices.ContainsFunc(some, cordoned), spread)}}, lanes...)...)
	}
}

// updateCluster stores the settings that joining hosts and workers' kubelets get, and updates the system's own pods.
func (p *planner) updateCluster() {
	if p.intent.Verb != Apply || len(p.Via) == 0 {
		return
	}
	sums := p.files.SharedSums()
	update := func(part render.Part, disrupts string) []Step {
		step := Step{Action: UpdateCluster, Node: p.Via[0], Change: Change{Parts: []render.Part{part}}, Disrupts: disrupts}
		step.Drift = p.missing(part)
		return when(sums[part] != "" && sums[part] != p.Record.Applied[string(part)] || step.Drift != nil, step)
	}
	const rolling = "restarts its pods, a few at a time"
	p.stage("Update the cluster", Lane{clusterLane, slices.Concat(
		update(render.StoredPart, ""),
		when(p.Earlier != nil, Step{Action: SaveRecord, Adopt: true}),
		update(render.ProxyPart, rolling),
		update(render.FlannelPart, rolling),
		update(render.DNSPart, rolling),
	)})
}

// missing describes the objects of one of the cluster's parts that were deleted.
func (p *planner) missing(part render.Part) (lines []string) {
	if p.snap.API == nil || len(p.Record.Founders) > 0 || p.files.SharedSums()[part] == "" {
		return nil
	}
	for _, object := range p.snap.API.Missing[string(part)] {
		lines = append(lines, object+" is missing")
	}
	return lines
}

// comesLate holds a new host back until the rollout is over, so that it starts with settings that are known to work.
func (p *planner) comesLate(h *host) bool {
	if _, inEtcd := p.snap.Etcd.At(h.IP()); p.intent.Verb != Apply || p.rolls(h) || h.Master && inEtcd {
		return false
	}
	return p.Earlier != nil || p.Record.Applied[string(render.StoredPart)] != p.files.SharedSums()[render.StoredPart] ||
		slices.Concat(p.missing(render.StoredPart), p.missing(render.ProxyPart), p.missing(render.FlannelPart)) != nil
}

// interrupted lists the hosts on which an update began and did not end. A worker's can be judged only through the API.
func (p *planner) interrupted() []*host {
	return filter(p.wanted, func(h *host) bool {
		return p.intent.Verb == Apply && p.snap.HasPKI && h.ours() && h.member.State == record.Active && h.facts.Stamped(snapshot.Updating) &&
			h.facts.Stamped(snapshot.Started) && !h.facts.Stamped(snapshot.Wiping) && !p.snap.Superseded(h.seen) && (h.Master || p.snap.API != nil)
	})
}

// settleUpdates keeps or takes back each interrupted update. What follows depends on which, so it is planned afterwards.
func (p *planner) settleUpdates() {
	p.Record, p.Again, p.Problems, p.Removes = *p.snap.Record, true, nil, nil
	p.Via = nodes(filter(p.hosts, p.serves))
	var lanes []Lane
	for _, h := range p.interrupted() {
		step := h.step(SettleUpdate)
		node, _ := p.node(h)
		step.OneWay, step.NoWait = h.facts.Stamps[snapshot.Updating] == snapshot.NoWayBack, !node.Ready
		if step.OneWay {
			step.Parts, step.EtcdTag = []render.Part{render.EtcdPart}, h.facts.EtcdTag
		}
		step.Disrupts = "restarts what it had changed, and puts the old files back if the host does not work"
		lanes = append(lanes, Lane{h.Label(), []Step{step}})
	}
	p.stage("Settle interrupted updates", lanes...)
	p.warn("an earlier update was interrupted; the rest is planned once that is settled")
}
