// Package floating has exactly one healthy master hold the floating address. Masters compare no clocks: a holder counts its
// time from before it wrote its claim, and the others count a longer one from after they saw it.
package floating

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"time"
)

const (
	renewEvery = 500 * time.Millisecond
	// Hold is how long one claim lets its master hold the address, and claimLasts how long it keeps the others off.
	Hold       = 3 * time.Second
	claimLasts = 3500 * time.Millisecond
	// headStart is what the others get over a master that is about to restart.
	headStart = 2 * time.Second
	// tryLimit is short, since a request that an election in etcd has lost is never answered.
	tryLimit   = time.Second
	retryEvery = 200 * time.Millisecond
	tick       = 50 * time.Millisecond
)

// Claim is the Lease at one version. The zero value says that there is none.
type Claim struct {
	Version, Holder, Avoid string
	Address                netip.Addr
}

// ErrOutdated says that the Lease is no longer at the version that a write named.
var ErrOutdated = errors.New("the claim has changed")

// API is the master's own API server.
type API interface {
	Ready(context.Context) error
	Read(context.Context) (Claim, error)
	// Write stores the holder and whom to avoid, if the Lease is still at the claim's version.
	Write(context.Context, Claim) (Claim, error)
	// Watch sends versions until the context ends. They may come late, or not at all.
	Watch(context.Context, chan<- Claim)
}

// Link is the address on the master's network.
type Link interface {
	// Raise gives the master the address for Hold, after which the kernel takes it away even from a frozen process.
	Raise() error
	Announce() error
	Drop() error
}

// Keeper takes one master's part.
type Keeper struct {
	Node    string
	Address netip.Addr
	API     API
	Link    Link
	Log     *slog.Logger

	seen Claim
	// since is when seen first had its version, and until when this master must let go. That is zero unless it holds the address.
	since, until time.Time
	nextTry      time.Time
	// unanswered is when the first write began since the last that was answered.
	unanswered time.Time
	renewals   int
	complained time.Time
}

// Run goes on until the context ends, and then hands the address over.
func (k *Keeper) Run(ctx context.Context) {
	changes, ticker := make(chan Claim), time.NewTicker(tick)
	defer ticker.Stop()
	go k.API.Watch(ctx, changes)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case claim := <-changes:
			// A holder learns from its own writes, which a watch may lag behind.
			if !k.holds() {
				k.see(claim)
			} else if claim.Avoid == k.Node && k.unanswered.IsZero() {
				k.nextTry = time.Time{}
			}
		}
		k.act(ctx)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*tryLimit)
	defer cancel()
	k.letGo("its pod ends")
	// The last renewal may have been stored although it was cut short.
	if claim, err := k.API.Read(last); err == nil && claim.Holder == k.Node {
		k.see(claim)
		k.complain(k.release(last))
	}
}

func (k *Keeper) holds() bool { return !k.until.IsZero() }

func (k *Keeper) see(claim Claim) {
	if claim.Version != k.seen.Version {
		k.since = time.Now()
	}
	k.seen = claim
}

func (k *Keeper) act(ctx context.Context) {
	mine := k.seen.Holder == k.Node
	unwanted := k.seen.Address != k.Address || mine && k.seen.Avoid == k.Node
	switch {
	case !k.holds():
	case unwanted || !mine:
		k.letGo("it was asked to, or another master has the claim")
	case !time.Now().Before(k.until):
		k.letGo("its claim has run out")
	}
	switch {
	case time.Now().Before(k.nextTry):
	case mine && unwanted:
		k.try(ctx, k.release)
	case !unwanted && time.Since(k.since) >= k.patience():
		k.try(ctx, k.claim)
	}
}

// patience is how long the Lease must have stayed as it is before this master may write its name there.
func (k *Keeper) patience() time.Duration {
	switch {
	case k.seen.Holder == k.Node:
		return 0
	case k.seen.Holder != "" && k.seen.Avoid == k.Node:
		return claimLasts + renewEvery
	case k.seen.Holder != "":
		return claimLasts
	case k.seen.Avoid == k.Node:
		return headStart
	}
	return 0
}

// try never keeps a holder from letting go in time.
func (k *Keeper) try(ctx context.Context, write func(context.Context) error) {
	deadline := time.Now().Add(tryLimit)
	if k.holds() && k.until.Before(deadline) {
		deadline = k.until
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	k.nextTry = time.Now().Add(retryEvery)
	err := write(ctx)
	if errors.Is(err, ErrOutdated) {
		var claim Claim
		if claim, err = k.API.Read(ctx); err == nil {
			k.see(claim)
			k.nextTry = time.Time{}
		}
	}
	k.complain(err)
}

// claim also renews. A master that is not ready just stops renewing, so that a hiccup of less than Hold moves nothing.
func (k *Keeper) claim(ctx context.Context) error {
	if err := k.API.Ready(ctx); err != nil {
		return err
	}
	wanted, began := k.seen, time.Now()
	if wanted.Holder = k.Node; wanted.Avoid == k.Node {
		wanted.Avoid = ""
	}
	stored, err := k.API.Write(ctx, wanted)
	k.noteAnswer(began, err == nil || errors.Is(err, ErrOutdated))
	if err != nil {
		return err
	}
	k.see(stored)
	// This process may have stood still since.
	if time.Since(began) >= Hold {
		return errors.New("the claim ran out before it could be used")
	}
	if err := k.Link.Raise(); err != nil {
		k.letGo("it cannot add the address")
		k.nextTry = time.Now().Add(claimLasts)
		return errors.Join(err, k.release(ctx))
	}
	if !k.holds() {
		k.Log.Info("holds the address", "address", k.Address)
		k.renewals = 0
	}
	k.until, k.nextTry = began.Add(Hold), began.Add(renewEvery)
	// An announcement may be lost, and a neighbour may have been cut off for it.
	if k.renewals++; k.renewals <= 3 || k.renewals%20 == 0 {
		return k.Link.Announce()
	}
	return nil
}

// noteAnswer silences a master that keeps hearing no answer in time. Its writes may well be stored, and would then keep the
// others from an address that it never gets to hold.
func (k *Keeper) noteAnswer(asked time.Time, answered bool) {
	switch {
	case answered:
		k.unanswered = time.Time{}
	case k.unanswered.IsZero():
		k.unanswered = asked
	case time.Since(k.unanswered) >= Hold-tryLimit && !time.Now().Before(k.until):
		k.unanswered, k.nextTry = time.Time{}, time.Now().Add(claimLasts+tryLimit)
	}
}

// release comes only after the address is gone.
func (k *Keeper) release(ctx context.Context) error {
	if err := k.Link.Drop(); err != nil {
		return err
	}
	free := k.seen
	free.Holder = ""
	stored, err := k.API.Write(ctx, free)
	if err == nil {
		k.see(stored)
	}
	return err
}

func (k *Keeper) letGo(why string) {
	if k.holds() {
		k.Log.Info("lets go of the address", "address", k.Address, "since", why)
	}
	k.until = time.Time{}
	if err := k.Link.Drop(); err != nil {
		k.complain(err)
	}
}

// complain logs a failure once a minute for as long as it lasts.
func (k *Keeper) complain(err error) {
	if err == nil {
		k.complained = time.Time{}
	} else if time.Since(k.complained) >= time.Minute {
		k.complained = time.Now()
		k.Log.Warn("cannot claim or keep the address", "error", err)
	}
}
