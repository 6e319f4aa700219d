package step

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/installer/installer/runtime/internal/lists"
	"github.com/installer/installer/runtime/internal/pki"
	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/wait"
)

// RefreshTokens gives a host's pods tokens of the key that signs now. kubelet would take up to a day, but asks anew as it starts.
type RefreshTokens struct {
	// NotReady says that the node was not Ready beforehand, and need not be afterwards.
	NotReady bool
	// Dropped says that the old key is gone already, so that a pod which keeps its token is no reason to stop.
	Dropped bool
}

func (RefreshTokens) Kind() plan.Kind           { return plan.Kind{Name: "refresh-tokens", Bounded: true} }
func (RefreshTokens) Describe(plan.Node) string { return "give its pods new tokens" }

func (RefreshTokens) Remedy(plan.Node) string {
	return "see journalctl -u kubelet on the host, or delete those pods" + again + "; --now drops the old key all the same"
}

func (a RefreshTokens) Do(ctx context.Context, t *Target) error {
	refreshed := func(ctx context.Context) error {
		out, err := t.Host.Read(ctx, "pod-tokens", t.Node.Record.KubeletDir)
		if stale := stalePods(string(out), t.Keys.TokenKeyID()); err == nil && len(stale) > 0 {
			return fmt.Errorf("these pods have a token of the old key: %s", lists.Some(stale, 5))
		}
		return err
	}
	if refreshed(ctx) != nil {
		if err := t.runUpdate(ctx, "run", "forget-containers", "note-containers", "restart-kubelet"); err != nil {
			return err
		}
		if err := (AwaitRestart{a.NotReady}).Do(ctx, t); err != nil {
			return err
		}
		if err := wait.For(ctx, verifyLimit, refreshed); err != nil && (!a.Dropped || ctx.Err() != nil) {
			return err
		} else if err != nil {
			t.Note(fmt.Sprintf("warning: %s: %v", t.Node.Label(), err))
		}
	}
	return t.runUpdate(ctx, "run", t.keysStamp())
}

// stalePods reads what pod-tokens.sh printed. A volume may also hold tokens from a Secret, which are not that pod's own.
func stalePods(listing, keyID string) (pods []string) {
	for line := range strings.Lines(listing) {
		uid, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if token := pki.ReadToken(text); token.PodUID == uid && uid != "" && token.KeyID != keyID {
			pods = append(pods, token.Pod)
		}
	}
	return lists.Union(pods)
}

// rereadTime is a little over the minute after which client-go and the other libraries read a token's file again.
const rereadTime = 70 * time.Second

// AwaitReaders lets programs pick up the tokens that their pods were given.
type AwaitReaders struct{}

func (AwaitReaders) Kind() plan.Kind { return plan.Kind{Name: "await-readers", ReadOnly: true} }
func (AwaitReaders) Describe(plan.Node) string {
	return fmt.Sprintf("wait %.0f s, while programs read their new tokens", rereadTime.Seconds())
}

func (AwaitReaders) Do(ctx context.Context, _ *Target) error {
	select {
	case <-ctx.Done():
	case <-time.After(rereadTime):
	}
	return context.Cause(ctx)
}
