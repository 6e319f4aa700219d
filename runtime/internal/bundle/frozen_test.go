package bundle

import (
	"io"
	"reflect"
	"testing"
)

// Bundles are carried to sites and kept there, so the sample is never edited. It sets every field.
func TestABundleOfFormat1Opens(t *testing.T) {
	texts := map[Blob]string{}
	held := func(text, mediaType string) Blob {
		b := blob(text)
		b.MediaType = mediaType
		texts[b] = text
		return b
	}
	want := Catalog{
		Kubernetes: "v1.37.2", Architectures: []string{"amd64"},
		Packages: []Package{{Name: "runc", Version: "1.4.0", Arch: "amd64", Blob: held("runc", "")}},
		Images: []Image{{
			Ref: "example.com/app:1", Arch: "amd64", Addon: true,
			Indexes:  []Blob{held("index", "application/vnd.oci.image.index.v1+json")},
			Manifest: held("manifest", "application/vnd.oci.image.manifest.v1+json"),
			Parts:    []Blob{held("config", "application/vnd.oci.image.config.v1+json"), held("layer", "application/vnd.oci.image.layer.v1.tar+gzip")},
		}},
		Files: []File{{Name: "script disks.sh of hook disks", Blob: held("script", "")}},
	}
	b, err := Open("testdata/bundle-1.tar")
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	if err := b.Verify(t.Context(), func(_, _ int64) {}); err != nil || !reflect.DeepEqual(b.Catalog, want) {
		t.Errorf("got %+v, %v", b.Catalog, err)
	}
	for described, text := range texts {
		content, err := b.Open(described)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(content); err != nil || string(got) != text {
			t.Errorf("got %q, %v, want %q", got, err, text)
		}
	}
	if got, err := b.File("script disks.sh of hook disks"); err != nil || string(got) != "script" {
		t.Errorf("got %q, %v", got, err)
	}
}
