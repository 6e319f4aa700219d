package artifacts

import (
	"bytes"
	"debug/elf"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/installer/installer/internal/vip"
	"github.com/installer/installer/runtime/internal/bundle"
)

// bundleWithVIP holds only the VIP's package and image, under this version.
func bundleWithVIP(t *testing.T, version string) *bundle.Bundle {
	dir := t.TempDir()
	writeELF(t, dir+"/installer-vip", elf.EM_X86_64, elf.PT_LOAD, vip.Version+" bundled")
	maker := NewStore(Options{CacheDir: t.TempDir(), VIPDir: dir})
	image := must(maker.Image(t.Context(), VIPImage(), AMD64)).Described()
	image.Ref = vipRepository + version
	pkg := bundle.Package{Name: string(VIP), Version: version, Arch: "amd64", Blob: must(maker.Package(t.Context(), Release{}, VIP, AMD64)).Described()}
	var packed bytes.Buffer
	catalog := bundle.Catalog{Kubernetes: "v1.34.3", Architectures: []string{"amd64"}, Packages: []bundle.Package{pkg}, Images: []bundle.Image{image}}
	check(t, bundle.Write(&packed, catalog, maker.OpenDescribed))
	check(t, os.WriteFile(filepath.Join(dir, "bundle"), packed.Bytes(), 0o600))
	b := must(bundle.Open(filepath.Join(dir, "bundle")))
	t.Cleanup(func() { b.Close() })
	return b
}

func TestWhatABundleDescribesIsReadFromItAndNotFromTheCache(t *testing.T) {
	b := bundleWithVIP(t, vip.Version)
	content := must(NewStore(Options{Bundle: b, CacheDir: t.TempDir()}).OpenDescribed(b.Packages[0].Blob))
	defer content.Close()
	if !bytes.Contains(gunzip(must(io.ReadAll(content))), []byte("bundled")) {
		t.Error("it has other content")
	}
}

func TestABundleWithAnEarlierVIPStillInstalls(t *testing.T) {
	t.Setenv("PATH", "")
	b := bundleWithVIP(t, "1.1.0")
	if missing := Missing(b, Release{}, AMD64, []Package{VIP}, []string{VIPImage()}); missing != nil {
		t.Errorf("it is said to lack %v", missing)
	}
	beside := t.TempDir()
	writeELF(t, beside+"/installer-vip", elf.EM_X86_64, elf.PT_LOAD, vip.Version+" beside")
	for want, dir := range map[string]string{"beside": beside, "bundled": t.TempDir()} {
		store := NewStore(Options{Bundle: b, CacheDir: t.TempDir(), VIPDir: dir})
		content := must(store.Open(must(store.Package(t.Context(), Release{}, VIP, AMD64))))
		if !bytes.Contains(gunzip(must(io.ReadAll(content))), []byte(want)) {
			t.Errorf("want the %s program", want)
		}
		content.Close()
		if names, _ := unpack(t, store, must(store.HostImage(t.Context(), VIPImage(), AMD64))); names[VIPImage()] == "" {
			t.Errorf("%s: the image is named %v", want, names)
		}
	}
	if Missing(bundleWithVIP(t, "0.9.0"), Release{}, AMD64, []Package{VIP}, nil) == nil {
		t.Error("a program of another major version is taken")
	}
}
