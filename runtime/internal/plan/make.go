package plan

import (
	"fmt"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// clusterLane holds the steps that belong to no one host.
const clusterLane = "cluster"

type planner struct {
	Plan
	file     *clusterfile.Cluster
	snap     *snapshot.Snapshot
	intent   Intent
	identity record.Identity
	// files renders Settings, and live the record's. sums are those of Settings, for masters and for workers.
	files, live *render.Cluster
	sums        map[bool]render.Sums
	refusal     Refusal
	// check names what is being judged, for the reasons of a refusal.
	check string

	// hosts holds every observed host, wanted those to install or repair, and leaving those to remove.
	hosts, wanted, leaving []*host
	// etcd is the member list as the steps planned so far will leave it.
	etcd quorum.Members

	restoration restoration
}

// Make plans the intent, or returns a Refusal.
func Make(file *clusterfile.Cluster, snap *snapshot.Snapshot, intent Intent) (*Plan, error) {
	snap = withRoll(snap)
	p := &planner{file: file, snap: snap, intent: intent, etcd: snap.Etcd}
	for _, phase := range p.phases() {
		if phase(); len(p.refusal) > 0 {
			// An alarm makes every member count as down, which alone would mislead.
			if err := snap.Etcd.CheckAlarms(); err != nil {
				p.refuse("%v", err)
			}
			return nil, p.refusal
		}
	}
	return &p.Plan, nil
}

func (p *planner) phases() []func() {
	switch p.intent.Verb {
	case Reset:
		return []func(){p.admit, p.reset, p.spareEtcd}
	case Push:
		return []func(){p.admit, p.chooseSettings, p.settleHosts, p.push}
	case Renew:
		return []func(){p.admit, p.chooseSettings, p.settleHosts, p.renewAll}
	case Backup:
		return []func(){p.admitRecovery, p.backUp}
	case Restore:
		return []func(){p.admitRecovery, p.recall, p.settleHosts, p.restore, p.download}
	}
	return []func(){p.admit, p.refuseLosses, p.chooseSettings, p.settleHosts, p.judgeVersions, p.admitEtcd, p.renewEtcdClient, p.change, p.download}
}

// Surveyed is what can be told of the hosts before any plan, however much is wrong with them.
type Surveyed struct {
	Settings *clusterfile.Cluster
	// Nodes are the hosts that may be touched and whose node address is settled.
	Nodes     []Node
	Obstacles Refusal
}

// Survey goes as far as Make's judgement of single hosts, and does not stop at a refusal.
func Survey(file *clusterfile.Cluster, snap *snapshot.Snapshot, intent Intent) Surveyed {
	p := &planner{file: file, snap: snap, intent: intent}
	p.admit()
	for _, problem := range p.Problems {
		p.refuse("%s", problem)
	}
	choose := p.chooseSettings
	if intent.Verb == Restore {
		choose = p.recall
	}
	if choose(); p.files != nil {
		p.settleHosts()
		p.admitEtcd()
	}
	settled := filter(p.hosts, func(h *host) bool { return h.facts != nil && len(h.IPs) > 0 })
	return Surveyed{p.Settings, nodes(settled), p.refusal}
}

func (p *planner) change() {
	switch {
	case len(p.interrupted()) > 0:
		p.settleUpdates()
	case p.snap.Etcd != nil && p.snap.API != nil:
		p.changeLive()
	case p.revivesAPI(), p.revive():
	case p.mayFound():
		p.found()
	}
}

// changeLive adds before it removes, so that a replacement is in place before the host it replaces goes.
func (p *planner) changeLive() {
	p.chooseGateways()
	p.followRestore()
	p.prepareCluster()
	p.protect()
	p.surveyRollouts()
	p.backUpFirst()
	p.addAndRepair(func(h *host) bool { return !p.comesLate(h) })
	p.renewOutdated()
	p.roll()
	p.addAndRepair(p.comesLate)
	p.schedule()
	p.stock()
	p.addons()
	p.removeWorkers()
	p.removeMasters()
	p.verify()
	p.reportStrangers()
}

func (p *planner) refuse(format string, args ...any) {
	p.refusal = append(p.refusal, Reason{p.check, fmt.Sprintf(format, args...)})
}

func (p *planner) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// stage adds a stage made of those lanes that have work.
func (p *planner) stage(title string, lanes ...Lane) {
	lanes = slices.DeleteFunc(lanes, func(l Lane) bool { return len(l.Steps) == 0 })
	if len(lanes) > 0 {
		p.Stages = append(p.Stages, Stage{title, lanes})
	}
}

// download comes first, so that nothing changes unless everything is at hand.
func (p *planner) download() {
	var lanes []Lane
	needs := p.Steps()
	for _, s := range p.Steps() {
		for _, item := range s.Stock {
			needs = append(needs, Step{Node: Node{Arch: artifacts.Arch(item.Arch)}, Images: []string{item.Ref}})
		}
	}
	for _, s := range needs {
		if len(s.Packages)+len(s.Images) == 0 {
			continue
		}
		name := "downloads (" + string(s.Node.Arch) + ")"
		i := slices.IndexFunc(lanes, func(l Lane) bool { return l.Name == name })
		if i < 0 {
			i = len(lanes)
			lanes = append(lanes, Lane{name, []Step{{Action: Download, Node: Node{Arch: s.Node.Arch}}}})
		}
		all := &lanes[i].Steps[0]
		all.Packages, all.Images = union(all.Packages, s.Packages), union(all.Images, s.Images)
		all.Node.HasZstd = all.Node.HasZstd || s.Node.HasZstd
	}
	if len(lanes) > 0 {
		p.Stages = slices.Insert(p.Stages, 0, Stage{"Download", lanes})
	}
}

func union[T ~string](a, b []T) []T {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
