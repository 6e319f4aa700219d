package step

import (
	"context"
	"net/netip"
	"slices"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/render"
)

// Takeover is what a change adds when it replaces the programs, units and certificates that an adopted host was found with.
type Takeover struct {
	// Images are imported by the installer's ctr, since the host's may be too old.
	Images ImportImages
	// Certificates are those of a master that are made anew.
	Certificates []string
	// Masters are where a worker's VIP leads, and Replaces is the static pod that has had its job.
	Masters  []netip.Addr
	Replaces string
}

// kept adds to what any change keeps. The site's own units and configs are also saved for good.
func (o *Takeover) kept(t *Target, paths []string) []string {
	removed := o.removed()
	saved := lists.Filter(paths, func(path string) bool { return !slices.Contains(t.programs(), path) })
	if t.Node.Master {
		saved = append(saved, t.Files.StaticPods()...)
	}
	return append(labelled("save", append(saved, removed...)), labelled("file", slices.Concat(removed, o.Certificates, []string{render.KubeletConf}))...)
}

func (t *Target) programs() (paths []string) {
	for _, pkg := range t.Files.Packages(t.Node.Master) {
		paths = append(paths, pkg.Paths()...)
	}
	return paths
}

func (o *Takeover) removed() []string {
	return lists.Filter([]string{render.DescribedPath, o.Replaces}, func(path string) bool { return path != "" })
}

// prepare comes between the programs and their units. A worker's VIP must work before /etc/hosts leads there.
func (o *Takeover) prepare(ctx context.Context, t *Target) error {
	if len(o.Images.Images) > 0 {
		if err := o.Images.Do(ctx, t); err != nil {
			return err
		}
	}
	groups, err := t.Files.Host(t.Node.Node)
	if err != nil || t.Node.Master {
		return err
	}
	files := []render.File{t.Files.VIPMasters(o.Masters), {Path: render.VIPCAPath, Mode: 0o644, Data: t.Keys.CACert()}}
	for _, g := range groups {
		files = append(files, lists.Filter(g.Files, func(f render.File) bool { return f.Path == render.VIPConfigPath })...)
	}
	return t.Host.Send(ctx, "update", files, t.updateArgs("run", "receive", "try-vip")...)
}

// files gives the host's logins, which come last: they name the API as only the new /etc/hosts does.
func (o *Takeover) files(t *Target) (files []render.File, err error) {
	if t.Node.Master {
		files, err = t.masterCertificates()
	}
	files = lists.Filter(files, func(f render.File) bool { return slices.Contains(o.Certificates, f.Path) })
	return append(files, t.Files.Kubeadm().KubeletLogin(t.Node.Node, t.Keys.CACert())), err
}

// tasks run while kubelet is stopped, so that it starts the installer's VIP pod as it ends the other.
func (o *Takeover) tasks() []string {
	if o == nil {
		return nil
	}
	return append(labelled("remove", o.removed()), tasksIf(o.Replaces != "", "free-vip")...)
}
