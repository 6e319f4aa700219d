package op

import (
	"maps"
	"slices"
	"strings"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/cluster"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/step"
)

// tools plans crictl and etcdctl. The cluster needs neither, so one that is somebody else's stays, and refuses nothing.
type tools planning

const crictlUnbundled = "hosts get no crictl, since the bundle lacks it; make one that has it with: installer bundle build"

// own adds to the host's record the tools that it is to get, and says whether there were any. Only apply brings them to a
// cluster that has none: a join or a restore must not fail for a download that the cluster has never needed.
func (t tools) own(h *cluster.Host) bool {
	if !t.c.Converges && (h.Ours() || !t.clusterHasCrictl()) {
		return false
	}
	free := func(path string) bool { return !h.Facts.Has(path) && !t.hookPlaces(path) }
	paths := lists.Map(h.Disk().Files.Programs().Etcdctl(h.Master && free(render.PackagedEtcdctl)), func(f render.File) string { return f.Path })
	if program := artifacts.Crictl.Paths()[0]; free(program) && free(render.PackagedCrictl) && t.crictlAtHand() {
		paths = append(paths, program, render.CrictlConfig)
	}
	before := len(h.Record.Files)
	t.b.Refuse(h.Disk().Own(lists.Filter(paths, free))...)
	return len(h.Record.Files) > before
}

func (t tools) clusterHasCrictl() bool {
	isCrictl := func(name string) bool { return strings.HasPrefix(name, string(artifacts.Crictl)+" ") }
	return slices.ContainsFunc(slices.Collect(maps.Keys(t.b.Record.Digests)), isCrictl)
}

// crictlAtHand warns, once, of a bundle that lacks it.
func (t tools) crictlAtHand() bool {
	in := t.c.Inputs
	if in == nil || in.Bundled == nil || slices.Contains(in.Bundled[string(artifacts.Crictl)], artifacts.CrictlVersion) {
		return true
	}
	if !slices.Contains(t.b.Warnings, crictlUnbundled) {
		t.b.Warn(crictlUnbundled)
	}
	return false
}

func (t tools) hookPlaces(path string) bool {
	return slices.ContainsFunc(slices.Concat(t.c.File.Spec.Hooks, t.c.Settings.Spec.Hooks), func(hook clusterfile.Hook) bool {
		return slices.ContainsFunc(hook.Files, func(f clusterfile.HookFile) bool { return f.Target == path })
	})
}

// keeps says whether this run sees to the tool at that path. On a host that is in use, only apply does.
func (t tools) keeps(h *cluster.Host, path string) bool {
	return slices.Contains(h.Record.Files, path) && !t.hookPlaces(path) && (t.c.Converges || !h.Started())
}

// packages gives crictl, if the host is to get it.
func (t tools) packages(h *cluster.Host) []artifacts.Package {
	program := artifacts.Crictl.Paths()[0]
	current := h.Facts.HasWhole(program) && h.Facts.Stamps.PackageVersion(string(artifacts.Crictl)) == artifacts.CrictlVersion
	if !t.keeps(h, program) || current || !t.crictlAtHand() {
		return nil
	}
	return []artifacts.Package{artifacts.Crictl}
}

// write leaves crictl's settings as "crictl config" has changed them, and a real etcdctl that has taken the script's place:
// the probe gives no sum for that.
func (t tools) write(h *cluster.Host) []plan.Step {
	files := append(h.Disk().Files.Programs().Etcdctl(h.Master), render.CrictlSettings())
	files = lists.Filter(files, func(f render.File) bool {
		outdated := f.Path == render.EtcdctlPath && h.Facts.Sums[f.Path] != "" && h.Disk().Differs(f)
		return t.keeps(h, f.Path) && (outdated || !h.Facts.Has(f.Path))
	})
	return plan.When(len(files) > 0, h.Step(step.WriteTools{Files: files}))
}
