package runtime

import (
	"context"
	"errors"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/offline"
	"github.com/installer/installer/runtime/internal/op"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/runtime/internal/run"
	"github.com/installer/installer/runtime/internal/session"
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
		return nil, session.Refused(err)
	}
	defer b.Close()
	if verify {
		if err := b.Verify(ctx, func(_, _ int64) {}); err != nil {
			return nil, session.Refused(err)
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

// BuildBundle packs all that the file needs on these architectures, apart from passwords. It touches no host.
// The file at path appears whole or not at all, and the same inputs give the same bytes.
func BuildBundle(ctx context.Context, file *clusterfile.Cluster, path string, architectures []string, o Options) (*Bundle, error) {
	return within(ctx, file, o, func(ctx context.Context, s *session.Session) (*Bundle, error) {
		if err := offline.Build(ctx, s, path, architectures); err != nil {
			return nil, err
		}
		return InspectBundle(ctx, path, false)
	})
}

// Images lists every image that the file needs, which is what a bundle of it holds. It touches no host.
func Images(ctx context.Context, file *clusterfile.Cluster, o Options) ([]string, error) {
	return within(ctx, file, o, offline.Images)
}

var errNoBundle = session.Refused(errors.New("no bundle is named"))

// PushBundle adds the bundle's images to the cluster's local registry, on every master or on none.
func PushBundle(ctx context.Context, file *clusterfile.Cluster, o Options) (*Result, error) {
	if o.Bundle == "" && file.Spec.Artifacts.Bundle == "" {
		return nil, errNoBundle
	}
	return perform(ctx, file, o, run.Request{Operation: op.Push{}})
}

// Destination is a registry outside the cluster. Its login comes from Docker's config and helpers.
type Destination struct {
	// Address is HOST[:PORT][/PREFIX].
	Address string
	// CA is PEM to trust besides this machine's CAs.
	CA        []byte
	PlainHTTP bool
	// Only, if set, names the images to copy.
	Only []string
}

// PushBundleTo copies the images of Options.Bundle to a registry, and gives their names there.
// With DryRun it dials nothing, and gives their names in the bundle.
func PushBundleTo(ctx context.Context, to Destination, o Options) (pushed []string, err error) {
	target, err := registry.NewTarget(to.Address, to.CA, to.PlainHTTP)
	if err != nil {
		return nil, session.Refused(err)
	}
	if o.Bundle == "" {
		return nil, errNoBundle
	}
	return within(ctx, &clusterfile.Cluster{}, o, func(ctx context.Context, s *session.Session) ([]string, error) {
		return offline.Push(ctx, s, target, to.Address, to.Only)
	})
}
