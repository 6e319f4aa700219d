package mirror

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// File returns the place of the file whose official address is https://ADDRESS.
func (m Mirror) File(address string) (string, error) { return m.need("files", address) }

// Image returns the files of an image's config and of its compressed layers, lowest first.
func (m Mirror) Image(reference string) (config string, layers []string, err error) {
	colon := strings.LastIndexByte(reference, ':')
	_, file, ok := m.resolve(reference[:max(colon, 0)], reference[colon+1:])
	if !ok {
		return "", nil, fmt.Errorf("the mirror has no image %s", reference)
	}
	index, err := decode[v1.IndexManifest](file)
	if err != nil || len(index.Manifests) != 1 {
		return "", nil, fmt.Errorf("the mirror's index of %s is damaged: delete its folder in %s", reference, m)
	}
	if file, err = m.need("blobs", index.Manifests[0].Digest.Hex); err != nil {
		return "", nil, err
	}
	manifest, err := decode[v1.Manifest](file)
	if err != nil {
		return "", nil, err
	}
	for _, layer := range manifest.Layers {
		if file, err = m.need("blobs", layer.Digest.Hex); err != nil {
			return "", nil, err
		}
		layers = append(layers, file)
	}
	config, err = m.need("blobs", manifest.Config.Digest.Hex)
	return config, layers, err
}

func (m Mirror) need(kind, name string) (string, error) {
	file, ok := m.find(kind, name)
	if !ok {
		return "", fmt.Errorf("the mirror lacks %s/%s", kind, name)
	}
	return file, nil
}

func decode[T v1.IndexManifest | v1.Manifest](file string) (document T, err error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return document, err
	}
	err = json.Unmarshal(data, &document)
	return document, err
}
