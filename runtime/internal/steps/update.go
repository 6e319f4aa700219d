package steps

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

// updating runs an action of update.sh.
func (r *Runner) updating(ctx context.Context, s plan.Step, action string, files []render.File, items ...string) error {
	args := append([]string{action, r.files.Spec.DataDirs.Installer, s.Node.Name}, items...)
	if action == "begin" || action == "apply" || action == "renew" {
		return r.host(s).Send(ctx, "update", files, args...)
	}
	return r.host(s).Change(ctx, "update", nil, args...)
}

// update changes a running host, and puts its old files back if it does not come back.
func (r *Runner) update(ctx context.Context, s plan.Step, progress Progress) error {
	kept, err := r.replaced(s)
	if err != nil {
		return err
	}
	repaired, err := r.repairedFiles(s)
	if err != nil {
		return err
	}
	if err := r.updating(ctx, s, "begin", repaired, kept...); err != nil {
		return err
	}
	r.avoid(s)
	if err = r.change(ctx, s, progress); err == nil {
		err = r.awaitRestart(ctx, s)
	}
	if err == nil && s.Last && r.files.ElectsAsUsual(render.ControllerManager) {
		err = r.awaitLeader(ctx, s)
	}
	if err != nil {
		if undone := r.undo(ctx, s, err); undone != nil {
			return undone
		}
		if s.Down {
			return fmt.Errorf("%s\n  its old files were put back", err.Error())
		}
		return fmt.Errorf("%s\n  its old files were put back and it works again; no further host was changed", err.Error())
	}
	items := slices.Concat(r.stamps(s.Node, s.Parts...), labelled("unpin", s.Unpin), labelled("made", r.madeBy(s)))
	return r.updating(ctx, s, "commit", nil, items...)
}

// settleUpdate keeps an interrupted update if the host works with it. The next plan makes its parts again either way.
func (r *Runner) settleUpdate(ctx context.Context, s plan.Step) error {
	r.avoid(s)
	err := r.updating(ctx, s, "resume", nil)
	if err == nil {
		err = r.awaitRestart(ctx, s)
	}
	if staysOn(s, err) && ctx.Err() == nil {
		// There is no way back, but the file may since have been corrected.
		if err = r.change(ctx, s, nil); err == nil {
			err = r.awaitRestart(ctx, s)
		}
	}
	if err == nil {
		return r.updating(ctx, s, "commit", nil)
	}
	if undone := r.undo(ctx, s, err); undone != nil {
		return undone
	}
	r.Note(fmt.Sprintf("%s did not work with the interrupted update, and has its old files back: %v", s.Node.Label(), err))
	return nil
}

// avoid moves the installer's own requests off a master that is about to restart, unless it is the only one.
func (r *Runner) avoid(s plan.Step) {
	if s.Node.Master {
		r.Gateway.Drop(s.Node.IP())
		r.Gateway.Add(r.master(s.Node))
	}
}

// staysOn says whether a failed update brought an etcd that has run. It may have moved the data on, and the old one would refuse that.
func staysOn(s plan.Step, failure error) bool {
	host, ok := errors.AsType[*unhealthy](failure)
	return s.OneWay && ok && host.crashing != "etcd"
}

