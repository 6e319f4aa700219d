package etcd

import (
	"context"
	"crypto/sha256"
	"io"
	"net/netip"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/installer/installer/runtime/internal/quorum"
)

// Stream gives use a healthy member's snapshot, with the checksum that ends it, and tells its size beforehand.
// The member at avoid, if there is one, is not asked.
func (c *Client) Stream(ctx context.Context, avoid netip.Addr, use func(size int64, snapshot io.Reader) error) error {
	return c.change(ctx, avoid, func(quorum.Members) (call, error) {
		return func(client *clientv3.Client) error {
			// A member that lags must catch up first, and a linearizable read waits for that.
			if _, err := client.MemberList(ctx); err != nil {
				return err
			}
			// The client's own Snapshot drops the size.
			parts, err := etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Snapshot(ctx, &etcdserverpb.SnapshotRequest{})
			if err != nil {
				return err
			}
			first, err := parts.Recv()
			if err != nil {
				return err
			}
			return use(int64(len(first.Blob))+int64(first.RemainingBytes)+sha256.Size, &partReader{parts, first.Blob})
		}, nil
	})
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
