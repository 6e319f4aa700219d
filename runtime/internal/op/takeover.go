package op

import (
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// takeover is the part of apply that makes an adopted cluster one like any other. The usual rollout does the rest.
type takeover struct {
	installer
	drain Drain
}

const finishAdoption = "finish the adoption first: installer apply, with the file's version and all its hosts"

// refuseOpenAdoption is for the operations that rely on the installer's own programs and certificates.
func refuseOpenAdoption(c *cluster.View, b *plan.Builder) {
	if c.Adopting() {
		b.Refuse(refusal.Settings.Because("cluster %s was adopted, and its hosts are still partly as kubeadm left them", c.Identity.Name).Fix(finishAdoption))
	}
}

// admitTakeover wants every member: kube-proxy is about to use a name that only the hosts which were taken over know.
func admitTakeover(c *cluster.View, b *plan.Builder) {
	if !c.Adopting() || len(interrupted(c)) > 0 {
		return
	}
	if c.Partial || c.Upgrading() || len(c.Leaving) > 0 {
		refuseOpenAdoption(c, b)
		return
	}
	for _, m := range c.Snap.Record.Active() {
		h := c.WantedNamed(m.Name)
		switch remedy := "bring it back, or remove it with: installer delete --force --" + string(m.Role) + "s " + m.ID; {
		case h == nil:
			b.Refuse(refusal.Health.On(m.Name, "it does not answer or is not in the file, and the hosts of an adopted cluster are taken over all together").Fix("%s", remedy))
		case !h.Inherited:
		case len(h.Facts.ChangedSinceAdoption) > 0:
			b.Refuse(refusal.Settings.On(h.Label(), "these have changed since adopt read them, and the change would be lost: %s", lists.Join(h.Facts.ChangedSinceAdoption)).
				Fix("run installer adopt again; or bring the change into the file, and delete %s on the host", render.DescribedPath))
		case !c.Answers() || !h.Rolls() || !works(c, h):
			b.Refuse(refusal.Health.On(h.Label(), "it is not healthy, and the installer repairs only the hosts that it has taken over").Fix("%s", remedy))
		}
	}
}

// stage takes the masters first, whose certificates must have the VIP's names before a worker calls them by those.
func (o takeover) stage(maxUnavailable int) {
	if !o.c.Adopting() {
		return
	}
	inherited := func(h *cluster.Host) bool { return h.Inherited }
	if !slices.ContainsFunc(o.c.Wanted, func(h *cluster.Host) bool { return h.Ours() && !h.Inherited }) {
		o.etcd.backUpFirst()
	}
	o.b.Stage("Prepare the takeover", plan.ClusterLane(plan.When(slices.ContainsFunc(o.c.Wanted, inherited), plan.OnCluster(step.GrantAccess{}))...))
	plan.OneByOne(o.b, "Take over", lists.Filter(o.c.Masters(), inherited), o.host)
	plan.Rolling(o.b, "Take over", lists.Filter(o.c.Workers(), inherited), maxUnavailable, func(batch []*cluster.Host) []plan.Lane {
		return lists.Map(batch, func(h *cluster.Host) plan.Lane { return h.Lane(o.host(h)...) })
	})
}

func (o takeover) host(h *cluster.Host) []plan.Step {
	disk := h.Disk()
	groups, _ := disk.Files.Host(h.Node.Node) // changedGroups reports that failure.
	// These two restart nothing, and come once the host works.
	groups = lists.Filter(groups, func(g render.Group) bool { return g.Name != render.Audit && g.Name != render.Renewal })
	taken := &step.Takeover{Masters: o.c.Etcd.Voters()}
	for _, s := range importImages(h) {
		taken.Images, _ = s.Action.(step.ImportImages)
	}
	if h.Master {
		taken.Certificates = lists.Filter(render.MasterSecrets(), func(path string) bool { return !slices.Contains(disk.Lent(), path) })
	} else if i := slices.IndexFunc(h.Record.Files, isOthersPod); i >= 0 {
		taken.Replaces = h.Record.Files[i]
	}
	update := &step.Update{Change: step.Change{
		Takeover: taken, Packages: disk.Packages(), Groups: lists.Map(groups, func(g render.Group) render.GroupName { return g.Name }),
		Components: []render.Component{render.KubeletComponent}, Canary: true, Renews: true,
	}}
	steps := checkRoom(h, update.Groups)
	if disk.Behind(render.KubeletComponent) {
		update.RestartsPods = artifacts.Minor(h.Facts.Stamps.Release(string(render.KubeletComponent))) != artifacts.Minor(disk.Files.Release.Kubernetes)
	}
	s := h.Step(update)
	s.Disrupts, s.Drift = o.describe(h, update), describeInherited(h, update)
	// Only another minor of kubelet restarts containers.
	if update.RestartsPods {
		steps = slices.Concat(o.drain.toUpgrade(o.planning, h), []plan.Step{s, h.Step(step.Uncordon{})})
	} else {
		steps = append(steps, s)
	}
	h.PlanTakeover(groups, taken.Masters)
	return o.guard.around(h, steps)
}

func isOthersPod(path string) bool {
	return strings.HasPrefix(path, render.Kubernetes+"manifests/") && !strings.HasPrefix(path, render.Kubernetes+"manifests/installer-")
}

func (o takeover) describe(h *cluster.Host, update *step.Update) string {
	restarted := "kubelet"
	if slices.Contains(update.Groups, render.Containerd) {
		restarted = "containerd and kubelet"
	}
	if update.RestartsPods {
		return o.guard.restarts(restarted+", and with them its static pods", &update.Change)
	}
	if update.Takeover.Replaces != "" {
		return "restarts " + restarted + " and ends lvscare, while its other pods run on"
	}
	return "restarts " + restarted + ", while its pods run on"
}

func describeInherited(h *cluster.Host, update *step.Update) []string {
	lines := []string{"it lacks the installer's units, certificates and programs: " + lists.Join(update.Packages)}
	if !h.Master {
		lines = append(lines, "it lacks the installer's VIP at "+h.Disk().Files.Spec.API.VIP.String())
	}
	return lines
}

// inheritControlPlane adds the files that the site's API server reads at the installer's paths. They change only with its manifest.
func inheritControlPlane(h *cluster.Host, change *step.Change) (drift []string) {
	if !change.Makes(render.ControlPlaneComponent) || !h.Disk().Inherits(render.ControlPlaneComponent) {
		return nil
	}
	change.Groups, change.Keys = lists.Union(change.Groups, []render.GroupName{render.Audit}), append(change.Keys, h.Disk().Lent()...)
	change.Keeps = append(h.Disk().Lent(), render.AuditPolicyPath)
	return []string{"its API server lacks the installer's flags for an audit log, encryption at rest and a graceful stop"}
}

// encrypt follows the rollout, by when every API server reads encryption.yaml. It is a rotation with no old key to drop:
// one that wrote with a key which another lacks would take Secrets away from that one's clients.
func (o takeover) encrypt() {
	if !o.c.Adopting() || !o.c.Snap.Record.Adoption.Plaintext {
		return
	}
	r, from := rotation{o.installer, &Rotate{Of: record.EncryptionKey}}, record.Trust
	if !begins(o.c) {
		from = o.b.Record.Keys.Rotation.Stage
	}
	for _, stage := range []record.Stage{record.Trust, record.Switch} {
		if !stage.Before(from) {
			rotationStage{r, stage, stage == from && !begins(o.c), true}.rotateEncryptionKey()
		}
	}
}

func (o takeover) end() {
	o.b.Stage("End the adoption", plan.ClusterLane(plan.When(o.c.Adopting(), plan.OnCluster(step.EndAdoption{}))...))
}

// keepEndpoint refuses to remove a working master that hosts may still know as their only way to the API.
func keepEndpoint(c *cluster.View, b *plan.Builder) {
	if slices.ContainsFunc(c.Leaving, (*cluster.Host).Serves) {
		refuseOpenAdoption(c, b)
	}
}
