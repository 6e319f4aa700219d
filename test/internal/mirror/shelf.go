// Package mirror stores downloads and images in their official layout and serves them.
package mirror

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// Shelf is a folder with one part of the mirror: files/HOST/PATH, blobs/DIGEST and tags/HOST/REPO/TAG.
// A mirror is a folder of shelves, so that each part can be filled apart and appear with one rename.
type Shelf string

// File returns the place of the file whose official address is https://ADDRESS.
func (s Shelf) File(address string) string { return filepath.Join(string(s), "files", address) }

// AddFile stores the file whose official address is https://ADDRESS.
func (s Shelf) AddFile(address string, content io.Reader) error {
	return write(s.File(address), content)
}

// AddImage stores an image as the amd64 entry of an index, under a reference HOST/REPO:TAG.
func (s Shelf) AddImage(reference string, image v1.Image) error {
	return s.addToIndex(reference, "amd64", image, nil)
}

// AddPlatform stores an image under a reference, in an index that also lists what the other mirror has under it.
func (s Shelf) AddPlatform(other Mirror, reference, arch string, image v1.Image) error {
	colon := strings.LastIndexByte(reference, ':')
	_, file, ok := other.resolve(reference[:colon], reference[colon+1:])
	if !ok {
		return fmt.Errorf("the mirror has no image %s", reference)
	}
	index, err := decode[v1.IndexManifest](file)
	if err != nil {
		return err
	}
	return s.addToIndex(reference, arch, image, index.Manifests)
}

func (s Shelf) addToIndex(reference, arch string, image v1.Image, others []v1.Descriptor) error {
	layers, err := image.Layers()
	if err != nil {
		return err
	}
	for _, layer := range layers {
		if err := s.addLayer(layer); err != nil {
			return err
		}
	}
	index, err := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{
		Add:        image,
		Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
	}).IndexManifest()
	if err != nil {
		return err
	}
	index.Manifests = append(others, index.Manifests...)
	rawIndex := func() ([]byte, error) { return json.Marshal(index) }
	var digest v1.Hash
	for _, document := range []func() ([]byte, error){image.RawConfigFile, image.RawManifest, rawIndex} {
		data, err := document()
		if err != nil {
			return err
		}
		if digest, _, err = v1.SHA256(bytes.NewReader(data)); err != nil {
			return err
		}
		if err := write(s.blob(digest), bytes.NewReader(data)); err != nil {
			return err
		}
	}
	colon := strings.LastIndexByte(reference, ':')
	return write(filepath.Join(string(s), "tags", reference[:colon], reference[colon+1:]), strings.NewReader(digest.String()))
}

func (s Shelf) addLayer(layer v1.Layer) error {
	digest, err := layer.Digest()
	if err != nil {
		return err
	}
	content, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer content.Close()
	return write(s.blob(digest), content)
}

func (s Shelf) blob(digest v1.Hash) string { return filepath.Join(string(s), "blobs", digest.Hex) }

// write makes files executable so that the lab can run kubeadm, kubectl and runc from the shelf.
func write(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
