package runtime

import (
	"context"

	"github.com/installer/installer/runtime/internal/bundle"
)

// Bundle describes a bundle.
type Bundle struct {
	Format        int          `json:"format"`
	Kubernetes    string       `json:"kubernetes"`
	Architectures []string     `json:"architectures"`
	Contents      []BundleItem `json:"contents"`
	Verified      bool         `json:"verified"`
}

// BundleItem is one thing in a bundle. Kind is program, image or file.
type BundleItem struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Arch   string `json:"arch,omitempty"`
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}

// InspectBundle lists a bundle. With verify it reads every byte. One that is damaged or incomplete gives ErrRefused.
func InspectBundle(ctx context.Context, path string, verify bool) (*Bundle, error) {
	b, err := bundle.Open(path)
	if err != nil {
		return nil, refused(err)
	}
	defer b.Close()
	if verify {
		if err := b.Verify(ctx, func(_, _ int64) {}); err != nil {
			return nil, refused(err)
		}
	}
	d := &Bundle{Format: bundle.Format, Kubernetes: b.Kubernetes, Architectures: b.Architectures, Verified: verify}
	for _, p := range b.Packages {
		d.Contents = append(d.Contents, BundleItem{"program", p.Name + " " + p.Version, p.Arch, "sha256:" + p.Blob.SHA256, p.Blob.Size})
	}
	for _, image := range b.Images {
		item := BundleItem{"image", image.Ref, image.Arch, "sha256:" + image.Manifests()[0].SHA256, 0}
		for _, part := range image.Parts {
			item.Size += part.Size
		}
		d.Contents = append(d.Contents, item)
	}
	for _, f := range b.Files {
		d.Contents = append(d.Contents, BundleItem{"file", f.Name, "", "sha256:" + f.Blob.SHA256, f.Blob.Size})
	}
	return d, nil
}
