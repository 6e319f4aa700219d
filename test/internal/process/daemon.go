package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Daemon is a process that outlives the command that started it. Its value is the path of its files, less ".pid" and ".log".
type Daemon string

// Start runs a program in a session of its own.
func (d Daemon) Start(name string, args ...string) error {
	log, err := os.OpenFile(string(d)+".log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "/", log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	identity := identify(cmd.Process.Pid)
	go func() { _ = cmd.Wait() }() // Its fate is read from /proc.
	if err := os.WriteFile(string(d)+".pid", []byte(identity), 0o644); err != nil {
		return errors.Join(err, cmd.Process.Kill())
	}
	return nil
}

// Favour lets the process have a CPU whenever it wants one, where the kernel schedules sessions as groups.
func (d Daemon) Favour() {
	if pid, ok := d.pid(); ok {
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/autogroup", pid), []byte("-10"), 0) // Without it, the process is only slower.
	}
}

// Running reports whether the process that Start started is alive.
func (d Daemon) Running() bool {
	_, ok := d.pid()
	return ok
}

// Log returns the last lines that the process wrote.
func (d Daemon) Log() string {
	log, _ := os.ReadFile(string(d) + ".log")
	return Tail(string(log))
}

// Kill ends the process, if there is one, and waits until it is gone.
func (d Daemon) Kill(ctx context.Context) error {
	return Await(ctx, time.Minute, func() error {
		pid, ok := d.pid()
		if !ok {
			return nil
		}
		return errors.Join(fmt.Errorf("process %d is still running", pid), syscall.Kill(pid, syscall.SIGKILL))
	})
}

func (d Daemon) pid() (int, bool) {
	saved, _ := os.ReadFile(string(d) + ".pid")
	first, _, _ := strings.Cut(string(saved), " ")
	pid, err := strconv.Atoi(first)
	return pid, err == nil && identify(pid) == string(saved)
}

// identify names a live process by id, start time and boot, because an id alone is reused. A dead one has no name.
func identify(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	const state, threads, started = 0, 17, 19
	// A zombie's other threads may still hold its sockets and disks.
	if len(fields) <= started || fields[state] == "Z" && fields[threads] == "1" {
		return ""
	}
	return fmt.Sprintf("%d %s %s", pid, fields[started], BootID())
}

// BootID tells this boot of the machine from others.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
