package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/checksum"
	"github.com/installer/installer/runtime/internal/format"
)

const (
	block = 512
	// These two bound the memory that any file can make the reader use.
	documentLimit = 16 << 20
	entryLimit    = 200_000

	again = "\n  copy the file again, or build it anew with: installer bundle build"
)

var errDigest = errors.New("its content does not match its digest")

// Bundle is an open bundle. It is safe for concurrent use.
type Bundle struct {
	Catalog
	Path string

	file    io.ReaderAt
	size    int64
	head    head
	entries map[string]extent
	// end is where the last entry's padding ends.
	end int64
}

type extent struct{ offset, size int64 }

// Open reads the catalog and makes sure that all it lists is there. Only Verify reads the content.
func Open(path string) (*Bundle, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the bundle: %w", err)
	}
	var b *Bundle
	info, err := file.Stat()
	if err == nil {
		b, err = read(file, info.Size(), path)
	}
	if err != nil {
		file.Close()
	}
	return b, err
}

// Close ends all reading.
func (b *Bundle) Close() {
	if closer, ok := b.file.(io.Closer); ok {
		closer.Close()
	}
}

func read(file io.ReaderAt, size int64, path string) (*Bundle, error) {
	b := &Bundle{Path: path, file: file, size: size, entries: map[string]extent{}}
	broken := b.scan()
	text, err := b.document(headName)
	if err != nil {
		return nil, fmt.Errorf("%s is not a bundle, or its start is damaged: %w%s", path, err, again)
	}
	err = json.Unmarshal(text, &b.head)
	if newer := format.Check("the bundle "+path, b.head.Format, Format); newer != nil {
		return nil, newer
	}
	if err != nil || b.head.Format < 1 || !bytes.Equal(text, encode(b.head)) {
		return nil, b.damaged(headName + " is damaged")
	}
	var faults []string
	if broken != nil {
		faults = append(faults, broken.Error())
	}
	if err := b.readCatalog(); err != nil {
		return nil, b.damaged(append(faults, err.Error())...)
	}
	for _, u := range b.uses() {
		if e, ok := b.entries[blobPrefix+u.SHA256]; !ok || e.size != u.Size {
			faults = append(faults, u.owner+" is missing")
		}
	}
	if len(faults) > 0 {
		return nil, b.damaged(faults...)
	}
	return b, nil
}

func (b *Bundle) damaged(faults ...string) error {
	faults = slices.Compact(faults)
	if len(faults) > 12 {
		faults = append(faults[:10:10], fmt.Sprintf("and %d more", len(faults)-10))
	}
	return fmt.Errorf("the bundle %s is damaged or incomplete:\n    %s%s", b.Path, strings.Join(faults, "\n    "), again)
}

// scan notes where each entry lies, up to the first that no bundle has.
func (b *Bundle) scan() error {
	section := io.NewSectionReader(b.file, 0, b.size)
	for in := tar.NewReader(section); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the archive breaks off after byte %d: %w", b.end, err)
		}
		offset, _ := section.Seek(0, io.SeekCurrent) // This cannot fail.
		digest, isBlob := strings.CutPrefix(h.Name, blobPrefix)
		_, twice := b.entries[h.Name]
		known := isBlob && sha256Hex.MatchString(digest) || slices.Contains([]string{headName, layoutName, indexName}, h.Name)
		switch {
		case !known || twice || h.Typeflag != tar.TypeReg || len(b.entries) == entryLimit:
			return fmt.Errorf("it holds %.100q, which does not belong there", h.Name)
		case h.Size > b.size-offset:
			return fmt.Errorf("it is cut short at byte %d", b.size)
		}
		b.entries[h.Name] = extent{offset, h.Size}
		b.end = padded(offset + h.Size)
	}
}

func padded(n int64) int64 { return (n + block - 1) / block * block }

func (b *Bundle) document(name string) ([]byte, error) {
	e, ok := b.entries[name]
	if !ok || e.size > documentLimit {
		return nil, fmt.Errorf("it has no usable %s", name)
	}
	return io.ReadAll(io.NewSectionReader(b.file, e.offset, e.size))
}

