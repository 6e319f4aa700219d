package backup

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/render"
)

// Write streams a backup whose snapshot has this size, and fails unless the snapshot matches etcd's own checksum.
// With recipients, nothing reaches w unencrypted.
func Write(w io.Writer, c Contents, size int64, snapshot io.Reader, recipients []age.Recipient) error {
	if len(recipients) > 0 {
		sealed, err := age.Encrypt(w, recipients...)
		if err != nil {
			return err
		}
		if err := Write(sealed, c, size, snapshot, nil); err != nil {
			return err
		}
		return sealed.Close()
	}
	c.Format = Format
	manifest, err := json.Marshal(c.Manifest)
	archive := tar.NewWriter(w)
	var sums []byte
	add := func(name string, size int64, content io.Reader) {
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: size, ModTime: c.Created, Format: tar.FormatGNU})
		}
		if hash := sha256.New(); err == nil {
			_, err = io.Copy(io.MultiWriter(archive, hash), content)
			sums = fmt.Appendf(sums, "%x  %s\n", hash.Sum(nil), name)
		}
	}
	small := func(name string, data []byte) { add(name, int64(len(data)), bytes.NewReader(data)) }

	small(manifestName, append(manifest, '\n'))
	small(recordName, record.Encode(c.Record))
	for _, path := range slices.Sorted(maps.Keys(c.Secrets)) {
		small(strings.TrimPrefix(path, render.Kubernetes), c.Secrets[path])
	}
	add(snapshotName, size, Checked(snapshot, size))
	small(sumsName, sums)
	if err != nil {
		return err
	}
	return archive.Close()
}

// Checked passes a snapshot on, and ends with an error unless it closes with the SHA-256 of all before, as etcd sends it.
func Checked(snapshot io.Reader, size int64) io.Reader {
	hash := sha256.New()
	var stated bytes.Buffer
	return io.MultiReader(
		io.TeeReader(io.LimitReader(snapshot, size-sha256.Size), hash),
		io.TeeReader(io.LimitReader(snapshot, sha256.Size), &stated),
		verdict(func() error {
			if size <= sha256.Size || !bytes.Equal(hash.Sum(nil), stated.Bytes()) {
				return errors.New("the snapshot does not match etcd's checksum")
			}
			return io.EOF
		}))
}

// verdict is a reader of nothing but an error.
type verdict func() error

func (v verdict) Read([]byte) (int, error) { return 0, v() }
