package fleet

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/installer/installer/pkg/remote"
	"github.com/installer/installer/runtime/internal/render"
)

// lock takes the lock, also from a holder that is on its way out. The channel tells of its loss.
func (s sandbox) lock(h *Host, holder string) <-chan error {
	s.Helper()
	lost := make(chan error, 1)
	for {
		err := h.Lock(s.Context(), holder, func(err error) { lost <- err })
		if _, busy := errors.AsType[*Busy](err); !busy {
			s.ok(err)
			return lost
		}
	}
}

// neverLapse keeps a slow machine's late heartbeat from costing the lock.
func (s sandbox) neverLapse() { s.program("timeout", `shift; exec "$@"`) }

func (s sandbox) wantBusy(err error, holder string) {
	s.Helper()
	if busy, ok := errors.AsType[*Busy](err); !ok || busy.Holder != holder {
		s.Fatalf("got %v, want to be told that %q holds the lock", err, holder)
	}
}

// wantChanges checks whether the run's scripts may change the host.
func (s sandbox) wantChanges(h *Host, allowed bool) {
	s.Helper()
	err := h.Send(s.Context(), "write", []render.File{{Path: "/etc/changed", Mode: 0o644}})
	if changed := os.Remove("/etc/changed") == nil; changed != allowed || allowed && err != nil || !allowed && !errors.Is(err, errUnlocked) {
		s.Fatalf("the host changed: %t, with the error %v", changed, err)
	}
}

func TestOnlyTheHolderOfTheLockChangesAHost(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.neverLapse()
		first, _ := s.newRun()
		second, _ := s.newRun()
		s.wantChanges(first, false)
		s.lock(first, "apply by alice")
		s.wantBusy(second.Lock(s.Context(), "reset by bob", nil), "apply by alice")
		s.wantChanges(second, false)
		s.wantChanges(first, true)

		s.ok(first.fleet.Close())
		await(func() bool { return !exists("/run/installer") })
		s.ok(second.Lock(s.Context(), "reset by bob", nil))
		s.wantChanges(second, true)
	})
}

func TestARunLocksOneMachineByTwoAddresses(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.neverLapse()
		h, _ := s.newRun()
		s.lock(h, "apply")
		alias := h.fleet.Add("alias", s.serve().host)
		s.ok(alias.Lock(s.Context(), "apply", nil))
		s.wantChanges(alias, true)
	})
}

func TestTheLockIsTakenAgainAfterADroppedConnection(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.neverLapse()
		first, sshd := s.newRun()
		s.lock(first, "first")
		s.ok(os.Remove("/run/installer/holder"))
		sshd.disconnect()
		await(func() bool { return exists("/run/installer/holder") })
		second, _ := s.newRun()
		s.wantBusy(second.Lock(s.Context(), "second", nil), "first")
		s.wantChanges(first, true)
	})
}

func TestARunThatWasReplacedWhileAwayStaysOutThoughTheLockIsFree(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.neverLapse()
		first, firstServer := s.newRun()
		lost := s.lock(first, "first")
		firstServer.setOffline(true)
		firstServer.disconnect()

		second, secondServer := s.newRun()
		s.lock(second, "second")
		secondServer.setOffline(true)
		secondServer.disconnect()
		s.sh("flock /run/installer/lock true")

		firstServer.setOffline(false)
		s.wantBusy(<-lost, "second")
		s.wantChanges(first, false)
	})
}

func TestTheLockOfAFrozenRunLapses(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		frozen, sshd := s.newRun()
		lost := s.lock(frozen, "frozen")
		sshd.setOffline(true)
		next, _ := s.newRun()
		s.lock(next, "next")
		s.wantChanges(next, true)

		sshd.setOffline(false)
		s.wantBusy(<-lost, "next")
		s.wantChanges(frozen, false)
	})
}

func TestANewHolderEndsWhatAKilledRunLeftRunningAndNothingElse(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.neverLapse()
		killed, sshd := s.newRun()
		s.lock(killed, "killed")
		const hang = "begin\necho $$ >/tmp/pid; mv /tmp/pid /tmp/stray; exec sleep 1d\n"
		go func() { _ = killed.Run(s.Context(), remote.Command{Args: killed.script(hang, "write", nil)}) }()
		bystander := exec.Command("sh", "-c", "exec sleep 1d 8>/tmp/other")
		s.ok(bystander.Start())
		await(func() bool { return exists("/tmp/stray") })
		sshd.setOffline(true)
		sshd.disconnect()

		next, _ := s.newRun()
		s.lock(next, "next")
		if stray := strings.TrimSpace(s.sh("cat /tmp/stray")); exists("/proc/" + stray + "/fd/8") {
			s.Error("the killed run's command still runs")
		}
		s.same(s.sh("readlink /proc/"+strconv.Itoa(bystander.Process.Pid)+"/fd/8"), "/tmp/other")
	})
}
