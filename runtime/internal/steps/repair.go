package steps

import (
	"context"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// repairedFiles gives the keys, certificates, kubeconfigs and audit policy that a step writes anew. No rollback takes them back.
func (r *Runner) repairedFiles(s plan.Step) (policy []render.File, err error) {
	if slices.Contains(s.Groups, render.Audit) {
		policy = []render.File{render.AuditPolicy()}
	}
	if len(s.Files) == 0 {
		return policy, nil
	}
	leaves, err := r.masterCertificates(s.Node)
	all := slices.Concat(r.Secrets.Files(), leaves, []render.File{r.files.MasterKubelet(s.Node.Node, r.Secrets.CACert())})
	return append(policy, slices.DeleteFunc(all, func(f render.File) bool { return !slices.Contains(repairedPaths(s), f.Path) })...), err
}

// repairedPaths adds the other half of each of a master's own certificates, which get new keys.
func repairedPaths(s plan.Step) []string {
	stem := func(path string) string { return strings.TrimSuffix(strings.TrimSuffix(path, ".crt"), ".key") }
	return append(slices.Clone(s.Files), slices.DeleteFunc(render.MasterSecrets(), func(path string) bool {
		return slices.Contains(s.Files, path) || !slices.ContainsFunc(s.Files, func(bad string) bool { return stem(bad) == stem(path) })
	})...)
}

// madeBy lists the files of an update whose sums the host notes once it works with them.
func (r *Runner) madeBy(s plan.Step) []string {
	paths := slices.DeleteFunc(slices.Clone(s.Files), func(path string) bool { return !slices.Contains(r.files.Made(true), path) })
	for _, part := range s.Parts {
		paths = append(paths, part.Paths()...)
	}
	if s.EtcdTag != "" {
		paths = append(paths, render.EtcdManifest)
	}
	for _, hook := range s.Hooks {
		paths = append(paths, hook.Noted...)
	}
	return paths
}

func (r *Runner) noteFiles(ctx context.Context, s plan.Step, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	return r.host(s).Send(ctx, "write", nil, labelled("made", paths)...)
}

func (r *Runner) sealEtcd(ctx context.Context, s plan.Step) error {
	return r.host(s).Change(ctx, "seal-etcd", nil, s.Node.Name, render.PeerURL(s.Node.IP()))
}

// labelled gives a script's items of one kind.
func labelled[T ~string](kind string, values []T) (items []string) {
	for _, value := range values {
		items = append(items, kind+":"+string(value))
	}
	return items
}
