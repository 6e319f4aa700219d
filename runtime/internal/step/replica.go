package step

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/artifacts"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/content"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/registry"
)

// fillReplica gives the master's replica the tar that lay makes, which is told the digests of the blobs that are there.
func (t *Target) fillReplica(ctx context.Context, lay func(has []string) (content.Stream, error)) error {
	dir := t.Files.Registry().Dir()
	has, err := t.Host.Read(ctx, "registry-blobs", dir)
	if err != nil {
		return err
	}
	stream, err := lay(strings.Fields(string(has)))
	if err != nil {
		return err
	}
	return t.Site.Feed(ctx, t.Node, t.Progress, t.imagesInput(stream, dir), "registry-fill", dir)
}

// exportReplica gives a replica as a tar, without these blobs.
func (t *Target) exportReplica(ctx context.Context, from Shell, without []string) (*bytes.Buffer, error) {
	var export bytes.Buffer
	digests := lists.Map(without, func(digest string) string { return digest + "\n" })
	return &export, from.Stream(ctx, "registry-export", strings.NewReader(strings.Join(digests, "")), &export, t.Files.Registry().Dir())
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
	return t.fillReplica(ctx, func(has []string) (content.Stream, error) {
		addition, err := registry.Add(a.Held, has, images)
		if err != nil {
			return nil, err
		}
		return addition.Tar(t.Artifacts.OpenBlob)
	})
}

// RenameImages gives the images of a master's flat replica their registries' names too. No blob moves, and nothing restarts.
type RenameImages struct{ Held registry.Held }

func (RenameImages) Kind() plan.Kind { return plan.Kind{Name: "rename-images", Bounded: true} }
func (RenameImages) Describe(plan.Node) string {
	return "store each image under its own registry's name"
}

func (a RenameImages) Do(ctx context.Context, t *Target) error {
	return t.fillReplica(ctx, func(has []string) (content.Stream, error) {
		links, err := t.exportReplica(ctx, t.Host, has)
		if err != nil {
			return nil, err
		}
		addition, err := registry.Rename(a.Held, links)
		if err != nil {
			return nil, err
		}
		return addition.Tar(nil)
	})
}

// CopyImages brings a replica up to another's. What the masters cannot pass on goes through this machine.
type CopyImages struct{ From plan.Node }

func (CopyImages) Kind() plan.Kind { return plan.Kind{Name: "copy-images", Bounded: true} }
func (a CopyImages) Describe(plan.Node) string {
	return "copy the registry's images from " + a.From.Name
}

func (a CopyImages) Do(ctx context.Context, t *Target) error {
	return t.fillReplica(ctx, func(has []string) (content.Stream, error) {
		stream, err := a.lay(ctx, t, has)
		if err != nil {
			return nil, fmt.Errorf("reading the images on %s: %w", a.From.Label(), err)
		}
		return stream, nil
	})
}

// lay gives each large blob that the replica lacks by its digest, and then the rest as the other master exports it.
func (a CopyImages) lay(ctx context.Context, t *Target, has []string) (stream content.Stream, err error) {
	from, dir := t.Hosts.Shell(a.From.ID), t.Files.Registry().Dir()
	large, err := from.Read(ctx, "registry-large", dir)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(large)) {
		var blob content.Blob
		if _, err := fmt.Sscan(line, &blob.Size, &blob.SHA256); err != nil {
			return nil, err
		}
		if slices.Contains(has, blob.SHA256) {
			continue
		}
		file := registry.BlobFile(blob.SHA256)
		blob.Open = func() (io.ReadCloser, error) {
			in, out := io.Pipe()
			go func() { out.CloseWithError(from.Stream(ctx, "registry-large", nil, out, dir, file)) }()
			return in, nil
		}
		if err := stream.AddFile(file, content.Part{Blob: blob}); err != nil {
			return nil, err
		}
		has = append(has, blob.SHA256)
	}
	rest, err := t.exportReplica(ctx, from, has)
	return append(stream, content.Part{Text: rest.Bytes()}), err
}
