package step

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/content"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/registry"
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
	kept := path.Join(t.Files.Spec.DataDirs.Installer, "packages")
	args := []string{folder, ""}
	if t.Node.Master {
		args[1] = kept
	}
	var uploads []content.File
	for _, pkg := range a.Packages {
		if _, missing := t.noCrictl.Load(t.Node.Arch); missing && pkg == artifacts.Crictl {
			continue
		}
		packed, unpacker, err := t.Artifacts.Package(ctx, t.Node, pkg)
		if err != nil {
			return err
		}
		args = append(args, string(pkg), t.Files.Release.VersionOf(pkg), unpacker)
		packed.KeptAt = []string{path.Join(kept, string(pkg)+".packed")}
		uploads = append(uploads, content.File{Blob: packed, Path: path.Join(folder, string(pkg)+".packed")})
	}
	if len(uploads) == 0 {
		return nil
	}
	if err := t.Site.Upload(ctx, t.Node, t.Progress, uploads...); err != nil {
		return err
	}
	if images, err := t.archive(ctx, t.Imports[t.Node.ID]); err == nil {
		t.Site.Prefetch(t.Node, images)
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
	archive, err := t.archive(ctx, a.Images)
	if err != nil {
		return err
	}
	var alias []string
	if a.Sandbox != "" {
		alias = []string{t.Files.Release.Pause(), a.Sandbox}
	}
	return t.Site.Feed(ctx, t.Node, t.Progress, archive, "import", alias...)
}

func (t *Target) archive(ctx context.Context, images []string) (content.Input, error) {
	archive, err := t.Artifacts.Archive(ctx, images, t.Node.Arch)
	return t.imagesInput(archive, t.Files.Spec.DataDirs.Containerd), err
}

// imagesInput tells where members keep the blobs of images: in containerd's store, and in a replica of the local registry.
func (t *Target) imagesInput(stream content.Stream, folder string) content.Input {
	for i, part := range stream {
		if digest := part.Blob.SHA256; digest != "" {
			stream[i].Blob.KeptAt = []string{
				path.Join(t.Files.Spec.DataDirs.Containerd, "io.containerd.content.v1.content/blobs/sha256", digest),
				path.Join(t.Files.Registry().Dir(), registry.BlobFile(digest)),
			}
		}
	}
	return content.Input{Stream: stream, Folder: folder}
}

// Imports lists the images that a plan brings each host.
func Imports(p *plan.Plan) map[string][]string {
	imports := map[string][]string{}
	for s := range p.All() {
		if load, is := s.Action.(ImportImages); is {
			imports[s.Node.ID] = append(imports[s.Node.ID], load.Images...)
		}
	}
	return imports
}
