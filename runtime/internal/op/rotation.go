package op

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/refusal"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

// named is how many workloads, Secrets or admins a warning lists.
const named = 50

// rotation plans the stages of a rotation.
type rotation struct {
	installer
	asked *Rotate
}

// stages goes on from the record's stage, in which only the hosts that lack its keys are left to do.
func (r rotation) stages(c *cluster.View, b *plan.Builder) {
	from, last := record.Trust, cmp.Or(r.asked.StopAfter, record.Drop)
	if begins(c) {
		r.prepare()
	} else {
		from = b.Record.Keys.Rotation.Stage
		b.Warn("this goes on with the keys that were made at %s; if a master or a backup has leaked since, rotate once more afterwards", b.Record.Keys.Rotation.Began.Format(time.RFC3339))
	}
	for _, stage := range record.Stages() {
		if stage.Before(from) || last.Before(stage) {
			continue
		}
		s := rotationStage{r, stage, stage == from && !begins(c), false}
		map[record.KeyKind]func(){record.CAs: s.rotateCAs, record.TokenKey: s.rotateTokenKey, record.EncryptionKey: s.rotateEncryptionKey}[r.asked.Of]()
	}
	end := plan.When(last == record.Drop, plan.OnCluster(step.EndRotation{}))
	check := plan.When(!c.Ignores(string(refusal.Health)), plan.OnCluster(step.Verify{Nodes: cluster.Nodes(c.Wanted)}))
	r.onCluster("Verify", append(check, end...)...)
	r.warnOfUsers(from)
}

func (r rotation) onCluster(title string, steps ...plan.Step) {
	r.b.Stage(title, plan.ClusterLane(steps...))
}

// prepare checks first what the last stage would, while nothing has changed.
func (r rotation) prepare() {
	well := lists.Filter(r.c.Wanted, func(h *cluster.Host) bool { return h.Disk().OldKeys() == "" })
	r.onCluster("Check the cluster", plan.When(!r.c.Ignores(string(refusal.Health)), plan.OnCluster(step.CheckHealth{Nodes: cluster.Nodes(well)}))...)
	r.etcd.backUpFirst()
	if r.asked.Of == record.CAs {
		plan.Together(r.b, "Prepare the masters", r.c.Masters(), r.recordFiles)
	}
}

func (r rotation) makeKeys() plan.Step {
	action := step.MakeKeys{Of: r.asked.Of}
	if in := r.c.Inputs; in != nil && in.OwnCA != nil {
		action.OwnCA = fmt.Sprintf("%q", in.OwnCA.Subject())
	}
	return plan.OnCluster(action)
}

func (r rotation) rekeyMaster(h *cluster.Host, stage record.Stage) plan.Step {
	kind := r.asked.Of
	update := &step.RotateKeys{Stage: stage, Update: step.Update{Change: step.Change{
		Rekeys: kind, Reloads: r.c.Files.Programs().KeyRestarts(kind), Down: !h.Serves(), NotReady: !h.Ready(),
	}}}
	return h.Step(update).Disrupting(r.guard.describe(&update.Change))
}

// rotationStage plans one stage.
type rotationStage struct {
	rotation
	stage record.Stage
	// begun says that the record has this stage already.
	begun bool
	// first says that there is no old key, since Secrets have not been encrypted so far.
	first bool
}

func (s rotationStage) title(what string) string {
	if s.first {
		return "Encrypt Secrets: " + what
	}
	return map[record.Stage]string{record.Trust: "Trust both: ", record.Switch: "Switch: ", record.Drop: "Drop the old: "}[s.stage] + what
}

// begin records the stage, once the checks have passed. It does so again, since a killed run may have told only some masters.
func (s rotationStage) begin(disrupts string, checks ...plan.Step) {
	first := plan.OnCluster(step.BeginStage{Stage: s.stage}).Disrupting(disrupts)
	if s.stage == record.Trust && !s.begun {
		first = s.makeKeys()
	}
	s.onCluster(s.title("begin"), append(checks, first)...)
}

func (s rotationStage) due(h *cluster.Host) bool { return !s.begun || h.Disk().OldKeys() != "" }

// masters go one at a time, each behind the check of the others.
func (s rotationStage) masters() {
	plan.OneByOne(s.b, s.title("master"), s.c.Masters(), func(h *cluster.Host) []plan.Step {
		steps := s.guard.around(h, plan.When(s.due(h), s.rekeyMaster(h, s.stage)))
		if s.asked.Of == record.CAs && (s.stage == record.Switch && !s.begun || s.begun && hasOldReplica(s.c, h)) {
			steps = append(steps, renewReplica(s.c, h)...)
		}
		return steps
	})
}

func (s rotationStage) batch() int { return max(s.asked.MaxUnavailable, 1) }

func (s rotationStage) workers() {
	inBatches(s.b, s.title("worker"), lists.Filter(s.c.Workers(), s.due), s.batch(), func(h *cluster.Host) plan.Step { return rekeyWorker(h, s.stage) })
}

func restartPods() plan.Step {
	return plan.OnCluster(step.RestartPods{}).Disrupting("restarts those that have other CAs, a few at a time")
}

func restartTokenUsers() plan.Step {
	return plan.OnCluster(step.RestartPods{Tokens: true}).Disrupting("restarts those that may hold a dropped token, a few at a time")
}

