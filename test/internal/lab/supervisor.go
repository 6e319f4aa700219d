package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/installer/installer/test/internal/process"
)

// supervisor is the process that boots the container again after a reboot, as firmware would.
func (c container) supervisor() process.Daemon { return process.Daemon(c.path("supervisor")) }

// runSupervised returns once the container runs.
func (c container) runSupervised(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := c.supervisor().Start(self, "supervise", c.host.String()); err != nil {
		return err
	}
	var ended error
	err = process.Await(ctx, 2*time.Minute, func() error {
		if !c.supervisor().Running() {
			ended = fmt.Errorf("it stopped\n%s", c.supervisor().Log())
		} else if !exists(c.path("init.pid")) {
			return errors.New("runc has not started it")
		}
		return nil
	})
	return errors.Join(err, ended)
}

// Supervise is the body of a container's supervisor. It ends when the host does anything but reboot.
//
// In a PID namespace, reboot(2) only ends that namespace's first process. Its parent sees SIGHUP for a reboot, and SIGINT
// for a power-off.
func (s Site) Supervise(ctx context.Context, name string) error {
	// The lab's record is written only after the first boot.
	h, err := Layout{Masters: mostOfAKind, Nodes: mostOfAKind, Spares: mostOfAKind, Bastion: true}.Host(name)
	if err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	for c := (container{site: s, host: h}); ; {
		end, err := c.runToEnd(ctx)
		if err != nil || !end.Signaled() || end.Signal() != unix.SIGHUP {
			return err
		}
		l, err := s.Open()
		if err != nil {
			return err
		}
		if err := errors.Join(s.cutPower(ctx, h), l.plug(ctx, h)); err != nil {
			return err
		}
	}
}

func (c container) runToEnd(ctx context.Context) (end unix.WaitStatus, err error) {
	if err := c.run(ctx); err != nil {
		return end, err
	}
	text, err := os.ReadFile(c.path("init.pid"))
	if err != nil {
		return end, err
	}
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		return end, err
	}
	for {
		if _, err := unix.Wait4(pid, &end, 0, nil); !errors.Is(err, unix.EINTR) {
			return end, err
		}
	}
}
