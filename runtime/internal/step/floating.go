package step

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/render"
	"github.com/installer/installer/runtime/internal/wait"
)

// Floating is what the API has of the floating address.
type Floating interface {
	Withdraw(context.Context) error
	// Avoid asks a master to leave the address to the others, and names the one that has the claim.
	Avoid(ctx context.Context, node string) (holder string, err error)
	PodRuns(ctx context.Context, node, sum string) error
}

// OfferAddress lets the masters claim the floating address, and no other.
type OfferAddress struct{ Address netip.Addr }

func (OfferAddress) Kind() plan.Kind { return plan.Kind{Name: "offer-address", Asked: true} }
func (a OfferAddress) Describe(plan.Node) string {
	return "let the masters claim " + a.Address.String()
}

func (OfferAddress) Do(ctx context.Context, t *Target) error {
	return t.applyManifests(ctx, render.FloatingOf(t.Files).Claim())
}

// WithdrawAddress also takes the address from a master that the run cannot reach.
type WithdrawAddress struct{}

func (WithdrawAddress) Kind() plan.Kind           { return plan.Kind{Name: "withdraw-address", Asked: true} }
func (WithdrawAddress) Describe(plan.Node) string { return "give up the floating address" }

func (WithdrawAddress) Do(ctx context.Context, t *Target) error {
	return call(ctx, t.Floating.Withdraw)
}

// StartFloating gives a master the pod that may hold the floating address.
type StartFloating struct {
	seeKubelet
	// Replaces says that it has another, and that the next master must wait for the new one.
	Replaces bool
}

func (StartFloating) Kind() plan.Kind           { return plan.Kind{Name: "start-floating"} }
func (StartFloating) Describe(plan.Node) string { return "start the pod for the floating address" }

func (a StartFloating) Do(ctx context.Context, t *Target) error {
	files, sum := render.FloatingOf(t.Files).Pod(t.Node.Node)
	if err := t.Host.Send(ctx, "write", append([]render.File{t.Records.hostFile(t.Node)}, files...)); err != nil || !a.Replaces {
		return err
	}
	return t.await(ctx, func(ctx context.Context) error { return t.Floating.PodRuns(ctx, t.Node.Name, sum) }, render.FloatingProgram)
}

// StopFloating takes that pod away.
type StopFloating struct{}

func (StopFloating) Kind() plan.Kind           { return plan.Kind{Name: "stop-floating", Bounded: true} }
func (StopFloating) Describe(plan.Node) string { return "remove the pod for the floating address" }

func (StopFloating) Do(ctx context.Context, t *Target) error {
	return t.Host.Send(ctx, "write", []render.File{t.Records.hostFile(t.Node)}, labelled("remove", []string{render.FloatingConfig, render.FloatingManifest})...)
}

// MoveAddress has another master take the floating address, before this one stops serving.
type MoveAddress struct{}

// moveLimit is longer than a claim lasts, after which the address moves unasked.
const moveLimit = 5 * time.Second

func (MoveAddress) Kind() plan.Kind { return plan.Kind{Name: "move-address"} }
func (MoveAddress) Describe(plan.Node) string {
	return "leave the floating address to the other masters"
}

// Do only warns of a failure, since the restart may be the very cure.
func (MoveAddress) Do(ctx context.Context, t *Target) error {
	err := wait.For(ctx, moveLimit, func(ctx context.Context) error {
		holder, err := t.Floating.Avoid(ctx, t.Node.Name)
		if err == nil && (holder == "" || holder == t.Node.Name) {
			return errors.New("no other master has claimed it")
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		t.Note(fmt.Sprintf("warning: the floating address may pause while %s is away: %v", t.Node.Name, err))
	}
	return context.Cause(ctx)
}
