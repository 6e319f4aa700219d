package op

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// Rotate replaces one kind of the cluster's keys, or goes on with a rotation that has begun.
type Rotate struct {
	Of record.KeyKind
	// StopAfter is the last stage to do. If it is empty, the rotation ends.
	StopAfter record.Stage
	// Now drops the old key for tokens before pods have new ones.
	Now bool
	// MaxUnavailable is how many workers' kubelets restart at once.
	MaxUnavailable int
}

// Check fails for what no rotation can be asked.
func (o *Rotate) Check() error {
	switch {
	case !slices.Contains(record.KeyKinds(), o.Of):
		return fmt.Errorf("the keys to rotate are one of %s, not %q", lists.Join(record.KeyKinds()), o.Of)
	case !slices.Contains([]record.Stage{"", record.Trust, record.Switch}, o.StopAfter):
		return fmt.Errorf("a rotation stops after %s or %s, not %q", record.Trust, record.Switch, o.StopAfter)
	case o.Now && (o.Of != record.TokenKey || o.StopAfter != ""):
		return errors.New("only the service account key can be dropped at once, and not by a rotation that stops early")
	}
	return nil
}

// Needs is only the file's own CA.
func (o *Rotate) Needs() Needs {
	return Needs{Name: "rotate " + string(o.Of), OwnCA: o.Of == record.CAs}
}

// Observe looks at every member, and at who depends on the keys.
func (o *Rotate) Observe(ctx context.Context, w Observer, in Input) error {
	if err := w.Hosts(ctx, cluster.Listed(in.File), cluster.Active); err != nil {
		return err
	}
	if err := w.Cluster(ctx); errors.Is(err, pki.ErrCAExpired) && o.Of == record.CAs {
		return nil
	} else if err != nil {
		return err
	}
	w.ExternalEtcd(ctx, false)
	if o.Of == record.EncryptionKey {
		return nil
	}
	return errors.Join(w.KeyUsers(ctx), w.Admins(ctx))
}

// Plan has all the stages that are left.
func (o *Rotate) Plan(c *cluster.View, b *plan.Builder) {
	identify := func(c *cluster.View, b *plan.Builder) { admitHosts(c, b, func(absent) {}) }
	inPhases(c, b, identify, requireCluster, refuseOpenAdoption, requireKeys, refuseDataLoss, refuseOpenRestore, o.useSettings, o.admit, chooseNoHosts, o.choose, o.change)
}

// requireKeys comes before whatever issues certificates to a running cluster.
func requireKeys(c *cluster.View, b *plan.Builder) {
	if !c.Snap.HasPKI || !c.Created() {
		b.Refuse(refusal.Keys.Because("no master that answers holds a finished cluster %s and its CAs", c.Identity.Name).
			Showing(cluster.SilentMasters(c.Snap)...).Fix("see: installer status"))
	}
	refuseKeyFaults(c, b)
}

// begins says that the run makes the new keys. It does so again if no master got them.
func begins(c *cluster.View) bool { return c.Snap.Record.Keys.Rotation == nil || c.Snap.Keys.NewLost }

// useSettings takes from the file only what it says about new CAs.
func (o *Rotate) useSettings(c *cluster.View, b *plan.Builder) {
	settings := c.LiveSettings()
	if asked, has := c.File.Spec.Certificates, &settings.Spec.Certificates; o.Of == record.CAs && begins(c) {
		has.CA, has.CALifetime, has.Lifetime = asked.CA, asked.CALifetime, asked.Lifetime
	}
	useSettings(c, b, settings)
}