func (s rotationStage) rotateCAs() {
	publish, kubeconfig := plan.OnCluster(step.PublishCAs{}), plan.OnCluster(step.RenewKubeconfig{})
	switch s.stage {
	case record.Trust:
		s.begin("")
		s.masters()
		s.onCluster(s.title("publish"), publish)
		s.workers()
		s.onCluster(s.title("pods"), restartPods(), kubeconfig)
	case record.Switch:
		s.begin("")
		s.masters()
		s.workers()
		s.onCluster(s.title("publish"), publish, kubeconfig)
	case record.Drop:
		s.begin("shuts out every certificate and kubeconfig of the old CAs")
		// A worker that joined in mid-switch may have a certificate of the old CA, which must go while the masters still accept it.
		s.workers()
		s.masters()
		s.onCluster(s.title("publish"), publish, restartPods(), kubeconfig, plan.OnCluster(step.ForgetOldAdmins{}))
	}
}

func (s rotationStage) rotateTokenKey() {
	if s.stage == record.Drop {
		s.begin("ends every token that the old key has signed", plan.When(!s.asked.Now && !s.begun, plan.OnCluster(step.AwaitReaders{}))...)
	} else {
		s.begin("")
	}
	s.masters()
	// A drop that is resumed may have been asked for at once.
	if s.stage == record.Switch && !s.asked.Now || s.stage == record.Drop && (s.asked.Now || s.begun) {
		refresh := func(h *cluster.Host) plan.Step {
			return h.Step(step.RefreshTokens{NotReady: !h.Ready(), Dropped: s.stage == record.Drop}).Disrupting(kubeletRestart)
		}
		inBatches(s.b, s.title("tokens on"), s.c.Masters(), 1, refresh)
		inBatches(s.b, s.title("tokens on"), s.c.Workers(), s.batch(), refresh)
		s.onCluster(s.title("pods"), plan.When(s.stage == record.Drop, restartTokenUsers())...)
	}
}

func (s rotationStage) rotateEncryptionKey() {
	if s.stage == record.Drop {
		// A member that was cut off has the Secrets under the old key, and may become the only survivor.
		caughtUp := plan.When(!s.begun && !s.c.Ignores(string(refusal.Health)), plan.OnCluster(step.CheckHealth{Nodes: cluster.Nodes(s.c.Masters())}))
		s.begin("", append([]plan.Step{s.etcd.checkSecrets(s.b.Via[0])}, caughtUp...)...)
	} else {
		s.begin("")
	}
	s.masters()
	s.onCluster(s.title("Secrets"), plan.When(s.stage == record.Switch, plan.OnCluster(step.RewriteSecrets{}))...)
}

// warnOfUsers says who must pick up the new keys, and by when.
func (r rotation) warnOfUsers(from record.Stage) {
	var open record.Rotation
	if !begins(r.c) {
		open = *r.b.Record.Keys.Rotation
	}
	switch r.asked.Of {
	case record.CAs:
		r.warnOfPeople(open)
		r.warnOfPods(open, from)
	case record.TokenKey:
		old := lists.Filter(r.c.Snap.API.KeyUsers.Tokens, func(t snapshot.StoredToken) bool { return !slices.Contains(open.New, t.KeyID) })
		if len(old) > 0 {
			r.b.Warn("the tokens in these Secrets stop working when the old key is dropped: %s\n  make each Secret again after the switch, and hand out its new token",
				lists.Join(lists.Map(old, func(t snapshot.StoredToken) string { return t.Name })))
		}
		r.b.Warn("so does every token from kubectl create token, and that of a program which reads its token only as it starts. " +
			"Whoever checks the cluster's tokens outside it needs the new public key after the first stage")
	case record.EncryptionKey:
		r.etcd.warnOfAbandoned()
	}
}

func (r rotation) warnOfPeople(open record.Rotation) {
	const others = "every kubeconfig from kubeconfig --user, or with the user kubernetes-admin"
	old := lists.Filter(r.c.Snap.API.Admins, func(a snapshot.Admin) bool {
		return a.Works(r.c.Snap.Now, pki.Fingerprints(r.c.Snap.Keys.CACert)) && !slices.Contains(open.New, a.CA)
	})
	who := others
	if len(old) > 0 {
		who = lists.Some(lists.Map(old, func(a snapshot.Admin) string { return a.Name }), named) + "; and " + others
	}
	r.b.Warn("these stop working when the old CAs are dropped: %s\n  the one in this machine's state folder is renewed; the holders of the others need new ones, "+
		"which installer kubeconfig gives after the switch", who)
	if strangers := strangeNodes(r.c); len(strangers) > 0 {
		r.b.Warn("installer did not join these nodes, which are cut off when the old CAs are dropped: %s\n  join them again after the switch", lists.Some(strangers, named))
	}
}

// warnOfPods names the workloads that may have read the old CA alone. Most programs read it only as they start.
func (r rotation) warnOfPods(open record.Rotation, from record.Stage) {
	stale := lists.Filter(r.c.Snap.API.KeyUsers.Workloads, func(w snapshot.Workload) bool {
		return !w.Managed && (open.Published.IsZero() || !w.Started.After(open.Published))
	})
	if len(stale) == 0 {
		return
	}
	names := lists.Some(lists.Map(stale, func(w snapshot.Workload) string { return w.Name }), named)
	switch {
	case from == record.Trust && r.c.Snap.Keys.CanBridge:
		r.b.Warn("these have read only the old CA: %s\n  they keep the API until that expires on %s, and would believe whoever has its key; restart them after the first stage",
			names, r.c.Snap.CAExpiry.Format(time.DateOnly))
	case from == record.Trust:
		r.b.Warn("these have read only the old CA, which may not vouch for another, so those that call the API lose it at the switch: %s\n"+
			"  to avoid that, run this with --stop-after trust, restart them, and run it again", names)
	case r.b.Record.Keys.Bridges != "":
		r.b.Warn("these have read only the old CA, and would believe whoever has its key: %s\n  they keep the API until it expires; restart them", names)
	default:
		r.b.Warn("these have read only the old CA, so those that call the API cannot until you restart them: %s", names)
	}
}
