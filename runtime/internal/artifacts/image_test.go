package artifacts

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/checksum"
)

func registrySite(t *testing.T) *site {
	return newSite(t, registry.New(registry.Logger(log.New(io.Discard, "", 0))).ServeHTTP)
}

func newLayer() v1.Layer { return must(random.Layer(20000, types.DockerLayer)) }

func newImage(arch Arch, layers ...v1.Layer) v1.Image {
	base := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: string(arch), RootFS: v1.RootFS{Type: "layers"}}))
	return must(mutate.AppendLayers(base, append(layers, newLayer())...))
}

func (s *site) push(t *testing.T, ref string, content remote.Taggable) {
	check(t, remote.Push(must(name.ParseReference(s.Listener.Addr().String()+"/"+ref)), content))
	s.set(nil)
}

// unpack checks an archive as containerd would, and gives the digest under each name.
func unpack(t *testing.T, store *Store, images ...Image) (names map[string]string, files map[string][]byte) {
	archive := must(store.Archive(images))
	size, r := archive.Size(), archive.Open()
	defer r.Close()
	data := must(io.ReadAll(r))
	files = untar(t, bytes.NewReader(data), 0o644)
	if int64(len(data)) != size || files["oci-layout"] == nil {
		t.Fatalf("%d bytes announced, %d read, layout %q", size, len(data), files["oci-layout"])
	}
	content := func(d v1.Descriptor) io.Reader {
		data := files["blobs/sha256/"+d.Digest.Hex]
		if checksum.Of(data) != d.Digest.Hex || int64(len(data)) != d.Size {
			t.Fatalf("%s is missing or wrong", d.Digest)
		}
		return bytes.NewReader(data)
	}
	names = map[string]string{}
	for _, d := range must(v1.ParseIndexManifest(bytes.NewReader(files["index.json"]))).Manifests {
		names[d.Annotations["io.containerd.image.name"]] = d.Digest.String()
		manifest := must(v1.ParseManifest(content(d)))
		for i, diffID := range must(v1.ParseConfigFile(content(manifest.Config))).RootFS.DiffIDs {
			inflate := gunzip
			if manifest.Layers[i].MediaType == types.OCILayerZStd {
				inflate = unzstd
			}
			if checksum.Of(inflate(must(io.ReadAll(content(manifest.Layers[i]))))) != diffID.Hex {
				t.Errorf("layer %d is not what the config names", i)
			}
		}
	}
	return names, files
}

func TestAnArchiveHoldsOnePlatformUnderOfficialNamesWithSharedLayersOnce(t *testing.T) {
	s, shared := registrySite(t), newLayer()
	amd, arm, app := newImage(AMD64), newImage(ARM64, shared), newImage(ARM64, shared)
	index := mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: amd, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "amd64"}}},
		mutate.IndexAddendum{Add: arm, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "arm64", Variant: "v8"}}})
	s.push(t, "registry.k8s.io/pause:3.10", index)
	s.push(t, "docker.io/library/app:1", app)
	indexDigest, armDigest, appDigest := must(index.Digest()).String(), must(arm.Digest()).String(), must(app.Digest()).String()
	want := map[string]string{
		"registry.k8s.io/pause:3.10": armDigest, "registry.k8s.io/pause@" + indexDigest: armDigest,
		"docker.io/library/app:1": appDigest, "docker.io/library/app@" + appDigest: appDigest,
	}
	for _, warm := range []bool{false, true} {
		s.set(nil)
		store := s.run()
		var images []Image
		for _, ref := range []string{"registry.k8s.io/pause:old@" + indexDigest, "registry.k8s.io/pause:3.10", "app:1"} {
			images = append(images, must(store.Image(t.Context(), ref, ARM64)))
		}
		names, files := unpack(t, store, images...)
		if !maps.Equal(names, want) || len(files) != 2+2*2+3 || images[0].Digest != armDigest {
			t.Errorf("got %v in %d files", names, len(files))
		}
		if warm && s.count("") > 0 {
			t.Errorf("a warm cache asked for %q", s.requests)
		}
	}
	_, err := s.run().Image(t.Context(), "app:1", AMD64)
	wantError(t, err, "linux/arm64", "not for linux/amd64")
	_, err = s.run().Image(t.Context(), "app:2", AMD64)
	wantError(t, err, s.URL+"/v2/docker.io/library/app/manifests/2", "404", "artifacts.mirrors")
	_, err = s.run().Image(t.Context(), "App 2", AMD64)
	wantError(t, err, "not an image reference")
}

func TestLatestIsAskedOnceARunAndOutlivesItsRegistry(t *testing.T) {
	s, next := registrySite(t), newImage(AMD64)
	s.push(t, "docker.io/library/app:latest", newImage(AMD64))
	store := s.run()
	first := must(store.Image(t.Context(), "app", AMD64))
	s.push(t, "docker.io/library/app:latest", next)
	if must(store.Image(t.Context(), "app", AMD64)).Digest != first.Digest {
		t.Error("the image changed within a run")
	}
	for range 2 {
		if must(s.run().Image(t.Context(), "app", AMD64)).Digest != must(next.Digest()).String() {
			t.Error("want the newer image")
		}
		s.Close()
	}
}

