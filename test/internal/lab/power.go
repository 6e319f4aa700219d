package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"time"

	"github.com/installer/installer/test/internal/process"
)

// machine is what differs between a container host and a VM.
type machine interface {
	// format fills the host's empty disk folder.
	format(ctx context.Context, identity []file) error
	powerOn(ctx context.Context, nics []nic) error
	// powerOff kills whatever runs, and does nothing if nothing does.
	powerOff(ctx context.Context) error
	running(ctx context.Context) bool
	// booted reports that the boot is over, where that can be seen without SSH.
	booted(ctx context.Context) bool
	console() string
	exec(ctx context.Context, args []string) (exitCode int, err error)
}

func (s Site) machine(h Host) machine {
	if h.kind == vm {
		return virtualMachine{site: s, host: h}
	}
	return container{site: s, host: h}
}

// machine also knows how the host boots, which stopping one does not need.
func (l *Lab) machine(h Host) machine {
	if h.kind == vm {
		return virtualMachine{site: l.Site, host: h, image: l.image(h)}
	}
	return container{site: l.Site, host: h, image: l.image(h), sshdOnly: l.SSHDOnly}
}

// Stop cuts the power, also in the middle of a reboot.
func (s Site) Stop(ctx context.Context, h Host) error {
	return errors.Join(container{site: s, host: h}.supervisor().Kill(ctx), s.cutPower(ctx, h))
}

// cutPower takes the cables first, so that no peer hears the host's connections close.
func (s Site) cutPower(ctx context.Context, h Host) error {
	return errors.Join(s.unplug(ctx, h), s.machine(h).powerOff(ctx), s.namespaceOf(h).remove(ctx))
}

// Start boots a host that is off, and returns when its sshd answers.
func (l *Lab) Start(ctx context.Context, h Host) error {
	m := l.machine(h)
	if !m.running(ctx) {
		// A host that shut itself down leaves its cables and cgroups behind.
		if err := l.Stop(ctx, h); err != nil {
			return err
		}
		if err := l.plug(ctx, h); err != nil {
			return err
		}
		if err := m.powerOn(ctx, l.nics(h)); err != nil {
			return fmt.Errorf("%s does not start: %w\n%s", h, err, m.console())
		}
	}
	if h.kind == vm && exists(l.hostPath(h, "cut")) {
		return nil
	}
	if err := l.awaitBoot(ctx, h); err != nil {
		return fmt.Errorf("%s did not boot: %w\n%s", h, err, m.console())
	}
	return nil
}

func (l *Lab) awaitBoot(ctx context.Context, h Host) error {
	m := l.machine(h)
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	nextLook := time.Now().Add(3 * time.Second)
	err := process.Await(ctx, 5*time.Minute, func() error {
		err := l.greeting(ctx, h)
		if err == nil || time.Now().Before(nextLook) {
			return err
		}
		nextLook = time.Now().Add(time.Second)
		if !m.running(ctx) {
			giveUp(errors.New("it stopped"))
		} else if m.booted(ctx) {
			return nil // A scenario has cut the host, or moved or disabled its sshd.
		}
		return err
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (h Host) sshAddress() string { return netip.AddrPortFrom(h.IP(), 22).String() }

func (l *Lab) greeting(ctx context.Context, h Host) error {
	conn, err := l.dial(ctx, h.sshAddress())
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(10 * time.Second)); err != nil {
		return err
	}
	_, err = io.ReadFull(conn, make([]byte, len("SSH-")))
	return err
}

// Wipe boots the host from a fresh disk. With newKey, known_hosts is left stale, as after a real reinstall.
func (l *Lab) Wipe(ctx context.Context, h Host, newKey bool) error {
	if err := l.Stop(ctx, h); err != nil {
		return err
	}
	if newKey {
		if err := os.RemoveAll(l.hostPath(h, "host-key")); err != nil {
			return err
		}
	}
	identity, err := l.identity(h)
	if err != nil {
		return err
	}
	if identity, err = l.fitToImage(h, identity); err != nil {
		return err
	}
	if l.Metered {
		identity = append(identity, file{"etc/ssh/sshd_config.d/metered.conf", "LogLevel VERBOSE\n", 0o644})
	}
	if err := l.replaceDisk(h); err != nil {
		return err
	}
	if err := l.machine(h).format(ctx, identity); err != nil {
		return fmt.Errorf("making the disk of %s: %w", h, err)
	}
	return l.Start(ctx, h)
}

// Exec runs a command as root on a host, with this process's input and output, and returns its exit code.
func (l *Lab) Exec(ctx context.Context, h Host, args []string) (int, error) {
	if !l.machine(h).running(ctx) {
		return 0, fmt.Errorf("%s is off: run lab start %[1]s", h)
	}
	return l.machine(h).exec(ctx, args)
}