func (o *Rotate) admit(c *cluster.View, b *plan.Builder) {
	switch open := c.Snap.Record.Keys.Rotation; {
	case open != nil && open.Of != o.Of:
		b.Refuse(refusal.Keys.Because("the rotation of the %s has not ended, and keys are rotated one kind at a time", open.Of.Noun()).
			Fix("finish it with: installer rotate %s", open.Of))
	case open != nil && o.StopAfter != "" && o.StopAfter.Before(open.Stage):
		b.Refuse(refusal.Keys.Because("the rotation is in its stage %s, and cannot go back to %s", open.Stage, o.StopAfter).Fix("finish it with: installer rotate %s", o.Of))
	case c.Snap.Keys.Expired && o.StopAfter != "":
		b.Refuse(refusal.Keys.Because("a CA has expired, so the cluster works again only when the rotation has ended").Fix("leave out --stop-after"))
	case o.Of == record.EncryptionKey && c.Snap.Keys.EncryptionLimit != "":
		b.Refuse(refusal.Keys.Because("the masters' %s %s", render.EncryptionPath, c.Snap.Keys.EncryptionLimit).Fix("rotate its keys by hand, as Kubernetes' manual describes"))
	}
	if flags := c.Files.Programs().OwnKeyFlags(o.Of); len(flags) > 0 {
		b.Refuse(refusal.Settings.Because("these flags name files of your own, which the installer does not rotate: %s", lists.Join(flags)).
			Fix("take them out of the file and run installer apply, or rotate those keys by hand"))
	}
	if begins(c) && c.Inputs.OwnCA != nil {
		admitOwnCA(c, b, c.Inputs.OwnCA)
	} else if own := c.Snap.Live.Spec.Certificates.CA.Cert; begins(c) && o.Of == record.CAs && own != "" {
		b.Warn("the cluster has your own CA (%s), and the file names none, so it gets one that the installer makes; there is no way back to yours", own)
	}
}

// admitOwnCA keeps an old copy of the file from bringing back a CA that may have been replaced because it leaked.
func admitOwnCA(c *cluster.View, b *plan.Builder, own *cluster.OwnCA) {
	const remedy = "name its successor there, or take certificates.ca out of the file to get a CA that the installer makes"
	if own.Fault != nil {
		b.Refuse(refusal.Inputs.Of(own.Fault))
		return
	}
	all := c.Snap.Record.AllCAs()
	switch named := slices.Index(all, own.Fingerprint()); {
	case own.Fingerprint() == c.Snap.Keys.CA:
		b.Refuse(refusal.Inputs.Because("spec.certificates.ca is %q, which is the cluster's CA already", own.Subject()).Fix(remedy))
	case named >= 0 && named < slices.Index(all, c.Snap.Keys.CA):
		b.Refuse(refusal.Inputs.Because("spec.certificates.ca is %q, which an earlier rotation has replaced", own.Subject()).Fix(remedy))
	case own.SharesKey(c.Snap.Keys.CACert):
		b.Warn("the CA %q has the same key as the cluster's present one, so the rotation shuts out no certificate that this key has signed", own.Subject())
	}
}

// choose wants every master, since a stage ends only when all have its keys, and the workers that can follow.
func (o *Rotate) choose(c *cluster.View, b *plan.Builder) {
	for _, h := range c.Hosts {
		switch fault := whyNotRunning(c, h); {
		case h.Member.State != record.Active:
		case h.Master && fault != "" && c.Snap.Keys.Expired:
			// No other command can remove it until the cluster has a CA again.
			b.Warn("%s is left out: %s", h.Label(), fault)
		case h.Master && fault != "":
			b.Refuse(refusal.Health.On(h.Label(), "%s, and a rotation needs every master", fault).
				Fix("bring it back and run installer apply, or remove it with: installer delete --force --masters %s", h.ID))
		case !h.Master && o.Of == record.TokenKey && h.Disk().OldKeys() != "":
			b.Warn("%s is left out, since %s; run: installer apply", h.Label(), missedRotation(record.CAs))
		case !h.Master && o.Of == record.EncryptionKey && !works(c, h):
		case fault == "":
			b.Refuse(c.Want(h)...)
		case h.Ready() && !followsExpiry(c):
			b.Refuse(refusal.Health.On(h.Label(), "%s, but its node is Ready, and the rotation would cut it off", fault).
				Fix("bring it back and run installer apply, or switch it off, or remove it with installer delete"))
		case o.Of == record.CAs:
			b.Warn("%s is left out: %s. It can reach the cluster again after the next installer apply", h.Label(), fault)
		}
	}
}

// whyNotRunning is empty for a member on which a restart can be proved.
func whyNotRunning(c *cluster.View, h *cluster.Host) string {
	node, registered := h.KubeNode()
	switch {
	case h.Seen.Facts == nil:
		return h.Seen.Failure
	case !h.Active() || !h.Started() || c.Snap.Superseded(h.Seen) || !h.Master && c.Snap.API != nil && !registered:
		return "it is no working member of the cluster"
	case h.Master && h.MayBeAway():
		return "it is in maintenance"
	case !h.Facts.Runs("containerd"):
		return "its containerd does not run"
	case followsExpiry(c):
		// A kubelet whose certificate has expired exits as it starts.
	case !h.Facts.Runs("kubelet") && !h.Facts.Stamps.Updating():
		return "its kubelet does not run"
	case !h.Master && node.Silent:
		return "its kubelet does not report"
	}
	return ""
}

