package op

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/adopt"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// Adopt gives a cluster that kubeadm built the installer's records. It restarts nothing, and the next apply does the rest.
type Adopt struct {
	Found *adopt.Cluster

	// takenOver has, by host, what was there and becomes the installer's. Observe fills it in, and the reasons against that.
	takenOver map[string][]string
	obstacles refusal.Reasons
}

// Needs is a cluster that is healthy as it stands.
func (*Adopt) Needs() Needs { return Needs{Name: "adopt", HealthFirst: true} }

// Observe sees the cluster as if it had its records already, so that it is judged like any other.
func (o *Adopt) Observe(ctx context.Context, w Observer, in Input) error {
	if err := w.Hosts(ctx, cluster.Listed(in.File), cluster.NoOthers); err != nil {
		return err
	}
	if slices.ContainsFunc(in.Snap.Hosts, func(h *snapshot.Host) bool { return h.Facts == nil }) {
		return nil
	}
	if err := o.assume(in); err != nil {
		return err
	}
	if err := w.Assume(o.Found.Keys); err != nil {
		return err
	}
	return w.Cluster(ctx)
}

// asFound leaves out of the file what the cluster has yet to get, so that apply shows it as a change.
func asFound(file *clusterfile.Cluster) *clusterfile.Cluster {
	found := *file
	s := &found.Spec
	s.Hardening, s.API.FloatingAddress, s.Registry, s.Addons, s.Hooks = clusterfile.NoHardening, clusterfile.API{}.FloatingAddress, clusterfile.Registry{}, nil, nil
	if !s.Etcd.External.Enabled() {
		s.Etcd.Backup = clusterfile.EtcdBackup{Schedule: clusterfile.Never}
	}
	return &found
}

func (o *Adopt) assume(in Input) error {
	settings := asFound(in.File)
	files, err := render.New(settings)
	if err != nil {
		return err
	}
	o.takenOver, o.obstacles = map[string][]string{}, nil
	var members []record.Member
	for _, h := range in.Snap.Hosts {
		own, f := o.Found.Hosts[h.ID()], h.Facts
		n := render.Node{Name: own.Name, IPs: own.IPs, Master: h.Role == record.Master, Traits: f.Traits, Pool: h.Spec.Pool}
		stored, takenOver, inTheWay, err := files.Paths().Inherited(n, f, own.Replaces)
		if err != nil {
			return err
		}
		if len(inTheWay) > 0 {
			o.obstacles = append(o.obstacles, refusal.Files.On(snapshot.Label(n.Name, h.ID()), "these are in the way: %s", lists.Join(inTheWay)).Fix("move them away"))
		}
		stored.Cluster, o.takenOver[h.ID()] = o.Found.Identity, takenOver
		f.Record, f.Stamps = &stored, inheritedStamps(files, n.Master, own.Kubelet)
		f.ChangedSinceAdoption = nil
		members = append(members, record.Member{ID: h.ID(), Name: n.Name, Role: h.Role, NodeIP: n.IPs, State: record.Active, Login: record.LoginOf(in.File, h.Spec)})
	}
	// CoreDNS stays as it is until the next upgrade.
	dns := string(render.DNSComponent)
	stored, err := record.Cluster{
		Cluster: o.Found.Identity, Generation: o.Found.Generation + 1, Versions: o.Found.Versions,
		Applied: map[string]string{dns: files.SharedSums()[render.DNSComponent]}, Adoption: &record.Adoption{Plaintext: o.Found.Plaintext},
	}.With(settings, members...)
	for _, h := range in.Snap.Hosts {
		if h.Role == record.Master {
			h.Facts.ClusterRecord = &stored
		}
	}
	return err
}

// inheritedStamps say of each component for which release it was made, and that the installer did not make it.
func inheritedStamps(files *render.Cluster, master bool, kubelet string) snapshot.Stamps {
	releases := map[string]string{}
	for component, sum := range files.HostSums(master) {
		if release, _, follows := strings.Cut(sum, " "); follows {
			releases[string(component)] = release
		}
	}
	releases[string(render.KubeletComponent)] = kubelet
	return snapshot.Adopted(releases)
}

