package artifacts

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/installer/installer/runtime/internal/bundle"
	"github.com/installer/installer/runtime/internal/checksum"
)

// servingArchive is a mirror that has this archive for every package.
func servingArchive(t *testing.T, archive []byte) *Store {
	return newSite(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ".sha256sum") {
			must(w.Write([]byte(checksum.Of(archive))))
			return
		}
		must(w.Write(archive))
	}).run()
}

func TestAPackagesDigestIsOfItsProgramsAlone(t *testing.T) {
	release := must(ReleaseOf(34, 3))
	digestIn := func(s *Store, p Package) string { return must(s.PackageDigest(t.Context(), release, p, AMD64)) }
	official := fileSite(t).run()
	if got, want := digestIn(official, Runc), "sha256:"+checksum.Of(programOf("runc")); got != want {
		t.Errorf("runc has %s, and its published checksum is %s", got, want)
	}
	var lines string
	for _, name := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
		lines += checksum.Of(programOf(name)) + "  " + name + "\n"
	}
	repacked := servingArchive(t, tarball("containerd-shim-runc-v2", "ctr", "README", "containerd"))
	for name, s := range map[string]*Store{"official": official, "repacked": repacked, "cached": repacked} {
		if got, want := digestIn(s, Containerd), "sha256:"+checksum.Of([]byte(lines)); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestABundleHasTheDigestsOfWhatItWasMadeFrom(t *testing.T) {
	release, files, images := must(ReleaseOf(34, 3)), fileSite(t), registrySite(t)
	image := newImage(AMD64)
	images.push(t, release.Pause(), image)
	files.opts.Mirrors["registry.k8s.io"] = images.opts.Mirrors["registry.k8s.io"]
	maker, path := files.run(), filepath.Join(t.TempDir(), "bundle")
	var packed bytes.Buffer
	check(t, bundle.Write(&packed, bundle.Catalog{
		Kubernetes: release.Kubernetes, Architectures: []string{"amd64"},
		Packages: []bundle.Package{{Name: "cni", Version: CNIVersion, Arch: "amd64", Blob: must(maker.Package(t.Context(), release, CNI, AMD64)).Described()}},
		Images:   []bundle.Image{must(maker.Image(t.Context(), release.Pause(), AMD64)).Described()},
	}, maker.OpenDescribed))
	check(t, os.WriteFile(path, packed.Bytes(), 0o600))
	b := must(bundle.Open(path))
	defer b.Close()

	cache := t.TempDir()
	for _, s := range []*Store{maker, NewStore(Options{Bundle: b, CacheDir: cache})} {
		if got, want := must(s.PackageDigest(t.Context(), release, CNI, AMD64)), must(maker.PackageDigest(t.Context(), release, CNI, AMD64)); got != want {
			t.Errorf("the package has %s, want %s", got, want)
		}
		if got, want := must(s.ImageDigest(t.Context(), release.Pause(), AMD64)), must(image.ConfigName()).String(); got != want {
			t.Errorf("the image has %s, want %s", got, want)
		}
	}
	if written := must(os.ReadDir(cache)); len(written) > 0 {
		t.Errorf("a run from a bundle wrote %v", written)
	}
}

func TestOnlyWhatShouldNeverChangeIsRemembered(t *testing.T) {
	for ref, want := range map[string]string{
		Etcd("3.6.14-0"): "registry.k8s.io/etcd:3.6.14-0 (arm64)", Registry(RegistryVersion): Registry(RegistryVersion) + " (arm64)",
		VIPImage(): "", "docker.io/library/nginx:1.27": "", Etcd("latest"): "",
	} {
		if got := ImageName(ref, ARM64); got != want {
			t.Errorf("%s: got %q, want %q", ref, got, want)
		}
	}
	if r := must(ReleaseOf(34, 3)); r.PackageName(VIP, AMD64) != "" || r.PackageName(Kubelet, AMD64) != "kubelet v1.34.3 (amd64)" {
		t.Errorf("got %q and %q", r.PackageName(VIP, AMD64), r.PackageName(Kubelet, AMD64))
	}
}
