package step

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/snapshot"
)

// Inherit gives a host that kubeadm has set up the installer's records, and changes nothing that runs.
type Inherit struct {
	// Keys are those that a master lacks.
	Keys   []render.File
	Stamps snapshot.Stamps
	// Described is the content of render.DescribedPath.
	Described []byte
}

func (Inherit) Kind() plan.Kind             { return plan.Kind{Name: "inherit", Bounded: true} }
func (Inherit) Describe(n plan.Node) string { return "record the host as " + n.Name }

func (a Inherit) Do(ctx context.Context, t *Target) error {
	own := []render.File{t.Records.hostFile(t.Node), {Path: render.DescribedPath, Mode: 0o600, Data: a.Described}}
	if t.Node.Master {
		own = append(own, clusterFile(t.Records.Cluster()))
	}
	for _, name := range slices.Sorted(maps.Keys(a.Stamps)) {
		own = append(own, render.File{Path: "/etc/installer/done/" + name, Mode: 0o644, Data: []byte(a.Stamps[name] + "\n")})
	}
	for i := range own {
		own[i].Path = strings.Replace(own[i].Path, "/etc/installer/", "/etc/.installer.adopting/", 1)
	}
	return t.Host.Send(ctx, "inherit", slices.Concat(a.Keys, own), labelled("place", render.Places(t.Node.Record))...)
}

// GrantAccess stores the rights that the installer's certificates and the VIP's pods need.
type GrantAccess struct{}

func (GrantAccess) Kind() plan.Kind { return plan.Kind{Name: "grant-access"} }
func (GrantAccess) Describe(plan.Node) string {
	return "store the rights that the new certificates and the VIP need"
}
func (GrantAccess) Do(ctx context.Context, t *Target) error {
	return t.applyManifests(ctx, render.Access())
}

// EndAdoption comes last, so that until all has worked apply goes on with it.
type EndAdoption struct{}

func (EndAdoption) Kind() plan.Kind           { return plan.Kind{Name: "end-adoption"} }
func (EndAdoption) Describe(plan.Node) string { return "record that the adoption has ended" }
func (EndAdoption) Do(ctx context.Context, t *Target) error {
	t.Records.change(func() { t.Records.record.Adoption = nil })
	if t.Records.Cluster().Keys.Rotation != nil {
		return EndRotation{}.Do(ctx, t)
	}
	return t.Records.save(ctx, t.Hosts)
}
