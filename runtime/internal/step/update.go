package step

import (
	"context"
	"fmt"
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// Update is the one guarded way to change a running host: it keeps the old files, proves the new processes, or rolls back.
type Update struct{ Change }

// Kind leaves the repair of a master that is down unbounded, since it may wait for the others' repairs.
func (a *Update) Kind() plan.Kind {
	return plan.Kind{Name: "update", Subject: lists.Join(a.Components), Bounded: !a.Down}
}

func (a *Update) Describe(plan.Node) string {
	verb := "reconfigure "
	if a.Renews {
		verb = "upgrade "
	}
	text := verb + lists.Join(a.Groups)
	switch {
	case a.Takeover != nil:
		text = "take the host over"
	case a.Repairs:
		text = "repair the master"
	case a.EtcdTag != "":
		text = "run etcd " + a.EtcdTag
	case a.Makes(render.ControlPlaneComponent):
		text = verb + "the control plane"
	case a.Makes(render.KubeletComponent):
		text = verb + lists.Join(lists.Union(a.Groups, []render.GroupName{render.Kubelet}))
	case len(a.Packages) > 0:
		groups := lists.Map(a.Groups, func(g render.GroupName) artifacts.Package { return artifacts.Package(g) })
		text = "update " + lists.Join(lists.Union(a.Packages, groups))
	}
	for _, hook := range a.Hooks {
		text += ", running the hook " + hook.Name
	}
	return text
}

func (*Update) Remedy(plan.Node) string {
	return "correct the setting in the file, or fix the cause" + again
}

func (a *Update) Downloads(n plan.Node) []Download {
	if a.Takeover != nil {
		return append(Install{a.Packages}.Downloads(n), a.Takeover.Images.Downloads(n)...)
	}
	return Install{a.Packages}.Downloads(n)
}

func (a *Update) Do(ctx context.Context, t *Target) error {
	if err := a.begin(ctx, t); err != nil {
		return err
	}
	avoid(t)
	r := restart{Target: t, notReady: a.NotReady, down: a.Down, oneWay: a.OneWay, strict: true}
	err := a.apply(ctx, t)
	if err == nil {
		err = r.await(ctx)
	}
	if err == nil && slices.ContainsFunc(a.Packages, artifacts.Package.IsRuntime) {
		err = r.tryRuntime(ctx)
	}
	if err == nil && a.Last && t.Files.Programs().ElectsAsUsual(render.ControllerManager) {
		err = awaitLeader(ctx, t)
	}
	if err == nil {
		stamps := t.stamps(a.Components...)
		if a.Takeover != nil {
			stamps = append(t.stamps(render.CertificatesComponent), stamps...)
		}
		if a.Rekeys != "" {
			stamps = append(stamps, t.keysStamp())
		}
		return t.runUpdate(ctx, "commit", slices.Concat(stamps, labelled("unpin", a.Unpin), labelled("made", a.made(t)))...)
	}
	if failure := r.rollBack(ctx, err); failure != nil {
		return failure
	}
	if a.Down {
		return fmt.Errorf("%s\n  its old files were put back", err.Error())
	}
	return fmt.Errorf("%s\n  its old files were put back and it works again; no further host was changed", err.Error())
}

func (a *Update) begin(ctx context.Context, t *Target) error {
	kept, err := a.kept(t)
	if err != nil {
		return err
	}
	repaired, err := a.repaired(t)
	if err != nil {
		return err
	}
	return t.Host.Send(ctx, "update", repaired, t.updateArgs("begin", kept...)...)
}

// SettleUpdate keeps an interrupted update if the host works with it. The next plan makes its components again either way.
type SettleUpdate struct {
	NotReady bool
	// StillDown says that the update was the repair of a master that was down, and has not brought it back.
	StillDown bool
	// Takeover says that it was that of an adopted host, half of which may not be fit to run.
	Takeover bool
	// OneWay says that the update brought a new minor of etcd, whose image has EtcdTag.
	OneWay  bool
	EtcdTag string
}

func (SettleUpdate) Kind() plan.Kind           { return plan.Kind{Name: "settle-update"} }
func (SettleUpdate) Describe(plan.Node) string { return "settle the interrupted update" }

func (a SettleUpdate) Do(ctx context.Context, t *Target) error {
	avoid(t)
	if a.StillDown {
		// Neither set of files can be expected to work, and the next plan repairs it again.
		return followJournal(ctx, t, journal.undo)
	}
	r := restart{Target: t, notReady: a.NotReady, oneWay: a.OneWay}
	if a.Takeover {
		if err := followJournal(ctx, t, journal.undo); err != nil {
			return err
		}
		return r.await(ctx)
	}
	newRuntime := false
	err := followJournal(ctx, t, func(j journal) []string {
		newRuntime = j.replacesRuntime()
		return j.resume()
	})
	if err == nil {
		err = r.await(ctx)
	}
	if err == nil && newRuntime {
		err = r.tryRuntime(ctx)
	}
	if r.staysOn(err) && ctx.Err() == nil {
		// There is no way back, but the file may since have been corrected.
		etcd := Change{Components: []render.Component{render.EtcdComponent}, EtcdTag: a.EtcdTag}
		if err = etcd.apply(ctx, t); err == nil {
			err = r.await(ctx)
		}
	}
	if err == nil {
		return t.runUpdate(ctx, "commit")
	}
	if failure := r.rollBack(ctx, err); failure != nil {
		return failure
	}
	t.Note(fmt.Sprintf("%s did not work with the interrupted update, and has its old files back: %v", t.Node.Label(), err))
	return nil
}

func (t *Target) updateArgs(action string, items ...string) []string {
	return append([]string{action, t.Files.Spec.DataDirs.Installer, t.Node.Name}, items...)
}

// runUpdate runs an action of update.sh that takes no files.
func (t *Target) runUpdate(ctx context.Context, action string, items ...string) error {
	return t.Host.Change(ctx, "update", nil, t.updateArgs(action, items...)...)
}

// avoid moves the installer's own requests off a master that is about to restart, unless it is the only one.
func avoid(t *Target) {
	if t.Node.Master {
		t.Masters.Drop(t.Node.IP())
		t.Masters.Add(t.Node)
	}
}
