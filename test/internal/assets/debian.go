package assets

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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

// RootFS returns the folder that a host's disk starts as.
func (c *Cache) RootFS(image HostImage) string { return c.path(image.rootKey()) }

func (c *Cache) rootfs(ctx context.Context) error {
	_, err := c.ensure(ctx, hostKey("rootfs"), func(out, _ string) error {
		err := bootstrap(ctx, out, "minbase", hostPackages,
			"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/man/*",
			`--essential-hook=echo 'zh_CN.UTF-8 UTF-8' >"$1/etc/locale.gen"`,
			`--customize-hook=echo 'zh_CN.UTF-8 UTF-8' >"$1/etc/locale.gen" && chroot "$1" locale-gen`)
		if err != nil {
			return err
		}
		return forgetIdentity(out)
	})
	return err
}

// forgetIdentity removes what each host gets of its own, and apt's sources, which none has a use for.
func forgetIdentity(root string) error {
	return removeMatches(root, "etc/ssh/ssh_host_*", "etc/machine-id", "var/lib/dbus/machine-id", "etc/hostname",
		"etc/resolv.conf", "etc/apt/sources.list*", "dev/*", "run/*", "var/cache/debconf/*-old")
}

func aptSources() []string {
	return []string{"/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list"}
}

// bootstrap puts Debian packages in dir, from the machine's own sources where those have the suite.
func bootstrap(ctx context.Context, dir, variant, packages string, options ...string) error {
	args := slices.Concat(options, []string{suite, dir})
	for _, sources := range aptSources() {
		if text, _ := os.ReadFile(sources); strings.Contains(string(text), " "+suite) {
			args = append(args, sources)
			break
		}
	}
	return mmdebstrap(ctx, variant, packages, args)
}

func mmdebstrap(ctx context.Context, variant, packages string, args []string) error {
	cmd := process.Command(ctx, "mmdebstrap", append([]string{"--mode=root", "--variant=" + variant, "--include=" + packages}, args...)...)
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

const basePackages = "iptables,nftables,conntrack,ipset,kmod,dash,busybox"

// network has what kube-proxy and flanneld run. Without modprobe and ipset, kube-proxy would skip its IPVS flush.
func (b base) network() string { return string(b) + "/network" }

// libc has the dynamic loader, which conda-forge's programs need even where they call no library.
func (b base) libc() string { return string(b) + "/libc" }

// busybox is linked dynamically, because the static one crashes when it resolves a name.
func (b base) busybox() string { return string(b) + "/busybox" }

func (c *Cache) base(ctx context.Context) (base, error) {
	dir, err := c.ensure(ctx, "base-"+suite, func(out, _ string) error {
		b := base(out)
		if err := bootstrap(ctx, b.network(), "extract", basePackages); err != nil {
			return err
		}
		return script(ctx, "base.sh", b.network(), b.libc(), b.busybox(), "x86_64-linux-gnu", "lib64/ld-linux-x86-64.so.2")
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
func (c *Cache) VM(image HostImage) VM {
	dir := c.path(image.vmKey())
	return VM{Kernel: dir + "/vmlinuz", Disk: dir + "/disk.img", Initramfs: dir + "/initramfs"}
}

func (c *Cache) vm(ctx context.Context) error { return c.vmOf(ctx, DefaultImage()) }

func (c *Cache) vmOf(ctx context.Context, image HostImage) error {
	_, err := c.ensure(ctx, image.vmKey(), func(out, scratch string) error {
		if err := c.vmRoot(ctx, image, out, scratch); err != nil {
			return err
		}
		return process.Run(ctx, "mkfs.ext4", "-q", "-d", scratch+"/root", "-E", "lazy_journal_init=1", out+"/disk.img", "20G")
	})
	return err
}

// vmRoot makes a VM's kernel, its initramfs, and its disk's content in scratch/root.
func (c *Cache) vmRoot(ctx context.Context, image HostImage, out, scratch string) error {
	if image.Arch == ARM64 {
		return arm64Parts{c}.root(ctx, out, scratch)
	}
	if err := c.rootOf(ctx, image); err != nil {
		return err
	}
	if err := image.bootstrap(ctx, scratch+"/kernel", "extract", "linux-image-cloud-"+image.Arch); err != nil {
		return err
	}
	b, err := c.base(ctx)
	if err != nil {
		return err
	}
	if err := script(ctx, "vm.sh", out, scratch, c.RootFS(image), b.libc(), b.busybox()); err != nil {
		return err
	}
	return scripts(ctx, image.vmSetup, scratch+"/root")
}
