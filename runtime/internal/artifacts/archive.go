package artifacts

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const tarBlock = 512

// Archive streams images of one architecture as an OCI layout for `ctr images import`. Each gets two names,
// as a pull would give it: its reference, and its repository with the registry's digest.
func (s *Store) Archive(images []Image) (size int64, open func() (io.ReadCloser, error)) {
	parts, err := layout(images)
	for _, p := range parts {
		size += int64(len(p.text)) + p.blob.Size
	}
	return size, func() (io.ReadCloser, error) {
		if err != nil {
			return nil, err
		}
		return &archiveReader{store: s, parts: parts}, nil
	}
}

// part is a stretch of the archive: text in memory, or a blob.
type part struct {
	text []byte
	blob Blob
}

func layout(images []Image) ([]part, error) {
	index := document{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	var blobs []Blob
	named := map[string]bool{}
	for _, img := range images {
		if len(img.blobs) == 0 || img.Arch != images[0].Arch {
			return nil, fmt.Errorf("cannot archive %q: an archive holds images from Store.Image, of one architecture", img.Ref)
		}
		for _, name := range []string{img.Ref, img.pinnedRef} {
			if named[name] {
				continue
			}
			named[name] = true
			index.Manifests = append(index.Manifests, v1.Descriptor{
				MediaType:   img.mediaType,
				Digest:      v1.Hash{Algorithm: "sha256", Hex: strings.TrimPrefix(img.Digest, "sha256:")},
				Size:        img.blobs[0].Size,
				Platform:    &v1.Platform{OS: "linux", Architecture: string(img.Arch)},
				Annotations: map[string]string{"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name},
			})
		}
		for _, b := range img.blobs {
			if !slices.Contains(blobs, b) {
				blobs = append(blobs, b)
			}
		}
	}
	indexJSON, err := json.Marshal(index)

	var parts []part
	add := func(name string, content part) {
		size := int64(len(content.text)) + content.blob.Size
		var header bytes.Buffer
		err = errors.Join(err, tar.NewWriter(&header).WriteHeader(fileHeader(name, 0o644, size)))
		parts = append(parts, part{text: header.Bytes()}, content, part{text: make([]byte, (tarBlock-size%tarBlock)%tarBlock)})
	}
	for _, b := range blobs {
		add("blobs/sha256/"+b.SHA256, part{blob: b})
	}
	add("oci-layout", part{text: []byte(`{"imageLayoutVersion":"1.0.0"}`)})
	// The names come last, so that a stream that breaks off names nothing.
	add("index.json", part{text: indexJSON})
	return append(parts, part{text: make([]byte, 2*tarBlock)}), err
}

// archiveReader holds one file open at a time, and no goroutine or buffer. Like a file, it may be closed during a
// Read, which happens when the command that it feeds ends early.
type archiveReader struct {
	mu      sync.Mutex
	store   *Store
	parts   []part
	current io.ReadCloser
	left    int64
	err     error
}

func (r *archiveReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Filling p keeps headers and padding from costing a packet each.
	for n < len(p) && r.err == nil {
		if r.left == 0 {
			r.err = r.next()
			continue
		}
		got, err := io.ReadFull(r.current, p[n:n+int(min(int64(len(p)-n), r.left))])
		n += got
		r.left -= int64(got)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			r.err = fmt.Errorf("cannot read an image from the cache: %w", err)
		}
	}
	return n, r.err
}

func (r *archiveReader) next() (err error) {
	r.release()
	if len(r.parts) == 0 {
		return io.EOF
	}
	next := r.parts[0]
	r.parts = r.parts[1:]
	if next.blob.Path == "" {
		r.current, r.left = io.NopCloser(bytes.NewReader(next.text)), int64(len(next.text))
		return nil
	}
	r.current, err = r.store.Open(next.blob)
	r.left = next.blob.Size
	return err
}

func (r *archiveReader) release() {
	if r.current != nil {
		_ = r.current.Close() // only read from
		r.current = nil
	}
}

func (r *archiveReader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.release()
	r.err = io.ErrClosedPipe
	return nil
}