// Plan backs up, and then writes the records.
func (o *Adopt) Plan(c *cluster.View, b *plan.Builder) {
	admit := func(c *cluster.View, b *plan.Builder) {
		for _, h := range lists.Filter(c.Snap.Hosts, func(h *snapshot.Host) bool { return h.Facts == nil }) {
			b.Refuse(silence(c, h))
		}
		b.Refuse(o.obstacles...)
	}
	identify := func(c *cluster.View, b *plan.Builder) { admitHosts(c, b, absent.refuse) }
	settings := func(c *cluster.View, b *plan.Builder) { useSettings(c, b, asFound(c.File)) }
	choose := func(c *cluster.View, b *plan.Builder) { chooseHosts(c, b, cluster.All, cluster.None) }
	inPhases(c, b, admit, identify, requireCluster, requireKeys, settings, choose, requireSoundCluster, tryConverging, o.write)
}

// requireSoundCluster also holds etcd's members against the masters.
func requireSoundCluster(c *cluster.View, b *plan.Builder) {
	if !c.Answers() {
		b.Refuse(refusal.Health.Because("the cluster is not healthy: %s", c.Snap.Outage).Fix("repair it first"))
		return
	}
	for _, m := range c.Snap.Etcd {
		if !slices.ContainsFunc(c.Masters(), func(h *cluster.Host) bool { return h.IP() == m.IP && h.Name == m.Name }) {
			b.Refuse(refusal.EtcdData.Because("etcd is outside kubeadm's care: its member %s is no master of that name and address", m).Fix("remove that member with etcdctl"))
		}
	}
	for _, h := range c.Wanted {
		if _, member := c.Snap.Etcd.At(h.IP()); h.Master && !member && c.Snap.Etcd.CheckAlarms() == nil {
			b.Refuse(refusal.EtcdData.On(h.Label(), "etcd has no member at %s", quorum.Member{Name: h.Name, IP: h.IP()}).Fix("repair it first"))
		} else if !works(c, h) {
			b.Refuse(refusal.Health.On(h.Label(), "it is not healthy: its Node is not Ready, or its etcd or API server does not serve").Fix("repair it first"))
		}
	}
}

// tryConverging refuses a cluster that the next apply would.
func tryConverging(c *cluster.View, b *plan.Builder) {
	_, reasons := Make(&Apply{}, Input{File: c.File, Snap: c.Snap})
	b.Refuse(reasons...)
}

func (o *Adopt) write(c *cluster.View, b *plan.Builder) {
	b.Record, b.Via = *c.Snap.Record, cluster.Nodes(c.Masters())
	b.Diff = lists.Map(o.Found.Findings, func(line string) string { return "+ " + line })
	b.Warnings = append(b.Warnings, o.Found.Warnings...)
	etcd := membershipOf(c, b)
	etcd.backUpFirst()
	b.Stage("Mark etcd", c.Masters()[0].Lane(etcd.beforeAdopt(c.Masters()[0])...))
	inherit := func(h *cluster.Host) []plan.Step {
		action := step.Inherit{Stamps: maps.Clone(h.Facts.Stamps), Described: o.Found.Hosts[h.ID].Described}
		if h.Master {
			action.Keys = o.Found.Keys
		}
		s := h.Step(action).Disrupting("restarts nothing, but lets apply replace, and delete or reset erase, what it takes over")
		s.Drift = describeTakenOver(o.takenOver[h.ID])
		return []plan.Step{s}
	}
	plan.Together(b, "Record the masters", c.Masters(), inherit)
	plan.Together(b, "Record the workers", c.Workers(), inherit)
}

// describeTakenOver names each path, but for kubeadm's many in its own folder.
func describeTakenOver(paths []string) []string {
	others := lists.Filter(paths, func(path string) bool {
		return !slices.Contains(slices.Concat(render.SharedSecrets(), render.MasterSecrets(), render.ControlPlane(), []string{render.KubeletConf}), path)
	})
	return append([]string{fmt.Sprintf("%d of kubeadm's files in %s", len(paths)-len(others), render.Kubernetes)}, others...)
}
