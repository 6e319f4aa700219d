package bundle

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	headName    = "installer-bundle.json"
	layoutName  = "oci-layout"
	indexName   = "index.json"
	blobPrefix  = "blobs/sha256/"
	layoutText  = `{"imageLayoutVersion":"1.0.0"}`
	catalogType = "application/vnd.installer.bundle.catalog.v1+json"
)

// head is the first entry. It holds the digests that an OCI layout has no place for, so no byte goes unchecked.
type head struct {
	Format   int  `json:"format"`
	Index    Blob `json:"index"`
	Artifact Blob `json:"artifact"`
	Catalog  Blob `json:"catalog"`
}

func encode[T head | Catalog | v1.Manifest | v1.IndexManifest](value T) []byte {
	data, _ := json.Marshal(value) // All four hold only strings and numbers.
	return data
}

// Descriptor gives the blob as OCI names it, with mediaType unless it has its own.
func (b Blob) Descriptor(mediaType types.MediaType) v1.Descriptor {
	return v1.Descriptor{MediaType: cmp.Or(types.MediaType(b.MediaType), mediaType), Size: b.Size, Digest: v1.Hash{Algorithm: "sha256", Hex: b.SHA256}}
}

func (c Catalog) sorted() Catalog {
	c.Architectures = slices.Sorted(slices.Values(c.Architectures))
	c.Packages = slices.SortedFunc(slices.Values(c.Packages), func(a, b Package) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Arch, b.Arch)) })
	c.Images = slices.SortedFunc(slices.Values(c.Images), func(a, b Image) int { return cmp.Or(cmp.Compare(a.Ref, b.Ref), cmp.Compare(a.Arch, b.Arch)) })
	c.Files = slices.SortedFunc(slices.Values(c.Files), func(a, b File) int { return cmp.Compare(a.Name, b.Name) })
	return c
}

// documents gives the artifact that holds all but the images, and the index of it and them.
func (c Catalog) documents(catalog Blob) (artifact, index []byte) {
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: catalog.Descriptor(catalogType)}
	layer := func(b Blob, kind types.MediaType) {
		b.MediaType = ""
		manifest.Layers = append(manifest.Layers, b.Descriptor(kind))
	}
	for _, p := range c.Packages {
		layer(p.Blob, "application/vnd.installer.bundle.package.v1.tar+gzip")
	}
	for _, f := range c.Files {
		layer(f.Blob, "application/vnd.installer.bundle.file.v1")
	}
	var entries []v1.Descriptor
	named := func(d v1.Descriptor, name string) {
		d.Annotations = map[string]string{"org.opencontainers.image.ref.name": name}
		entries = append(entries, d)
	}
	for _, i := range c.Images {
		// As layers, the original indexes may name platforms that the bundle lacks.
		for _, b := range i.Indexes {
			layer(b, "application/vnd.installer.bundle.index.v1+json")
		}
		d := i.Manifest.Descriptor(types.OCIManifestSchema1)
		d.Platform = &v1.Platform{OS: "linux", Architecture: i.Arch}
		named(d, i.Ref)
	}
	artifact = encode(manifest)
	named(BlobOf(artifact).Descriptor(types.OCIManifestSchema1), "installer-bundle")
	return artifact, encode(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: entries})
}

// Write streams a bundle. Its bytes depend on the catalog's contents alone, not on their order or the time.
func Write(w io.Writer, c Catalog, open func(Blob) (io.ReadCloser, error)) error {
	c = c.sorted()
	if err := c.check(); err != nil {
		return err
	}
	catalog := encode(c)
	artifact, index := c.documents(BlobOf(catalog))
	h := head{Format, BlobOf(index), BlobOf(artifact), BlobOf(catalog)}
	out := tar.NewWriter(w)
	for _, small := range []struct {
		name string
		data []byte
	}{
		{headName, encode(h)}, {layoutName, []byte(layoutText)}, {indexName, index},
		{blobPrefix + h.Artifact.SHA256, artifact}, {blobPrefix + h.Catalog.SHA256, catalog},
	} {
		if err := AddEntry(out, small.name, int64(len(small.data)), bytes.NewReader(small.data)); err != nil {
			return err
		}
	}
	written := map[string]bool{}
	for _, u := range c.uses() {
		if written[u.SHA256] {
			continue
		}
		written[u.SHA256] = true
		content, err := open(u.Blob)
		if err == nil {
			err = AddEntry(out, blobPrefix+u.SHA256, u.Size, checked(content, u.Blob))
			content.Close()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", u.owner, err)
		}
	}
	return out.Close()
}

// AddEntry writes a file that bears no trace of who wrote it or when.
func AddEntry(out *tar.Writer, name string, size int64, content io.Reader) error {
	header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: size, ModTime: time.Unix(946684800, 0), Format: tar.FormatGNU}
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(out, content)
	return err
}
