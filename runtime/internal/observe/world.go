package observe

import (
	"context"
	"net/netip"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/quorum"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// World is all that an observer reaches. Package session has the real one.
type World interface {
	// Shell gives the host of this ID, without dialling it.
	Shell(id string, spec clusterfile.Host) Shell
	// Open gives the way to etcd and the API for these keys, with no masters yet.
	Open(*pki.Authority) (Cluster, error)
}

// Shell is one host.
type Shell interface {
	Connect(context.Context) error
	// Peer is the address at which SSH reached it, if known.
	Peer() netip.Addr
	Read(ctx context.Context, script string, args ...string) ([]byte, error)
	Fetch(ctx context.Context, paths ...string) (map[string][]byte, error)
}

// Master is a host through which the cluster is reached.
type Master struct {
	ID string
	IP netip.Addr
}

// Cluster is etcd and the API.
type Cluster interface {
	API
	// Add makes a master usable, after those that are.
	Add(Master)
	IsReady(context.Context, Master) bool
	// List gives etcd's members as a quorum confirms them, and Members with their health and links too.
	List(context.Context) (quorum.Members, error)
	Members(context.Context) (quorum.Members, error)
	// Read runs read through each of the ready masters in turn, until it succeeds.
	Read(ctx context.Context, ready []Master, read func(context.Context) error) (failed []netip.Addr, err error)
}

// API is what a snapshot holds of the Kubernetes API.
type API interface {
	Nodes(context.Context) (map[string]snapshot.Node, error)
	Published(context.Context) ([]netip.Addr, error)
	Addons(context.Context) ([]record.Addon, error)
	NetworkPolicies(context.Context) (snapshot.NetworkPolicies, error)
	Claim(context.Context) (snapshot.Claim, error)
	Missing(context.Context) (map[string][]string, error)
	Reboots(context.Context) (record.Reboots, error)
	Admins(context.Context) ([]snapshot.Admin, error)
	KeyUsers(context.Context) (snapshot.KeyUsers, error)
	Losses(ctx context.Context, node, selector string) ([]snapshot.Loss, error)
}
