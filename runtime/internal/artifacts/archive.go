package artifacts

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/installer/installer/runtime/internal/content"
)

// Archive gives images of one architecture as an OCI layout for `ctr images import`. Each gets two names,
// as a pull would give it: its reference, and its repository with the registry's digest.
func (s *Store) Archive(images []Image) (content.Stream, error) {
	index := document{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	var blobs []Blob
	named := map[string]bool{}
	for _, img := range images {
		if len(img.blobs) == 0 || img.Arch != images[0].Arch {
			return nil, fmt.Errorf("cannot archive %q: an archive holds images from Store.Image, of one architecture", img.Ref)
		}
		for _, name := range []string{img.Ref, img.pinnedRef} {
			if named[name] {
				continue
			}
			named[name] = true
			index.Manifests = append(index.Manifests, v1.Descriptor{
				MediaType:   img.mediaType,
				Digest:      v1.Hash{Algorithm: "sha256", Hex: strings.TrimPrefix(img.Digest, "sha256:")},
				Size:        img.blobs[0].Size,
				Platform:    &v1.Platform{OS: "linux", Architecture: string(img.Arch)},
				Annotations: map[string]string{"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name},
			})
		}
		for _, b := range img.blobs {
			if !slices.Contains(blobs, b) {
				blobs = append(blobs, b)
			}
		}
	}
	indexJSON, err := json.Marshal(index)

	var archive content.Stream
	for _, b := range blobs {
		err = errors.Join(err, archive.AddFile("blobs/sha256/"+b.SHA256, content.Part{Blob: s.Content(b)}))
	}
	err = errors.Join(err, archive.AddFile("oci-layout", content.Part{Text: []byte(`{"imageLayoutVersion":"1.0.0"}`)}),
		// The names come last, so that a stream that breaks off names nothing.
		archive.AddFile("index.json", content.Part{Text: indexJSON}))
	archive.EndTar()
	return archive, err
}

// Content gives a blob as hosts are sent it.
func (s *Store) Content(b Blob) content.Blob {
	return content.Blob{SHA256: b.SHA256, Size: b.Size, Open: func() (io.ReadCloser, error) { return s.Open(b) }}
}
