package mirror

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// AddChart stores a chart's archive under HOST/REPO, as helm push does.
func (s Shelf) AddChart(repository, version string, archive []byte) error {
	config, err := s.addBlob("application/vnd.cncf.helm.config.v1+json", fmt.Appendf(nil, `{"name":%q,"version":%q}`, path.Base(repository), version))
	if err != nil {
		return err
	}
	content, err := s.addBlob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)
	if err != nil {
		return err
	}
	document, err := json.Marshal(v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config, Layers: []v1.Descriptor{content}})
	if err != nil {
		return err
	}
	manifest, err := s.addBlob(types.OCIManifestSchema1, document)
	if err != nil {
		return err
	}
	return write(filepath.Join(string(s), "tags", repository, version), strings.NewReader(manifest.Digest.String()))
}

func (s Shelf) addBlob(kind types.MediaType, data []byte) (v1.Descriptor, error) {
	digest, size, err := v1.SHA256(bytes.NewReader(data))
	if err != nil {
		return v1.Descriptor{}, err
	}
	return v1.Descriptor{MediaType: kind, Digest: digest, Size: size}, write(s.blob(digest), bytes.NewReader(data))
}