func (b *Bundle) readCatalog() error {
	var data []byte
	for _, want := range []struct {
		name, what string
		blob       Blob
	}{
		{layoutName, layoutName, BlobOf([]byte(layoutText))}, {indexName, indexName, b.head.Index},
		{blobPrefix + b.head.Artifact.SHA256, "its manifest", b.head.Artifact}, {blobPrefix + b.head.Catalog.SHA256, "its catalog", b.head.Catalog},
	} {
		var err error
		if data, err = b.document(want.name); err != nil || BlobOf(data) != want.blob {
			return errors.New(want.what + " is missing or damaged")
		}
	}
	if err := json.Unmarshal(data, &b.Catalog); err != nil {
		return fmt.Errorf("its catalog cannot be read: %w", err)
	}
	return b.check()
}

// Verify reads every byte, and names all that is damaged. progress is told how far it has come.
func (b *Bundle) Verify(ctx context.Context, progress func(done, total int64)) error {
	var faults []string
	var done int64
	whole, buffer := map[string]bool{}, make([]byte, 1<<20)
	for _, u := range b.uses() {
		if _, seen := whole[u.SHA256]; !seen {
			content, err := b.Open(u.Blob)
			for err == nil && ctx.Err() == nil {
				var n int
				n, err = content.Read(buffer)
				done += int64(n)
				progress(done, b.size)
			}
			whole[u.SHA256] = errors.Is(err, io.EOF)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if !whole[u.SHA256] {
			faults = append(faults, u.owner+" is damaged")
		}
	}
	blank := b.size-b.end >= 2*block && b.zeros(b.end, b.size)
	for _, e := range b.entries {
		blank = blank && b.zeros(e.offset+e.size, padded(e.offset+e.size))
	}
	if !blank {
		faults = append(faults, "the archive's padding is damaged")
	}
	if len(faults) > 0 {
		return b.damaged(faults...)
	}
	return nil
}

func (b *Bundle) zeros(from, to int64) bool {
	if to-from > 1<<20 {
		return false
	}
	data := make([]byte, to-from)
	n, _ := b.file.ReadAt(data, from) // A short read is judged by its length.
	return bytes.Count(data[:n], []byte{0}) == len(data)
}

// Open reads a blob. The last read fails if the content is wrong, as it is when the file changed after Verify.
func (b *Bundle) Open(blob Blob) (io.ReadCloser, error) {
	e, ok := b.entries[blobPrefix+blob.SHA256]
	if !ok {
		return nil, b.damaged("sha256:" + blob.SHA256 + " is missing")
	}
	return io.NopCloser(checked(io.NewSectionReader(b.file, e.offset, e.size), blob)), nil
}

// File gives the content of one of the catalog's files.
func (b *Bundle) File(name string) ([]byte, error) {
	i := slices.IndexFunc(b.Files, func(f File) bool { return f.Name == name })
	if i < 0 {
		return nil, b.Lacks("the " + name)
	}
	data, err := b.document(blobPrefix + b.Files[i].Blob.SHA256)
	if err != nil || BlobOf(data) != b.Files[i].Blob {
		return nil, b.damaged("the " + name + " is damaged")
	}
	return data, nil
}

// Lacks is the error for things that a Clusterfile needs and the bundle was not built with.
func (b *Bundle) Lacks(things ...string) error {
	return fmt.Errorf("the bundle %s, for Kubernetes %s on %s, lacks:\n    %s\n  build one from this Clusterfile with this installer: installer bundle build",
		b.Path, b.Kubernetes, strings.Join(b.Architectures, " and "), strings.Join(things, "\n    "))
}

func checked(r io.Reader, blob Blob) io.Reader {
	return checksum.Reader(r, blob.SHA256, blob.Size, func(fault error) error {
		if errors.Is(fault, checksum.ErrMismatch) {
			return fmt.Errorf("sha256:%s: %w", blob.SHA256, errDigest)
		}
		return fault
	})
}

// Is says whether the file starts as a bundle does, whatever state the rest is in.
func Is(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	first, err := tar.NewReader(file).Next()
	return err == nil && first.Name == headName
}
