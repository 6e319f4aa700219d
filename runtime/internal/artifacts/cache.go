package artifacts

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/sirupsen/logrus"

	"github.com/installer/installer/internal/atomicfile"
	"github.com/installer/installer/runtime/internal/checksum"
)

// Blob is a file in the cache.
type Blob struct {
	Path   string
	SHA256 string // hex
	Size   int64
}

// cache keeps blobs by digest, and small records that give them names. Readers take no lock: everything
// appears by rename. The format's version is the top folder, so no installer meets another's format.
type cache struct {
	dir    string
	broken error // why there is no dir
	log    logrus.FieldLogger
	hashed sync.Map // digests of the blobs that this run has read to the end and found whole
}

// sealed is the modification time of a checked blob. Any write changes it, so a warm run needs only a stat.
const sealed = 946684800

func newCache(dir string, log logrus.FieldLogger) *cache {
	c := &cache{log: log}
	if dir == "" {
		dir, c.broken = os.UserCacheDir()
		dir = filepath.Join(dir, "installer")
	}
	c.dir = filepath.Join(dir, "v1")
	return c
}

func isSHA256(s string) bool {
	raw, err := hex.DecodeString(s)
	return err == nil && len(raw) == sha256.Size && hex.EncodeToString(raw) == s
}

// HashFile gives the SHA-256 of a file.
func HashFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	h := sha256.New()
	_, err = io.Copy(h, f)
	return checksum.Hex(h), err
}

func (c *cache) path(folder, name string) string { return filepath.Join(c.dir, folder, name) }

// cacheError is a fault of the local disk, which no retry or mirror fixes.
type cacheError struct{ error }

func (e cacheError) Unwrap() error { return e.error }
func (e cacheError) Error() string {
	return fmt.Sprintf("cannot write the download cache: %v\n  free some space, or set XDG_CACHE_HOME to a folder that you can write", e.error)
}

func (c *cache) prepare() error {
	if c.broken != nil {
		return cacheError{c.broken}
	}
	for _, folder := range []string{"blobs", "names", "partial", "locks"} {
		if err := os.MkdirAll(c.path(folder, ""), 0o700); err != nil {
			return cacheError{err}
		}
	}
	return nil
}

// lock keeps other processes from the same work. The kernel frees it when its holder dies.
func (c *cache) lock(ctx context.Context, key string) (unlock func(), err error) {
	if err := c.prepare(); err != nil {
		return nil, err
	}
	l := flock.New(c.path("locks", checksum.Of([]byte(key))))
	if _, err := l.TryLockContext(ctx, 25*time.Millisecond); err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, cacheError{err}
	}
	return func() { _ = l.Close() }, nil
}

// blob finds a blob. size is negative if unknown.
func (c *cache) blob(digest string, size int64) (Blob, bool) {
	if c.broken != nil || !isSHA256(digest) {
		return Blob{}, false
	}
	path := c.path("blobs", digest)
	info, err := os.Stat(path)
	if err != nil {
		return Blob{}, false
	}
	b := Blob{path, digest, info.Size()}
	if info.ModTime().Equal(time.Unix(sealed, 0)) && info.Size() == size {
		return b, true
	}
	if got, err := HashFile(path); err != nil || got != digest {
		c.evict(b)
		return Blob{}, false
	}
	seal(path)
	return b, true
}

// seal may fail on a read-only cache, which costs only a hash on the next run.
func seal(path string) { _ = os.Chtimes(path, time.Time{}, time.Unix(sealed, 0)) }

func (c *cache) evict(b Blob) {
	c.log.Warnf("dropping the damaged cache entry %s", b.Path)
	c.hashed.Delete(b.SHA256)
	_ = os.RemoveAll(b.Path)
}

// read gives a small blob, always checked.
func (c *cache) read(b Blob) ([]byte, bool) {
	data, err := os.ReadFile(b.Path)
	if err != nil || checksum.Of(data) != b.SHA256 {
		c.evict(b)
		return nil, false
	}
	return data, true
}

// commit closes a file whose digest is known and moves it into place.
func (c *cache) commit(f *os.File, digest string) (Blob, error) {
	info, err := f.Stat()
	if err != nil {
		return Blob{}, cacheError{err}
	}
	path := c.path("blobs", digest)
	if err := atomicfile.Commit(path, f); err != nil {
		return Blob{}, cacheError{err}
	}
	seal(path)
	c.hashed.Store(digest, true)
	return Blob{path, digest, info.Size()}, nil
}

func (c *cache) temp() (*os.File, error) {
	if err := c.prepare(); err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(c.path("partial", ""), "new-")
	if err != nil {
		return nil, cacheError{err}
	}
	return f, nil
}

// diskWriter tells the disk's errors from those of whatever is copied to it.
type diskWriter struct{ io.Writer }

func (w diskWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		return n, cacheError{err}
	}
	return n, nil
}

func (c *cache) create(fill func(io.Writer) error) (Blob, error) {
	f, err := c.temp()
	if err != nil {
		return Blob{}, err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	h := sha256.New()
	if err := fill(io.MultiWriter(diskWriter{f}, h)); err != nil {
		return Blob{}, err
	}
	return c.commit(f, checksum.Hex(h))
}

func (c *cache) put(data []byte) (Blob, error) {
	return c.create(func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

type record struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

// lookUp finds the blob of that name. A record that cannot be read is as good as none.
func (c *cache) lookUp(name string) (Blob, bool) {
	var r record
	path := c.path("names", checksum.Of([]byte(name)))
	data, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(data, &r) != nil || r.Name != name {
		return Blob{}, false
	}
	// A record's time is that of its last use, for pruning. A cache that cannot be written is not pruned either.
	_ = os.Chtimes(path, time.Time{}, time.Now())
	return c.blob(r.SHA256, r.Size)
}

func (c *cache) remember(name string, b Blob) error {
	f, err := c.temp()
	if err != nil {
		return err
	}
	err = atomicfile.Replace(c.path("names", checksum.Of([]byte(name))), f, func(w io.Writer) error {
		return json.NewEncoder(w).Encode(record{name, b.SHA256, b.Size})
	})
	if err != nil {
		return cacheError{err}
	}
	return nil
}

// Open reads a blob. Until one reader of this run has found it whole, the bytes are checked as they pass: that
// catches damage which left size and time alone. The read then fails and the blob is dropped, to be fetched again.
func (s *Store) Open(b Blob) (io.ReadCloser, error) {
	if s.opts.Bundle != nil && b.Path == s.opts.Bundle.Path {
		return s.opts.Bundle.Open(b.Described())
	}
	f, err := os.Open(b.Path)
	if err != nil {
		return nil, fmt.Errorf("the download cache changed during the run: %w\n  run the same command again", err)
	}
	if _, ok := s.cache.hashed.Load(b.SHA256); ok {
		return f, nil
	}
	checked := checksum.Reader(f, b.SHA256, b.Size, func(fault error) error { return s.cache.judge(b, fault) })
	return struct {
		io.Reader
		io.Closer
	}{checked, f}, nil
}

// judge acts on what reading a blob to its end has shown.
func (c *cache) judge(b Blob, fault error) error {
	if fault != nil {
		c.evict(b)
		return fmt.Errorf("the cache entry %s was damaged and has been dropped\n  run the same command again to fetch it anew", b.Path)
	}
	c.hashed.Store(b.SHA256, true)
	return nil
}
