package step

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/installer/installer/runtime/internal/plan"
	"github.com/installer/installer/runtime/internal/record"
	"github.com/installer/installer/runtime/internal/snapshot"
	"github.com/installer/installer/runtime/internal/wait"
)

const (
	// bootPause keeps the dialling under the six connections in 30 s after which "ufw limit" shuts a client out.
	bootPause = 7 * time.Second
	// refusalsAllowed covers a directory service that starts later than sshd, and keeps a login that is broken from being banned.
	refusalsAllowed = 10
)

func (t *Target) boot(ctx context.Context, args ...string) (snapshot.Boot, error) {
	out, err := t.Host.Read(ctx, "reboot", append([]string{"look"}, args...)...)
	if err != nil {
		return snapshot.Boot{}, err
	}
	return snapshot.ParseBoot(out)
}

// awaitBoot waits until the host answers from a boot that judge accepts. Its error never passes for a lost connection.
func (t *Target) awaitBoot(ctx context.Context, limit time.Duration, judge func(context.Context, snapshot.Boot) error) error {
	defer t.Host.ExpectReboot()()
	defer t.Host.ForgetRefusals()
	refusals, next, reason := 0, time.Now(), error(nil)
	return wait.For(ctx, limit, func(ctx context.Context) error {
		if time.Now().Before(next) {
			return reason
		}
		next = time.Now().Add(bootPause)
		t.Host.ForgetRefusals()
		boot, err := t.boot(ctx)
		switch {
		case t.Hosts.Lost(err) || ctx.Err() != nil:
			reason = errors.New("it does not answer on SSH")
		case err != nil:
			if reason, refusals = err, refusals+1; refusals > refusalsAllowed {
				return wait.Final(err)
			}
		case boot.Stopping:
			reason = errors.New("it is shutting down")
		default:
			reason = judge(ctx, boot)
		}
		return reason
	})
}

// seeConsole is the remedy of the actions that fail when a host does not come back.
type seeConsole struct{}

func (seeConsole) Remedy(plan.Node) string {
	return "see the host's console" + again + "; to go on without the host, give it maintenance: true"
}

// Reboot reboots the host, and waits for its next boot and for this run's lock on it.
type Reboot struct {
	seeConsole
	Round record.RoundKey
	// IfNeeded asks the distribution first.
	IfNeeded bool
	// Limit is how long the host may be away.
	Limit time.Duration
}

func (Reboot) Kind() plan.Kind { return plan.Kind{Name: "reboot"} }

func (a Reboot) Describe(plan.Node) string {
	if a.IfNeeded {
		return "reboot if it is needed"
	}
	return "reboot"
}

func (a Reboot) Do(ctx context.Context, t *Target) error {
	old, due, err := a.due(ctx, t)
	if err != nil || !due {
		return err
	}
	// A later run tells from this whether the reboot has happened.
	if err := t.noteTurn(ctx, a.Round, record.Turn{Boot: old.ID}); err != nil {
		return err
	}
	if t.Node.Master {
		t.Masters.Drop(t.Node.IP())
	}
	if err := a.reboot(ctx, t, old.ID); err != nil {
		return err
	}
	return wait.For(ctx, callLimit, t.Host.Relocked)
}

func (a Reboot) due(ctx context.Context, t *Target) (snapshot.Boot, bool, error) {
	if !a.IfNeeded {
		boot, err := t.boot(ctx)
		return boot, true, err
	}
	boot, err := t.boot(ctx, "ask")
	switch {
	case err != nil:
	case boot.Need == snapshot.RebootNeedless:
		t.Note(t.Node.Label() + " needs no reboot")
	case boot.Need != snapshot.RebootNeeded:
		err = fmt.Errorf("it cannot tell whether it needs one: %s", boot.Why)
	}
	return boot, boot.Need == snapshot.RebootNeeded, err
}

// reboot judges the request by its effect, since a shutdown may cut it off in any way.
func (a Reboot) reboot(ctx context.Context, t *Target, old string) error {
	for range redials {
		failure, rebooted := t.Host.Change(ctx, "reboot", nil, "now", old, t.Node.Name, t.Files.Spec.DataDirs.Installer), false
		if err := t.awaitBoot(ctx, a.Limit, func(_ context.Context, boot snapshot.Boot) error {
			if rebooted = boot.ID != old; !rebooted && failure == nil {
				return errors.New("it has not begun to shut down")
			}
			return nil
		}); err != nil || rebooted {
			return err
		}
		if !t.Hosts.Lost(failure) {
			return failure
		}
		if err := wait.For(ctx, redialLimit, t.Host.Relocked); err != nil {
			return err
		}
	}
	return errors.New("the connection was lost each time that it was told to")
}

// AwaitBoot waits for a host that was already rebooting.
type AwaitBoot struct {
	seeConsole
	Limit time.Duration
}

// Kind is not read-only, or a dry run would say that nothing is left to do.
func (AwaitBoot) Kind() plan.Kind           { return plan.Kind{Name: "await-boot"} }
func (AwaitBoot) Describe(plan.Node) string { return "wait until it has booted" }

func (a AwaitBoot) Do(ctx context.Context, t *Target) error {
	return t.awaitBoot(ctx, a.Limit, func(context.Context, snapshot.Boot) error { return nil })
}

func (t *Target) editReboots(ctx context.Context, change func(record.Reboots) record.Reboots) error {
	return call(ctx, func(ctx context.Context) error { return t.System.EditReboots(ctx, change) })
}

func (t *Target) noteTurn(ctx context.Context, round record.RoundKey, turn record.Turn) error {
	return t.editReboots(ctx, func(r record.Reboots) record.Reboots { return r.Noting(round, t.Node.Name, turn, time.Now()) })
}

// BeginRound has the cluster remember a rolling reboot, so that any machine can finish it.
type BeginRound struct {
	seeStatus
	Round record.RoundKey
	Began time.Time
}

func (BeginRound) Kind() plan.Kind           { return plan.Kind{Name: "begin-reboots"} }
func (BeginRound) Describe(plan.Node) string { return "note that the reboots have begun" }

func (a BeginRound) Do(ctx context.Context, t *Target) error {
	return t.editReboots(ctx, func(r record.Reboots) record.Reboots { return r.With(a.Round, a.Began) })
}

// EndTurn keeps a later run of the same round away from the host.
type EndTurn struct {
	seeStatus
	Round record.RoundKey
}

func (EndTurn) Kind() plan.Kind           { return plan.Kind{Name: "end-turn"} }
func (EndTurn) Describe(plan.Node) string { return "note that it is done" }

func (a EndTurn) Do(ctx context.Context, t *Target) error {
	return t.noteTurn(ctx, a.Round, record.Turn{Done: true})
}

// EndRound forgets a rolling reboot, so that the same command begins another.
type EndRound struct {
	seeStatus
	Round record.RoundKey
}

func (EndRound) Kind() plan.Kind           { return plan.Kind{Name: "end-reboots"} }
func (EndRound) Describe(plan.Node) string { return "note that the reboots have ended" }

func (a EndRound) Do(ctx context.Context, t *Target) error {
	return t.editReboots(ctx, func(r record.Reboots) record.Reboots { return r.Without(a.Round, time.Now()) })
}
