package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/content"
)

const (
	root         = "docker/registry/v2/"
	repositories = root + "repositories/"
)

// Opener reads the blobs of images.
type Opener func(bundle.Blob) (io.ReadCloser, error)

// ItemOf names an image as a replica's list does.
func ItemOf(image bundle.Image) Item { return Item{image.Ref, image.Arch, image.Manifests()[0].SHA256} }

// Addition is images in the layout of distribution's filesystem storage.
type Addition struct {
	blobs map[string]bundle.Blob
	texts map[string]string
	held  []byte
}

// Add lays out what turns a replica that lists held, and has the blobs of these digests, into one with the images too.
func Add(held Held, has []string, images []bundle.Image) (*Addition, error) {
	a := &Addition{blobs: map[string]bundle.Blob{}, texts: map[string]string{}}
	var items []Item
	for _, image := range images {
		repository, tag, err := held.layout()(image.Ref)
		if err != nil {
			return nil, err
		}
		link := func(folder string, b bundle.Blob) {
			a.texts[repositories+repository+"/"+folder+"/link"] = "sha256:" + b.SHA256
			a.blobs[b.SHA256] = b
		}
		for _, b := range image.Parts {
			link("_layers/sha256/"+b.SHA256, b)
		}
		for _, b := range image.Manifests() {
			link("_manifests/revisions/sha256/"+b.SHA256, b)
		}
		if top := image.Manifests()[0]; tag != "" {
			link("_manifests/tags/"+tag+"/index/sha256/"+top.SHA256, top)
			link("_manifests/tags/"+tag+"/current", top)
		}
		items = append(items, ItemOf(image))
	}
	for _, digest := range has {
		delete(a.blobs, digest)
	}
	var err error
	a.held, err = json.Marshal(held.With(items))
	return a, err
}

// BlobFile is where a replica has a blob, below its folder.
func BlobFile(digest string) string {
	return fmt.Sprintf("%sblobs/sha256/%.2s/%s/data", root, digest, digest)
}

// Tar is for registry-fill.sh. The list comes last, so that a stream that breaks off has none.
func (a *Addition) Tar(open Opener) (stream content.Stream, err error) {
	for _, digest := range slices.Sorted(maps.Keys(a.blobs)) {
		b := a.blobs[digest]
		blob := content.Blob{SHA256: digest, Size: b.Size, Open: func() (io.ReadCloser, error) { return open(b) }}
		err = errors.Join(err, stream.AddFile(BlobFile(digest), content.Part{Blob: blob}))
	}
	for _, name := range slices.Sorted(maps.Keys(a.texts)) {
		err = errors.Join(err, stream.AddFile(name, content.Part{Text: []byte(a.texts[name])}))
	}
	err = errors.Join(err, stream.AddFile(heldFile, content.Part{Text: a.held}))
	stream.EndTar()
	return stream, err
}
