package live

import (
	"context"
	"net/netip"

	"github.com/installer/installer/runtime/internal/backup"
	"github.com/installer/installer/runtime/internal/etcd"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/step"
)

type members struct{ *etcd.Client }

func (m members) Read(ctx context.Context, avoid netip.Addr, use func(step.EtcdData) error) error {
	return m.Client.Read(ctx, avoid, func(data etcd.Data) error { return use(data) })
}

type externalEtcd struct{ credentials *etcd.Credentials }

func (e externalEtcd) Claim(ctx context.Context, from step.Shell, url, prefix string, cluster record.Identity, adopts bool) (snapshot.EtcdContent, error) {
	return etcd.Endpoint{URL: url, Prefix: prefix, Credentials: e.credentials, Dial: from.DialContext}.Claim(ctx, cluster, adopts)
}

func (e externalEtcd) Data(from step.Shell, url string) backup.Store {
	return etcd.Endpoint{URL: url, Credentials: e.credentials, Dial: from.DialContext}
}
