package assets

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/installer/installer/test/internal/process"
)

const (
	suite        = "bookworm"
	hostPackages = "systemd,systemd-sysv,dbus,udev,openssh-server,sudo,iproute2,iptables,nftables,conntrack,kmod,procps," +
		"curl,libseccomp2,ipvsadm,bash,zsh,tcsh,fish,locales,util-linux,tar,gzip,zstd,iputils-ping"
)

// hostKey changes with the list of packages, so that adding one remakes the disks.
func hostKey(kind string) string {
	return fmt.Sprintf("%s-%s-%.4x", kind, suite, sha256.Sum256([]byte(hostPackages)))
}

// RootFS returns the folder that every host's disk starts as.
func (c *Cache) RootFS() string { return c.path(hostKey("rootfs")) }

func (c *Cache) rootfs(ctx context.Context) error {
	_, err := c.ensure(ctx, hostKey("rootfs"), func(out, _ string) error {
		err := bootstrap(ctx, out, "minbase", hostPackages,
			"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/man/*",
			`--essential-hook=echo 'zh_CN.UTF-8 UTF-8' >"$1/etc/locale.gen"`,
			`--customize-hook=echo 'zh_CN.UTF-8 UTF-8' >"$1/etc/locale.gen" && chroot "$1" locale-gen`)
		if err != nil {
			return err
		}
		// Each host gets an identity of its own, and none has a use for apt.
		return removeMatches(out, "etc/ssh/ssh_host_*", "etc/machine-id", "var/lib/dbus/machine-id", "etc/hostname",
			"etc/resolv.conf", "etc/apt/sources.list*", "dev/*", "run/*", "var/cache/debconf/*-old")
	})
	return err
}

// bootstrap puts Debian packages in dir, from the machine's own sources where those have the suite.
func bootstrap(ctx context.Context, dir, variant, packages string, options ...string) error {
	args := append([]string{"--mode=root", "--variant=" + variant, "--include=" + packages}, options...)
	args = append(args, suite, dir)
	for _, sources := range []string{"/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list"} {
		if text, _ := os.ReadFile(sources); strings.Contains(string(text), " "+suite) {
			args = append(args, sources)
			break
		}
	}
	cmd := process.Command(ctx, "mmdebstrap", args...)
	// It mounts the machine's /dev and /sys in dir. If it is killed, those must not be there when dir is removed.
	cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
	_, err := process.Output(cmd)
	return err
}

func removeMatches(root string, patterns ...string) error {
	for _, pattern := range patterns {
		matches, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil {
			return err
		}
		for _, match := range matches {
			if err := os.RemoveAll(match); err != nil {
				return err
			}
		}
	}
	return nil
}

// base is a folder of trees that images and the initramfs are made from.
type base string

// network has what kube-proxy and flanneld run. Without modprobe and ipset, kube-proxy would skip its IPVS flush.
func (b base) network() string { return string(b) + "/network" }

// libc has the dynamic loader, which conda-forge's programs need even where they call no library.
func (b base) libc() string { return string(b) + "/libc" }

// busybox is linked dynamically, because the static one crashes when it resolves a name.
func (b base) busybox() string { return string(b) + "/busybox" }

func (c *Cache) base(ctx context.Context) (base, error) {
	dir, err := c.ensure(ctx, "base-"+suite, func(out, _ string) error {
		b := base(out)
		if err := bootstrap(ctx, b.network(), "extract", "iptables,nftables,conntrack,ipset,kmod,dash,busybox"); err != nil {
			return err
		}
		return script(ctx, "base.sh", b.network(), b.libc(), b.busybox())
	})
	return base(dir), err
}

// VM is what a virtual machine boots from.
type VM struct {
	Kernel string
	// Disk is a sparse ext4 image, to be copied.
	Disk string
	// Initramfs is a folder with busybox and the modules that reach the disk. It has no /init.
	Initramfs string
}

// VM returns the prepared parts of a virtual machine.
func (c *Cache) VM() VM {
	dir := c.path(hostKey("vm"))
	return VM{Kernel: dir + "/vmlinuz", Disk: dir + "/disk.img", Initramfs: dir + "/initramfs"}
}

func (c *Cache) vm(ctx context.Context) error {
	_, err := c.ensure(ctx, hostKey("vm"), func(out, scratch string) error {
		if err := bootstrap(ctx, scratch+"/kernel", "extract", "linux-image-cloud-amd64"); err != nil {
			return err
		}
		b, err := c.base(ctx)
		if err != nil {
			return err
		}
		if err := c.rootfs(ctx); err != nil {
			return err
		}
		return script(ctx, "vm.sh", out, scratch, c.RootFS(), b.libc(), b.busybox())
	})
	return err
}
