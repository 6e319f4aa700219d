package registry

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/bundle"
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

// Size is about how many bytes Write gives.
func (a *Addition) Size() (size int64) {
	for _, b := range a.blobs {
		size += b.Size + 1024
	}
	return size + int64(len(a.texts))*2048 + int64(len(a.held)) + 2048
}

// Write streams a tar for registry-fill.sh. The list comes last, so that a stream that breaks off has none.
func (a *Addition) Write(w io.Writer, open Opener) error {
	out := tar.NewWriter(w)
	for _, digest := range slices.Sorted(maps.Keys(a.blobs)) {
		content, err := open(a.blobs[digest])
		if err != nil {
			return err
		}
		err = bundle.AddEntry(out, fmt.Sprintf("%sblobs/sha256/%.2s/%s/data", root, digest, digest), a.blobs[digest].Size, content)
		content.Close()
		if err != nil {
			return err
		}
	}
	text := func(name, text string) error {
		return bundle.AddEntry(out, name, int64(len(text)), strings.NewReader(text))
	}
	for _, name := range slices.Sorted(maps.Keys(a.texts)) {
		if err := text(name, a.texts[name]); err != nil {
			return err
		}
	}
	if err := text(heldFile, string(a.held)); err != nil {
		return err
	}
	return out.Close()
}
