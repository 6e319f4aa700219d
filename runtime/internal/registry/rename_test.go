package registry_test

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/distribution/reference"

	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/registry"
)

func TestEachRegistryHasAPlaceOfItsOwn(t *testing.T) {
	// Replicas hold these, so none may change.
	for name, want := range map[string]string{
		"docker.io": "docker.io", "Harbor.example.com": "harbor.example.com", "localhost:5000": "localhost__5000", "localhost-5000": "localhost-5000",
		"192.0.2.5:443": "192.0.2.5__443", "[::1]": "ipv6_xx1", "[fd00::1]:5000": "ipv6_fd00xx1__5000", "[fd00::1:5000]": "ipv6_fd00xx1x5000",
	} {
		got := registry.Prefix(name)
		if _, err := reference.WithName(got + "/app"); err != nil || got != "by-registry/"+want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestOnlyAFlatReplicaRefusesOnePathFromTwoRegistries(t *testing.T) {
	data, err := os.ReadFile("testdata/held-2.json")
	if err != nil {
		t.Fatal(err)
	}
	held, err := registry.DecodeHeld(data)
	if err != nil || held.Flat() || held.Serial != 4 || len(held.Items) != 2 || held.CheckNames() != nil {
		t.Fatalf("got %+v, %v", held, err)
	}
	if registry.EmptyFlat().With(held.Items).CheckNames() == nil {
		t.Error("a flat replica took both")
	}
	long := registry.Item{Ref: "example.com/" + strings.Repeat("a", 240) + ":1"}
	if err := held.With([]registry.Item{long}).CheckNames(); err == nil || !strings.Contains(err.Error(), "too long") {
		t.Errorf("got %v", err)
	}
}

func TestRenamingKeepsEveryImageAndGivesEachTagToItsOwnRegistry(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("SKIPPED: the hosts' scripts need Linux")
	}
	store, folder, held := blobs{}, t.TempDir(), registry.EmptyFlat()
	run := func(name string, stdin []byte) []byte {
		out, err := script(name, folder, stdin)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		return out
	}
	fill := func(addition *registry.Addition, err error) {
		run("registry-fill", store.tar(t, addition, err).Bytes())
		list, _ := os.ReadFile(filepath.Join(folder, "held.json"))
		held, _ = registry.DecodeHeld(list)
	}
	earlier, one, two := store.image("earlier"), store.image("a.example/team/app:1"), store.image("b.example:5000/team/app:2")
	earlier.Ref = one.Ref
	nested := store.image("a.example/team/app/b.example:3")
	fill(registry.Add(held, nil, []bundle.Image{earlier}))
	fill(registry.Add(held, nil, []bundle.Image{one, two, nested}))

	export := run("registry-export", run("registry-blobs", nil))
	if _, err := registry.Rename(held, bytes.NewReader(export[:2048])); err == nil {
		t.Error("half of a replica was renamed")
	}
	fill(registry.Rename(held, bytes.NewReader(export)))
	if held.Flat() || held.Serial != 3 || len(held.Items) != 3 {
		t.Errorf("it lists %+v", held)
	}
	const a, b = "by-registry/a.example/team/app", "by-registry/b.example__5000/team/app"
	for file, want := range map[string]string{
		"team/app/_manifests/tags/1/current":       one.Indexes[0].SHA256,
		a + "/_manifests/tags/1/current":           one.Indexes[0].SHA256,
		a + "/_manifests/tags/2/current":           "",
		a + "/b.example/_manifests/tags/3/current": nested.Indexes[0].SHA256,
		b + "/_manifests/tags/1/current":           "",
		b + "/_manifests/tags/2/current":           two.Indexes[0].SHA256,

		a + "/_manifests/revisions/sha256/" + earlier.Manifest.SHA256: earlier.Manifest.SHA256,
		a + "/_layers/sha256/" + earlier.Parts[1].SHA256:              earlier.Parts[1].SHA256,
	} {
		link, _ := os.ReadFile(filepath.Join(folder, "docker/registry/v2/repositories", file, "link"))
		if got := strings.TrimPrefix(string(link), "sha256:"); got != want {
			t.Errorf("%s is %q, want %q", file, got, want)
		}
	}
}
