package live

import (
	"context"
	"errors"
	"net/netip"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/fleet"
	"github.com/installer/installer/runtime/internal/gateway"
	"github.com/installer/installer/runtime/internal/health"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/spread"
	"github.com/installer/installer/runtime/internal/step"
)

type hosts struct{ fleet *fleet.Fleet }

func (h hosts) Shell(id string) step.Shell { return shell{h.fleet.Host(id)} }
func (hosts) Lost(err error) bool          { return fleet.Passing(err) }
func (hosts) Unreachable(err error) bool   { return errors.Is(err, remote.ErrUnreachable) }

func (h hosts) WatchExits(n plan.Node) step.Exits { return health.NewExits(h.fleet.Host(n.ID)) }

func (h hosts) LastLines(ctx context.Context, n plan.Node, programs ...render.Program) string {
	return health.LastLines(ctx, h.fleet.Host(n.ID), programs...)
}

type shell struct{ *fleet.Host }

func (s shell) Upload(ctx context.Context, progress step.Progress, uploads ...step.Upload) error {
	files := lists.Map(uploads, func(u step.Upload) remote.File {
		return remote.File{Path: u.Path, Mode: 0o600, Size: u.Size, SHA256: u.SHA256, Open: u.Open}
	})
	return s.Host.Upload(ctx, spread.Metered(files, progress)...)
}

type masters struct {
	gateway *gateway.Gateway
	fleet   *fleet.Fleet
}

func (m masters) of(n plan.Node) gateway.Master {
	return gateway.Master{IP: n.IP(), Host: m.fleet.Host(n.ID)}
}

func (m masters) Add(n plan.Node)    { m.gateway.Add(m.of(n)) }
func (m masters) Drop(ip netip.Addr) { m.gateway.Drop(ip) }

func (m masters) Ready(ctx context.Context, n plan.Node) error { return m.gateway.Ready(ctx, m.of(n)) }

func (m masters) Presents(ctx context.Context, n plan.Node, certificate []byte) error {
	return m.gateway.Presents(ctx, m.of(n), certificate)
}
