package relay

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// stuckLimit is how long the spool may have work and do none.
const stuckLimit = time.Minute

var errStuck = errors.New("no content has moved for a minute; look at the host's disk")

// spool holds blobs in files that have no name, so that the kernel frees them however the relay ends.
type spool struct {
	mu    sync.Mutex
	files map[string]*os.File
	moved tally
}

// tally counts the bytes that are written to it.
type tally struct{ atomic.Int64 }

func (t *tally) Write(p []byte) (int, error) {
	t.Add(int64(len(p)))
	return len(p), nil
}

// unlessStuck leaves work behind once nothing moves. A relay whose disk hangs still answers pings, and other hosts wait for it.
func (s *spool) unlessStuck(work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	for {
		before := s.moved.Load()
		select {
		case err := <-done:
			return err
		case <-time.After(stuckLimit):
			if s.moved.Load() == before {
				return errStuck
			}
		}
	}
}

func pathOf(f *os.File) (path string) {
	// Fd would make a pipe block.
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { path = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd) }) // A closed file has no path.
	}
	return path
}

// path is empty for a blob that is not held.
func (s *spool) path(digest string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return pathOf(s.files[digest])
}

func (s *spool) open(digest string) (*os.File, error) {
	if path := s.path(digest); path != "" {
		return os.Open(path)
	}
	return nil, ErrAbsent
}

func (s *spool) keep(digest string, f *os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files[digest] != nil {
		f.Close()
		return
	}
	s.files[digest] = f
}

// find holds the first of the host's own files that is the blob.
func (s *spool) find(o Order) error {
	for _, path := range o.KeptAt {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() != o.Size {
			continue
		}
		f, err := os.Open(path)
		if err != nil {
			continue
		}
		if copyChecked(&s.moved, f, o) == nil {
			s.keep(o.SHA256, f)
			return nil
		}
		f.Close()
	}
	return ErrAbsent
}

// take holds content if it is the blob.
func (s *spool) take(o Order, content io.Reader) error {
	folder := filepath.Join("/", o.Folder)
	var disk unix.Statfs_t
	for errors.Is(unix.Statfs(folder, &disk), fs.ErrNotExist) {
		folder = filepath.Dir(folder)
	}
	if !hasRoom(disk, o.Room) {
		return fmt.Errorf("%s has too little room for a further copy", folder)
	}
	f, err := os.OpenFile(folder, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := copyChecked(io.MultiWriter(f, &s.moved), content, o); err != nil {
		return err
	}
	// A program cannot run while it is open for writing.
	held, err := os.Open(pathOf(f))
	if err == nil {
		s.keep(o.SHA256, held)
	}
	return err
}

// hasRoom says that filling so much neither fills the disk nor takes it past a mark at which kubelet, by default, evicts pods.
// A host that a hundredth of its disk takes past a mark would get there without the relay.
func hasRoom(disk unix.Statfs_t, room int64) bool {
	free, size := int64(disk.Bavail)*disk.Frsize, int64(disk.Blocks)*disk.Frsize
	for _, percent := range []int64{0, 10, 15} {
		if mark := size / 100 * percent; free >= mark && free-room < mark && (percent == 0 || room > size/100) {
			return false
		}
	}
	return true
}

func copyChecked(w io.Writer, content io.Reader, o Order) error {
	hash := sha256.New()
	size, err := io.CopyBuffer(io.MultiWriter(w, hash), io.LimitReader(content, o.Size+1), make([]byte, 256<<10))
	if err == nil && (size != o.Size || hex.EncodeToString(hash.Sum(nil)) != o.SHA256) {
		return ErrCorrupt
	}
	return err
}
