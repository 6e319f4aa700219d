package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// The checks of an upgrade that preflight.ignore can skip.
const (
	EtcdVersionCheck = "etcd-version"
	healthCheck      = "health"
)

// kubeletSkew is how many minors a kubelet may be behind the API servers.
const kubeletSkew = 3

func (p *planner) ignores(check string) bool {
	return slices.Contains(p.Settings.Spec.Preflight.Ignore, check)
}

// versions gives the oldest and the newest of the record's version and those that the masters' manifests name.
func (p *planner) versions() (oldest, newest string) {
	oldest = p.snap.Live.Spec.Kubernetes.String()
	newest = oldest
	for _, h := range p.hosts {
		if !h.Master || !h.ours() || h.member.State != record.Active {
			continue
		}
		if version := h.facts.APIVersion; artifacts.Older(version, oldest) {
			oldest = version
		} else if artifacts.Older(newest, version) {
			newest = version
		}
	}
	return oldest, newest
}

// etcdAhead says whether a master has a later minor of etcd than the release, and none a later API server.
func (p *planner) etcdAhead(release artifacts.Release) bool {
	_, newest := p.versions()
	return !artifacts.Older(release.Kubernetes, newest) && slices.ContainsFunc(p.hosts, func(h *host) bool {
		return h.ours() && h.member.State == record.Active && artifacts.Minor(h.facts.EtcdTag) > artifacts.Minor(release.EtcdTag)
	})
}

// begun says whether an upgrade has passed the point at which the file could go back to the old version.
func (p *planner) begun() bool {
	_, newest := p.versions()
	return newest == p.files.Release.Kubernetes || p.etcdAhead(p.live.Release)
}

func (p *planner) upgrading() bool {
	oldest, _ := p.versions()
	return p.intent.Verb == Apply && oldest != p.files.Release.Kubernetes
}

// judgeVersions holds the file's version against the version skew policy.
func (p *planner) judgeVersions() {
	if p.snap.Live == nil || p.intent.Verb == Delete {
		return
	}
	p.check = "version"
	oldest, newest := p.versions()
	target := p.files.Release.Kubernetes
	switch {
	case p.etcdAhead(p.files.Release):
		p.refuse("an upgrade from %s has begun: a master has the etcd of the next minor, which cannot be taken back\n"+
			"  set spec.kubernetes to that upgrade's version again, and run installer apply", oldest)
	case oldest == target && newest == target:
	case p.intent.Verb != Apply:
		p.refuse("an upgrade from %s to %s has begun\n  finish it first: set spec.kubernetes to %[2]s, and run installer apply", oldest, newest)
	case len(p.snap.Record.Founders) > 0:
		p.refuse("spec.kubernetes is %s, and the first install began with %s\n  finish it with that version, or start over with: installer reset", target, oldest)
	case artifacts.Older(target, newest):
		p.refuse("spec.kubernetes is %s, and the cluster has %s: Kubernetes cannot be downgraded\n"+
			"  set %[2]s or later; the only way back is a backup from before the upgrade: installer restore --from FILE", target, newest)
	case artifacts.Minor(target) > artifacts.Minor(oldest)+1:
		var path []string
		for minor := artifacts.Minor(oldest) + 1; minor < artifacts.Minor(target); minor++ {
			path = append(path, fmt.Sprintf("v1.%d.x", minor))
		}
		p.refuse("spec.kubernetes is %s, and the cluster has %s: an upgrade cannot skip a minor\n  set and apply each of these in turn: %s",
			target, oldest, list(append(path, target)))
	case p.snap.API != nil:
		for _, name := range slices.Sorted(maps.Keys(p.snap.API.Nodes)) {
			version := p.snap.API.Nodes[name].Version
			if minor := artifacts.Minor(version); minor > artifacts.Minor(target) || minor > 0 && minor < artifacts.Minor(target)-kubeletSkew {
				p.refuse("%s has kubelet %s, which cannot work with API servers of %s\n  bring that node to %s, or delete it", name, version, target, oldest)
			}
		}
	}
}

