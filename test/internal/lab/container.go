package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/installer/installer/test/internal/assets"
	"github.com/installer/installer/test/internal/process"
)

// container is a host that shares the machine's kernel.
//
// Its disk is a plain folder, because containerd's overlays cannot sit on an overlay, wherever a scenario puts them.
// Only /usr, which is nearly all of the size, is an overlay on the cache. That is mounted inside the host, so the
// machine has no mounts to clean up.
type container struct {
	site Site
	host Host
	// image and sshdOnly matter only to making its disk and booting it.
	image    assets.HostImage
	sshdOnly bool
}

func (c container) path(parts ...string) string { return c.site.hostPath(c.host, parts...) }

func (c container) id() string { return string(c.site.namespaceOf(c.host)) }

func (c container) runcArgs(args ...string) []string {
	return append([]string{"--root", c.path("runc")}, args...)
}

func (c container) runc(ctx context.Context, args ...string) *exec.Cmd {
	return process.Command(ctx, c.site.Cache.Runc(), c.runcArgs(args...)...)
}

func (c container) format(ctx context.Context, identity []file) error {
	root := c.path("disk", "root")
	for _, dir := range []string{"root/usr", "usr", "work"} {
		if err := os.MkdirAll(c.path("disk", dir), 0o755); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(c.site.Cache.RootFS(c.image))
	if err != nil {
		return err
	}
	args := []string{"-a", "-t", root}
	for _, entry := range entries {
		if entry.Name() != "usr" && !slices.Contains(c.shared(), entry.Name()) {
			args = append(args, filepath.Join(c.site.Cache.RootFS(c.image), entry.Name()))
		}
	}
	if err := process.Run(ctx, "cp", args...); err != nil {
		return err
	}
	// These would act on the machine. systemd-sysctl stays: it can write only the host's own settings.
	units := masked("systemd-udevd.service", "systemd-udev-trigger.service", "systemd-udevd-kernel.socket",
		"systemd-udevd-control.socket", "systemd-binfmt.service", "proc-sys-fs-binfmt_misc.automount", "systemd-pstore.service",
		"systemd-journald-audit.socket", "sys-kernel-debug.mount", "sys-kernel-tracing.mount", "sys-kernel-config.mount",
		"e2scrub_reap.service", "getty@.service", "getty-static.service", "console-getty.service")
	journal := file{"etc/systemd/journald.conf.d/lab.conf", "[Journal]\nReadKMsg=no\nStorage=volatile\n", 0o644}
	if err := writeFiles(root, append(append(identity, units...), journal)...); err != nil {
		return err
	}
	return c.makeSharedLayers()
}

func (c container) powerOn(ctx context.Context, _ []nic) error {
	config, err := json.Marshal(c.spec())
	if err != nil {
		return err
	}
	if err := os.WriteFile(c.path("config.json"), config, 0o644); err != nil {
		return err
	}
	if err := os.RemoveAll(c.path("init.pid")); err != nil {
		return err
	}
	// Hundreds of supervisors would not fit, and with no systemd nothing reboots.
	if c.sshdOnly {
		return c.run(ctx)
	}
	return c.runSupervised(ctx)
}

func (c container) run(ctx context.Context) error {
	console, err := os.Create(c.path("console.log"))
	if err != nil {
		return err
	}
	defer console.Close()
	cmd := c.runc(ctx, "run", "--detach", "--no-new-keyring", "--pid-file", c.path("init.pid"), "--bundle", c.path(), c.id())
	cmd.Stdout, cmd.Stderr = console, console
	return cmd.Run()
}

func (c container) powerOff(ctx context.Context) error {
	if !exists(c.path("runc", c.id())) {
		return nil
	}
	// runc gives a dying host ten seconds, which a busy machine can exceed.
	return process.Await(ctx, 2*time.Minute, func() error {
		c.thaw()
		_, err := process.Output(c.runc(ctx, "delete", "--force", c.id()))
		return err
	})
}

// thaw undoes a scenario's freezing of pods, because under cgroup v1 a frozen process does not die.
func (c container) thaw() {
	var state struct {
		Cgroups map[string]string `json:"cgroup_paths"`
	}
	data, _ := os.ReadFile(c.path("runc", c.id(), "state.json"))
	if json.Unmarshal(data, &state) != nil || !strings.HasSuffix(state.Cgroups["freezer"], c.id()) {
		return
	}
	// Cgroups vanish during the walk. One that stays frozen shows as runc's failure.
	_ = filepath.WalkDir(state.Cgroups["freezer"], func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(path) == "freezer.state" {
			_ = os.WriteFile(path, []byte("THAWED"), 0o644)
		}
		return nil
	})
}

func (c container) running(ctx context.Context) bool {
	out, err := process.Output(c.runc(ctx, "state", c.id()))
	var state struct{ Status string }
	return err == nil && json.Unmarshal([]byte(out), &state) == nil && state.Status == "running"
}

func (c container) booted(ctx context.Context) bool {
	out, _ := process.Output(c.runc(ctx, "exec", c.id(), "systemctl", "is-system-running"))
	return out == "running\n" || out == "degraded\n"
}

func (c container) console() string {
	log, _ := os.ReadFile(c.path("console.log"))
	return process.Tail(string(log))
}

func (c container) exec(_ context.Context, args []string) (int, error) {
	options := []string{"exec", "--cwd", "/root", "--env", "HOME=/root"}
	if term.IsTerminal(0) && term.IsTerminal(1) {
		options = append(options, "--tty", "--env", "TERM=xterm")
	}
	// env gives a missing program the usual exit code, 127.
	options = append(append(options, c.id(), "env", "--"), args...)
	runc := c.site.Cache.Runc()
	return 0, fmt.Errorf("cannot run %s: %w", runc, syscall.Exec(runc, append([]string{runc}, c.runcArgs(options...)...), os.Environ()))
}
