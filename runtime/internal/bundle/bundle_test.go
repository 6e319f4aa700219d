package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
)

func blob(text string) Blob { return BlobOf([]byte(text)) }

func sample() Catalog {
	return Catalog{
		Kubernetes: "v1.37.2", Architectures: []string{"arm64", "amd64"},
		Packages: []Package{{"runc", "1", "amd64", blob("runc")}, {"cni", "1", "amd64", blob("cni")}},
		Files:    []File{{"script a of hook b", blob("")}},
		Images: []Image{
			{Ref: "example.com/b:1", Arch: "amd64", Indexes: []Blob{blob("index")}, Manifest: blob("b"), Parts: []Blob{blob("shared")}},
			{Ref: "example.com/a:1", Arch: "amd64", Manifest: blob("a"), Parts: []Blob{blob("shared")}},
		},
	}
}

func written(t testing.TB, c Catalog) []byte {
	var out bytes.Buffer
	err := Write(&out, c, func(b Blob) (io.ReadCloser, error) {
		texts := []string{"runc", "cni", "", "index", "a", "b", "shared"}
		return io.NopCloser(strings.NewReader(texts[slices.IndexFunc(texts, func(s string) bool { return blob(s) == b })])), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func verify(data []byte) error {
	b, err := read(bytes.NewReader(data), int64(len(data)), "site.bundle")
	if err != nil {
		return err
	}
	return b.Verify(context.Background(), func(_, _ int64) {})
}

// rewritten passes each entry through edit, which drops it by clearing its name.
func rewritten(data []byte, edit func(*tar.Header, []byte) []byte) []byte {
	var out bytes.Buffer
	in, w := tar.NewReader(bytes.NewReader(data)), tar.NewWriter(&out)
	for h, err := in.Next(); err == nil; h, err = in.Next() {
		content, _ := io.ReadAll(in)
		content = edit(h, content)
		if h.Name != "" {
			h.Size = int64(len(content))
			_ = w.WriteHeader(h)
			_, _ = w.Write(content)
		}
	}
	w.Close()
	return out.Bytes()
}

func TestTheSameContentsInAnyOrderGiveTheSameBytes(t *testing.T) {
	c := sample()
	slices.Reverse(c.Images)
	slices.Reverse(c.Packages)
	slices.Reverse(c.Architectures)
	if data := written(t, c); !bytes.Equal(data, written(t, sample())) || verify(data) != nil {
		t.Errorf("the bundles differ, or are not whole: %v", verify(data))
	}
}

func TestAnUnpackedBundleIsAnOCILayout(t *testing.T) {
	dir := t.TempDir()
	rewritten(written(t, sample()), func(h *tar.Header, content []byte) []byte {
		path := filepath.Join(dir, h.Name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
			t.Fatal(err)
		}
		return content
	})
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		t.Fatal(err)
	}
	manifest, err := index.IndexManifest()
	if err != nil || len(manifest.Manifests) != 3 || manifest.Manifests[0].Annotations["org.opencontainers.image.ref.name"] != "example.com/a:1" {
		t.Errorf("got %+v, %v", manifest, err)
	}
}

func TestEveryFlippedByteAndEveryCutIsRefused(t *testing.T) {
	data := written(t, sample())
	for i := 0; i < len(data); i += 7 {
		if verify(data[:i]) == nil {
			t.Errorf("the first %d bytes pass", i)
		}
		data[i] ^= 1
		if verify(data) == nil {
			t.Errorf("a flip of byte %d passes", i)
		}
		data[i] ^= 1
	}
}

func TestFaultsAreNamed(t *testing.T) {
	on := func(name string, edit func(*tar.Header, []byte) []byte) []byte {
		return rewritten(written(t, sample()), func(h *tar.Header, content []byte) []byte {
			if h.Name == name {
				return edit(h, content)
			}
			return content
		})
	}
	renamed := func(to string) []byte {
		return on(blobPrefix+blob("a").SHA256, func(h *tar.Header, content []byte) []byte { h.Name = to; return content })
	}
	for want, data := range map[string][]byte{
		"the image example.com/a:1 (amd64) is missing": renamed(""),
		`"../../etc/passwd", which does not belong`:    renamed("../../etc/passwd"),
		`"/etc/passwd", which does not belong`:         renamed("/etc/passwd"),
		`"blobs/sha256/../x", which does not belong`:   renamed("blobs/sha256/../x"),
		`"index.json", which does not belong`:          on(indexName, func(h *tar.Header, _ []byte) []byte { h.Typeflag, h.Linkname = tar.TypeSymlink, "/etc"; return nil }),
		"the program runc 1 (amd64) is damaged":        on(blobPrefix+blob("runc").SHA256, func(*tar.Header, []byte) []byte { return []byte("rund") }),
		"reads up to 1; use a newer installer":         on(headName, func(*tar.Header, []byte) []byte { return []byte(`{"format":2,"index":[]}`) }),
		"is not a bundle":                              []byte("apiVersion: installer/v1\n"),
	} {
		if err := verify(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestNamesThatWouldLeaveARegistrysFolderAreRefused(t *testing.T) {
	for _, edit := range []func(*Image){
		func(i *Image) { i.Ref = "example.com/../../etc:1" },
		func(i *Image) { i.Ref = "example.com/a:.." },
		func(i *Image) { i.Manifest.SHA256 = "../../etc" },
	} {
		c := sample()
		edit(&c.Images[0])
		if c.check() == nil {
			t.Errorf("%+v passes", c.Images[0])
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(written(f, sample()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if verify(data) != nil {
			return
		}
		b, _ := read(bytes.NewReader(data), int64(len(data)), "")
		for _, file := range b.Files {
			if _, err := b.File(file.Name); err != nil {
				t.Errorf("a verified bundle cannot be read: %v", err)
			}
		}
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) { clear(p); return len(p), nil }

// BenchmarkLargeBundle fails if writing and verifying 512 MiB allocates even 16 MiB in all.
func BenchmarkLargeBundle(b *testing.B) {
	const size = 512 << 20
	open := func(Blob) (io.ReadCloser, error) { return io.NopCloser(io.LimitReader(zeros{}, size)), nil }
	hash := sha256.New()
	_, _ = io.CopyN(hash, zeros{}, size)
	c := Catalog{Packages: []Package{{"large", "1", "amd64", Blob{SHA256: hex.EncodeToString(hash.Sum(nil)), Size: size}}}}
	path := filepath.Join(b.TempDir(), "bundle")
	b.SetBytes(size)
	b.ReportAllocs()
	for b.Loop() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		file, err := os.Create(path)
		if err != nil {
			b.Fatal(err)
		}
		if err := errors.Join(Write(file, c, open), file.Close()); err != nil {
			b.Fatal(err)
		}
		opened, err := Open(path)
		if err != nil {
			b.Fatal(err)
		}
		err = opened.Verify(b.Context(), func(_, _ int64) {})
		opened.Close()
		runtime.ReadMemStats(&after)
		if err != nil || after.TotalAlloc-before.TotalAlloc > 16<<20 {
			b.Fatalf("allocated %d bytes: %v", after.TotalAlloc-before.TotalAlloc, err)
		}
	}
}