// undo returns nil if the host works with its old files again.
func (r *Runner) undo(ctx context.Context, s plan.Step, cause error) error {
	if ctx.Err() != nil || fleet.Passing(cause) {
		return cause
	}
	if staysOn(s, cause) {
		return fmt.Errorf("%w\n  the new etcd stays, since the old one may not be able to read its data", cause)
	}
	wait.Report(ctx, "putting the old files back")
	err := r.updating(ctx, s, "undo", nil)
	if err == nil && !s.Down {
		err = r.awaitRestart(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("%w\n  putting its old files back did not help: %s", cause, err.Error())
	}
	return nil
}

// replaced gives update.sh all that the step may overwrite. Certificates and repaired keys are left out: new ones are never worse.
func (r *Runner) replaced(s plan.Step) ([]string, error) {
	groups, err := r.files.Host(s.Node.Node)
	paths := []string{render.KubeadmPath, render.KubeadmLocalPath}
	items := []string{"way:back"}
	if s.OneWay {
		items = []string{"way:" + snapshot.NoWayBack}
	}
	if s.RestartsPods {
		items = append(items, "pods:restart")
	}
	for _, part := range s.Parts {
		paths, items = append(paths, part.Paths()...), append(items, "part:"+string(part))
	}
	for _, pkg := range s.Packages {
		paths, items = append(paths, pkg.Paths()...), append(items, "part:package-"+string(pkg))
	}
	for _, g := range groups {
		if slices.Contains(s.Groups, g.Name) && g.Name != render.Audit {
			items = append(items, "part:"+string(g.Name))
			for _, f := range g.Files {
				paths = append(paths, f.Path)
			}
		}
	}
	for _, hook := range s.Hooks {
		paths, items = append(paths, hook.Targets()...), append(items, "part:"+hook.Stamp())
	}
	for _, w := range s.Watches {
		paths, items = append(paths, w.Path), append(items, "watch:"+string(w.Program)+"="+w.Path)
	}
	for _, path := range s.Files {
		// Even a damaged copy may hold the only trace of a key.
		if slices.Contains(render.SharedSecrets(), path) {
			items = append(items, "save:"+path)
		}
	}
	items = append(items, labelled("reload", s.Reloads)...)
	if s.EtcdTag != "" || slices.Contains(s.Reloads, render.Etcd) {
		paths = append(paths, render.EtcdPart.Paths()...)
	}
	if s.RestartsKubelet() {
		paths = append(paths, render.KubeletPart.Paths()...)
	}
	for _, path := range paths {
		items = append(items, "file:"+path)
	}
	return items, err
}

func (r *Runner) change(ctx context.Context, s plan.Step, progress Progress) error {
	for _, hook := range s.Hooks {
		if err := r.runHook(ctx, s, hook); err != nil {
			return err
		}
	}
	if len(s.Packages) > 0 {
		if err := r.install(ctx, s, progress); err != nil {
			return err
		}
	}
	if len(s.Groups) > 0 {
		if err := r.configure(ctx, s); err != nil {
			return err
		}
	}
	files, err := r.partFiles(s)
	if err != nil {
		return err
	}
	items := labelled("part", s.Parts)
	if s.EtcdTag != "" && len(s.Parts) == 0 {
		items = append(items, "etcd:"+artifacts.Etcd(s.EtcdTag))
	}
	if slices.Contains(s.Groups, render.VIP) {
		items = append(items, "try:vip")
	}
	if s.RestartsKubelet() {
		items = append(items, "restart:kubelet")
	}
	if s.RestartsKubelet() && s.Renews {
		items = append(items, "client:new")
	}
	return r.updating(ctx, s, "apply", files, items...)
}

// partFiles gives what kubeadm makes the step's parts from, and the certificates of what they restart.
func (r *Runner) partFiles(s plan.Step) (files []render.File, err error) {
	switch {
	case len(s.Parts) == 0:
		return nil, nil
	case s.Node.Master:
		files, err = r.kubeadmFiles(s.Node, r.sealed(s.Node, s.EtcdTag))
	default:
		files, err = r.files.WorkerKubelet(s.Node.Node)
	}
	if err != nil || !s.Renews {
		return files, err
	}
	issue := r.masterCertificates
	if s.RestartsKubelet() {
		issue = r.kubeletCertificates
	}
	certificates, err := issue(s.Node)
	return append(files, certificates...), err
}

// sealed describes etcd for a member that has its data, as seal-etcd.sh leaves it. etcd reads the list of members only
// when it has no data, and then finds nobody to join, and exits.
func (r *Runner) sealed(n plan.Node, etcdTag string) render.Local {
	return render.Local{Peers: []record.Peer{{Name: n.Name, IP: n.IP()}}, Token: r.Record().Cluster.ID, EtcdTag: etcdTag}
}

// stamps tells a script that these parts are now as the settings have them.
func (r *Runner) stamps(n plan.Node, parts ...render.Part) (items []string) {
	sums := r.files.HostSums(n.Master)
	for _, part := range parts {
		items = append(items, "stamp:"+string(part)+"="+sums[part])
	}
	return items
}

// allStamps tells the script that starts a host what to note afterwards.
func (r *Runner) allStamps(n plan.Node) []string {
	return append(r.stamps(n, slices.Sorted(maps.Keys(r.files.HostSums(n.Master)))...), labelled("made", r.files.Made(n.Master))...)
}
