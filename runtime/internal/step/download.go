package step

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/plan"
)

// Download fills the cache for one architecture, and holds what it gets against the digests in the cluster's record.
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
	var mu sync.Mutex
	found := map[string]string{}
	note := func(name string, digestOf func() (string, error)) error {
		if name == "" {
			return nil
		}
		digest, err := digestOf()
		mu.Lock()
		defer mu.Unlock()
		found[name] = digest
		return err
	}
	for _, pkg := range a.Packages {
		group.Go(func() error {
			_, _, err := t.Artifacts.Package(ctx, plan.Node{Arch: a.Arch, HasZstd: a.Zstd}, pkg)
			if err != nil && pkg == artifacts.Crictl && ctx.Err() == nil {
				// No repair may hang on a tool.
				t.noCrictl.Store(a.Arch, true)
				t.Note(fmt.Sprintf("hosts get no crictl until a later apply can download it: %v", err))
				return nil
			}
			if err != nil {
				return err
			}
			return note(t.Files.Release.PackageName(pkg, a.Arch), func() (string, error) { return t.Artifacts.PackageDigest(ctx, pkg, a.Arch) })
		})
	}
	for _, ref := range a.Images {
		group.Go(func() error {
			if err := t.Artifacts.FetchImage(ctx, ref, a.Arch); err != nil {
				return err
			}
			return note(artifacts.ImageName(ref, a.Arch), func() (string, error) { return t.Artifacts.ImageDigest(ctx, ref, a.Arch) })
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return t.Records.admitDigests(found, t.Files.Spec.Artifacts.AcceptDigests)
}
