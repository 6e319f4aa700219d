package step

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/plan"
)

// Download fills the cache for one architecture.
type Download struct {
	Arch     artifacts.Arch
	Packages []artifacts.Package
	Images   []string
	// Zstd says that a host can unpack zstd.
	Zstd bool
}

// Downloader is an action that needs programs or images. A plan begins by fetching them all.
type Downloader interface {
	Downloads(plan.Node) []Download
}

func (Download) Kind() plan.Kind { return plan.Kind{Name: "download", ReadOnly: true} }

func (a Download) Describe(plan.Node) string {
	return fmt.Sprintf("fetch %d programs and %d images for %s", len(a.Packages), len(a.Images), a.Arch)
}

func (Download) Remedy(plan.Node) string {
	return "no host was changed; check this machine's network or spec.artifacts.mirrors" + again
}

// Do lets each download finish when another fails, so that the next try has less to do.
func (a Download) Do(ctx context.Context, t *Target) error {
	var group errgroup.Group
	for _, pkg := range a.Packages {
		group.Go(func() error {
			_, _, err := t.Artifacts.Package(ctx, plan.Node{Arch: a.Arch, HasZstd: a.Zstd}, pkg)
			return err
		})
	}
	for _, ref := range a.Images {
		group.Go(func() error { return t.Artifacts.FetchImage(ctx, ref, a.Arch) })
	}
	return group.Wait()
}
