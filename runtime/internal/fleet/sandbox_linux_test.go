package fleet

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// These tell the test's second process where to build its root, and which mount namespace it must not be in.
	rootVariable, outsideVariable = "SANDBOX_ROOT", "SANDBOX_OUTSIDE"
	// noSandbox is that process's exit code if the kernel refuses it a part of the sandbox.
	noSandbox = 77
)

// sandbox is a throwaway host, on which the real scripts run as root. Its root is an empty tmpfs, with this machine's
// programs mounted read-only. It has its own processes and network, and no path leads out of it.
type sandbox struct{ *testing.T }

// inSandbox runs the calling test again in a new sandbox, and calls test only there.
func inSandbox(t *testing.T, test func(sandbox)) {
	mounts, err := os.Readlink("/proc/self/ns/mnt")
	if err != nil {
		skip(t, err.Error())
	}
	if root := os.Getenv(rootVariable); root != "" {
		if outside := os.Getenv(outsideVariable); os.Getpid() != 1 || outside == "" || outside == mounts {
			t.Fatalf("%s is set outside a sandbox", rootVariable)
		}
		if err := enter(root); err != nil {
			fmt.Println(err)
			os.Exit(noSandbox)
		}
		s := sandbox{t}
		// There is no systemd, and sync would wait for this machine's disks.
		s.program("systemctl", `echo "$*" >>/tmp/systemctl; [ "$1" != is-active ]`)
		s.program("sync", "true")
		test(s)
		return
	}

	t.Parallel()
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.timeout=20m", "-test.run=^"+t.Name()+"$")
	cmd.Env = []string{
		rootVariable + "=" + t.TempDir(), outsideVariable + "=" + mounts,
		"HOME=/root", "USER=root", "LC_ALL=C", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
			unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	out, err := cmd.CombinedOutput()
	switch {
	case cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == noSandbox:
		skip(t, fmt.Sprintf("it needs user namespaces and Linux 5.12: %v: %s", err, out))
	case err == nil && strings.Contains(string(out), "--- SKIP: "):
		skip(t, string(out))
	case err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()):
		t.Fatalf("%v:\n%s", err, out)
	}
}

func skip(t *testing.T, why string) {
	fmt.Fprintf(os.Stderr, "SKIPPED %s: %s\n", t.Name(), why)
	t.SkipNow()
}

// enter makes a tmpfs at root this process's root, and unmounts the old one.
func enter(root string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	if err := unix.Mount("sandbox", root, "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mounting the root: %w", err)
	}
	for _, dir := range []string{"dev", "etc", "old", "proc", "root", "run", "tmp"} {
		if err := os.Mkdir(filepath.Join(root, dir), 0o755); err != nil {
			return err
		}
	}
	for _, path := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/dev/null"} {
		if err := shareReadOnly(path, filepath.Join(root, path)); err != nil {
			return fmt.Errorf("sharing %s: %w", path, err)
		}
	}
	// The scripts would run a kubeadm or an installer-vip that they found in /usr/local.
	for dir, kind := range map[string]string{"proc": "proc", "usr/local": "tmpfs"} {
		if err := unix.Mount(kind, filepath.Join(root, dir), kind, 0, ""); err != nil {
			return fmt.Errorf("mounting /%s: %w", dir, err)
		}
	}
	if err := unix.PivotRoot(root, filepath.Join(root, "old")); err != nil {
		return fmt.Errorf("changing the root: %w", err)
	}
	return errors.Join(
		os.Chdir("/"), unix.Unmount("/old", unix.MNT_DETACH), os.Remove("/old"), os.Mkdir("/usr/local/bin", 0o755),
		netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}),
	)
}

func shareReadOnly(path, target string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
	case info.IsDir():
		err = os.Mkdir(target, 0o755)
	default:
		err = os.WriteFile(target, nil, 0o644)
	}
	if err != nil {
		return err
	}
	if err := unix.Mount(path, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	return unix.MountSetattr(unix.AT_FDCWD, target, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

func (s sandbox) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s sandbox) sh(script string) string {
	s.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

// same compares word by word.
func (s sandbox) same(got, want string) {
	s.Helper()
	got, want = strings.Join(strings.Fields(got), " "), strings.Join(strings.Fields(want), " ")
	if got != want {
		s.Errorf("got:  %s\nwant: %s", got, want)
	}
}

// program puts a script first on the PATH.
func (s sandbox) program(name, script string) {
	s.ok(os.WriteFile("/usr/local/bin/"+name, []byte("#!/bin/sh\n"+script+"\n"), 0o755))
}

// await has no deadline but the test's own, so that a slow machine passes too.
func await(done func() bool) {
	for !done() {
		time.Sleep(20 * time.Millisecond)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestTheSandboxHasNoWayOut(t *testing.T) {
	inSandbox(t, func(s sandbox) {
		s.same(s.sh(`awk '$6 !~ /^ro/ { print $5 }' /proc/self/mountinfo | sort`), "/ /proc /usr/local")
		s.same(s.sh(`find /run /root /tmp /usr/local ! -type d | sort`), "/usr/local/bin/sync /usr/local/bin/systemctl")
		s.same(s.sh(`echo $PPID; sed 1d /proc/net/route`), "1")
	})
}
