package step

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
)

// joinLifetime covers one join on a host whose clock is some minutes ahead.
const joinLifetime = 20 * time.Minute

// JoinWorker needs no token. Its short-lived certificate is good only for this node, which swaps it for its own.
type JoinWorker struct {
	seeKubelet
	Masters []netip.Addr
}

func (JoinWorker) Kind() plan.Kind           { return plan.Kind{Name: "join-worker", Bounded: true} }
func (JoinWorker) Describe(plan.Node) string { return "join through the VIP" }

func (a JoinWorker) Do(ctx context.Context, t *Target) error {
	discovery, err := t.Keys.Kubeconfig(t.Files.Name, "https://"+t.Files.Endpoint(), "", kubeletIdentity(t.Node, joinLifetime))
	if err != nil {
		return err
	}
	config, err := t.Files.Kubeadm().Config(t.Node.Node)
	if err != nil {
		return err
	}
	serving, err := t.servingFiles()
	if err != nil {
		return err
	}
	if err := t.retireKubelet(ctx); err != nil {
		return err
	}
	return t.Host.Send(ctx, "join-worker", slices.Concat(serving, []render.File{
		config, t.Files.VIPMasters(a.Masters),
		{Path: render.VIPCAPath, Mode: 0o644, Data: t.Keys.CACert()},
		{Path: "/run/installer/discovery.conf", Mode: 0o600, Data: discovery},
	}), t.startStamps()...)
}

// RepairVIP is for a worker whose VIP knows no live master to ask for the others.
type RepairVIP struct{ Masters []netip.Addr }

func (RepairVIP) Kind() plan.Kind           { return plan.Kind{Name: "repair-vip", Bounded: true} }
func (RepairVIP) Describe(plan.Node) string { return "give the VIP the live masters" }

func (a RepairVIP) Do(ctx context.Context, t *Target) error {
	return t.Host.Send(ctx, "write", []render.File{t.Files.VIPMasters(a.Masters)})
}
