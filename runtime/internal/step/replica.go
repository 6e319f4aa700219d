package step

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/registry"
)

// fillReplica streams what write gives into the master's replica. write is told the digests of the blobs that are there.
func (t *Target) fillReplica(ctx context.Context, write func(ctx context.Context, w io.Writer, has string) error) error {
	has, err := t.Host.Read(ctx, "registry-blobs", t.Files.Registry().Dir())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	in, out := io.Pipe()
	defer in.Close()
	go func() { out.CloseWithError(write(ctx, out, string(has))) }()
	return t.Host.Change(ctx, "registry-fill", in, t.Files.Registry().Dir())
}

// FillRegistry adds images to a master's replica of the local registry.
type FillRegistry struct {
	// Held is what is there.
	Held  registry.Held
	Items []registry.Item
}

func (FillRegistry) Kind() plan.Kind { return plan.Kind{Name: "fill-registry", Bounded: true} }

func (a FillRegistry) Describe(plan.Node) string {
	if len(a.Items) == 1 {
		return "add " + a.Items[0].Ref + " to the registry"
	}
	return fmt.Sprintf("add %d images to the registry", len(a.Items))
}

func (a FillRegistry) Downloads(plan.Node) []Download {
	return lists.Map(a.Items, func(item registry.Item) Download {
		return Download{Arch: artifacts.Arch(item.Arch), Images: []string{item.Ref}}
	})
}

func (a FillRegistry) Do(ctx context.Context, t *Target) error {
	var images []bundle.Image
	for _, item := range a.Items {
		image, err := t.Artifacts.Describe(ctx, item)
		if err != nil {
			return err
		}
		images = append(images, image)
	}
	return t.fillReplica(ctx, func(_ context.Context, w io.Writer, has string) error {
		addition, err := registry.Add(a.Held, strings.Fields(has), images)
		if err != nil {
			return err
		}
		return addition.Write(io.MultiWriter(w, t.meter(addition.Size())), t.Artifacts.OpenBlob)
	})
}

// RenameImages gives the images of a master's flat replica their registries' names too. No blob moves, and nothing restarts.
type RenameImages struct{ Held registry.Held }

func (RenameImages) Kind() plan.Kind { return plan.Kind{Name: "rename-images", Bounded: true} }
func (RenameImages) Describe(plan.Node) string {
	return "store each image under its own registry's name"
}

func (a RenameImages) Do(ctx context.Context, t *Target) error {
	dir := t.Files.Registry().Dir()
	has, err := t.Host.Read(ctx, "registry-blobs", dir)
	if err != nil {
		return err
	}
	var links, renamed bytes.Buffer
	if err := t.Host.Stream(ctx, "registry-export", bytes.NewReader(has), &links, dir); err != nil {
		return err
	}
	addition, err := registry.Rename(a.Held, &links)
	if err != nil {
		return err
	}
	if err := addition.Write(&renamed, nil); err != nil {
		return err
	}
	return t.Host.Change(ctx, "registry-fill", &renamed, dir)
}

// CopyImages brings a replica up to another's. It goes through this machine, since masters have no login to each other.
type CopyImages struct{ From plan.Node }

func (CopyImages) Kind() plan.Kind { return plan.Kind{Name: "copy-images", Bounded: true} }
func (a CopyImages) Describe(plan.Node) string {
	return "copy the registry's images from " + a.From.Name
}

func (a CopyImages) Do(ctx context.Context, t *Target) error {
	return t.fillReplica(ctx, func(ctx context.Context, w io.Writer, has string) error {
		if err := t.Hosts.Shell(a.From.ID).Stream(ctx, "registry-export", strings.NewReader(has), w, t.Files.Registry().Dir()); err != nil {
			return fmt.Errorf("reading the images on %s: %w", a.From.Label(), err)
		}
		return nil
	})
}
