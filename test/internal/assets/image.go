package assets

import (
	"context"
	"fmt"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/installer/installer/test/internal/mirror"
)

// blueprint describes an image that the lab builds.
type blueprint struct {
	// trees become layers, lowest first.
	trees  []string
	config v1.Config
	// records are PAX records for the files of the top layer.
	records map[string]string
}

func (b blueprint) assemble(scratch, arch string) (v1.Image, error) {
	b.config.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Config: b.config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return nil, err
	}
	for i, tree := range b.trees {
		var records map[string]string
		if i == len(b.trees)-1 {
			records = b.records
		}
		file := fmt.Sprintf("%s/layer%d.tar.gz", scratch, i)
		if err := archive(file, tree, "", records); err != nil {
			return nil, err
		}
		layer, err := tarball.LayerFromFile(file)
		if err != nil {
			return nil, err
		}
		if image, err = mutate.AppendLayers(image, layer); err != nil {
			return nil, err
		}
	}
	return image, nil
}

// designer may leave anything in scratch.
type designer func(b base, scratch string) (blueprint, error)

// shelveImage pulls an image, or assembles the one that design describes.
func (c *Cache) shelveImage(ctx context.Context, reference string, design designer) error {
	name := strings.NewReplacer("/", "_", ":", "-").Replace(reference)
	return c.shelve(ctx, name, func(shelf mirror.Shelf, scratch string) error {
		if official := c.Official(); official != nil && !strings.HasPrefix(reference, "lab.test/") {
			image, err := official.pull(ctx, reference, "amd64")
			if err != nil {
				return err
			}
			return shelf.AddImage(reference, image)
		}
		b, err := c.base(ctx)
		if err != nil {
			return err
		}
		plan, err := design(b, scratch)
		if err != nil {
			return err
		}
		image, err := plan.assemble(scratch, "amd64")
		if err != nil {
			return err
		}
		return shelf.AddImage(reference, image)
	})
}
