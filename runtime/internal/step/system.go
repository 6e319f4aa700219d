package step

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/installer/installer/pkg/clusterfile"
	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// Bootstrap stores in a new cluster's API what nodes need in order to join.
type Bootstrap struct{}

func (Bootstrap) Kind() plan.Kind           { return plan.Kind{Name: "bootstrap"} }
func (Bootstrap) Describe(plan.Node) string { return "store kubeadm's settings and the add-ons" }

func (Bootstrap) Do(ctx context.Context, t *Target) error {
	if err := t.applyManifests(ctx, render.Access()); err != nil {
		return err
	}
	store := func() error { return t.Host.Change(ctx, "bootstrap", nil, "coredns") }
	if t.proxied() {
		store = func() error {
			return t.System.KeepingEdits(ctx, render.ProxyComponent, func() error { return t.Host.Change(ctx, "bootstrap", nil) })
		}
	}
	// A restore runs this on a cluster that has them already.
	if err := t.System.KeepingEdits(ctx, render.DNSComponent, store); err != nil {
		return err
	}
	if err := t.storeNetworkPolicy(ctx, render.NetworkPolicyOf(t.Files)); err != nil {
		return err
	}
	return call(ctx, func(ctx context.Context) error {
		return cmp.Or(t.System.QuickenDNS(ctx), t.System.RevokeTokens(ctx, render.TokenDescription), t.System.Apply(ctx, t.Files.PodNetwork().Manifests()))
	})
}

func (t *Target) applyManifests(ctx context.Context, manifests []byte) error {
	return call(ctx, func(ctx context.Context) error { return t.System.Apply(ctx, manifests) })
}

func (t *Target) proxied() bool { return t.Files.Spec.Network.ProxyMode != clusterfile.NoProxy }

// PublishMasters stores the list that the VIP pods follow. On a master that the list leaves out, it moves the installer off too.
type PublishMasters struct{ Masters []netip.Addr }

func (PublishMasters) Kind() plan.Kind { return plan.Kind{Name: "publish-masters"} }
func (a PublishMasters) Describe(plan.Node) string {
	return "point the VIP at " + lists.Join(a.Masters)
}

func (a PublishMasters) Do(ctx context.Context, t *Target) error {
	if t.Node.ID != "" && !slices.Contains(a.Masters, t.Node.IP()) {
		t.Masters.Drop(t.Node.IP())
	}
	return call(ctx, func(ctx context.Context) error { return t.System.Publish(ctx, a.Masters) })
}

// UpdateCluster makes one of the cluster's components again, through a master.
type UpdateCluster struct{ Component render.Component }

func (a UpdateCluster) Kind() plan.Kind {
	return plan.Kind{Name: "update-cluster", Subject: string(a.Component)}
}

func (a UpdateCluster) Describe(plan.Node) string {
	if a.Component == render.StoredComponent {
		return "store kubeadm's and kubelet's settings"
	}
	return "update " + string(a.Component)
}

func (UpdateCluster) Remedy(n plan.Node) string { return new(Update).Remedy(n) }

// Do first takes the component's sum out of the record, so that a file which goes back to the old settings after a failure
// also has the component made again.
func (a UpdateCluster) Do(ctx context.Context, t *Target) error {
	if err := t.Records.saveApplied(ctx, t.Hosts, a.Component, "changing"); err != nil {
		return err
	}
	if err := a.store(ctx, t); err != nil {
		return err
	}
	var err error
	sum := t.Files.SharedSums()[a.Component]
	switch {
	case a.Component == render.StoredComponent:
		err = call(ctx, func(ctx context.Context) error { return t.System.RevokeTokens(ctx, render.TokenDescription) })
	case a.Component != render.DNSComponent || t.Files.Networked():
		err = t.System.RollOut(ctx, a.Component, sum)
	}
	if err != nil {
		return err
	}
	return t.Records.saveApplied(ctx, t.Hosts, a.Component, sum)
}

func (a UpdateCluster) store(ctx context.Context, t *Target) error {
	if a.Component == render.FlannelComponent {
		return t.applyManifests(ctx, t.Files.PodNetwork().Manifests())
	}
	// kubeadm's own login has no rights without these.
	if err := t.applyManifests(ctx, render.Access()); err != nil {
		return err
	}
	files, err := t.kubeadmFiles(t.sealedEtcd(""))
	if err != nil {
		return err
	}
	replace := func() error { return t.Host.Send(ctx, "store", files, string(a.Component)) }
	if a.Component == render.StoredComponent {
		return replace()
	}
	return t.System.KeepingEdits(ctx, a.Component, replace)
}

// SpreadDNS moves one of CoreDNS's pods if both are on one node.
type SpreadDNS struct{ seeStatus }

func (SpreadDNS) Kind() plan.Kind           { return plan.Kind{Name: "spread-dns"} }
func (SpreadDNS) Describe(plan.Node) string { return "keep DNS on two nodes" }

func (SpreadDNS) Do(ctx context.Context, t *Target) error {
	if !t.Files.Networked() {
		return nil // CoreDNS cannot start before the user's own pod network has.
	}
	moves := 2
	return wait.For(ctx, startLimit, func(ctx context.Context) error { return t.System.SpreadDNS(ctx, &moves) })
}
