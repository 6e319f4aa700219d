// Package content describes what hosts are sent so that its large parts, which are known by their digests, can come from anywhere.
package content

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"
)

// Blob is bytes with a known digest.
type Blob struct {
	SHA256 string
	Size   int64
	// Open reads it on, or through, the operator's machine.
	Open func() (io.ReadCloser, error)
	// KeptAt are paths at which a member of the cluster may have it.
	KeptAt []string
}

// File is a blob that is to lie at a path.
type File struct {
	Blob
	Path string
	Mode fs.FileMode
}

// Part is text in memory, or else a blob.
type Part struct {
	Text []byte
	Blob Blob
}

// Size counts its bytes.
func (p Part) Size() int64 { return int64(len(p.Text)) + p.Blob.Size }

// Stream is its parts, one after the other.
type Stream []Part

// Size counts its bytes.
func (s Stream) Size() (size int64) {
	for _, p := range s {
		size += p.Size()
	}
	return size
}

// Input is what a script reads.
type Input struct {
	Stream
	// Folder is on the file system where the script stores it.
	Folder string
}

const tarBlock = 512

// AddFile adds an entry to a stream that is a tar.
func (s *Stream) AddFile(name string, file Part) error {
	var header bytes.Buffer
	// GNU's format needs no extra header for a large size. GNU tar warns of a time of zero.
	err := tar.NewWriter(&header).WriteHeader(&tar.Header{
		Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: file.Size(), ModTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), Format: tar.FormatGNU,
	})
	*s = append(*s, Part{Text: header.Bytes()}, file, Part{Text: make([]byte, (tarBlock-file.Size()%tarBlock)%tarBlock)})
	return err
}

// EndTar ends a stream that is a tar.
func (s *Stream) EndTar() { *s = append(*s, Part{Text: make([]byte, 2*tarBlock)}) }

// Open holds one blob open at a time, and no goroutine or buffer. Like a file, its reader may be closed during a Read,
// which happens when the command that it feeds ends early.
func (s Stream) Open() io.ReadCloser { return &reader{parts: s} }

type reader struct {
	mu      sync.Mutex
	parts   Stream
	current io.ReadCloser
	left    int64
	err     error
}

func (r *reader) Read(p []byte) (n int, err error) {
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
			r.err = fmt.Errorf("cannot read an image: %w", err)
		}
	}
	return n, r.err
}

func (r *reader) next() (err error) {
	r.release()
	if len(r.parts) == 0 {
		return io.EOF
	}
	next := r.parts[0]
	r.parts, r.left = r.parts[1:], next.Size()
	if next.Blob.Open == nil {
		r.current = io.NopCloser(bytes.NewReader(next.Text))
		return nil
	}
	r.current, err = next.Blob.Open()
	return err
}

func (r *reader) release() {
	if r.current != nil {
		_ = r.current.Close() // only read from
		r.current = nil
	}
}

func (r *reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.release()
	r.err = io.ErrClosedPipe
	return nil
}
