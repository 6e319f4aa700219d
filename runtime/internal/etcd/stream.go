package etcd

import (
	"context"
	"crypto/sha256"
	"io"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Stream gives use the member's snapshot, with the checksum that ends it, and tells its size beforehand.
func (d Data) Stream(ctx context.Context, use func(size int64, snapshot io.Reader) error) error {
	// The client's own Snapshot drops the size.
	parts, err := d.maintenance.Snapshot(ctx, &etcdserverpb.SnapshotRequest{})
	if err != nil {
		return err
	}
	first, err := parts.Recv()
	if err != nil {
		return err
	}
	return use(int64(len(first.Blob))+int64(first.RemainingBytes)+sha256.Size, &partReader{parts, first.Blob})
}

type partReader struct {
	parts etcdserverpb.Maintenance_SnapshotClient
	rest  []byte
}

func (r *partReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		part, err := r.parts.Recv()
		if err != nil {
			return 0, err
		}
		r.rest = part.Blob
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