func TestALayerResumesAndIsFetchedAgainWhenDamaged(t *testing.T) {
	s, layer := registrySite(t), newLayer()
	s.push(t, "docker.io/library/app:1", newImage(AMD64, layer))
	data := must(io.ReadAll(must(layer.Compressed())))
	s.set(func(w http.ResponseWriter, r *http.Request, serve handler) {
		switch {
		case !strings.HasSuffix(r.URL.Path, checksum.Of(data)):
			serve(w, r)
		case r.Header.Get("Range") == "":
			sendPart(w, data, 5000)
		default:
			w.Header().Set("Content-Range", fmt.Sprintf("bytes 5000-%d/%d", len(data)-1, len(data)))
			w.WriteHeader(http.StatusPartialContent)
			_, _ = w.Write(data[5000:])
		}
	})
	img := must(s.run().Image(t.Context(), "app:1", AMD64))
	for _, b := range img.blobs {
		flipByte(t, b)
		seal(b.Path)
		store := s.run()
		r := must(store.Archive([]Image{img})).Open()
		_, err := io.Copy(io.Discard, r)
		wantError(t, err, "damaged")
		check(t, r.Close())
		unpack(t, store, must(store.Image(t.Context(), "app:1", AMD64)))
	}
}

func TestRegistryLoginsComeFromTheURLOrDockersConfig(t *testing.T) {
	s := registrySite(t)
	s.push(t, "docker.io/library/app:1", newImage(AMD64))
	s.set(func(w http.ResponseWriter, r *http.Request, serve handler) {
		_, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/token" && password == "s3cret" && r.FormValue("scope") == "repository:docker.io/library/app:pull":
			_, _ = io.WriteString(w, `{"token":"granted"}`)
		case r.Header.Get("Authorization") == "Bearer granted":
			serve(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+s.URL+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	pullWith := func(login string) error {
		s.opts.CacheDir = t.TempDir()
		s.opts.Mirrors["docker.io"] = "http://" + login + s.Listener.Addr().String() + "/docker.io"
		_, err := s.run().Image(t.Context(), "app:1", AMD64)
		return err
	}
	wantError(t, pullWith(""), "docker login")
	wantError(t, pullWith("ops:not-s3cret@"), "docker login")
	check(t, pullWith("ops:s3cret@"))
	config := fmt.Appendf(nil, `{"auths":{%q:{"username":"ops","password":"s3cret"}}}`, s.Listener.Addr())
	check(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), config, 0o600))
	check(t, pullWith(""))
}

func TestAnHTTPSMirrorIsNeverAskedInPlainText(t *testing.T) {
	s := registrySite(t)
	s.opts.Mirrors["docker.io"] = "https://" + s.Listener.Addr().String()
	if _, err := s.run().Image(t.Context(), "app:1", AMD64); err == nil || s.count("") > 0 {
		t.Errorf("got %v after %q", err, s.requests)
	}
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	s.opts.Mirrors["docker.io"] = untrusted.URL
	_, err := s.run().Image(t.Context(), "app:1", AMD64)
	wantError(t, err, "SSL_CERT_FILE")
}

func TestReferencesAreNamedAsContainerdNamesThem(t *testing.T) {
	for ref, want := range map[string]string{
		"x":                              "docker.io/library/x:latest",
		"index.docker.io/a/b:1":          "docker.io/a/b:1",
		"localhost:5000/x":               "localhost:5000/x:latest",
		"x:1@sha256:" + checksum.Of(nil): "docker.io/library/x@sha256:" + checksum.Of(nil),
		VIPImage():                       VIPImage(),
		"no reference, left as this":     "no reference, left as this",
	} {
		if got := Normalize(ref); got != want {
			t.Errorf("%s: got %s", ref, got)
		}
	}
}

func writeELF(t *testing.T, path string, machine elf.Machine, segment elf.ProgType, text string) []byte {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1, Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	data := must(binary.Append(must(binary.Append(nil, binary.LittleEndian, header)), binary.LittleEndian, elf.Prog64{Type: uint32(segment)}))
	data = append(data, text...)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, data, 0o755))
	return data
}

func TestTheVIPIsBuiltFromTheFirstProgramThatFits(t *testing.T) {
	root := t.TempDir()
	t.Setenv("PATH", root+"/path")
	newStore := func() *Store { return NewStore(Options{CacheDir: t.TempDir(), VIPDir: root + "/bin"}) }
	writeELF(t, root+"/bin/installer-vip", elf.EM_X86_64, elf.PT_LOAD, vip.Version)
	writeELF(t, root+"/bin/installer-vip-linux-arm64", elf.EM_AARCH64, elf.PT_INTERP, vip.Version)
	writeELF(t, root+"/lib/installer/installer-vip-linux-arm64", elf.EM_AARCH64, elf.PT_LOAD, "old")
	_, err := newStore().Image(t.Context(), VIPImage(), ARM64)
	wantError(t, err, "not built for arm64", "linked dynamically", "not version "+vip.Version,
		"GOOS=linux GOARCH=arm64 go build -o "+root+"/bin/installer-vip-linux-arm64 ./cmd/installer-vip")

	want := writeELF(t, root+"/path/installer-vip", elf.EM_AARCH64, elf.PT_LOAD, vip.Version)
	store := newStore()
	inside := func(b Blob) map[string][]byte {
		return untar(t, must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(b.Path))))), 0o755)
	}
	img := must(store.Image(t.Context(), VIPImage(), ARM64))
	names, _ := unpack(t, store, img)
	var config v1.ConfigFile
	check(t, json.Unmarshal(must(os.ReadFile(img.blobs[1].Path)), &config))
	if !bytes.Equal(inside(img.blobs[2])[config.Config.Entrypoint[0][1:]], want) {
		t.Error("the entrypoint is not the program")
	}
	if names[VIPImage()] != must(newStore().Image(t.Context(), VIPImage(), ARM64)).Digest {
		t.Error("two builds differ")
	}
	if !bytes.Equal(inside(must(store.Package(t.Context(), Release{}, VIP, ARM64)))["usr/local/bin/installer-vip"], want) {
		t.Error("the package lacks the program")
	}
	_, err = store.Archive([]Image{img, must(store.Image(t.Context(), VIPImage(), AMD64))})
	wantError(t, err, "one architecture")
}
