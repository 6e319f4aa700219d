//go:build unix

package main

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sirupsen/logrus"
)

const childArgs = "INSTALLER_TEST_ARGS"

// TestChild is the program itself, for the tests that signal it.
func TestChild(*testing.T) {
	if args := os.Getenv(childArgs); args != "" {
		os.Exit(run(strings.Fields(args), os.Stdin, os.Stdout, os.Stderr))
	}
}

// child gives the program as a shell would start it after prelude, in a process group of its own.
func child(t *testing.T, prelude, args string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-c", prelude+`; exec "$0" -test.run='^TestChild$'`, self)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), childArgs+"="+args), &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// reading starts cmd, and returns once it has opened the pipe that it takes for its Clusterfile.
func reading(t *testing.T, cmd *exec.Cmd) *os.File {
	if err := errors.Join(syscall.Mkfifo("Clusterfile", 0o600), cmd.Start()); err != nil {
		t.Fatal(err)
	}
	pipe, err := os.OpenFile("Clusterfile", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { pipe.Close() })
	return pipe
}

func TestUnderNohupARunOutlivesItsTerminalAndItsReader(t *testing.T) {
	sandbox(t)
	cmd := child(t, "trap '' HUP INT", "apply --yes --wait 0s --log-format json")
	reader, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	pipe := reading(t, cmd)
	if err := errors.Join(reader.Close(), cmd.Process.Signal(syscall.SIGHUP), cmd.Process.Signal(syscall.SIGINT)); err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(pipe, minimal) // The exit code tells if nobody read it.
	pipe.Close()
	// Only a run that gets as far as its closed port is refused.
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exitRefused {
		t.Errorf("got %v, want exit %d", err, exitRefused)
	}
}

func TestUnderNohupAProxyCommandIsOutOfTheHangupsReach(t *testing.T) {
	sandbox(t)
	if err := errors.Join(os.Mkdir(".ssh", 0o700), syscall.Mkfifo("pid", 0o600)); err != nil {
		t.Fatal(err)
	}
	write(t, "Clusterfile", minimal)
	write(t, ".ssh/config", "ProxyCommand sh -c 'echo $$ >pid; cat >/dev/null'\n")
	cmd := child(t, "trap '' HUP", "status")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	pid, _ := strconv.Atoi(strings.TrimSpace(read(t, "pid")))
	if group, err := syscall.Getpgid(pid); err != nil || group == cmd.Process.Pid {
		t.Errorf("the ProxyCommand is in the group that a closing shell signals: %v", err)
	}
	_ = errors.Join(cmd.Process.Kill(), cmd.Wait()) // It has shown all that is needed.
}

// If it did not, this test would never end.
func TestTheFirstSignalEndsACommandThatIsReadingItsFile(t *testing.T) {
	for _, args := range []string{"validate", "convert", "apply"} {
		sandbox(t)
		var said strings.Builder
		cmd := child(t, ":", args)
		cmd.Stderr = &said
		reading(t, cmd)
		if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); !strings.Contains(said.String(), "interrupted") {
			t.Errorf("%s: got %v and %q", args, err, &said)
		}
	}
}

type goneTerminal struct{}

func (goneTerminal) Write([]byte) (int, error) { return 0, syscall.EIO }

func TestTheLogFileGoesOnWithoutTheTerminal(t *testing.T) {
	var kept strings.Builder
	log := (&app{stderr: goneTerminal{}, logFormat: "json"}).logger()
	log.AddHook(sink{logrus.DebugLevel, textLog(), func() io.Writer { return &kept }})
	log.Info("step done")
	if !strings.Contains(kept.String(), "step done") {
		t.Errorf("got %q", &kept)
	}
}
