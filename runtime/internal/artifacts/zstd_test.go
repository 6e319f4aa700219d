package artifacts

import (
	"bytes"
	"io"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/installer/installer/runtime/internal/checksum"
)

func unzstd(data []byte) []byte {
	decoder := must(zstd.NewReader(nil))
	defer decoder.Close()
	return must(decoder.DecodeAll(data, nil))
}

func gunzip(data []byte) []byte {
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(data)))))
}

func TestAZstdPackageHoldsTheSameTar(t *testing.T) {
	store, release := fileSite(t).run(), must(ReleaseOf(34, 3))
	plain := must(store.Package(t.Context(), release, Containerd, AMD64))
	quick, isZstd, err := store.ZstdPackage(t.Context(), release, Containerd, AMD64)
	check(t, err)
	data := must(os.ReadFile(quick.Path))
	if !isZstd || checksum.Of(data) != quick.SHA256 || !bytes.Equal(unzstd(data), gunzip(must(os.ReadFile(plain.Path)))) {
		t.Errorf("%+v is not %+v in zstd", quick, plain)
	}
}

func TestOnlySystemImagesGetZstdLayersAndTheyKeepTheirNamesAndConfig(t *testing.T) {
	s := registrySite(t)
	s.push(t, "registry.k8s.io/pause:3.10", newImage(AMD64, newLayer()))
	s.push(t, "docker.io/library/app:1", newImage(AMD64))
	for ref, system := range map[string]bool{"registry.k8s.io/pause:3.10": true, "app:1": false} {
		store := s.run()
		published, sent := must(store.Image(t.Context(), ref, AMD64)), must(store.HostImage(t.Context(), ref, AMD64))
		want, _ := unpack(t, store, published)
		got, _ := unpack(t, store, sent)
		if !slices.Equal(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) || sent.blobs[1] != published.blobs[1] {
			t.Errorf("%s changed its names or config: %v, was %v", ref, got, want)
		}
		if changed := sent.Digest != published.Digest; changed != system {
			t.Errorf("%s: recompressed is %t", ref, changed)
		}
		if again := must(s.run().HostImage(t.Context(), ref, AMD64)); again.Digest != sent.Digest {
			t.Errorf("%s has another manifest in the next run", ref)
		}
	}
}
