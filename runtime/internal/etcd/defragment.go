package etcd

import (
	"context"
	"errors"
	"net/netip"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Defragment drops the history of every key, and has the member at ip write its database anew.
func (c *Client) Defragment(ctx context.Context, ip netip.Addr) error {
	return c.at(ctx, ip, func(client *clientv3.Client) error {
		now, err := client.Get(ctx, "health", clientv3.WithCountOnly())
		if err != nil {
			return err
		}
		// Each member frees its pages in the background. The one that is asked answers only once it has, also if it is to say
		// that the revision was compacted before.
		_, err = client.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical())
		if err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
			return err
		}
		_, err = client.Defragment(ctx, client.Endpoints()[0])
		return err
	})
}

// ClearNoSpace disarms that alarm, and no other, through the member at ip. It returns nil only if etcd then takes a write.
func (c *Client) ClearNoSpace(ctx context.Context, ip netip.Addr) error {
	return c.at(ctx, ip, func(client *clientv3.Client) error {
		raised, err := client.AlarmList(ctx)
		if err != nil {
			return err
		}
		for _, alarm := range raised.Alarms {
			if alarm.Alarm != pb.AlarmType_NOSPACE {
				continue
			}
			if _, err := client.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: alarm.MemberID, Alarm: alarm.Alarm}); err != nil {
				return err
			}
		}
		// A lease counts against the quota as a key does, and goes by itself.
		_, err = client.Grant(ctx, 5)
		return err
	})
}
