package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"net/netip"
	"os"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/installer/installer/runtime/internal/quorum"
)

// Snapshot streams the database of a healthy member other than the one at ip into file, and checks it.
func (c *Client) Snapshot(ctx context.Context, ip netip.Addr, file *os.File) error {
	return c.change(ctx, ip, func(quorum.Members) (call, error) {
		return func(client *clientv3.Client) error {
			stream, err := client.Snapshot(ctx)
			if err != nil {
				return err
			}
			defer stream.Close()
			size, err := io.Copy(file, stream)
			if err != nil {
				return err
			}
			return checkSnapshot(file, size)
		}, nil
	})
}

// checkSnapshot compares the database with the SHA-256 that etcd appends to it.
func checkSnapshot(r io.ReaderAt, size int64) error {
	hash, stated := sha256.New(), make([]byte, sha256.Size)
	body := size - sha256.Size
	if body <= 0 {
		return errors.New("the snapshot is empty")
	}
	if _, err := io.Copy(hash, io.NewSectionReader(r, 0, body)); err != nil {
		return err
	}
	if _, err := r.ReadAt(stated, body); err != nil {
		return err
	}
	if !bytes.Equal(hash.Sum(nil), stated) {
		return errors.New("the snapshot does not match its checksum")
	}
	return nil
}