// followsExpiry says that a CA has expired, or that the rotation which skipped the stages for that has yet to reach every host.
func followsExpiry(c *cluster.View) bool {
	return c.Snap.Keys.Expired || c.Snap.Record.Keys.PodsLackCA()
}

func (o *Rotate) change(c *cluster.View, b *plan.Builder) {
	r := rotation{newInstaller(c, b), o}
	b.Record, b.Keepers, b.Via = *c.Snap.Record, cluster.Nodes(c.Masters()), cluster.Nodes(lists.Filter(c.Masters(), (*cluster.Host).Serves))
	down := lists.Filter(c.Masters(), func(h *cluster.Host) bool { return !h.Serves() && h.Disk().OldKeys() != "" })
	switch {
	case c.Snap.Keys.Expired:
		r.replaceExpired()
	case len(interrupted(c)) > 0:
		settleUpdates(c, b)
	case len(down) > 0:
		r.reviveMasters(down, b.Record.Keys.Rotation)
	default:
		inPhases(c, b, requireAnswers, requireSoundMasters, r.stages)
	}
}

// requireSoundMasters leaves repairs to apply, so that a rotation blesses no damage and restarts no master onto any.
func requireSoundMasters(c *cluster.View, b *plan.Builder) {
	requireAllMasters(c, b)
	for _, h := range c.Masters() {
		damage := findDamage(h, new(step.Change))
		if h.Disk().OldKeys() == record.CAs {
			// An update that was interrupted has not noted these.
			damage = lists.Filter(damage, func(path string) bool { return path != render.KubeletConf && path != render.ManagerManifest })
		}
		if !h.Serves() {
			b.Refuse(refusal.Health.On(h.Label(), "its etcd or API server is not healthy, and a rotation needs every master").Fix("repair it with installer apply, or remove it with installer delete"))
		} else if len(damage) > 0 {
			b.Refuse(refusal.Files.On(h.Label(), "%s", lists.Join(h.Disk().Describe(damage))).Fix("first repair it with: installer apply"))
		}
	}
}

// replaceExpired has nothing to keep running, and so skips the stages between.
func (r rotation) replaceExpired() {
	r.b.Warn("a CA has expired, so the cluster is down and no backup can be taken; etcd's data is not touched")
	plan.Together(r.b, "Prepare the masters", r.c.Masters(), r.recordFiles)
	if begins(r.c) {
		r.onCluster("Make the new keys", r.makeKeys())
	} else {
		r.onCluster("Load the new keys", plan.OnCluster(step.LoadKeys{}))
	}
	plan.Together(r.b, "Store the new keys", r.c.Masters(), func(h *cluster.Host) []plan.Step { return []plan.Step{h.Step(step.StoreCAs{})} })
	r.onCluster("Begin to drop the old keys", plan.OnCluster(step.BeginStage{Stage: record.Drop}))
	members := lists.Filter(r.b.Record.Active(), func(m record.Member) bool { return m.Role == record.Master })
	switch reached := len(r.c.Masters()); {
	case reached == 0:
		r.b.Refuse(refusal.Health.Because("no master of cluster %s can take new CAs", r.c.Identity.Name).Fix("bring one back, with its containerd running"))
	case reached*2 <= len(members) && r.etcd.lacksQuorum():
		r.b.Warn("too few masters are left for a quorum; afterwards go on from one of them with: installer restore --from-survivor ADDRESS")
		r.b.Again = true
	default:
		r.reviveMasters(r.c.Masters(), &record.Rotation{Stage: record.Drop})
	}
}

// reviveMasters takes those that are down together, since each may need the others. The rest is planned once the API is back.
func (r rotation) reviveMasters(down []*cluster.Host, open *record.Rotation) {
	if open == nil {
		r.b.Refuse(refusal.Health.Because("%s cannot serve with the keys that it has", namesOf(down)).Fix("first repair that with: installer apply"))
		return
	}
	plan.Together(r.b, "Bring the masters back", down, func(h *cluster.Host) []plan.Step { return []plan.Step{r.rekeyMaster(h, open.Stage)} })
	r.b.Again = true
}