// judgeRollout lets a master restart only beside masters that can be checked, and an upgrade start only from health.
func (p *planner) judgeRollout() {
	p.check = healthCheck
	upgrading := p.upgrading()
	if !upgrading && !p.controlPlaneChanges() {
		return
	}
	remedy := "bring it back, or remove it with installer delete, before this change"
	// Once it has begun, a master can be repaired only at the new version.
	fresh := upgrading && !p.begun()
	if fresh {
		remedy = "set the cluster's present version and run installer apply to repair it, or remove it with installer delete"
	}
	for _, member := range p.snap.Etcd {
		i := slices.IndexFunc(p.wanted, func(h *host) bool { return h.Master && h.IP() == member.IP })
		switch {
		case i < 0:
			p.refuse("master %s does not answer or is not in the file, and masters change only all together\n  list it and %s", member, remedy)
		case fresh && (!p.rolls(p.wanted[i]) || !p.serves(p.wanted[i]) || !p.wanted[i].facts.Has(p.files.StaticPods()...)):
			p.refuse("%s: its etcd or API server is not healthy, and an upgrade needs every master\n  %s", p.wanted[i].Label(), remedy)
		}
	}
	if upgrading && !p.ignores(healthCheck) {
		p.judgeWorkers()
	}
}

// controlPlaneChanges also counts the masters that cannot be seen, which have the record's settings at best.
func (p *planner) controlPlaneChanges() bool {
	differs := func(part render.Part) bool { return p.live.HostSums(true)[part] != p.sums[true][part] }
	return p.intent.Verb == Apply && (differs(render.EtcdPart) || differs(render.ControlPlanePart) ||
		slices.ContainsFunc(p.wanted, func(h *host) bool { return len(h.rollout.etcdPatch)+len(h.rollout.controlPlane) > 0 }))
}

func (p *planner) judgeWorkers() {
	for _, m := range p.snap.Record.Active() {
		i := slices.IndexFunc(p.wanted, func(h *host) bool { return h.Name == m.Name })
		fault := "does not answer or is not in the file"
		if i >= 0 {
			fault = "is not Ready"
		}
		if m.Role == record.Worker && (i < 0 || p.rolls(p.wanted[i]) && !p.snap.API.Nodes[m.Name].Ready && p.Settings.Spec.Network.CNI != clusterfile.NoCNI) {
			p.refuse("%s %s, so the upgrade may leave it behind\n  mend or delete it, or add %s to spec.preflight.ignore and apply again once it is back",
				snapshot.Label(m.Name, m.ID), fault, healthCheck)
		}
	}
}

// patchEtcd brings a member to a patch from which etcd allows the step to its next minor.
func (p *planner) patchEtcd(h *host) []Step {
	floor, exists := p.files.Release.EtcdFloor()
	if !exists || !p.outdated(h, render.EtcdPart) || !artifacts.Older(h.facts.EtcdTag, floor.Minimum) || p.ignores(EtcdVersionCheck) {
		return nil
	}
	step := h.step(Update)
	step.EtcdTag, step.Disrupts = floor.Tag, p.restartsEtcd(etcdRestart)
	return []Step{step}
}

// backUpFirst comes before an upgrade's first change. A run that resumes takes none, which might displace that one.
func (p *planner) backUpFirst() {
	switch {
	case !p.upgrading() || p.begun():
	case p.external():
		p.warn("no backup is taken, since etcd is external; have one of it, and of /etc/kubernetes/pki, before you go on")
	default:
		p.stage("Back up", Lane{clusterLane, []Step{{Action: BackUp}}})
	}
}

// drainToUpgrade differs from a removal's drain: kubelet stays, and so do local volumes.
func (p *planner) drainToUpgrade(h *host) []Step {
	p.check = "drain"
	steps := p.drain(h)
	for i := range steps {
		node, _ := p.node(h)
		steps[i].NoWait = !h.Master && !node.Ready
		steps[i].Losses = filter(steps[i].Losses, func(l snapshot.Loss) bool { return l.Kind != snapshot.LocalVolume })
	}
	return steps
}
