// Package bundle writes and reads the one file that an offline site carries in: a tar of an OCI image layout.
//
// A bundle is read where it lies. No name in it ever becomes a path.
package bundle

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/distribution/reference"

	"github.com/installer/installer/runtime/internal/checksum"
)

// Format is the version that this release writes, and the newest that it reads.
const Format = 1

// Catalog lists what a bundle holds. It is the config of an OCI artifact whose layers are all that is no image.
type Catalog struct {
	Kubernetes    string    `json:"kubernetes"`
	Architectures []string  `json:"architectures"`
	Packages      []Package `json:"packages"`
	Images        []Image   `json:"images"`
	Files         []File    `json:"files"`
}

// Blob is content, named by its digest.
type Blob struct {
	SHA256    string `json:"sha256"`
	Size      int64  `json:"size"`
	MediaType string `json:"mediaType,omitempty"`
}

// Package is a tar.gz of programs.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Arch    string `json:"arch"`
	Blob    Blob   `json:"blob"`
}

// Image is one platform of an image.
type Image struct {
	Ref  string `json:"ref"`
	Arch string `json:"arch"`
	// Addon says that an add-on names it.
	Addon bool `json:"addon,omitempty"`
	// Indexes lead from what the registry served for Ref down to Manifest. They keep the image's digest valid.
	Indexes  []Blob `json:"indexes,omitempty"`
	Manifest Blob   `json:"manifest"`
	// Parts are the config and then the layers.
	Parts []Blob `json:"parts"`
}

// File is something that a Clusterfile names: a manifest, a chart, values, a hook's script or a CA.
type File struct {
	Name string `json:"name"`
	Blob Blob   `json:"blob"`
}

// Manifests lists the indexes and the manifest. The first is what Ref names.
func (i Image) Manifests() []Blob { return append(slices.Clone(i.Indexes), i.Manifest) }

// BlobOf describes data.
func BlobOf(data []byte) Blob {
	return Blob{SHA256: checksum.Of(data), Size: int64(len(data))}
}

// use is a blob, and what people know it as.
type use struct {
	Blob
	owner string
}

func (c Catalog) uses() (all []use) {
	for _, p := range c.Packages {
		all = append(all, use{p.Blob, fmt.Sprintf("the program %s %s (%s)", p.Name, p.Version, p.Arch)})
	}
	for _, f := range c.Files {
		all = append(all, use{f.Blob, "the " + f.Name})
	}
	for _, i := range c.Images {
		for _, b := range append(i.Manifests(), i.Parts...) {
			all = append(all, use{b, fmt.Sprintf("the image %s (%s)", i.Ref, i.Arch)})
		}
	}
	return all
}

var sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)

// check matters because references and digests become paths in a registry's storage.
func (c Catalog) check() error {
	for _, i := range c.Images {
		if named, err := reference.ParseDockerRef(i.Ref); err != nil || named.String() != i.Ref || len(i.Parts) == 0 {
			return fmt.Errorf("its catalog lists %q, which is no image", i.Ref)
		}
	}
	for _, u := range c.uses() {
		if !sha256Hex.MatchString(u.SHA256) || u.Size < 0 {
			return fmt.Errorf("its catalog gives %s no valid digest and size", u.owner)
		}
	}
	return nil
}
