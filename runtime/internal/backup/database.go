package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"strings"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/installer/installer/runtime/internal/checksum"
)

// ErrDamagedDatabase is for a snapshot that matches its checksums, so that the damage was in etcd's own file.
var ErrDamagedDatabase = errors.New("its etcd database is damaged")

const (
	// revisionsBucket holds every revision of every key, oldest first.
	revisionsBucket = "key"
	// revisionSize is the length of a key in that bucket. A deletion has one more byte.
	revisionSize = 17
)

// Database is a backup's snapshot, opened for reading. It is a Store.
type Database struct {
	bolt *bbolt.DB
	// newest gives the revision of each key that is not deleted.
	newest map[string][revisionSize]byte
}

// OpenDatabase copies the snapshot to the temporary folder. The file has no name by the time that it has content,
// so that not even a killed run leaves an encrypted backup's data behind.
func (b *Backup) OpenDatabase(ctx context.Context) (*Database, error) {
	file, err := os.CreateTemp("", "installer-snapshot-")
	if err != nil {
		return nil, b.noRoom(err)
	}
	if err = os.Remove(file.Name()); err == nil {
		err = b.copySnapshot(ctx, file)
	}
	if err != nil {
		file.Close()
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == file.Name() {
			return nil, b.noRoom(failed.Err)
		}
		return nil, err
	}
	d := &Database{newest: map[string][revisionSize]byte{}}
	if err := guarded(ctx, func() error { return d.load(ctx, file, b.Size-sha256.Size) }); err != nil {
		d.Close()
		file.Close()
		return nil, err
	}
	return d, nil
}

func (b *Backup) noRoom(cause error) error {
	return fmt.Errorf("its snapshot cannot be unpacked in %s to be checked: %w\n  set TMPDIR to a folder with %d MiB free", os.TempDir(), cause, b.Size>>20+1)
}

func (b *Backup) copySnapshot(ctx context.Context, to io.Writer) error {
	snapshot, err := b.Snapshot()
	hash := sha256.New()
	if err == nil {
		_, err = io.Copy(io.MultiWriter(to, hash), &meter{ctx: ctx, Reader: snapshot})
	}
	if err == nil && checksum.Hex(hash) != b.Sum {
		return errors.New("it changed while it was being read\n  let whatever writes it finish, then run the same command again")
	}
	return err
}

// guarded reports any failure of read as damage. bbolt trusts its file: it panics on a bad page, or reads outside its mapping.
func guarded(ctx context.Context, read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errors.New("a page cannot be read")
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if err != nil {
			err = fmt.Errorf("%w: %w\n  use another backup", ErrDamagedDatabase, err)
		}
	}()
	return read()
}

func (d *Database) load(ctx context.Context, file *os.File, size int64) (err error) {
	d.bolt, err = bbolt.Open(file.Name(), 0o600, &bbolt.Options{
		ReadOnly: true,
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
	})
	if err != nil {
		return err
	}
	return d.bolt.View(func(tx *bbolt.Tx) error {
		if tx.Size() > size {
			return errors.New("it is cut short")
		}
		pages := pageFile{io.NewSectionReader(file, 0, tx.Size()), int64(d.bolt.Info().PageSize)}
		if err := pages.checkTree(ctx, uint64(tx.Cursor().Bucket().Root())); err != nil {
			return err
		}
		revisions := tx.Bucket([]byte(revisionsBucket))
		if revisions == nil {
			return errors.New("it has no keys")
		}
		// A small bucket lies within its parent's page, and has none of its own.
		if root := uint64(revisions.Root()); root != 0 {
			if err := pages.checkTree(ctx, root); err != nil {
				return err
			}
		}
		return revisions.ForEach(func(revision, stored []byte) error { return errors.Join(ctx.Err(), d.index(revision, stored)) })
	})
}

func (d *Database) index(revision, stored []byte) error {
	var kv mvccpb.KeyValue
	if err := proto.Unmarshal(stored, &kv); err != nil {
		return errors.New("a value cannot be decoded")
	}
	switch {
	case len(revision) == revisionSize:
		d.newest[string(kv.Key)] = [revisionSize]byte(revision)
	case len(revision) == revisionSize+1 && bytes.HasSuffix(revision, []byte("t")):
		delete(d.newest, string(kv.Key))
	default:
		return errors.New("a revision cannot be decoded")
	}
	return nil
}

// Each visits, in no order, the newest revision of each key that starts with prefix and is not deleted.
func (d *Database) Each(ctx context.Context, prefix string, visit func(key string, value []byte)) error {
	return guarded(ctx, func() error {
		return d.bolt.View(func(tx *bbolt.Tx) error {
			revisions := tx.Bucket([]byte(revisionsBucket))
			for key, revision := range d.newest {
				if !strings.HasPrefix(key, prefix) || ctx.Err() != nil {
					continue
				}
				var kv mvccpb.KeyValue
				if err := proto.Unmarshal(revisions.Get(revision[:]), &kv); err != nil || string(kv.Key) != key {
					return errors.New("its revisions are out of order")
				}
				visit(key, kv.Value)
			}
			return nil
		})
	})
}

// Close frees the temporary file.
func (d *Database) Close() {
	if d.bolt != nil {
		_ = d.bolt.Close() // Nothing was written.
	}
}
