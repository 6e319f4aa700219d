package steps

import (
	"context"
	"io"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/preflight"
	"github.com/installer/installer/runtime/internal/render"
)

// download fills the cache. It lets each download finish when another fails, so that the next try has less to do.
func (r *Runner) download(ctx context.Context, s plan.Step) error {
	var group errgroup.Group
	for _, pkg := range s.Packages {
		group.Go(func() error {
			_, _, err := r.pack(ctx, s.Node, pkg)
			return err
		})
	}
	for _, ref := range s.Images {
		group.Go(func() error {
			_, err := r.Store.HostImage(ctx, ref, s.Node.Arch)
			return err
		})
	}
	return group.Wait()
}

// pack gives a package in the form that the host unpacks soonest, and the program that does it.
func (r *Runner) pack(ctx context.Context, n plan.Node, pkg artifacts.Package) (blob artifacts.Blob, unpacker string, err error) {
	isZstd := false
	if n.HasZstd {
		blob, isZstd, err = r.Store.ZstdPackage(ctx, r.files.Release, pkg, n.Arch)
	} else {
		blob, err = r.Store.Package(ctx, r.files.Release, pkg, n.Arch)
	}
	if isZstd {
		return blob, "zstd", err
	}
	return blob, "gzip", err
}

func (r *Runner) install(ctx context.Context, s plan.Step, progress Progress) error {
	folder := path.Join(r.files.Spec.DataDirs.Installer, "incoming")
	args := []string{folder}
	var uploads []remote.File
	for _, pkg := range s.Packages {
		blob, unpacker, err := r.pack(ctx, s.Node, pkg)
		if err != nil {
			return err
		}
		// unpack.sh checks the sums, which spares a command.
		args = append(args, string(pkg), r.files.Release.VersionOf(pkg), blob.SHA256, unpacker)
		uploads = append(uploads, remote.File{
			Path: path.Join(folder, string(pkg)+".packed"), Mode: 0o600, Size: blob.Size,
			Open: func() (io.ReadCloser, error) { return r.Store.Open(blob) },
		})
	}
	if err := r.host(s).Upload(ctx, fleet.Metered(uploads, progress)...); err != nil {
		return err
	}
	return r.host(s).Change(ctx, "unpack", nil, args...)
}

func (r *Runner) configure(ctx context.Context, s plan.Step) error {
	groups, err := r.files.Host(s.Node.Node)
	if err != nil {
		return err
	}
	var files []render.File
	var sums []string
	for _, g := range groups {
		if slices.Contains(s.Groups, g.Name) {
			files, sums = append(files, g.Files...), append(sums, string(g.Name)+"="+g.Sum())
		}
	}
	if err := r.openFirewall(ctx, s); err != nil {
		return err
	}
	return r.host(s).Send(ctx, "configure", files, sums...)
}

func (r *Runner) openFirewall(ctx context.Context, s plan.Step) error {
	if !r.plan.Settings.Spec.Preflight.OpenFirewall {
		return nil
	}
	ports := preflight.FirewallArgs(r.plan.Settings, s.Node.Master)
	return r.host(s).Change(ctx, "firewall", nil, slices.Concat([]string{"open"}, ports, []string{"interface=" + s.Node.Interface})...)
}

func (r *Runner) importImages(ctx context.Context, s plan.Step, progress Progress) error {
	var images []artifacts.Image
	for _, ref := range s.Images {
		image, err := r.Store.HostImage(ctx, ref, s.Node.Arch)
		if err != nil {
			return err
		}
		images = append(images, image)
	}
	size, open := r.Store.Archive(images)
	archive, err := open()
	if err != nil {
		return err
	}
	defer archive.Close()
	var alias []string
	if s.Sandbox != "" {
		alias = []string{r.files.Release.Pause(), s.Sandbox}
	}
	return r.host(s).Change(ctx, "import", &counting{Reader: archive, total: size, progress: progress}, alias...)
}

type counting struct {
	io.Reader
	done, total int64
	progress    Progress
}

func (c *counting) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.done += int64(n)
	c.progress(c.done, c.total)
	return n, err
}
