package registry_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/registry"
	"github.com/installer/installer/templates"
)

type blobs map[string][]byte

func (b blobs) put(data []byte, kind types.MediaType) bundle.Blob {
	blob := bundle.BlobOf(data)
	blob.MediaType, b[blob.SHA256] = string(kind), data
	return blob
}

func (b blobs) open(blob bundle.Blob) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(b[blob.SHA256])), nil
}

func (b blobs) tar(t *testing.T, addition *registry.Addition, err error) *bytes.Buffer {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	stream, err := addition.Tar(b.open)
	var read bytes.Buffer
	if _, failed := read.ReadFrom(stream.Open()); err != nil || failed != nil {
		t.Fatal(err, failed)
	}
	return &read
}

// image is the amd64 half of an index.
func (b blobs) image(ref string) bundle.Image {
	config, layer := b.put([]byte("{}"), types.OCIConfigJSON), b.put([]byte(ref), types.OCILayer)
	text, _ := json.Marshal(v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config.Descriptor(""), Layers: []v1.Descriptor{layer.Descriptor("")}})
	manifest := b.put(text, types.OCIManifestSchema1)
	text, _ = json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{
		manifest.Descriptor(""), bundle.BlobOf([]byte("arm64")).Descriptor(types.OCIManifestSchema1),
	}})
	return bundle.Image{Ref: ref, Arch: "amd64", Indexes: []bundle.Blob{b.put(text, types.OCIImageIndex)}, Manifest: manifest, Parts: []bundle.Blob{config, layer}}
}

func script(name, folder string, stdin []byte) ([]byte, error) {
	// The real sync would wait for every other writer on this machine's disk.
	text := "sync() { :; }\n" + templates.Text("scripts/lib.sh") + strings.Replace(templates.Text("scripts/"+name+".sh"), ". ./lib.sh\n", "", 1)
	cmd := exec.Command("sh", "-c", text, name, folder)
	cmd.Stdin = bytes.NewReader(stdin)
	return cmd.Output()
}

func TestAReplicaTakesImagesWholeOrNotAtAllAndPassesThemOn(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("SKIPPED: the hosts' scripts need Linux")
	}
	store, first, second := blobs{}, t.TempDir(), t.TempDir()
	run := func(name, folder string, stdin []byte) []byte {
		out, err := script(name, folder, stdin)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		return out
	}
	var held registry.Held
	for round, ref := range []string{"example.com/team/app:1", "example.com/team/app:2"} {
		image := store.image(ref)
		addition, err := registry.Add(held, strings.Fields(string(run("registry-blobs", first, nil))), []bundle.Image{image})
		stream := store.tar(t, addition, err)
		tag := fmt.Sprintf("docker/registry/v2/repositories/by-registry/example.com/team/app/_manifests/tags/%d/current/link", round+1)
		for _, bad := range [][]byte{stream.Bytes()[:stream.Len()-2048], bytes.Replace(stream.Bytes(), []byte(ref), []byte(strings.ToUpper(ref)), 1)} {
			_, err := script("registry-fill", first, bad)
			if _, absent := os.Stat(filepath.Join(first, tag)); err == nil || absent == nil {
				t.Fatal("a broken stream was taken")
			}
		}
		run("registry-fill", first, stream.Bytes())
		copied := run("registry-export", first, run("registry-blobs", second, nil))
		if resent := bytes.Contains(copied, []byte(image.Parts[0].SHA256+"/data")); resent != (round == 0) {
			t.Errorf("round %d: the shared blob was sent: %t", round, resent)
		}
		run("registry-fill", second, copied)
		link, _ := os.ReadFile(filepath.Join(second, tag))
		list, _ := os.ReadFile(filepath.Join(second, "held.json"))
		if held, err = registry.DecodeHeld(list); err != nil || held.Serial != round+1 || !held.Has(registry.ItemOf(image)) || string(link) != "sha256:"+image.Indexes[0].SHA256 {
			t.Fatalf("the copy has the tag %q and lists %+v: %v", link, held, err)
		}
	}
}

func TestAPushGivesAnImageWithoutSomePlatformsANewIndex(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	server := httptest.NewServer(memory.New(memory.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	store, address := blobs{}, strings.TrimPrefix(server.URL, "http://")
	images := []bundle.Image{store.image("example.com/team/app:1")}
	secure, _ := registry.NewTarget(address, nil, false)
	if _, err := secure.Push(t.Context(), images, store.open); err == nil {
		t.Error("it fell back to plain HTTP")
	}
	target, _ := registry.NewTarget(address+"/mirror", nil, true)
	if name, err := target.Push(t.Context(), images, store.open); err != nil || name != address+"/mirror/team/app:1" {
		t.Fatalf("got %q, %v", name, err)
	}
	response, err := http.Get(server.URL + "/v2/mirror/team/app/manifests/1")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if index, err := v1.ParseIndexManifest(response.Body); err != nil || len(index.Manifests) != 1 || index.Manifests[0].Digest.Hex != images[0].Manifest.SHA256 {
		t.Errorf("got %+v, %v", index, err)
	}
}

// Masters hold lists like this one for as long as they run, so the sample is never edited.
func TestAListOfImagesOfFormat1Opens(t *testing.T) {
	data, err := os.ReadFile("testdata/held-1.json")
	if err != nil {
		t.Fatal(err)
	}
	want := registry.Held{Format: 1, Serial: 3, Items: []registry.Item{{Ref: "example.com/team/app:1", Arch: "amd64", Digest: "5d41"}}}
	if held, err := registry.DecodeHeld(data); err != nil || !reflect.DeepEqual(held, want) {
		t.Errorf("got %+v, %v", held, err)
	}
}

func TestANewerListOfImagesIsRefusedAndADamagedOneIsEmpty(t *testing.T) {
	if _, err := registry.DecodeHeld([]byte(`{"format":3,"items":7}`)); err == nil || !strings.Contains(err.Error(), "format 3 and this installer reads up to 2; use a newer") {
		t.Errorf("got %v", err)
	}
	if held, err := registry.DecodeHeld([]byte(`{"format":1,"serial":3,"items":7}`)); err != nil || held.Serial != 0 {
		t.Errorf("got %+v, %v", held, err)
	}
}
