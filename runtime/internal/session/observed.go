package session

import (
	"context"
	"net/netip"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/kube"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/observe"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// observed is the session's hosts as its observer reaches them.
type observed struct{ s *Session }

func (o observed) Shell(id string, spec clusterfile.Host) observe.Shell {
	return o.s.Fleet.Add(id, spec)
}

func (o observed) Open(authority *pki.Authority) (_ observe.Cluster, err error) {
	if o.s.Gateway, err = gateway.New(authority); err != nil {
		return nil, err
	}
	return observedCluster{o.s.Gateway.API, o.s.Gateway, o.s.Fleet}, nil
}

type observedCluster struct {
	*kube.Client
	gateway *gateway.Gateway
	fleet   *fleet.Fleet
}

func (c observedCluster) of(m observe.Master) gateway.Master {
	return gateway.Master{IP: m.IP, Host: c.fleet.Host(m.ID)}
}

func (c observedCluster) Add(m observe.Master) { c.gateway.Add(c.of(m)) }

func (c observedCluster) IsReady(ctx context.Context, m observe.Master) bool {
	return c.gateway.IsReady(ctx, c.of(m))
}

func (c observedCluster) List(ctx context.Context) (quorum.Members, error) {
	return c.gateway.Etcd.List(ctx)
}

func (c observedCluster) Members(ctx context.Context) (quorum.Members, error) {
	return c.gateway.Etcd.Members(ctx)
}

func (c observedCluster) Read(ctx context.Context, ready []observe.Master, read func(context.Context) error) ([]netip.Addr, error) {
	failed, err := c.gateway.Read(ctx, lists.Map(ready, c.of), read)
	return lists.Map(failed, func(m gateway.Master) netip.Addr { return m.IP }), err
}

func (c observedCluster) Nodes(ctx context.Context) (map[string]snapshot.Node, error) {
	return c.Client.Nodes().List(ctx)
}

func (c observedCluster) Losses(ctx context.Context, node, selector string) ([]snapshot.Loss, error) {
	return c.Client.Nodes().Losses(ctx, node, selector)
}

func (c observedCluster) Admins(ctx context.Context) ([]snapshot.Admin, error) {
	return kube.Admins{Client: c.Client}.List(ctx)
}

func (c observedCluster) KeyUsers(ctx context.Context) (snapshot.KeyUsers, error) {
	return kube.Trust{Client: c.Client}.Users(ctx)
}

func (c observedCluster) Claim(ctx context.Context) (snapshot.Claim, error) {
	return kube.Floating{Client: c.Client}.Claim(ctx)
}
