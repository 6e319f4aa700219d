package etcd

import (
	"context"
	"net/netip"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/installer/installer/runtime/internal/quorum"
)

const (
	// pageSize bounds the memory of etcd and of this process, since each value may take a megabyte.
	pageSize = 100
	// pageLimit ends a request to a member that has gone, which the client would otherwise wait for.
	pageLimit = 2 * time.Minute
)

// Data is what one member holds.
type Data struct {
	kv          clientv3.KV
	maintenance etcdserverpb.MaintenanceClient
}

// Read gives use the data of one healthy member, so that what it checks and what it saves are the same.
// The member at avoid, if there is one, is not asked.
func (c *Client) Read(ctx context.Context, avoid netip.Addr, use func(Data) error) error {
	return c.change(ctx, avoid, func(quorum.Members) (call, error) {
		return func(client *clientv3.Client) error {
			// A member that lags must catch up first, and a linearizable read waits for that.
			if _, err := client.MemberList(ctx); err != nil {
				return err
			}
			return use(Data{client, etcdserverpb.NewMaintenanceClient(client.ActiveConnection())})
		}, nil
	})
}

// Each visits the keys that start with prefix. Each page is read at the newest revision, so a compaction cannot fail it.
func (d Data) Each(ctx context.Context, prefix string, visit func(key string, value []byte)) error {
	for from := prefix; ; {
		asking, cancel := context.WithTimeout(ctx, pageLimit)
		page, err := d.kv.Get(asking, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithLimit(pageSize))
		cancel()
		if err != nil {
			return err
		}
		for _, kv := range page.Kvs {
			visit(string(kv.Key), kv.Value)
			from = string(kv.Key) + "\x00"
		}
		if !page.More || len(page.Kvs) == 0 {
			return nil
		}
	}
}
