package step

import (
	"context"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Change is what an update does to a running host.
type Change struct {
	Packages []artifacts.Package
	Groups   []render.GroupName
	// Components are made again from the settings.
	Components []render.Component
	// EtcdTag is etcd's image afterwards. With no components, nothing else about etcd changes.
	EtcdTag string
	// OneWay says that the old etcd cannot read the data once the new one has run.
	OneWay bool
	// Renews says that the release changes, and the certificates of what restarts are renewed on the way.
	Renews bool
	// RestartsPods says that kubelet changes its minor. A static pod's UID is a hash of kubelet's own type for pods,
	// which grows with each minor, so the new kubelet replaces them all.
	RestartsPods bool
	// Canary says that the cluster does not store the settings yet, so that a worker cannot take kubelet's from there.
	Canary bool
	// Last says that no master has the old control plane after this one.
	Last bool
	// Unpin are the images of earlier releases, which kubelet may then collect.
	Unpin []string
	// Repairs says that the change puts back what was damaged. It restarts kubelet, which ends any back-off.
	Repairs bool
	// Down says that the host did not serve beforehand, so that its old files cannot be expected to.
	Down bool
	// NotReady says that the node was not Ready beforehand, and need not be afterwards.
	NotReady bool
	// Keys are keys, certificates and kubeconfigs to write anew.
	Keys []string
	// Rekeys is the kind of which the host gets the present keys, with all that is made from them. A rollback takes those back.
	Rekeys record.KeyKind
	// Documents are the paths of damaged ones to write anew.
	Documents []string
	// Hooks run first.
	Hooks []Hook
	// Reloads restart, since they read a file that changes. Watches restart if theirs turns out to.
	Reloads []render.Program
	Watches []Watch
	// Keeps are further files that a rollback puts back.
	Keeps []string
	// Takeover is set for a host that was adopted.
	Takeover *Takeover
}

// Watch is a file on a master that a program reads as it starts.
type Watch struct {
	Program render.Program
	Path    string
}

// ChangeOf gives the change of an update, and an empty one for any other step.
func ChangeOf(s plan.Step) *Change {
	if update, is := s.Action.(interface{ change() *Change }); is {
		return update.change()
	}
	return new(Change)
}

func (c *Change) change() *Change { return c }

// Makes says whether the change makes this component again.
func (c *Change) Makes(component render.Component) bool {
	return slices.Contains(c.Components, component)
}

// StopsEtcd says whether the change takes a master's etcd away for a while.
func (c *Change) StopsEtcd() bool { return c.restartsEtcd() || c.RestartsPods }

func (c *Change) restartsEtcd() bool {
	return c.EtcdTag != "" || slices.Contains(c.Reloads, render.Etcd)
}

// StopsAPI says the same of its API server.
func (c *Change) StopsAPI() bool {
	return c.StopsEtcd() || c.Makes(render.ControlPlaneComponent) || slices.Contains(c.Reloads, render.APIServer)
}

// Restarts lists the pods that restart although their manifest may stay. A scheduler that has lost its API server backs off for up to
// a minute, and leads meanwhile. A new one leads only once it knows the cluster.
func (c *Change) Restarts() []render.Program {
	if replacedAnyway := c.RestartsPods || c.Renews && c.Makes(render.ControlPlaneComponent); replacedAnyway || !c.StopsAPI() {
		return slices.Clone(c.Reloads)
	}
	return lists.Union(c.Reloads, []render.Program{render.Scheduler})
}

// RunsScript says whether the change runs a hook's script, which may do anything.
func (c *Change) RunsScript() bool {
	return slices.ContainsFunc(c.Hooks, func(k Hook) bool { return k.Script != "" })
}

// RestartsKubelet says whether the change does.
func (c *Change) RestartsKubelet() bool {
	return c.Repairs || c.Rekeys != "" || c.Makes(render.KubeletComponent) || slices.Contains(c.Groups, render.Kubelet) || slices.Contains(c.Groups, render.Containerd)
}

// kept tells update.sh all that the change may overwrite. Certificates and repaired keys are left out: new ones are never worse.
func (c *Change) kept(t *Target) ([]string, error) {
	groups, err := t.Files.Host(t.Node.Node)
	paths := append([]string{render.KubeadmPath, render.KubeadmLocalPath}, c.Keeps...)
	way := snapshot.ToWorking
	if c.OneWay {
		way = snapshot.NoWayBack
	} else if c.Down {
		way = snapshot.ToDown
	}
	items := []string{"way:" + string(way)}
	if c.RestartsPods {
		items = append(items, "pods:restart")
	}
	for _, component := range c.Components {
		paths, items = append(paths, component.Paths()...), append(items, "part:"+string(component))
	}
	for _, pkg := range c.Packages {
		paths, items = append(paths, pkg.Paths()...), append(items, "part:"+snapshot.PackageStamp(string(pkg)))
	}
	for _, g := range groups {
		if slices.Contains(c.Groups, g.Name) && g.Name != render.Audit {
			items = append(items, "part:"+string(g.Name))
			paths = append(paths, lists.Map(g.Files, func(f render.File) string { return f.Path })...)
		}
	}
	for _, hook := range c.Hooks {
		paths, items = append(paths, hook.Targets()...), append(items, "part:"+snapshot.HookStamp(hook.Hook))
	}
	for _, w := range c.Watches {
		paths, items = append(paths, w.Path), append(items, "watch:"+string(w.Program)+"="+w.Path)
	}
	if c.restartsEtcd() {
		// The API server's manifest is taken away while etcd restarts.
		paths = slices.Concat(paths, render.EtcdComponent.Paths(), []string{render.APIManifest})
	}
	if c.RestartsKubelet() {
		paths = append(paths, render.KubeletComponent.Paths()...)
	}
	if c.Rekeys != "" {
		paths, items = append(paths, rekeyedPaths(t.Node, c.Rekeys)...), append(items, "part:"+snapshot.KeysStamp)
	}
	if c.Takeover != nil {
		items = append(items, c.Takeover.kept(t, paths)...)
	}
	// Even a damaged copy may hold the only trace of a key.
	saved := lists.Filter(c.Keys, func(path string) bool { return slices.Contains(render.SharedSecrets(), path) })
	return slices.Concat(items, labelled("save", saved), labelled("reload", c.Restarts()), labelled("file", paths)), err
}

// repaired gives the keys, certificates, kubeconfigs, documents and audit policy that the change writes anew. No rollback takes them back.
func (c *Change) repaired(t *Target) (files []render.File, err error) {
	files = lists.Filter(t.Files.Documents.Files(), func(f render.File) bool { return slices.Contains(c.Documents, f.Path) })
	if slices.Contains(c.Groups, render.Audit) {
		files = append(files, render.AuditPolicy())
	}
	if len(c.Keys) == 0 {
		return files, nil
	}
	// A master's own certificates get new keys, so the other half of each pair goes too.
	stem := func(path string) string { return strings.TrimSuffix(strings.TrimSuffix(path, ".crt"), ".key") }
	wanted := func(f render.File) bool {
		return slices.Contains(c.Keys, f.Path) || slices.Contains(render.MasterSecrets(), f.Path) && slices.Contains(lists.Map(c.Keys, stem), stem(f.Path))
	}
	if c.repairsKubeletKeys() {
		kubelet, err := t.kubeletCertificates()
		if err != nil {
			return nil, err
		}
		files = append(files, kubelet...)
	}
	own, err := t.masterCertificates()
	all := slices.Concat(t.Keys.Files(), own, []render.File{t.Files.Kubeadm().KubeletLogin(t.Node.Node, t.Keys.CACert())})
	return append(files, lists.Filter(all, wanted)...), err
}

func (c *Change) repairsKubeletKeys() bool { return slices.ContainsFunc(c.Keys, render.IsKubeletKey) }

// made lists the files whose sums the host notes once it works with them.
func (c *Change) made(t *Target) []string {
	paths := lists.Filter(c.Keys, func(path string) bool { return slices.Contains(t.Files.Paths().Made(true), path) })
	for _, component := range c.Components {
		paths = append(paths, component.Paths()...)
	}
	if c.EtcdTag != "" {
		paths = append(paths, render.EtcdManifest)
	}
	for _, hook := range c.Hooks {
		paths = append(paths, hook.Noted...)
	}
	if c.Takeover != nil {
		paths = append(paths, render.KubeletConf)
	}
	noted := t.Files.Paths().Made(t.Node.Master)
	paths = append(paths, lists.Filter(rekeyedPaths(t.Node, c.Rekeys), func(path string) bool { return slices.Contains(noted, path) })...)
	return paths
}

// sources gives what kubeadm makes the components from, and the certificates of what they restart.
func (c *Change) sources(t *Target) (files []render.File, err error) {
	switch {
	case len(c.Components) == 0:
		return nil, nil
	case t.Node.Master:
		files, err = t.kubeadmFiles(t.sealedEtcd(c.EtcdTag))
	case c.Canary:
		files = make([]render.File, 1)
		files[0], err = t.Files.Kubeadm().CanaryKubelet(t.Node.Node)
	default:
		files, err = t.Files.Kubeadm().WorkerKubelet(t.Node.Node)
	}
	if c.Makes(render.ControlPlaneComponent) {
		// They need no keeping: new content has a new name.
		files = append(files, t.Files.Documents.Files()...)
	}
	if err != nil || !c.Renews {
		return files, err
	}
	issue := t.masterCertificates
	if c.RestartsKubelet() {
		issue = t.kubeletCertificates
	}
	certificates, err := issue()
	return append(files, certificates...), err
}

// apply changes the host, whose old files are kept by now.
func (c *Change) apply(ctx context.Context, t *Target) error {
	for _, hook := range c.Hooks {
		if err := hook.run(ctx, t); err != nil {
			return err
		}
	}
	if len(c.Packages) > 0 {
		if err := (Install{c.Packages}).Do(ctx, t); err != nil {
			return err
		}
	}
	var logins []render.File
	if c.Takeover != nil {
		var err error
		if logins, err = c.Takeover.files(t); err != nil {
			return err
		}
		if err := c.Takeover.prepare(ctx, t); err != nil {
			return err
		}
	}
	if len(c.Groups) > 0 {
		if err := (Configure{Groups: c.Groups, StopsKubelet: c.Takeover != nil}).Do(ctx, t); err != nil {
			return err
		}
	}
	files, err := c.sources(t)
	if err != nil {
		return err
	}
	keys, err := t.rekeyedFiles(c.Rekeys)
	if err != nil {
		return err
	}
	j, err := readJournal(ctx, t)
	if err != nil {
		return err
	}
	return t.Host.Send(ctx, "update", slices.Concat(keys, logins, files), t.updateArgs("run", j.apply(c, t.Node.Master)...)...)
}
