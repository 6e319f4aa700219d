package step

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// Install puts programs on the host.
type Install struct{ Packages []artifacts.Package }

func (Install) Kind() plan.Kind             { return plan.Kind{Name: "install", Bounded: true} }
func (a Install) Describe(plan.Node) string { return "install " + lists.Join(a.Packages) }

func (a Install) Downloads(n plan.Node) []Download {
	return []Download{{Arch: n.Arch, Zstd: n.HasZstd, Packages: a.Packages}}
}

func (a Install) Do(ctx context.Context, t *Target) error {
	folder := path.Join(t.Files.Spec.DataDirs.Installer, "incoming")
	args := []string{folder}
	var uploads []Upload
	for _, pkg := range a.Packages {
		if _, missing := t.noCrictl.Load(t.Node.Arch); missing && pkg == artifacts.Crictl {
			continue
		}
		packed, unpacker, err := t.Artifacts.Package(ctx, t.Node, pkg)
		if err != nil {
			return err
		}
		// unpack.sh checks the sums, which spares a command.
		args = append(args, string(pkg), t.Files.Release.VersionOf(pkg), packed.SHA256, unpacker)
		uploads = append(uploads, Upload{Path: path.Join(folder, string(pkg)+".packed"), Size: packed.Size, Open: packed.Open})
	}
	if len(uploads) == 0 {
		return nil
	}
	if err := t.Host.Upload(ctx, t.Progress, uploads...); err != nil {
		return err
	}
	return t.Host.Change(ctx, "unpack", nil, args...)
}

// Configure writes groups of files, and starts or restarts what reads them.
type Configure struct {
	Groups []render.GroupName
	// StopsKubelet leaves it stopped. With the installer's unit and the site's flags, it might end pods for a limit that neither has.
	StopsKubelet bool
}

func (Configure) Kind() plan.Kind             { return plan.Kind{Name: "configure", Bounded: true} }
func (a Configure) Describe(plan.Node) string { return "configure " + lists.Join(a.Groups) }

func (a Configure) Do(ctx context.Context, t *Target) error {
	groups, err := t.Files.Host(t.Node.Node)
	if err != nil {
		return err
	}
	var files []render.File
	sums := tasksIf(a.StopsKubelet, "--stop-kubelet")
	for _, g := range groups {
		if slices.Contains(a.Groups, g.Name) {
			files, sums = append(files, g.Files...), append(sums, string(g.Name)+"="+g.Sum())
		}
	}
	return t.Host.Send(ctx, "configure", files, sums...)
}

// ImportImages gives containerd images.
type ImportImages struct {
	Images []string
	// Sandbox, if set, is a further name for the pause image.
	Sandbox string
}

func (ImportImages) Kind() plan.Kind { return plan.Kind{Name: "import-images", Bounded: true} }

func (a ImportImages) Describe(plan.Node) string {
	if len(a.Images) == 1 {
		return "import " + a.Images[0]
	}
	return fmt.Sprintf("import %d images", len(a.Images))
}

func (a ImportImages) Downloads(n plan.Node) []Download {
	return []Download{{Arch: n.Arch, Zstd: n.HasZstd, Images: a.Images}}
}

func (a ImportImages) Do(ctx context.Context, t *Target) error {
	size, archive, err := t.Artifacts.Archive(ctx, a.Images, t.Node.Arch)
	if err != nil {
		return err
	}
	defer archive.Close()
	var alias []string
	if a.Sandbox != "" {
		alias = []string{t.Files.Release.Pause(), a.Sandbox}
	}
	return t.Host.Change(ctx, "import", io.TeeReader(archive, t.meter(size)), alias...)
}
